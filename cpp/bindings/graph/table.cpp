// Numbers the nodes of a graph and sorts them into kinds and families.
#include "bindings/graph/table.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "executor/distinct.hpp"

namespace logjoint::graph {
namespace {

constexpr std::size_t kMostKindsOfTerm = 8;

// Mostly the numbers of families. As a string, a short list needs no memory of its own.
using Key = std::u32string;

// A number for each key. Every step of a recurrence brings new ones, so they lie in one string.
class Families {
 public:
  static constexpr std::size_t kUnknown = std::numeric_limits<std::size_t>::max();

  // The place of the key, which is added with a value of kUnknown if it is new.
  int place_of(std::u32string_view key) {
    const auto next = static_cast<int>(values_.size());
    const auto hash = static_cast<std::uint32_t>(std::hash<std::u32string_view>()(key));
    const int place =
        distinct_.first_equal(next, hash, [&](int earlier) { return key_at(earlier) == key; });
    if (place == next) {
      keys_ += key;
      starts_.push_back(keys_.size());
      values_.push_back(kUnknown);
    }
    return place;
  }

  std::u32string_view key_at(int place) const {
    return std::u32string_view(keys_).substr(starts_[place], starts_[place + 1] - starts_[place]);
  }

  std::size_t& value_at(int place) { return values_[place]; }

  // The first of the numbers that are offered for this place.
  std::size_t first_at(int place, std::size_t number) {
    if (values_[place] == kUnknown) values_[place] = number;
    return values_[place];
  }

 private:
  Distinct distinct_;
  Key keys_;
  std::vector<std::size_t> starts_{0}, values_;
};

class Tabulator : public NodeTable {
 public:
  Tabulator(Numbering numbering, py::frozenset never_packed, std::size_t largest,
            py::function compose)
      : never_packed_(std::move(never_packed)), compose_(std::move(compose)) {
    graph = std::move(numbering);
    largest_row = largest;
    uses.resize(graph.nodes.size());
    terms_of_.resize(graph.nodes.size());
    for (Numbers* column : {&kind, &size, &base, &depth, &family}) column->reserve(uses.size());
    for (const std::size_t number : graph.arguments) ++uses[number];
    for (const std::size_t number : graph.roots) ++uses[number];
    for (std::size_t number = 0; number < graph.nodes.size(); ++number) {
      const Node* node = graph.node(number);
      integers.push_back(py::int_(number));
      kind.push_back(kind_of(number));
      size.push_back(kinds_[kind[number]].size);
      is_sum.push_back(node->is_scalar() && node->arity() == 2 &&
                       (node->op == add_ || node->op == subtract_));
      base.push_back(number);
      depth.push_back(depth_of(number));
      family.push_back(is_sum[number] ? family_of_sum(number) : family_of(number));
    }
  }

 private:
  struct Kind {
    std::size_t size;
    bool is_never_packed;
  };

  std::size_t kind_of(std::size_t number) {
    const Node* node = graph.node(number);
    const bool is_common = node->is_scalar() && node->op != formula_;
    const auto known = is_common ? scalar_kinds_.find(node->op) : scalar_kinds_.end();
    if (known != scalar_kinds_.end()) return known->second;
    const py::tuple key =
        tuple_of({node->op, node->shape, node->op == formula_ ? node->attr : Py_None});
    const std::size_t found = std::min(numbered(by_kind_, key, kinds_.size()), kinds_.size());
    if (found == kinds_.size()) {
      kinds_.push_back(
          {py::cast<std::size_t>(node->size), never_packed_.contains(py::handle(node->op))});
      first_of_kind.push_back(number);
    }
    if (is_common) scalar_kinds_[node->op] = found;
    return found;
  }

  std::size_t depth_of(std::size_t number) const {
    const bool subtracts = graph.node(number)->op == subtract_;
    std::size_t deepest = 0, position = 0;
    for (const std::size_t arg : graph.arguments_of(number)) {
      const bool is_partial_sum =
          is_sum[number] && is_sum[arg] && uses[arg] == 1 && (position == 0 || !subtracts);
      deepest = std::max(deepest, depth[arg] + !is_partial_sum);
      ++position;
    }
    return deepest;
  }

  std::size_t family_of_sum(std::size_t number) {
    Key sides;
    for (const std::size_t arg : graph.arguments_of(number)) sides.push_back(family[arg]);
    std::size_t& known = by_sides_.value_at(by_sides_.place_of(sides));
    if (known != Families::kUnknown) return known;
    Key terms;
    for (const char32_t& side : sides)
      terms += is_sum[side] ? by_terms_.key_at(terms_of_[side]) : std::u32string_view(&side, 1);
    std::ranges::sort(terms);
    terms.erase(std::ranges::unique(terms).begin(), terms.end());
    if (terms.size() > kMostKindsOfTerm) terms.assign(1, graph.nodes.size());  // which is no family
    terms_of_[number] = by_terms_.place_of(terms);
    return known = by_terms_.first_at(terms_of_[number], number);
  }

  std::size_t family_of(std::size_t number) {
    const Node* node = graph.node(number);
    auto args = graph.arguments_of(number);
    py::object detail = owned(Py_NewRef(node->op == formula_ ? Py_None : node->attr));
    if (size[number] > largest_row) {
      if (!args.empty()) return number;
      detail = owned(PyLong_FromVoidPtr(node->attr));
    } else if (args.empty() || size[number] == 0 || kinds_[kind[number]].is_never_packed) {
      detail = py::none();
      args = {};
    } else if (node->op == view_) {
      if (const py::object where = within_base(node, args[0]); !where.is_none()) {
        base[number] = base[args[0]];
        places[integers[number]] = where;
        detail = py::tuple(where)[1];  // the strides
        args = {&base[number], 1};
      }
    }
    key_.assign({static_cast<char32_t>(kind[number]), 0});
    if (!detail.is_none()) key_[1] = numbered(details_, tuple_of({detail}), details_.size() + 1);
    for (const std::size_t arg : args) key_.push_back(family[arg]);
    return families_.first_at(families_.place_of(key_), number);
  }

  py::object within_base(const Node* view, std::size_t source) const {
    if (base[source] == source) return owned(Py_NewRef(view->attr));
    const py::object inner = places[integers[source]];
    return call_with(compose_, inner.ptr(), graph.node(source)->shape, view->attr, view->shape);
  }

  PyObject* const add_ = interned("add");
  PyObject* const subtract_ = interned("sub");
  PyObject* const view_ = interned("view");
  PyObject* const formula_ = interned("formula");
  const py::frozenset never_packed_;
  const py::function compose_;
  std::vector<Kind> kinds_;
  std::map<PyObject*, std::size_t> scalar_kinds_;  // by op
  py::dict by_kind_, details_;
  Key key_;
  Families families_, by_sides_, by_terms_;
  std::vector<int> terms_of_;  // by family of sums, its place in by_terms_
};

std::optional<NodeTable> tabulate(const py::tuple& roots, const py::dict& replacements,
                                  py::frozenset never_packed, std::size_t largest_row,
                                  py::function compose) {
  Numbering graph = number_nodes(roots, replacements, py::none());
  if (graph.has_cycle) return std::nullopt;
  Tabulator made(std::move(graph), std::move(never_packed), largest_row, std::move(compose));
  return std::move(static_cast<NodeTable&>(made));
}

py::list arguments_of_each(const NodeTable& table) {
  py::list result;
  for (std::size_t number = 0; number < table.graph.nodes.size(); ++number) {
    result.append(table.tuple_of({}, table.graph.arguments_of(number)));
  }
  return result;
}

const Binding kTableBinding([](py::module_& module) {
  module.def("tabulate", &tabulate, py::arg("roots"), py::arg("replacements"),
             py::arg("never_packed"), py::arg("largest_row"), py::arg("compose"),
             "A NodeTable, or None if the replacements make a cycle.");
  py::class_<NodeTable>(module, "NodeTable")
      .def("lists",
           [](const NodeTable& x) {
             return py::make_tuple(x.graph.nodes, x.tuple_of({}, x.graph.roots), x.is_sum,
                                   x.list_of(x.family), x.list_of(x.base), x.places,
                                   x.list_of(x.first_of_kind));
           })
      .def("args", &arguments_of_each)
      .def("arrays", [](const NodeTable& x) {
        return py::make_tuple(array_of(x.kind), array_of(x.size), array_of(x.uses),
                              array_of(x.depth), array_of(x.graph.starts),
                              array_of(x.graph.arguments));
      });
});

}  // namespace
}  // namespace logjoint::graph
