#include "bindings/particle_kernel.hpp"

#include <bit>

#include "bindings/program.hpp"
#include "bindings/python_calls.hpp"
#include "particles/choose.hpp"

namespace logjoint {
namespace {

std::vector<NoiseFillers::Fill> fillers_named(const std::vector<std::string>& names) {
  const NoiseFillers& all = noise_fillers();
  std::vector<NoiseFillers::Fill> fillers;
  for (const std::string& name : names) {
    fillers.push_back(name == "standard_normal"        ? all.normal
                      : name == "standard_exponential" ? all.exponential
                      : name == "random"               ? all.uniform
                                                       : nullptr);
    if (fillers.back() == nullptr) throw py::value_error("there is no noise '" + name + "'");
  }
  return fillers;
}

py::object fetched(const ParticleSource& source, py::handle call, std::span<const py::tuple> rows) {
  if (source.cell && source.cell->first < rows.size()) {
    return rows[source.cell->first][source.cell->second];
  }
  PyObject* got = unless_python_exits(PyObject_CallOneArg, source.get.ptr(), call.ptr());
  if (got == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(got);
}

// A Python number needs no array to be made for it.
struct HeldInput {
  py::object array;
  double number = 0;

  std::span<const double> hold(const py::object& given) {
    if (PyLong_Check(given.ptr()) || PyFloat_Check(given.ptr())) {
      number = given.cast<double>();
      return {&number, 1};
    }
    const auto rows = as_rows<double>(given);
    array = rows;
    return {rows.data(), static_cast<std::size_t>(rows.size())};
  }
};

ParticleSource read_source(const py::object& get) {
  if (!py::isinstance<py::tuple>(get)) return {get, std::nullopt};
  return {get, get.cast<std::pair<std::size_t, std::size_t>>()};
}

// From a `logjoint.traces.particles.kernel.Outline`.
ParticleKernel make_particle_kernel(py::object function, std::int64_t tile, std::int64_t particles,
                                    py::handle given) {
  KernelOutline outline{{},
                        given.attr("varies").cast<std::vector<bool>>(),
                        given.attr("noises").cast<std::vector<std::string>>(),
                        given.attr("shapes").cast<decltype(KernelOutline::shapes)>(),
                        {},
                        given.attr("flags").cast<std::vector<std::size_t>>(),
                        given.attr("report"),
                        given.attr("draws_in_python").cast<bool>()};
  for (const auto& get : given.attr("inputs").cast<std::vector<py::object>>()) {
    outline.inputs.push_back(read_source(get));
  }
  for (const auto& [at, get] :
       given.attr("passed").cast<std::vector<std::pair<std::size_t, py::object>>>()) {
    outline.passed.emplace_back(at, read_source(get));
  }
  return {std::move(function), tile, particles, std::move(outline)};
}

const Binding kParticleKernelBinding([](py::module_& module) {
  py::class_<ParticleKernel>(module, "ParticleKernel", py::module_local(),
                             collected<ParticleKernel>())
      .def(py::init(&make_particle_kernel))
      .def("run", [](const ParticleKernel& self, py::handle call, py::handle rng) {
        NoiseState noise = self.has_noise() ? self.noise_from(rng) : NoiseState{};
        return self.run(call, rng, noise);
      });
});

}  // namespace

ParticleKernel::ParticleKernel(py::object function, std::int64_t tile, std::int64_t particles,
                               KernelOutline outline)
    : owner_(std::move(function)),
      outline_(std::move(outline)),
      tiled_(function_of(owner_), tile, outline_.varies, fillers_named(outline_.noises)),
      particles_(particles) {
  if (particles < tile || outline_.inputs.size() != outline_.varies.size() ||
      outline_.shapes.size() != function_of(owner_).fast().output_sizes().size()) {
    throw py::value_error("expected a tile of particles or more, and an outline of the function");
  }
  for (auto& shape : outline_.shapes) shape.insert(shape.begin(), particles);
}

int ParticleKernel::traverse(visitproc visit, void* arg) const {
  for (const ParticleSource& source : outline_.inputs) Py_VISIT(source.get.ptr());
  for (const auto& passed : outline_.passed) Py_VISIT(passed.second.get.ptr());
  Py_VISIT(outline_.report.ptr());
  return 0;
}

NoiseState ParticleKernel::noise_from(py::handle rng) const {
  PyObject* drawn = unless_python_exits(PyObject_CallMethodNoArgs, rng.ptr(), random_.ptr());
  if (drawn == nullptr) throw py::error_already_set();
  const auto key = py::reinterpret_steal<py::object>(drawn).cast<double>();
  return noise_fillers().seeded(std::bit_cast<std::uint64_t>(key));
}

py::list ParticleKernel::run(py::handle call, py::handle rng, NoiseState& noise,
                             std::span<const py::tuple> rows) const {
  std::vector<double*> arrays;
  arrays.reserve(outline_.inputs.size() + outline_.noises.size() + outline_.shapes.size());
  const auto add = [&](const double* data, std::int64_t size) {
    if (const auto expected = tiled_.size_of_array(arrays.size(), particles_); size != expected) {
      throw py::value_error("expected an array of size " + std::to_string(expected) + ", got " +
                            std::to_string(size));
    }
    arrays.push_back(const_cast<double*>(data));
  };
  std::vector<HeldInput> inputs(outline_.inputs.size());
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    const auto values = inputs[k].hold(fetched(outline_.inputs[k], call, rows));
    add(values.data(), std::ssize(values));
  }
  arrays.resize(arrays.size() + outline_.noises.size());
  py::list results;
  for (const auto& shape : outline_.shapes) {
    const auto result = new_rows<double>(shape);
    add(result.data(), result.size());
    results.append(result);
  }
  std::optional<RandomContext> context;
  if (outline_.draws_in_python && !rng.is_none()) {
    context.emplace(py::reinterpret_borrow<py::object>(rng));
  }
  bool has_run = true;
  if (!outline_.shapes.empty()) {
    const WithoutGil released;
    has_run = tiled_.run(arrays, particles_, noise, context ? &*context : nullptr);
  }
  if (!has_run) raise_failure();
  for (const auto& [at, source] : outline_.passed) {
    results.insert(at, py::array_t<double, py::array::forcecast>(fetched(source, call, rows)));
  }
  for (const std::size_t at : outline_.flags) {
    const auto flags = as_rows<double>(results[at]);
    if (choosing().is_all_zero(flags.data(), static_cast<std::size_t>(flags.size()))) {
      results[at] = py::none();
    }
  }
  if (!outline_.report.is_none() && !results[outline_.flags.at(0)].is_none()) {
    call_python(outline_.report, py::make_tuple(call, results));
  }
  return results;
}

}  // namespace logjoint
