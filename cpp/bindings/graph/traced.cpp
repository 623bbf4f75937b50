// The base of the class `Traced`, and its arithmetic on real numbers.
#include <array>
#include <cstddef>
#include <utility>

#include "bindings/graph/nodes.hpp"

namespace logjoint::graph {
namespace {

// Python may set or delete any field, so nothing is assumed of them.
struct Traced {
  PyObject header;
  PyObject *node, *shape, *dtype, *window, *row_values, *made;

  std::array<PyObject**, 6> fields() {
    return {&node, &shape, &dtype, &window, &row_values, &made};
  }
};

// These last as long as the process.
PyObject* real_dtype = nullptr;
PyObject* current_node_name = nullptr;
PyTypeObject* traced_base = nullptr;

Traced* fields_of(PyObject* self) { return reinterpret_cast<Traced*>(self); }

py::object new_traced(PyTypeObject* type, PyObject* node, PyObject* dtype) {
  const std::array values{node, as_node(node)->shape, dtype, Py_None, Py_None, Py_None};
  py::object result = owned(type->tp_alloc(type, 0));
  const auto fields = fields_of(result.ptr())->fields();
  for (std::size_t k = 0; k < values.size(); ++k) *fields[k] = Py_NewRef(values[k]);
  return result;
}

PyObject* construct_traced(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  return reporting_errors([&] {
    const Objects given = items_of(arguments);
    if (type == traced_base || keywords != nullptr || given.empty() || given.size() > 2) {
      throw py::type_error("expected a derived class, a node and perhaps a dtype");
    }
    return new_traced(type, given[0], given.size() == 2 ? given[1] : real_dtype);
  });
}

py::object node_of(PyObject* self) {
  const Traced* traced = fields_of(self);
  if (traced->window == Py_None && traced->node && as_node(traced->node)->shape == traced->shape) {
    return owned(Py_NewRef(traced->node));
  }
  return call_with(owned(PyObject_GetAttr(self, current_node_name)));
}

// Null where the general method is needed: for other types, or to broadcast and explain a failure.
py::object real_result(PyObject* op, bool is_reflected, PyObject* self, PyObject* other) {
  if (traced_base == nullptr || !PyObject_TypeCheck(self, traced_base) ||
      fields_of(self)->dtype != real_dtype)
    return {};
  py::object second;
  const py::object first = node_of(self);
  if (Py_TYPE(other) == Py_TYPE(self)) {
    second = node_of(other);
    if (!as_node(first)->is_scalar() && !as_node(second)->is_scalar()) return {};
  } else if (PyFloat_Check(other) || PyLong_CheckExact(other)) {
    second = owned(unless_python_exits(PyNumber_Float, other));
  } else {
    return {};
  }
  std::array operands{first.ptr(), second.ptr()};
  if (is_reflected) std::swap(operands[0], operands[1]);
  return new_traced(Py_TYPE(self), elementwise(op, operands, Py_None).ptr(), real_dtype);
}

PyObject* operate(PyObject* settings, PyObject* const* given, Py_ssize_t count) {
  return reporting_errors([&] {
    if (count != 2) throw py::type_error("expected two operands");
    const Objects own = items_of(settings);  // the op, whether it is reflected, the general method
    const py::object result = real_result(own[0], own[1] == Py_True, given[0], given[1]);
    return result ? result : call_with(own[2], given[0], given[1]);
  });
}

py::object real_arithmetic(const py::str& op, bool is_reflected, const py::function& general) {
  static PyMethodDef method{"real_arithmetic",
                            reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(&operate)),
                            METH_FASTCALL, nullptr};
  const py::tuple settings = py::make_tuple(op, is_reflected, general);
  return owned(PyInstanceMethod_New(owned(PyCFunction_New(&method, settings.ptr())).ptr()));
}

int traverse_traced(PyObject* self, visitproc visit, void* arg) {
  for (PyObject** field : fields_of(self)->fields()) Py_VISIT(*field);
  Py_VISIT(Py_TYPE(self));
  return 0;
}

int clear_traced(PyObject* self) {
  for (PyObject** field : fields_of(self)->fields()) Py_CLEAR(*field);
  return 0;
}

void deallocate_traced(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear_traced(self);
  type->tp_free(self);
  Py_DECREF(type);
}

py::object traced_fields(py::object real) {
  static PyMemberDef members[] = {
      {"_node", T_OBJECT_EX, offsetof(Traced, node), 0, nullptr},
      {"shape", T_OBJECT_EX, offsetof(Traced, shape), 0, nullptr},
      {"dtype", T_OBJECT_EX, offsetof(Traced, dtype), 0, nullptr},
      {"window", T_OBJECT_EX, offsetof(Traced, window), 0, nullptr},
      {"row_values", T_OBJECT_EX, offsetof(Traced, row_values), 0, nullptr},
      {"made", T_OBJECT_EX, offsetof(Traced, made), 0, nullptr},
      {}};
  static PyGetSetDef properties[] = {
      {"node",
       [](PyObject* self, void*) { return reporting_errors([&] { return node_of(self); }); },
       nullptr, nullptr, nullptr},
      {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(&construct_traced)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(&deallocate_traced)},
                         {Py_tp_traverse, reinterpret_cast<void*>(&traverse_traced)},
                         {Py_tp_clear, reinterpret_cast<void*>(&clear_traced)},
                         {Py_tp_members, static_cast<void*>(members)},
                         {Py_tp_getset, static_cast<void*>(properties)},
                         {}};
  real_dtype = real.release().ptr();
  current_node_name = interned("_current_node");
  if (traced_base == nullptr)
    traced_base = base_class("logjoint._core.TracedFields", sizeof(Traced), slots);
  return owned(Py_NewRef(traced_base));
}

const Binding kTracedBinding([](py::module_& module) {
  module.def("traced_fields", &traced_fields, py::arg("real"),
             "The base class, given the dtype of real numbers.");
  module.def("real_arithmetic", &real_arithmetic, py::arg("op"), py::arg("reflected"),
             py::arg("general"), "An operator's method, which leaves other cases to `general`.");
});

}  // namespace
}  // namespace logjoint::graph
