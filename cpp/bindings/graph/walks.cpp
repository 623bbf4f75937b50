// Orders and rebuilds the nodes of a graph. Every pass starts with such a walk.
#include <cstddef>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "bindings/graph/nodes.hpp"

namespace logjoint::graph {
namespace {

// The number of a node whose arguments are being visited.
constexpr std::size_t kOpen = std::numeric_limits<std::size_t>::max();

// A node on the way down from the roots, with what it leads to: a tuple that something else holds.
struct Descent {
  py::object node;
  PyObject* onward;
  Py_ssize_t next = 0;

  bool is_finished() const { return next == PyTuple_GET_SIZE(onward); }
  py::object following() const { return owned(Py_NewRef(PyTuple_GET_ITEM(onward, next))); }
};

py::list topological(const py::tuple& roots, const py::object& stop) {
  Numbering graph = number_nodes(roots, py::dict(), stop);
  py::list order(graph.nodes.size());
  for (std::size_t k = 0; k < graph.nodes.size(); ++k) {
    PyList_SET_ITEM(order.ptr(), k, graph.nodes[k].release().ptr());
  }
  return order;
}

// Extends `done`, which maps each node to what replaces it. False if definitions form a circle.
bool rebuild(const py::tuple& roots, const py::dict& done, const py::dict& definitions,
             const py::function& remake) {
  struct Rebuilding : Descent {
    py::object definition;  // If the node has one, a tuple of it, which stands for the arguments.
    bool has_changed = false;
  };
  std::unordered_set<PyObject*> defined;
  std::vector<py::object> results;  // for the arguments that have been visited
  std::vector<Rebuilding> stack{{{py::none(), roots.ptr()}, {}}};

  while (stack.size() > 1 || !stack.back().is_finished()) {
    py::object node, result;
    if (Rebuilding& top = stack.back(); !top.is_finished()) {
      node = top.following();
      PyObject* onward = as_node(node)->args;
      if (result = looked_up(done, node); !result) {
        py::object definition = looked_up(definitions, node);
        if (definition) {
          if (!defined.insert(node.ptr()).second) return false;
          definition = py::make_tuple(definition);
          onward = definition.ptr();
        }
        stack.push_back({{std::move(node), onward}, std::move(definition)});
        continue;
      }
    } else {
      const std::size_t first = results.size() - top.next;
      node = top.node;
      result = top.definition ? results.back() : node;
      if (top.has_changed && !top.definition) {
        const py::tuple arguments(top.next);
        for (Py_ssize_t k = 0; k < top.next; ++k) {
          PyTuple_SET_ITEM(arguments.ptr(), k, results[first + k].release().ptr());
        }
        result = call_with(remake, node.ptr(), arguments.ptr());
      }
      // Another thread may have got there while `remake` ran.
      if (py::object earlier = looked_up(done, node)) result = std::move(earlier);
      done[node] = result;
      results.resize(first);
      stack.pop_back();
    }
    stack.back().has_changed |= !result.is(node);
    ++stack.back().next;
    results.push_back(std::move(result));
  }
  return true;
}

const Binding kWalksBinding([](py::module_& module) {
  module.def("topological", &topological, py::arg("roots"), py::arg("stop"),
             "The nodes with arguments first. Those that `stop` picks are leaves.");
  module.def("rebuild", &rebuild, py::arg("roots"), py::arg("done"), py::arg("definitions"),
             py::arg("remake"),
             "Adds to `done` what each node becomes when those in it, and those with definitions, "
             "are replaced. False if the definitions form a circle.");
});

}  // namespace

Numbering number_nodes(const py::tuple& roots, const py::dict& replacements, py::handle stop) {
  struct Met {
    const Node* node;  // kept alive by the stack, and then by the result
    std::size_t number = kOpen;
  };
  struct Numbered : Descent {
    std::size_t mark;
  };
  Numbering result;
  std::vector<Met> met;
  // While `stop` runs, another walk may move the marks that are in the nodes.
  std::unordered_map<const Node*, std::size_t> own_marks;
  std::vector<std::size_t> visited;  // the numbers of the open nodes' arguments so far
  std::vector<Numbered> stack{{{py::none(), roots.ptr()}, 0}};
  const py::tuple nothing;

  while (stack.size() > 1 || !stack.back().is_finished()) {
    if (Numbered& top = stack.back(); top.is_finished()) {
      result.arguments.insert(result.arguments.end(), visited.end() - top.next, visited.end());
      result.starts.push_back(result.arguments.size());
      visited.resize(visited.size() - top.next);
      visited.push_back(met[top.mark].number = result.nodes.size());
      result.nodes.push_back(std::move(top.node));
      stack.pop_back();
    } else {
      py::object node = top.following();
      ++top.next;
      if (!replacements.empty()) {
        if (py::object replacement = looked_up(replacements, node)) node = std::move(replacement);
      }
      Node* fields = as_node(node);
      std::size_t& mark = stop.is_none() ? fields->mark : own_marks[fields];
      if (mark < met.size() && met[mark].node == fields) {
        result.has_cycle = met[mark].number == kOpen;
        if (result.has_cycle) break;
        visited.push_back(met[mark].number);
        continue;
      }
      mark = met.size();
      met.push_back({fields});
      const bool is_leaf =
          fields->arity() > 0 && !stop.is_none() && py::bool_(call_with(stop, node.ptr()));
      stack.push_back({{std::move(node), is_leaf ? nothing.ptr() : fields->args}, met.size() - 1});
    }
  }
  result.roots = std::move(visited);
  return result;
}

}  // namespace logjoint::graph
