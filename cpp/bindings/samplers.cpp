// Markov chains over C entry points, drawing their random bits from a NumPy bit generator.
#include <atomic>
#include <map>
#include <utility>

#include "bindings/binding.hpp"
#include "bindings/gil.hpp"
#include "executor/workers.hpp"
#include "samplers/chain.hpp"
#include "samplers/elementwise.hpp"
#include "samplers/metropolis.hpp"
#include "samplers/mirror.hpp"
#include "samplers/nuts.hpp"

namespace logjoint {
namespace {

using samplers::Chain;
using Order = py::array_t<std::size_t, py::array::c_style | py::array::forcecast>;

// Set from any thread, to stop the chains that were given it.
struct Stop {
  std::atomic<bool> is_set = false;
};

struct Stopped : std::runtime_error {
  Stopped() : std::runtime_error("the run was stopped") {}
};

template <class Array>
auto to_vector(const Array& array) {
  return std::vector(array.data(), array.data() + array.size());
}

DoubleArray to_array(std::span<const double> values) {
  return DoubleArray(static_cast<py::ssize_t>(values.size()), values.data());
}

// `compiled` has the addresses of a C function and of its data.
template <class Entry>
Entry entry_point(const py::object& compiled, const Order& order) {
  Entry entry{};
  entry.function =
      std::bit_cast<typename Entry::Function>(compiled.attr("address").cast<std::uintptr_t>());
  entry.user_data = std::bit_cast<void*>(compiled.attr("user_data").cast<std::uintptr_t>());
  entry.inputs = order.size();
  if (entry.function == nullptr) throw py::value_error("the entry point's address is null");
  return entry;
}

void add_nuts(Chain& chain, const py::object& compiled, const Order& order, std::size_t dimension,
              std::size_t warmup, double target_accept, int max_depth, const std::string& metric,
              double gradient_nanoseconds) {
  using enum samplers::MetricKind;
  const std::map<std::string, samplers::MetricKind> kinds{
      {"auto", automatic}, {"diagonal", diagonal}, {"low_rank", low_rank}, {"dense", dense}};
  chain.add(make_nuts(entry_point<samplers::Density>(compiled, order), dimension,
                      {warmup, target_accept, max_depth, kinds.at(metric), gradient_nanoseconds}),
            to_vector(order));
}

void add_random_walk(Chain& chain, const py::object& compiled, const Order& order,
                     std::size_t dimension, std::size_t warmup, double scale) {
  const auto density = entry_point<samplers::Density>(compiled, order);
  chain.add(make_random_walk(density, dimension, warmup, scale), to_vector(order));
}

void add_independent(Chain& chain, const py::object& compiled, const Order& order,
                     std::size_t warmup, const DoubleArray& centre, const DoubleArray& spread) {
  const auto density = entry_point<samplers::Density>(compiled, order);
  chain.add(make_independent(density, warmup, to_vector(centre), to_vector(spread)),
            to_vector(order));
}

void add_mirror(Chain& chain, const py::object& compiled, const Order& order, std::size_t angles) {
  chain.add(make_mirror(entry_point<samplers::Density>(compiled, order), angles), to_vector(order));
}

void add_elementwise(Chain& chain, const py::object& compiled, const Order& order,
                     std::size_t count, const Order& starts, const Order& touched,
                     const DoubleArray& lowest, const DoubleArray& choices, std::size_t warmup,
                     double width) {
  auto terms = entry_point<samplers::Terms>(compiled, order);
  terms.count = count;
  chain.add(make_elementwise(terms, {to_vector(starts), to_vector(touched), to_vector(lowest),
                                     to_vector(choices), warmup, width}),
            to_vector(order));
}

using Table = py::array_t<double, py::array::c_style>;

// Writes a row of `draws` and of `stats` for each kept iteration. If it raises, the rows up to
// the chain's iteration are still good.
void advance(Chain& chain, const py::object& bit_generator, std::size_t end, std::size_t first_kept,
             std::size_t thin, Table draws, Table stats, double seconds, const Stop& stop) {
  const auto* random = static_cast<const samplers::Random*>(
      PyCapsule_GetPointer(py::object(bit_generator.attr("capsule")).ptr(), "BitGenerator"));
  if (random == nullptr) throw py::error_already_set();
  const auto poll = [&stop] {
    if (stop.is_set) throw Stopped();
    const WithGil locked;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
  const auto width = static_cast<std::size_t>(draws.shape(1));
  const samplers::Stretch stretch{
      end, first_kept, thin, width, draws.mutable_data(), stats.mutable_data(), seconds, poll};
  if (thin == 0 || width > chain.values().size() || end < chain.iteration()) {
    throw py::value_error("the stretch does not fit this chain");
  }
  const std::size_t rows = stretch.kept_before(end) - stretch.kept_before(chain.iteration());
  if (std::cmp_less(std::min(draws.shape(0), stats.shape(0)), rows) || draws.ndim() != 2 ||
      stats.ndim() != 2 || std::cmp_not_equal(stats.shape(1), chain.statistics().size())) {
    throw py::value_error("expected a row of draws and of statistics for each kept iteration");
  }
  const WithoutGil unlocked;
  const BusyThread busy;
  chain.advance(stretch, *random);
}

const Binding kSamplersBinding([](py::module_& module) {
  py::register_exception<Stopped>(module, "Stopped");
  py::register_exception<samplers::DensityFailure>(module, "DensityFailure");
  module.def("allowed_threads", allowed_threads);
  py::class_<Stop>(module, "Stop")
      .def(py::init<>())
      .def("set", [](Stop& stop) { stop.is_set = true; })
      .def("is_set", [](const Stop& stop) { return stop.is_set.load(); });
  py::class_<Chain>(module, "Chain")
      .def(py::init<std::size_t>())
      .def("add_nuts", add_nuts, py::keep_alive<1, 2>())
      .def("add_random_walk", add_random_walk, py::keep_alive<1, 2>())
      .def("add_independent", add_independent, py::keep_alive<1, 2>())
      .def("add_mirror", add_mirror, py::keep_alive<1, 2>())
      .def("add_elementwise", add_elementwise, py::keep_alive<1, 2>())
      .def("advance", advance)
      .def("restart", [](Chain& chain, const DoubleArray& x,
                         std::size_t iteration) { chain.restart(to_vector(x), iteration); })
      .def("save", [](Chain& chain) { return to_array(chain.save()); })
      .def("load", [](Chain& chain, const DoubleArray& saved) { chain.load(to_vector(saved)); })
      .def_property_readonly("iteration", &Chain::iteration)
      .def_property_readonly("statistics", &Chain::statistics)
      .def_property_readonly("values", [](const Chain& chain) { return to_array(chain.values()); });
});

}  // namespace
}  // namespace logjoint
