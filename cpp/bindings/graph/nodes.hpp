// The fields of a node of the Python graph. A long loop leaves hundreds of thousands of nodes, so
// making them and walking over them is done here.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "bindings/binding.hpp"
#include "bindings/gil.hpp"
#include "structmember.h"

namespace logjoint::graph {

// Checked when it is made and never changed, so `args` holds nodes and leads to no cycle.
struct Node {
  PyObject header;
  PyObject* op;  // interned
  PyObject* args;
  PyObject* shape;
  PyObject* attr;
  PyObject* size;
  PyObject* ndim;
  PyObject* is_constant;
  PyObject* weak_references;
  std::size_t mark;  // Where the last walk listed it, which is quicker to find than by a hash.
  char may_read_nan;

  bool is_scalar() const { return PyTuple_GET_SIZE(shape) == 0; }
  std::size_t arity() const { return PyTuple_GET_SIZE(args); }
  Node* argument(std::size_t k) const { return reinterpret_cast<Node*>(PyTuple_GET_ITEM(args, k)); }
};

// TypeError if the object is not one.
Node* as_node(py::handle object);

// The node for an elementwise op on nodes, numbers or arrays.
py::object elementwise(PyObject* op, std::span<PyObject* const> operands, PyObject* attr);

// The nodes that some roots depend on, arguments first. Node k's arguments are those numbered in
// `arguments` from `starts[k]` to `starts[k + 1]`.
struct Numbering {
  std::vector<py::object> nodes;
  std::vector<std::size_t> starts{0};
  std::vector<std::size_t> arguments;
  std::vector<std::size_t> roots;
  bool has_cycle = false;

  Node* node(std::size_t k) const { return reinterpret_cast<Node*>(nodes[k].ptr()); }
  std::span<const std::size_t> arguments_of(std::size_t k) const {
    return std::span(arguments).subspan(starts[k], starts[k + 1] - starts[k]);
  }
};

// A node's replacement stands in its place, and the nodes that `stop` picks are leaves.
Numbering number_nodes(const py::tuple& roots, const py::dict& replacements, py::handle stop);

inline py::object owned(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

using Objects = std::span<PyObject* const>;

inline Objects items_of(PyObject* tuple) {
  return {PySequence_Fast_ITEMS(tuple), static_cast<std::size_t>(PyTuple_GET_SIZE(tuple))};
}

// For a function that Python calls directly, without pybind11.
template <class Function>
PyObject* reporting_errors(Function function) {
  try {
    return function().release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::exception&) {
    PyErr_NoMemory();
  }
  return nullptr;
}

// `call_python` without a tuple.
template <class... Objects>
py::object call_with(py::handle function, Objects*... given) {
  const std::array<PyObject*, sizeof...(given)> all{given...};
  return owned(
      unless_python_exits(PyObject_Vectorcall, function.ptr(), all.data(), all.size(), nullptr));
}

// For a class in Python to derive from. It lasts as long as the process.
inline PyTypeObject* base_class(const char* name, int size, PyType_Slot* slots) {
  PyType_Spec spec{
      name, size, 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
      slots};
  return reinterpret_cast<PyTypeObject*>(owned(PyType_FromSpec(&spec)).release().ptr());
}

// Equal texts are then one object, which lasts as long as the process.
inline PyObject* interned(const char* text) {
  return owned(PyUnicode_InternFromString(text)).release().ptr();
}

// Null if the dictionary lacks the key, whose hash may be Python code.
inline py::object looked_up(const py::dict& dictionary, py::handle key) {
  PyObject* value = unless_python_exits(PyDict_GetItemWithError, dictionary.ptr(), key.ptr());
  if (value == nullptr && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return py::reinterpret_borrow<py::object>(value);
}

inline void store(const py::dict& dictionary, py::handle key, py::handle value) {
  if (unless_python_exits(PyDict_SetItem, dictionary.ptr(), key.ptr(), value.ptr()) < 0) {
    throw py::error_already_set();
  }
}

}  // namespace logjoint::graph
