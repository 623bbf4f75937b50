// The base of the graph's node class, and the functions that make nodes. They use Python's C API
// directly, because pybind11's dispatch would take longer than their work.
#include "bindings/graph/nodes.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>

namespace logjoint::graph {
namespace {

constexpr py::ssize_t kLongestSearched = 32;

// What lasts as long as the process. Python supplies those after `base`.
struct {
  PyObject *constant, *made, *rules, *shape, *asarray;
  PyTypeObject *base, *node;
  PyObject *active_builder, *folded, *broadcast_shapes;
} known{};

py::type_error unexpected(const char* expected, PyObject* given) {
  return py::type_error(std::string("expected ") + expected + ", got " + Py_TYPE(given)->tp_name);
}

// Whether no reference cycle can ever pass through an attribute.
bool is_plain_value(PyObject* value, int depth = 3) {
  if (PyObject_IS_GC(value) == 0) return true;
  return depth > 0 && PyTuple_Check(value) && Py_TYPE(value)->tp_dictoffset == 0 &&
         std::ranges::all_of(items_of(value),
                             [&](PyObject* item) { return is_plain_value(item, depth - 1); });
}

// Only a short array is searched, since most constants never reach a log density.
bool may_hold_nan(py::handle value) {
  using Doubles = py::array_t<double, py::array::c_style>;
  if (!py::isinstance<Doubles>(value)) return true;
  const auto array = py::reinterpret_borrow<Doubles>(value);
  const auto address = reinterpret_cast<std::uintptr_t>(array.data());
  if (array.size() > kLongestSearched || address % alignof(double) != 0) return true;
  return std::any_of(array.data(), array.data() + array.size(),
                     [](double x) { return std::isnan(x); });
}

py::object new_node(PyTypeObject* type, PyObject* op, PyObject* args, PyObject* shape,
                    PyObject* attr) {
  if (!PyUnicode_CheckExact(op)) throw unexpected("the name of an op", op);
  if (!PyTuple_CheckExact(args)) throw unexpected("a tuple of nodes", args);
  if (!PyTuple_CheckExact(shape)) throw unexpected("a shape", shape);
  bool is_plain = type == known.node && is_plain_value(attr);
  bool may_read_nan = false;
  for (PyObject* arg : items_of(args)) {
    may_read_nan |= as_node(arg)->may_read_nan != 0;
    is_plain = is_plain && PyObject_GC_IsTracked(arg) == 0;
  }
  py::object size = py::int_(1), ndim = py::int_(PyTuple_GET_SIZE(shape));
  for (PyObject* length : items_of(shape)) {
    size = owned(unless_python_exits(PyNumber_Multiply, size.ptr(), length));
  }
  py::object result = owned(type->tp_alloc(type, 0));
  auto* node = reinterpret_cast<Node*>(result.ptr());
  node->op = Py_NewRef(op);
  PyUnicode_InternInPlace(&node->op);
  node->args = Py_NewRef(args);
  node->shape = Py_NewRef(shape);
  node->attr = Py_NewRef(attr);
  node->size = size.release().ptr();
  node->ndim = ndim.release().ptr();
  node->is_constant = PyBool_FromLong(node->op == known.constant);
  node->may_read_nan = node->op == known.constant ? may_hold_nan(attr) : may_read_nan;
  if (is_plain) {  // The cycle collector is spared most of a large graph.
    PyObject_GC_UnTrack(node);
    PyObject_GC_UnTrack(args);
  }
  return result;
}

py::object active_builder() {
  if (known.node == nullptr) throw py::type_error("the class of nodes has not been defined");
  PyObject* builder = nullptr;
  if (PyContextVar_Get(known.active_builder, Py_None, &builder) < 0) throw py::error_already_set();
  return owned(builder);
}

py::object make_constant(PyObject* value) {
  const py::object builder = active_builder();
  if (!builder.is_none())
    return call_with(owned(PyObject_GetAttr(builder.ptr(), known.constant)), value);
  const py::object array = call_with(known.asarray, value);
  const py::object shape = owned(PyObject_GetAttr(array.ptr(), known.shape));
  return new_node(known.node, known.constant, py::tuple().ptr(), shape.ptr(), array.ptr());
}

py::object folded_node(PyObject* op, PyObject* args, PyObject* shape, PyObject* attr) {
  py::object node = new_node(known.node, op, args, shape, attr);
  const auto is_constant = [](PyObject* arg) { return as_node(arg)->op == known.constant; };
  const bool is_known = !items_of(args).empty() && std::ranges::all_of(items_of(args), is_constant);
  return is_known ? call_with(known.folded, node.ptr()) : node;
}

// What the first of the rules for its op gives, if any gives something.
py::object simplified(const py::object& node, const py::dict& rules) {
  const py::object listed = looked_up(rules, as_node(node)->op);
  if (!listed) return node;
  const py::list each = listed;
  for (std::size_t k = 0; k < each.size(); ++k) {
    if (py::object simpler = call_with(py::object(each[k]), node.ptr()); !simpler.is_none())
      return simpler;
  }
  return node;
}

py::object make_node(PyObject* op, PyObject* args, PyObject* shape, PyObject* attr) {
  const py::object builder = active_builder();
  if (builder.is_none()) return folded_node(op, args, shape, attr);
  const py::dict made = owned(PyObject_GetAttr(builder.ptr(), known.made));
  const py::object key = owned(PyTuple_Pack(4, op, args, shape, attr));
  py::object node = looked_up(made, key);
  if (!node) {
    node = folded_node(op, args, shape, attr);
    node = simplified(node, owned(PyObject_GetAttr(builder.ptr(), known.rules)));
    store(made, key, node);
  }
  return node;
}

void expect_count(Objects given, std::size_t least, std::size_t most) {
  if (given.size() < least || given.size() > most)
    throw py::type_error("wrong number of arguments");
}

py::object constant(Objects given, PyObject*) {
  expect_count(given, 1, 1);
  return make_constant(given[0]);
}

py::object make(Objects given, PyObject* attr) {
  expect_count(given, 3, 4);
  return make_node(given[0], given[1], given[2], given.size() == 4 ? given[3] : attr);
}

py::object remake(Objects given, PyObject*) {
  expect_count(given, 2, 2);
  const Node* node = as_node(given[0]);
  const py::object args = owned(unless_python_exits(PySequence_Tuple, given[1]));
  return make_node(node->op, args.ptr(), node->shape, node->attr);
}

py::object apply(Objects given, PyObject* attr) {
  expect_count(given, 1, given.size());
  return elementwise(given[0], given.subspan(1), attr);
}

// The one keyword that a maker may be given is `attr`.
template <py::object (*kMaker)(Objects, PyObject*)>
PyObject* from_python(PyObject*, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
  return reporting_errors([&] {
    const Objects names = keywords == nullptr ? Objects() : items_of(keywords);
    for (PyObject* name : names) {
      if (PyUnicode_CompareWithASCIIString(name, "attr") != 0) {
        throw py::type_error("expected no keyword but attr");
      }
    }
    return kMaker(Objects(given, count), names.empty() ? Py_None : given[count]);
  });
}

template <py::object (*kMaker)(Objects, PyObject*)>
PyMethodDef maker(const char* name) {
  const auto function = reinterpret_cast<void (*)()>(&from_python<kMaker>);
  return {name, reinterpret_cast<PyCFunction>(function), METH_FASTCALL | METH_KEYWORDS, nullptr};
}

PyObject* construct(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  return reporting_errors([&] {
    if (type == known.base) throw py::type_error("expected a class derived from NodeFields");
    if (keywords != nullptr && PyDict_Size(keywords) > 0)
      throw py::type_error("expected no keyword");
    const Objects given = items_of(arguments);
    expect_count(given, 3, 4);
    return new_node(type, given[0], given[1], given[2], given.size() == 4 ? given[3] : Py_None);
  });
}

std::array<PyObject*, 8> references_of(PyObject* self) {
  const auto* node = reinterpret_cast<Node*>(self);
  return {node->op,   node->args, node->shape,       node->attr,
          node->size, node->ndim, node->is_constant, reinterpret_cast<PyObject*>(Py_TYPE(self))};
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  for (PyObject* each : references_of(self)) Py_VISIT(each);
  return 0;
}

// Every node is of a class derived in Python, which sees that a long chain is freed piece by piece.
void deallocate(PyObject* self) {
  PyObject_GC_UnTrack(self);
  if (reinterpret_cast<Node*>(self)->weak_references != nullptr) PyObject_ClearWeakRefs(self);
  const auto references = references_of(self);
  Py_TYPE(self)->tp_free(self);
  for (PyObject* each : references) Py_XDECREF(each);
}

PyTypeObject* node_base() {
  static PyMemberDef members[] = {
      {"op", T_OBJECT_EX, offsetof(Node, op), READONLY, nullptr},
      {"args", T_OBJECT_EX, offsetof(Node, args), READONLY, nullptr},
      {"shape", T_OBJECT_EX, offsetof(Node, shape), READONLY, nullptr},
      {"attr", T_OBJECT_EX, offsetof(Node, attr), READONLY, nullptr},
      {"size", T_OBJECT_EX, offsetof(Node, size), READONLY, nullptr},
      {"ndim", T_OBJECT_EX, offsetof(Node, ndim), READONLY, nullptr},
      {"is_constant", T_OBJECT_EX, offsetof(Node, is_constant), READONLY, nullptr},
      {"may_read_nan", T_BOOL, offsetof(Node, may_read_nan), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(Node, weak_references), READONLY, nullptr},
      {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(&construct)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(&deallocate)},
                         {Py_tp_traverse, reinterpret_cast<void*>(&traverse)},
                         {Py_tp_members, static_cast<void*>(members)},
                         {}};
  return base_class("logjoint._core.NodeFields", sizeof(Node), slots);
}

void define_nodes(const py::type& kind, py::object builder, py::function folded,
                  py::function broadcast_shapes) {
  auto* type = reinterpret_cast<PyTypeObject*>(kind.ptr());
  if (type == known.base || PyType_IsSubtype(type, known.base) == 0) {
    throw py::type_error("expected a class derived from NodeFields");
  }
  known.asarray = py::object(py::module_::import("numpy").attr("asarray")).release().ptr();
  known.active_builder = builder.release().ptr();
  known.folded = folded.release().ptr();
  known.broadcast_shapes = broadcast_shapes.release().ptr();
  known.node = reinterpret_cast<PyTypeObject*>(Py_NewRef(kind.ptr()));
}

const Binding kNodesBinding([](py::module_& module) {
  known.constant = interned("constant");
  known.made = interned("made");
  known.rules = interned("rules");
  known.shape = interned("shape");
  known.base = node_base();
  module.attr("NodeFields") = py::handle(reinterpret_cast<PyObject*>(known.base));
  module.def("define_nodes", &define_nodes, py::arg("kind"), py::arg("active_builder"),
             py::arg("folded"), py::arg("broadcast_shapes"),
             "Names the class that the makers make, and the Python code that they call.");
  module.def("address_of",
             [](const py::array& x) { return reinterpret_cast<std::uintptr_t>(x.data()); });
  static PyMethodDef makers[] = {maker<constant>("constant"),
                                 maker<make>("make"),
                                 maker<remake>("remake"),
                                 maker<apply>("apply"),
                                 {}};
  if (PyModule_AddFunctions(module.ptr(), makers) < 0) throw py::error_already_set();
});

}  // namespace

py::object elementwise(PyObject* op, Objects operands, PyObject* attr) {
  std::vector<py::object> nodes;  // Python code must not meet a tuple that is half filled.
  nodes.reserve(operands.size());
  py::object shape = py::tuple();
  for (PyObject* operand : operands) {
    nodes.push_back(Py_TYPE(operand) == known.node ? owned(Py_NewRef(operand))
                                                   : make_constant(operand));
    const Node* node = as_node(nodes.back());
    if (node->is_scalar()) continue;
    if (py::len(shape) == 0) {
      shape = owned(Py_NewRef(node->shape));
    } else if (shape.not_equal(py::handle(node->shape))) {
      shape = call_with(known.broadcast_shapes, shape.ptr(), node->shape);
    }
  }
  const py::tuple args(nodes.size());
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    PyTuple_SET_ITEM(args.ptr(), k, nodes[k].release().ptr());
  }
  return make_node(op, args.ptr(), shape.ptr(), attr);
}

Node* as_node(py::handle object) {
  if (Py_TYPE(object.ptr()) != known.node && !PyObject_TypeCheck(object.ptr(), known.base)) {
    throw unexpected("a node", object.ptr());
  }
  return reinterpret_cast<Node*>(object.ptr());
}

}  // namespace logjoint::graph
