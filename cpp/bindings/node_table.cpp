// The columns of the vectoriser's `Table`, whose docstring says what they mean.
#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "bindings/nodes.hpp"

namespace logjoint::graph {
namespace {

constexpr std::size_t kMostKindsOfTerm = 8;

class Tabulator {
 public:
  Tabulator(Numbering graph, py::frozenset never_packed, Py_ssize_t largest_row,
            py::function compose)
      : graph_(std::move(graph)),
        never_packed_(std::move(never_packed)),
        largest_row_(largest_row),
        compose_(std::move(compose)),
        uses_(graph_.nodes.size()) {
    for (const std::size_t number : graph_.arguments) ++uses_[number];
    for (const std::size_t number : graph_.roots) ++uses_[number];
    for (std::size_t number = 0; number < graph_.nodes.size(); ++number) {
      const Node* node = graph_.node(number);
      integers_.push_back(py::int_(number));
      is_sum_.push_back(node->is_scalar() && node->arity() == 2 &&
                        (node->op == add_ || node->op == subtract_));
      base_.push_back(number);
      depth_.push_back(depth_of(number));
      family_.push_back(is_sum_[number] ? family_of_sum(number) : family_of(number));
    }
  }

  py::tuple columns() const {
    py::list arguments;
    for (std::size_t number = 0; number < graph_.nodes.size(); ++number) {
      arguments.append(tuple_of({}, graph_.arguments_of(number)));
    }
    return py::make_tuple(graph_.nodes, arguments, tuple_of({}, graph_.roots), uses_, is_sum_,
                          list_of(family_), list_of(depth_), list_of(base_), places_);
  }

 private:
  using Terms = std::set<std::size_t>;  // families; or one that is no family, for too many

  std::size_t depth_of(std::size_t number) const {
    const bool subtracts = graph_.node(number)->op == subtract_;
    std::size_t depth = 0, position = 0;
    for (const std::size_t arg : graph_.arguments_of(number)) {
      const bool is_partial_sum =
          is_sum_[number] && is_sum_[arg] && uses_[arg] == 1 && (position == 0 || !subtracts);
      depth = std::max(depth, depth_[arg] + !is_partial_sum);
      ++position;
    }
    return depth;
  }

  std::size_t family_of_sum(std::size_t number) {
    const auto args = graph_.arguments_of(number);
    const std::pair sides(family_[args[0]], family_[args[1]]);
    if (const auto found = by_sides_.find(sides); found != by_sides_.end()) return found->second;
    Terms terms;
    for (const std::size_t side : {sides.first, sides.second}) {
      const auto inner = terms_of_.find(side);
      terms.merge(inner == terms_of_.end() ? Terms{side} : Terms(inner->second));
    }
    if (terms.size() > kMostKindsOfTerm) terms = {graph_.nodes.size()};
    const std::size_t family = by_terms_.try_emplace(terms, number).first->second;
    terms_of_[family] = std::move(terms);
    return by_sides_[sides] = family;
  }

  std::size_t family_of(std::size_t number) {
    const Node* node = graph_.node(number);
    const auto args = graph_.arguments_of(number);
    const Py_ssize_t size = PyNumber_AsSsize_t(node->size, nullptr);
    if (size == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (size > largest_row_) {
      if (!args.empty()) return number;
      return first_with(tuple_of({owned(PyLong_FromVoidPtr(node->attr)), node->shape}, {}), number);
    }
    if (args.empty() || size == 0 || never_packed_.contains(py::handle(node->op))) {
      return first_with(tuple_of({node->op, node->shape}, {}), number);
    }
    if (const py::object where = node->op == view_ ? within_base(node, args[0]) : py::none();
        !where.is_none()) {
      base_[number] = base_[args[0]];
      places_[integers_[number]] = where;
      const py::object strides = py::tuple(where)[1];
      return first_with(tuple_of({node->op, strides, node->shape}, {&family_[base_[number]], 1}),
                        number);
    }
    families_.clear();
    for (const std::size_t arg : args) families_.push_back(family_[arg]);
    return first_with(tuple_of({node->op, node->attr, node->shape}, families_), number);
  }

  py::object within_base(const Node* view, std::size_t source) const {
    if (base_[source] == source) return owned(Py_NewRef(view->attr));
    const py::object inner = places_[integers_[source]];
    return call_with(compose_, inner.ptr(), graph_.node(source)->shape, view->attr, view->shape);
  }

  std::size_t first_with(const py::tuple& key, std::size_t number) {
    PyObject* first =
        unless_python_exits(PyDict_SetDefault, by_key_.ptr(), key.ptr(), integers_[number].ptr());
    if (first == nullptr) throw py::error_already_set();
    return std::min(PyLong_AsSize_t(first), number);
  }

  py::tuple tuple_of(std::initializer_list<py::handle> objects,
                     std::span<const std::size_t> numbers) const {
    py::tuple result(objects.size() + numbers.size());
    Py_ssize_t place = 0;
    for (const py::handle each : objects) {
      PyTuple_SET_ITEM(result.ptr(), place++, Py_NewRef(each.ptr()));
    }
    for (const std::size_t each : numbers) {
      PyTuple_SET_ITEM(result.ptr(), place++, Py_NewRef(integers_[each].ptr()));
    }
    return result;
  }

  py::list list_of(std::span<const std::size_t> numbers) const {
    return py::list(tuple_of({}, numbers));
  }

  PyObject* const add_ = interned("add");
  PyObject* const subtract_ = interned("sub");
  PyObject* const view_ = interned("view");
  const Numbering graph_;
  const py::frozenset never_packed_;
  const Py_ssize_t largest_row_;
  const py::function compose_;
  std::vector<py::object> integers_;  // One object for each number, which all the columns share.
  std::vector<std::size_t> uses_, family_, depth_, base_, families_;
  std::vector<bool> is_sum_;
  py::dict places_, by_key_;
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> by_sides_;
  std::map<Terms, std::size_t> by_terms_;
  std::map<std::size_t, Terms> terms_of_;  // by family of sums
};

py::object tabulate(const py::tuple& roots, const py::dict& replacements,
                    py::frozenset never_packed, Py_ssize_t largest_row, py::function compose) {
  Numbering graph = number_nodes(roots, replacements, py::none());
  if (graph.has_cycle) return py::none();
  return Tabulator(std::move(graph), std::move(never_packed), largest_row, std::move(compose))
      .columns();
}

const Binding kTableBinding([](py::module_& module) {
  module.def("tabulate", &tabulate, py::arg("roots"), py::arg("replacements"),
             py::arg("never_packed"), py::arg("largest_row"), py::arg("compose"),
             "The nodes, args, roots, uses, is_sum, family, depth, base and places of a Table, or "
             "None if the replacements make a cycle.");
});

}  // namespace
}  // namespace logjoint::graph
