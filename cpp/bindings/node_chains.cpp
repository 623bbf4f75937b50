// The walks along a recurrence that the vectoriser makes, in `chains.py` and `steps.py`.
#include <algorithm>
#include <cstddef>
#include <memory_resource>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "bindings/node_table.hpp"

namespace logjoint::graph {
namespace {

// By node, the cycle that it is on, or a negative number if it is on none or has been claimed.
using Cycles = py::array_t<std::int64_t, py::array::c_style>;

// A chain's nodes may lie anywhere in the table, and there may be thousands of chains.
struct ByNode {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<std::size_t, std::size_t> values{&memory};

  std::size_t* find(std::size_t node) {
    const auto found = values.find(node);
    return found == values.end() ? nullptr : &found->second;
  }
};

Numbers node_numbers(const NodeTable& table, const NumberArray& given) {
  Numbers numbers(given.data(), given.data() + given.size());
  if (std::ranges::any_of(numbers, [&](std::size_t x) { return x >= table.graph.nodes.size(); })) {
    throw py::index_error("expected the numbers of nodes");
  }
  return numbers;
}

Numbers one_for_each(std::size_t count, const NumberArray& given) {
  if (std::cmp_not_equal(given.size(), count)) throw py::value_error("expected a value a node");
  return {given.data(), given.data() + count};
}

std::int64_t* cycles_of(const NodeTable& table, Cycles& cycles) {
  if (std::cmp_not_equal(cycles.size(), table.graph.nodes.size())) {
    throw py::value_error("expected a value a node");
  }
  return cycles.mutable_data();
}

py::tuple longest_path(const NodeTable& table, Cycles cycles, const NumberArray& lasts,
                       py::ssize_t tried, std::size_t fewest) {
  std::int64_t* const cycle = cycles_of(table, cycles);
  Numbers path;
  while (tried >= 0 && tried < lasts.size() && path.size() < fewest) {
    for (const std::size_t each : path) cycle[each] = -1;
    path.clear();
    std::optional<std::size_t> next = lasts.data()[tried++];
    if (*next >= table.graph.nodes.size()) throw py::index_error("expected the numbers of nodes");
    while (next && cycle[*next] >= 0) {
      path.push_back(*std::exchange(next, std::nullopt));
      for (const std::size_t arg : table.graph.arguments_of(path.back())) {
        const bool is_deepest = !next || table.depth[arg] > table.depth[*next];
        if (cycle[arg] == cycle[path.back()] && is_deepest) next = arg;
      }
    }
  }
  std::ranges::reverse(path);
  return py::make_tuple(array_of(path), tried);
}

py::tuple between(const NodeTable& table, Cycles cycles, std::size_t start,
                  const NumberArray& given_ends) {
  const std::int64_t* const cycle = cycles_of(table, cycles);
  const Numbers ends = node_numbers(table, given_ends);
  Numbers nodes, turns;
  ByNode follows_start;                                    // of those that have been met
  std::vector<std::pair<std::size_t, std::size_t>> stack;  // with how many arguments are visited
  for (std::size_t turn = 0; turn < ends.size(); ++turn) {
    if (follows_start.values.try_emplace(ends[turn], 0).second) stack.emplace_back(ends[turn], 0);
    while (!stack.empty()) {
      const std::size_t node = stack.back().first;
      const auto args = table.graph.arguments_of(node);
      if (stack.back().second < args.size()) {
        const std::size_t arg = args[stack.back().second++];
        const bool is_open = arg >= start && cycle[arg] == cycle[node];
        if (is_open && follows_start.values.try_emplace(arg, 0).second) stack.emplace_back(arg, 0);
        continue;
      }
      stack.pop_back();
      const auto follows = [&](std::size_t arg) {
        const std::size_t* found = follows_start.find(arg);
        return found != nullptr && *found != 0;
      };
      if (node == start || std::ranges::any_of(args, follows)) {
        follows_start.values[node] = 1;
        nodes.push_back(node);
        turns.push_back(turn);
      }
    }
  }
  return py::make_tuple(array_of(nodes), array_of(turns));
}

NumberArray last_uses(const NodeTable& table, const NumberArray& given, const NumberArray& when) {
  const Numbers nodes = node_numbers(table, given), times = one_for_each(nodes.size(), when);
  Numbers last = times;
  ByNode places;
  for (std::size_t place = 0; place < nodes.size(); ++place) {
    places.values[nodes[place]] = place;
    for (const std::size_t arg : table.graph.arguments_of(nodes[place])) {
      if (const std::size_t* at = places.find(arg)) last[*at] = std::max(last[*at], times[place]);
    }
  }
  return array_of(last);
}

// One step's values by number: those carried in, and then its inputs and ops as they come.
class Describer {
 public:
  explicit Describer(const NodeTable& table) : table_(table) {}

  // The lines of the step's code, which are as `Code` has them.
  void add(std::size_t number, std::size_t last_use) {
    Numbers operands;
    for (const std::size_t arg : table_.graph.arguments_of(number)) {
      const std::size_t* known = values_.find(arg);
      operands.push_back(known != nullptr ? *known : before_.size() + lines_.size());
      if (known != nullptr) continue;
      const bool is_large = table_.size[arg] > table_.largest_row;
      const py::handle family = is_large ? table_.integers[table_.family[arg]].ptr() : Py_False;
      lines_.append(table_.tuple_of({table_.graph.node(arg)->shape, family}));
      inputs_.push_back(arg);
    }
    const Node* node = table_.graph.node(number);
    values_.values[number] = before_.size() + lines_.size();
    lines_.append(
        table_.tuple_of({node->op, node->attr, node->shape, py::tuple(py::cast(operands))}));
    live_.emplace_back(number, last_use);
  }

  std::size_t carried() const { return before_.size(); }

  // The fields of the `Step`.
  py::tuple finish(std::size_t step) {
    std::erase_if(live_, [&](const auto& each) { return each.second <= step; });
    py::list shapes, results;
    for (const std::size_t each : before_) shapes.append(table_.graph.node(each)->shape);
    Numbers after;
    for (const auto& each : live_) {
      results.append(std::exchange(values_.values[each.first], after.size()));
      after.push_back(each.first);
    }
    const py::tuple code = table_.tuple_of(
        {py::tuple(shapes), py::tuple(std::exchange(lines_, py::list())), py::tuple(results)});
    const py::list before = table_.list_of(std::exchange(before_, after));
    return table_.tuple_of({py::int_(numbered(codes, code, codes.size())), before,
                            table_.list_of(std::exchange(inputs_, {})), table_.list_of(after)});
  }

  py::dict codes;

 private:
  const NodeTable& table_;
  ByNode values_;
  Numbers before_, inputs_;
  std::vector<std::pair<std::size_t, std::size_t>> live_;  // with the last step that uses each
  py::list lines_;
};

py::tuple describe_steps(const NodeTable& table, const NumberArray& given, const NumberArray& when,
                         const NumberArray& until, std::size_t count, std::size_t most_carried) {
  const Numbers nodes = node_numbers(table, given);
  const Numbers steps = one_for_each(nodes.size(), when), last = one_for_each(nodes.size(), until);
  Describer describer(table);
  py::list described;
  for (std::size_t step = 0, k = 0; step < count && describer.carried() <= most_carried; ++step) {
    for (; k < nodes.size() && steps[k] == step; ++k) describer.add(nodes[k], last[k]);
    described.append(describer.finish(step));
  }
  return py::make_tuple(py::list(describer.codes), described);
}

const Binding kChainsBinding([](py::module_& module) {
  module.def("longest_path", &longest_path, py::arg("table"), py::arg("cycles").noconvert(),
             py::arg("lasts"), py::arg("tried"), py::arg("fewest"),
             "The deepest way within one cycle to the next of `lasts` that has a long enough one, "
             "and how many have then been tried. It claims the nodes of shorter ways.");
  module.def("between", &between, py::arg("table"), py::arg("cycles").noconvert(), py::arg("start"),
             py::arg("ends"),
             "The nodes of one cycle on the ways from the start to the ends, arguments first, and "
             "for each the first end that needs it.");
  module.def("last_uses", &last_uses, py::arg("table"), py::arg("nodes"), py::arg("times"),
             "For each of the nodes, which have arguments first, the latest time among its own and "
             "those of its users.");
  module.def("describe_steps", &describe_steps, py::arg("table"), py::arg("nodes"),
             py::arg("steps"), py::arg("last_uses"), py::arg("count"), py::arg("most_carried"),
             "The distinct codes of the steps, and the steps up to one that is given too much.");
});

}  // namespace
}  // namespace logjoint::graph
