// Compiled functions and densities, as Python calls them.
#include "executor/function.hpp"

#include <optional>

#include "bindings/program.hpp"
#include "bindings/python_calls.hpp"
#include "executor/kernels.hpp"

namespace logjoint {
namespace {

// Giving up the GIL and taking it back costs about 50 ns, or a wait if another thread wants it.
constexpr double kLeastCostToReleaseGil = 2000;

template <class T>
using Owned = std::unique_ptr<T, UnlessPythonExits>;

class ReleaseIfLong {
 public:
  explicit ReleaseIfLong(double nanoseconds) {
    if (nanoseconds >= kLeastCostToReleaseGil) released_.emplace();
  }

 private:
  std::optional<WithoutGil> released_;
};

// Builds an executable that must take and give arrays of these sizes.
Lazy::Build builder(std::function<Program()> make, bool as_machine_code,
                    std::vector<std::int64_t> inputs, std::vector<std::int64_t> outputs) {
  return [=] {
    std::unique_ptr<Executable> built;
    with_python([&] {
      auto made = make_executable(make(), as_machine_code);
      if (made->input_sizes() != inputs || made->output_sizes() != outputs) {
        throw py::value_error("invalid program: its inputs and outputs differ from the first's");
      }
      built = std::move(made);
    });
    return built;
  };
}

std::function<Program()> reader(py::object describe) {
  return [describe = share(std::move(describe))] { return read_program(call_python(*describe)); };
}

struct BoundFunction {
  Function function;
  double cost;

  static Owned<BoundFunction> make(py::handle fast, py::object careful, bool as_machine_code,
                                   double cost) {
    auto executable = make_executable(read_program(fast), as_machine_code);
    auto build = careful.is_none() ? nullptr
                                   : builder(reader(std::move(careful)), as_machine_code,
                                             executable->input_sizes(), executable->output_sizes());
    return Owned<BoundFunction>(new BoundFunction{{std::move(executable), std::move(build)}, cost});
  }

  // Runs `turns` times. An array that is `turns` times as long as the program's moves on each time.
  void run(const std::vector<DoubleArray>& inputs,
           std::vector<py::array_t<double, py::array::c_style>> outputs, std::int64_t turns,
           const py::object& rng) const {
    const Executable& program = function.fast();
    if (inputs.size() != program.input_sizes().size() ||
        outputs.size() != program.output_sizes().size() || turns < 1) {
      throw py::value_error("the wrong number of arrays or turns");
    }
    std::vector<double*> arrays;
    std::vector<std::int64_t> strides;
    const auto add = [&](double* data, std::int64_t size, std::int64_t expected) {
      if (size != expected && (size % turns != 0 || size / turns != expected)) {
        throw py::value_error("expected an array of size " + std::to_string(expected) + ", got " +
                              std::to_string(size));
      }
      arrays.push_back(data);
      strides.push_back(size == expected ? 0 : expected);
    };
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      add(const_cast<double*>(inputs[k].data()), inputs[k].size(), program.input_sizes()[k]);
    }
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      add(outputs[k].mutable_data(), outputs[k].size(), program.output_sizes()[k]);
    }
    RandomContext context(rng);
    bool has_run = true;
    {
      const ReleaseIfLong released(cost * static_cast<double>(turns));
      for (std::int64_t turn = 0; turn < turns && has_run; ++turn) {
        has_run = function.run(arrays, rng.is_none() ? nullptr : &context);
        for (std::size_t k = 0; k < arrays.size(); ++k) arrays[k] += strides[k];
      }
    }
    if (!has_run) raise_failure();
  }

  std::uintptr_t entry() const {
    const Executable& program = function.fast();
    if (program.input_sizes().size() != 1 || program.output_sizes().size() != 1) {
      throw py::value_error("a C entry point needs a function of one input and one output");
    }
    return reinterpret_cast<std::uintptr_t>(&Function::entry);
  }
};

struct BoundDensity {
  Density density;
  double cost;

  // `careful` and `wide` are functions that describe programs. `wide` may be None.
  static Owned<BoundDensity> make(py::handle fast, py::object careful, bool as_machine_code,
                                  double cost, py::object wide) {
    auto executable = make_executable(read_program(fast), as_machine_code);
    const std::vector inputs = executable->input_sizes(), outputs = executable->output_sizes();
    const auto build = [&](std::function<Program()> make, std::int64_t points, bool is_value) {
      const auto for_points = [&](std::vector<std::int64_t> sizes) {
        for (std::int64_t& size : sizes) size *= points;
        return sizes;
      };
      if (is_value) make = [make] { return first_output_only(make()); };
      return builder(std::move(make), as_machine_code, for_points(inputs),
                     is_value ? std::vector{points} : for_points(outputs));
    };
    const auto read_careful = reader(std::move(careful));
    Density::Builders builders;
    builders.fast_value = build([program = &executable->program()] { return *program; }, 1, true);
    builders.careful = build(read_careful, 1, false);
    builders.careful_value = build(read_careful, 1, true);
    if (!wide.is_none()) {
      const auto read_wide = reader(std::move(wide));
      builders.wide = build(read_wide, Density::kPointsAtOnce, false);
      builders.wide_value = build(read_wide, Density::kPointsAtOnce, true);
    }
    return Owned<BoundDensity>(
        new BoundDensity{{std::move(executable), std::move(builders)}, cost});
  }

  py::object evaluate(py::handle given, bool with_gradient) const {
    const auto x = DoubleArray::check_(given)
                       ? py::reinterpret_borrow<DoubleArray>(given)
                       : DoubleArray(py::reinterpret_borrow<py::object>(given));
    if (x.ndim() < 1 || x.ndim() > 2 || x.shape(x.ndim() - 1) != density.input_size()) {
      const std::string length = std::to_string(density.input_size());
      throw py::value_error("x: expected shape (" + length + ",) or (n, " + length + "), got " +
                            py::str(x.attr("shape")).cast<std::string>());
    }
    if (x.ndim() == 2) return evaluate_batch(x, with_gradient);
    double value = 0;
    if (!with_gradient) {
      evaluate_rows(x.data(), 1, &value, nullptr);
      return py::float_(value);
    }
    DoubleArray gradient = new_vector(density.gradient_size());
    evaluate_rows(x.data(), 1, &value, gradient.mutable_data());
    return py::make_tuple(value, std::move(gradient));
  }

 private:
  py::object evaluate_batch(const DoubleArray& points, bool with_gradient) const {
    const py::ssize_t count = points.shape(0);
    DoubleArray values(count);
    DoubleArray gradients(
        std::vector<py::ssize_t>{with_gradient ? count : 0, density.gradient_size()});
    evaluate_rows(points.data(), count, values.mutable_data(),
                  with_gradient ? gradients.mutable_data() : nullptr);
    return with_gradient ? py::object(py::make_tuple(values, gradients)) : values;
  }

  // Half the cost of pybind11's constructor, which builds two std::vectors.
  static DoubleArray new_vector(Py_intptr_t size) {
    const auto& numpy = py::detail::npy_api::get();
    PyObject* made =
        numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, py::dtype::of<double>().release().ptr(), 1,
                                    &size, nullptr, nullptr, 0, nullptr);
    if (made == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<DoubleArray>(made);
  }

  void evaluate_rows(const double* x, std::int64_t count, double* values, double* gradients) const {
    bool has_run = false;
    {
      const ReleaseIfLong released(cost * static_cast<double>(count));
      has_run = density.evaluate_many(x, count, gradients, values);
    }
    if (!has_run) raise_failure();
  }
};

DoubleArray map_lanes(const std::string& name, const py::args& given) {
  const auto op = find_lane_op(name);
  if (!op || std::ssize(given) != arity_of(*op)) {
    throw py::value_error("there is no lane op '" + name + "' of " + std::to_string(given.size()) +
                          " arguments");
  }
  const py::object operands =
      given.size() == 1 ? py::object(given) : call_numpy("broadcast_arrays", given);
  auto arrays = operands.cast<std::vector<DoubleArray>>();
  arrays.resize(3, arrays[0]);
  DoubleArray result(std::vector(arrays[0].shape(), arrays[0].shape() + arrays[0].ndim()));
  kernel_of (*op)(arrays[0].data(), arrays[1].data(), arrays[2].data(), result.mutable_data(),
                  result.size());
  return result;
}

const Binding kFunctionBinding([](py::module_& module) {
  module.def("map_lanes", map_lanes);
  module.def("raise_failure", raise_failure,
             "Raises what made a C entry point fail on this thread.");
  py::class_<BoundFunction, Owned<BoundFunction>>(module, "Function")
      .def(py::init(&BoundFunction::make))
      .def("run", &BoundFunction::run, py::arg("inputs"), py::arg("outputs").noconvert(),
           py::arg("turns"), py::arg("rng"))
      .def_property_readonly("address", &BoundFunction::entry)
      .def_property_readonly("user_data",
                             [](const BoundFunction& self) {
                               return reinterpret_cast<std::uintptr_t>(&self.function);
                             })
      .def_property_readonly("has_machine_code", [](const BoundFunction& self) {
        return self.function.fast().has_machine_code();
      });
  py::class_<BoundDensity, Owned<BoundDensity>>(module, "Density")
      .def(py::init(&BoundDensity::make))
      .def(
          "value", [](const BoundDensity& self, py::handle x) { return self.evaluate(x, false); },
          py::arg("x"))
      .def(
          "value_and_grad",
          [](const BoundDensity& self, py::handle x) { return self.evaluate(x, true); },
          py::arg("x"))
      .def_readonly_static("points_at_once", &Density::kPointsAtOnce)
      .def_property_readonly(
          "address",
          [](const BoundDensity&) { return reinterpret_cast<std::uintptr_t>(&Density::entry); })
      .def_property_readonly(
          "user_data",
          [](const BoundDensity& self) { return reinterpret_cast<std::uintptr_t>(&self.density); })
      .def_property_readonly("has_machine_code", [](const BoundDensity& self) {
        return self.density.fast().has_machine_code();
      });
});

}  // namespace

const Function& function_of(py::handle bound) {
  return bound.cast<const BoundFunction&>().function;
}

}  // namespace logjoint
