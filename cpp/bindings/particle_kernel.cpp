// A compiled function of a tile of particles, as Python calls it for all of them.
#include <bit>
#include <optional>

#include "bindings/particle_arrays.hpp"
#include "bindings/program.hpp"
#include "bindings/python_calls.hpp"
#include "particles/tiled_function.hpp"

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

class ParticleKernel {
 public:
  // `shapes` are those of the outputs for one particle. Each getter takes an input from a call.
  ParticleKernel(py::object function, std::int64_t tile, std::vector<py::object> getters,
                 const std::vector<bool>& varies, const std::vector<std::string>& noises,
                 std::vector<std::vector<py::ssize_t>> shapes, bool calls_python)
      : owner_(std::move(function)),
        tiled_(function_of(owner_), tile, varies, fillers_named(noises)),
        getters_(std::move(getters)),
        shapes_(std::move(shapes)),
        noise_count_(noises.size()),
        calls_python_(calls_python) {
    if (getters_.size() != varies.size() ||
        shapes_.size() != function_of(owner_).fast().output_sizes().size()) {
      throw py::value_error("expected a getter for each input and a shape for each output");
    }
    for (auto& shape : shapes_) shape.insert(shape.begin(), 0);
  }

  py::list run(py::handle call, std::int64_t particles, py::handle rng) const {
    if (particles < tiled_.tile()) throw py::value_error("expected at least a tile of particles");
    std::vector<double*> arrays;
    arrays.reserve(getters_.size() + noise_count_ + shapes_.size());
    const auto add = [&](const double* data, std::int64_t size) {
      if (const auto expected = tiled_.size_of_array(arrays.size(), particles); size != expected) {
        throw py::value_error("expected an array of size " + std::to_string(expected) + ", got " +
                              std::to_string(size));
      }
      arrays.push_back(const_cast<double*>(data));
    };
    std::vector<Input> inputs(getters_.size());
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      const std::span<const double> values = inputs[k].fetch(getters_[k], call);
      add(values.data(), std::ssize(values));
    }
    arrays.resize(arrays.size() + noise_count_);
    py::list results(shapes_.size());
    std::vector<py::ssize_t> shape;
    for (std::size_t k = 0; k < shapes_.size(); ++k) {
      shape = shapes_[k];
      shape[0] = particles;
      const auto result = new_rows<double>(shape);
      add(result.data(), result.size());
      results[k] = result;
    }
    // The key is a uniform draw, whose bits are used.
    const double key = noise_count_ == 0 ? 0.0 : rng.attr(random_)().cast<double>();
    std::optional<RandomContext> context;
    if (calls_python_ && !rng.is_none()) context.emplace(py::reinterpret_borrow<py::object>(rng));
    bool has_run = false;
    {
      const WithoutGil released;
      has_run = tiled_.run(arrays, particles, std::bit_cast<std::uint64_t>(key),
                           context ? &*context : nullptr);
    }
    if (!has_run) raise_failure();
    return results;
  }

 private:
  // A Python number needs no array to be made for it.
  struct Input {
    py::object held;
    double number = 0;

    std::span<const double> fetch(py::handle getter, py::handle call) {
      held = py::reinterpret_steal<py::object>(
          unless_python_exits([&] { return PyObject_CallOneArg(getter.ptr(), call.ptr()); }));
      if (!held) throw py::error_already_set();
      if (PyLong_Check(held.ptr()) || PyFloat_Check(held.ptr())) {
        number = held.cast<double>();
        return {&number, 1};
      }
      const auto array = as_rows<double>(held);
      held = array;
      return {array.data(), static_cast<std::size_t>(array.size())};
    }
  };

  py::object owner_;
  TiledFunction tiled_;
  std::vector<py::object> getters_;
  std::vector<std::vector<py::ssize_t>> shapes_;
  std::size_t noise_count_;
  bool calls_python_;
  py::object random_ = py::reinterpret_steal<py::object>(PyUnicode_InternFromString("random"));
};

const Binding kParticleKernelBinding([](py::module_& module) {
  py::class_<ParticleKernel>(module, "ParticleKernel")
      .def(py::init<py::object, std::int64_t, std::vector<py::object>, std::vector<bool>,
                    std::vector<std::string>, std::vector<std::vector<py::ssize_t>>, bool>())
      .def("run", &ParticleKernel::run);
});

}  // namespace
}  // namespace logjoint
