// _core.Formula: a density or special function on arrays, its partials and its recorded terms.
#include <optional>
#include <string>

#include "bindings/binding.hpp"
#include "bindings/gil.hpp"
#include "densities/registry.hpp"

namespace logjoint {
namespace {

using densities::Recording;

constexpr py::ssize_t kReleaseLockFrom = 256;

// Python's arguments, broadcast together, as the formula reads them.
class Arguments {
 public:
  Arguments(const Formula& formula, const py::args& given) {
    if (given.size() != static_cast<std::size_t>(formula.arity)) {
      throw py::type_error(std::string(formula.name) + ": expected " +
                           std::to_string(formula.arity) + " arguments, got " +
                           std::to_string(given.size()));
    }
    for (int i = 0; i < formula.arity; ++i) read(i, PyTuple_GET_ITEM(given.ptr(), i));
    for (int i = 0; i < formula.arity; ++i) {
      if (arrays_[i] && arrays_[i]->size() != 1) spread(i);
    }
  }
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  const Strided* data() const { return strided_.data(); }
  const std::vector<py::ssize_t>& shape() const { return shape_; }

 private:
  void read(int position, py::handle argument) {
    strided_[position] = {&numbers_[position], 0};
    if (PyFloat_Check(argument.ptr()) || PyLong_Check(argument.ptr())) {
      numbers_[position] = PyFloat_AsDouble(argument.ptr());
      if (numbers_[position] == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
      return;
    }
    const DoubleArray& array =
        arrays_[position].emplace(py::reinterpret_borrow<py::object>(argument));
    if (array.size() == 1) numbers_[position] = *array.data();
    const std::vector<py::ssize_t> shape(array.shape(), array.shape() + array.ndim());
    if (shape_.empty()) {
      shape_ = shape;
    } else if (!shape.empty() && shape != shape_) {
      shape_ = call_numpy("broadcast_shapes", py::make_tuple(shape_, shape))
                   .cast<std::vector<py::ssize_t>>();
    }
  }

  void spread(int position) {
    DoubleArray& array = *arrays_[position];
    if (!std::equal(shape_.begin(), shape_.end(), array.shape(), array.shape() + array.ndim())) {
      array = DoubleArray(call_numpy("broadcast_to", py::make_tuple(array, shape_)));
    }
    strided_[position] = {array.data(), 1};
  }

  std::array<double, kMaxFormulaArity> numbers_{};
  std::array<std::optional<DoubleArray>, kMaxFormulaArity> arrays_;
  std::array<Strided, kMaxFormulaArity> strided_{};
  std::vector<py::ssize_t> shape_;
};

template <class Work>
void run_over(py::ssize_t count, Work work) {
  std::optional<WithoutGil> unlocked;
  if (count >= kReleaseLockFrom) unlocked.emplace();
  work(static_cast<std::size_t>(count));
}

// NumPy's scalar, not Python's, so that a result always has a shape and a sum.
py::object numpy_scalar(double value) {
  static const py::handle type = py::dtype::of<double>().release();
  return py::reinterpret_steal<py::object>(
      py::detail::npy_api::get().PyArray_Scalar_(&value, type.ptr(), nullptr));
}

// Plain Python functions of a few numbers, where pybind11's dispatch would cost several formulas.
using Numbers = std::array<double, kMaxFormulaArity>;

// The formula that `capsule` holds, or null with Python's error set.
const densities::Entry* read_numbers(PyObject* capsule, PyObject* const* given, Py_ssize_t count,
                                     bool only_parameters, Numbers& numbers) {
  const auto* entry = static_cast<const densities::Entry*>(PyCapsule_GetPointer(capsule, nullptr));
  const Py_ssize_t expected =
      only_parameters ? std::ssize(entry->parameters) : entry->formula.arity;
  if (count != expected) {
    PyErr_Format(PyExc_TypeError, "%s: expected %zd numbers, got %zd", entry->formula.name,
                 expected, count);
    return nullptr;
  }
  for (Py_ssize_t i = 0; i < count; ++i) {
    numbers[i] = PyFloat_AsDouble(given[i]);
    if (numbers[i] == -1 && PyErr_Occurred() != nullptr) return nullptr;
  }
  return entry;
}

PyObject* value_at(PyObject* capsule, PyObject* const* given, Py_ssize_t count) {
  Numbers numbers{};
  const densities::Entry* entry = read_numbers(capsule, given, count, false, numbers);
  if (entry == nullptr) return nullptr;
  std::array<Strided, kMaxFormulaArity> arguments{};
  for (Py_ssize_t i = 0; i < count; ++i) arguments[i] = {&numbers[i], 0};
  double result = 0;
  entry->formula.value(arguments.data(), &result, 1);
  return numpy_scalar(result).release().ptr();
}

PyObject* accepts(PyObject* capsule, PyObject* const* given, Py_ssize_t count) {
  Numbers numbers{};
  const densities::Entry* entry = read_numbers(capsule, given, count, true, numbers);
  if (entry == nullptr) return nullptr;
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (!entry->parameters[i].contains(numbers[i])) Py_RETURN_FALSE;
  }
  Py_RETURN_TRUE;
}

struct BoundFormula {
  const densities::Entry* entry;
  std::optional<Recording> recording;

  explicit BoundFormula(const std::string& name) : entry(densities::find_entry(name)) {
    if (entry == nullptr) throw py::value_error("there is no formula named '" + name + "'");
    if (entry->record != nullptr) recording = entry->record();
  }

  py::object value(const py::args& given) const {
    const Arguments arguments(entry->formula, given);
    if (arguments.shape().empty()) {
      double result = 0;
      entry->formula.value(arguments.data(), &result, 1);
      return numpy_scalar(result);
    }
    DoubleArray result(arguments.shape());
    double* out = result.mutable_data();
    run_over(result.size(),
             [&](std::size_t count) { entry->formula.value(arguments.data(), out, count); });
    return result;
  }

  std::vector<DoubleArray> partials(const py::args& given) const {
    const Arguments arguments(entry->formula, given);
    std::vector<DoubleArray> results;
    std::array<double*, kMaxFormulaArity + 1> out{};
    for (int i = 0; i < entry->formula.arity; ++i)
      out[i] = results.emplace_back(arguments.shape()).mutable_data();
    run_over(results[0].size(), [&](std::size_t count) {
      entry->formula.partials(arguments.data(), out.data(), count);
    });
    return results;
  }

  std::vector<double> exactly(const py::args& given) const {
    const Arguments arguments(entry->formula, given);
    if (!arguments.shape().empty()) throw py::type_error("expected numbers, got an array");
    Numbers point{};
    for (int i = 0; i < entry->formula.arity; ++i) point[i] = *arguments.data()[i].data;
    std::vector found{entry->job->exact_value(point.data())};
    for (int i = 0; i < entry->formula.arity; ++i) {
      found.push_back(entry->job->exact_partial(point.data(), i));
    }
    return found;
  }

  template <auto kFunction>
  py::object on_numbers() const {
    static PyMethodDef method{
        "on_numbers", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kFunction)),
        METH_FASTCALL, nullptr};
    PyObject* function = PyCFunction_New(&method, py::capsule(entry).ptr());
    if (function == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(function);
  }

  py::object steps() const {
    if (!recording) return py::none();
    py::list steps;
    for (const auto& step : recording->steps) {
      const py::object literal = step.op == "argument"
                                     ? py::object(py::int_(static_cast<int>(step.literal)))
                                     : py::float_(step.literal);
      steps.append(py::make_tuple(step.op, py::tuple(py::cast(step.arguments)), literal));
    }
    return steps;
  }

  py::list domains() const {
    py::list found;
    for (const densities::Domain& each : entry->parameters) {
      found.append(py::make_tuple(each.lower, each.upper, each.whole));
    }
    return found;
  }

  // (flat index, what was expected) for the first value that a family's parameter may not take.
  py::object find_invalid(std::size_t position, const py::object& given) const {
    if (position >= entry->parameters.size()) throw py::index_error("no such parameter");
    const densities::Domain& domain = entry->parameters[position];
    const DoubleArray values(given);
    const double* data = values.data();
    for (py::ssize_t i = 0, count = values.size(); i < count; ++i) {
      if (!domain.contains(data[i])) return py::make_tuple(i, domain.description);
    }
    return py::none();
  }
};

const Binding kFormulasBinding([](py::module_& module) {
  py::class_<BoundFormula>(module, "Formula", "A density or special function, by name.")
      .def(py::init<const std::string&>(), py::arg("name"))
      .def_property_readonly("name",
                             [](const BoundFormula& self) { return self.entry->formula.name; })
      .def_property_readonly("arity",
                             [](const BoundFormula& self) { return self.entry->formula.arity; })
      .def("__call__", &BoundFormula::value)
      .def_property_readonly("at", &BoundFormula::on_numbers<value_at>,
                             "The formula as a function of single numbers.")
      .def_property_readonly("accepts", &BoundFormula::on_numbers<accepts>,
                             "A function: whether single numbers are valid parameters.")
      .def("partials", &BoundFormula::partials, "The derivative in each argument.")
      .def("exactly", &BoundFormula::exactly,
           "The value and each derivative at single numbers, in extended precision.")
      .def("find_invalid", &BoundFormula::find_invalid)
      .def_property_readonly("domains", &BoundFormula::domains,
                             "(lower, upper, whether whole) for each parameter of a family.")
      .def_property_readonly("steps", &BoundFormula::steps,
                             "(op, argument steps, literal) for each step of the terms, or None.")
      .def_property_readonly("terms",
                             [](const BoundFormula& self) {
                               return self.recording ? std::optional(self.recording->terms)
                                                     : std::nullopt;
                             })
      .def_property_readonly("trusted",
                             [](const BoundFormula& self) {
                               return self.recording ? self.recording->trusted : std::nullopt;
                             })
      .def_property_readonly("outside", [](const BoundFormula& self) {
        return self.recording ? self.recording->outside : std::nullopt;
      });
  module.attr("LARGE") = densities::kLarge;
  module.def("formula_names", [] {
    std::vector<std::string> names;
    for (const densities::Entry& entry : densities::all_entries())
      names.emplace_back(entry.formula.name);
    return names;
  });
});

}  // namespace
}  // namespace logjoint
