// The walks along a recurrence that the vectoriser makes, in `chains.py` and `steps.py`.
#include <algorithm>
#include <cstddef>
#include <memory_resource>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "bindings/graph/table.hpp"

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

// Numbers the values of one step after another: those carried in, and then the step's inputs and
// ops as they come.
class Describer {
 public:
  explicit Describer(const NodeTable& table) : table_(table) {}

  void add(std::size_t number, std::size_t last_use) {
    for (const std::size_t arg : table_.graph.arguments_of(number)) {
      const std::size_t* known = values_.find(arg);
      step_.operands.push_back(known != nullptr ? *known : next_value());
      if (known == nullptr) step_.lines.push_back({arg, true});
    }
    values_.values[number] = next_value();
    step_.lines.push_back({number, false});
    live_.emplace_back(number, last_use);
  }

  std::size_t carried() const { return step_.before.size(); }

  // The fields of the `Step`.
  py::tuple finish(std::size_t time) {
    std::erase_if(live_, [&](const auto& each) { return each.second <= time; });
    Numbers inputs, after;
    for (const auto& each : live_) {
      step_.results.push_back(std::exchange(values_.values[each.first], after.size()));
      after.push_back(each.first);
    }
    for (const Line& line : step_.lines) {
      if (line.is_input) inputs.push_back(line.node);
    }
    if (time == 0 || !is_like_previous()) code_ = numbered(codes, code(), codes.size());
    py::tuple fields = table_.tuple_of({py::int_(code_), table_.list_of(step_.before),
                                        table_.list_of(inputs), table_.list_of(after)});
    previous_ = std::exchange(step_, {std::move(after), {}, {}, {}});
    return fields;
  }

  py::dict codes;

 private:
  struct Line {
    std::size_t node;
    bool is_input;
  };

  struct Step {
    Numbers before, operands, results;
    std::vector<Line> lines;
  };

  std::size_t next_value() const { return step_.before.size() + step_.lines.size(); }

  // A quick test, which may miss steps that have the same code.
  bool is_like_previous() const {
    const auto same_kind = [&](std::size_t a, std::size_t b) {
      return table_.kind[a] == table_.kind[b];
    };
    const auto same_line = [&](const Line& a, const Line& b) {
      const Node *first = table_.graph.node(a.node), *second = table_.graph.node(b.node);
      if (a.is_input != b.is_input || !same_kind(a.node, b.node)) return false;
      if (a.is_input) return table_.size[a.node] <= table_.largest_row;
      return first->attr == second->attr && first->arity() == second->arity();
    };
    return step_.operands == previous_.operands && step_.results == previous_.results &&
           std::ranges::equal(step_.before, previous_.before, same_kind) &&
           std::ranges::equal(step_.lines, previous_.lines, same_line);
  }

  // The fields of the `Code`.
  py::tuple code() const {
    py::list shapes, lines;
    for (const std::size_t each : step_.before) shapes.append(table_.graph.node(each)->shape);
    auto operand = step_.operands.begin();
    for (const auto [number, is_input] : step_.lines) {
      const Node* node = table_.graph.node(number);
      if (is_input) {
        const bool is_large = table_.size[number] > table_.largest_row;
        const py::handle family =
            is_large ? table_.integers[table_.family[number]].ptr() : Py_False;
        lines.append(table_.tuple_of({node->shape, family}));
      } else {
        const py::tuple operands = py::cast(Numbers(operand, operand + node->arity()));
        operand += node->arity();
        lines.append(table_.tuple_of({node->op, node->attr, node->shape, operands}));
      }
    }
    return table_.tuple_of(
        {py::tuple(shapes), py::tuple(lines), py::tuple(py::cast(step_.results))});
  }

  const NodeTable& table_;
  ByNode values_;
  Step step_, previous_;
  std::vector<std::pair<std::size_t, std::size_t>> live_;  // with the last step that uses each
  std::size_t code_ = 0;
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
