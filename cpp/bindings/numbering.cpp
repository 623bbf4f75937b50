// Orders, rebuilds and numbers the nodes of a Python graph. A long loop leaves hundreds of
// thousands of them, and every pass starts with such a walk.
#include <cstddef>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "bindings/binding.hpp"
#include "bindings/gil.hpp"

namespace logjoint {
namespace {

constexpr std::ptrdiff_t kOpen = -1;  // The number of a node whose arguments are being visited.

// Python looks up an interned name in its cache of attributes.
py::str interned(const char* name) {
  PyObject* text = PyUnicode_InternFromString(name);
  if (text == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(text);
}

py::list topological(const py::tuple& roots, const py::object& stop) {
  struct Open {
    py::object node;
    py::tuple arguments;
    std::size_t next = 0;
  };
  const py::str args_name = interned("args");
  py::list order;  // With the stack, it keeps alive every member of `seen`.
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<PyObject*> seen(&memory);
  std::vector<Open> stack;
  stack.push_back({py::none(), roots});

  while (true) {
    Open& top = stack.back();
    if (top.next < top.arguments.size()) {
      py::object node = top.arguments[top.next++];
      if (!seen.insert(node.ptr()).second) continue;
      py::tuple own = node.attr(args_name);
      if (own.empty() || (!stop.is_none() && py::bool_(call_python(stop, py::make_tuple(node))))) {
        order.append(node);
      } else {
        stack.push_back({std::move(node), std::move(own)});
      }
    } else if (stack.size() == 1) {
      return order;
    } else {
      order.append(top.node);
      stack.pop_back();
    }
  }
}

// Extends `done`, which maps each node to what replaces it. False if definitions form a circle.
bool rebuild(const py::tuple& roots, const py::dict& done, const py::dict& definitions,
             const py::function& remake) {
  struct Open {
    py::object node;
    py::tuple arguments;  // or the one definition
    bool is_defined = false;
    bool has_changed = false;
    std::size_t next = 0;
  };
  const py::str args_name = interned("args");
  std::unordered_set<PyObject*> opened;
  std::vector<Open> stack;
  stack.push_back({py::none(), roots});

  while (true) {
    Open& top = stack.back();
    if (top.next < top.arguments.size()) {
      py::object node = top.arguments[top.next];
      if (PyObject* known = PyDict_GetItem(done.ptr(), node.ptr())) {
        top.has_changed = top.has_changed || known != node.ptr();
        ++top.next;
      } else if (PyObject* definition = PyDict_GetItem(definitions.ptr(), node.ptr())) {
        if (!opened.insert(node.ptr()).second) return false;
        stack.push_back({std::move(node), py::make_tuple(py::handle(definition)), true});
      } else {
        py::tuple own = node.attr(args_name);
        stack.push_back({std::move(node), std::move(own)});
      }
      continue;
    }
    if (stack.size() == 1) return true;
    py::object result = top.node;
    if (top.is_defined) {
      result = done[top.arguments[0]];
    } else if (top.has_changed) {
      const py::tuple arguments(top.arguments.size());
      for (std::size_t k = 0; k < arguments.size(); ++k) arguments[k] = done[top.arguments[k]];
      result = call_python(remake, py::make_tuple(top.node, arguments));
    }
    done[top.node] = result;
    stack.pop_back();
  }
}

struct Visit {
  py::object node;
  py::tuple arguments;
  py::tuple numbers;  // of the arguments visited so far
  std::size_t next = 0;
};

py::object number_nodes(const py::tuple& roots, const py::dict& replacements) {
  const py::str args_name = interned("args");
  py::list nodes;  // With the stack, it keeps alive every key of `numbers`.
  py::list arguments;
  std::vector<std::size_t> uses;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<PyObject*, std::ptrdiff_t> numbers(&memory);
  std::vector<Visit> stack;
  stack.push_back({py::none(), roots, py::tuple(roots.size())});

  while (true) {
    Visit& top = stack.back();
    std::ptrdiff_t number = 0;
    if (top.next < top.arguments.size()) {
      py::object node = top.arguments[top.next];
      if (!replacements.empty() && replacements.contains(node)) node = replacements[node];
      const auto [entry, is_new] = numbers.try_emplace(node.ptr(), kOpen);
      if (is_new) {
        const py::tuple own = node.attr(args_name);
        stack.push_back({std::move(node), own, py::tuple(own.size())});
        continue;
      }
      number = entry->second;
      if (number == kOpen) return py::none();
    } else if (stack.size() == 1) {
      return py::make_tuple(nodes, arguments, top.numbers, uses);
    } else {
      number = static_cast<std::ptrdiff_t>(uses.size());
      numbers[top.node.ptr()] = number;
      nodes.append(top.node);
      arguments.append(top.numbers);
      uses.push_back(0);
      stack.pop_back();
    }
    Visit& user = stack.back();
    user.numbers[user.next++] = number;
    ++uses[static_cast<std::size_t>(number)];
  }
}

const Binding kNumberingBinding([](py::module_& module) {
  module.def("topological", &topological, py::arg("roots"), py::arg("stop"),
             "The nodes with arguments first. Those that `stop` picks are leaves.");
  module.def("rebuild", &rebuild, py::arg("roots"), py::arg("done"), py::arg("definitions"),
             py::arg("remake"),
             "Adds to `done` what each node becomes when those in it, and those with definitions, "
             "are replaced. False if the definitions form a circle.");
  module.def(
      "number_nodes", &number_nodes, py::arg("roots"), py::arg("replacements"),
      "The nodes with arguments first, each one's arguments and the roots by number, and how "
      "often each is used. None if the replacements make a cycle.");
});

}  // namespace
}  // namespace logjoint
