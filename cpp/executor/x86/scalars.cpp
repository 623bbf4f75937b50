#include "executor/x86/scalars.hpp"

#include <algorithm>
#include <iterator>
#include <map>

namespace logjoint::x86 {
namespace {

constexpr std::size_t kLongestPacked = 600;

bool is_better_as_scalars(const Loop& loop) {
  const std::int64_t points = size_of(loop.shape);
  const auto is_special = [](const Reference& each) { return each.panel != 0; };
  const auto is_long = [](const Instruction& each) { return each.op >= LaneOp::exp; };
  const auto is_special_sink = [&](const Sink& sink) {
    return sink.target.is_indexed() || sink.kind == Sink::Kind::log_product;
  };
  const bool is_tiny =
      loop.shape.size() == 1 ? points <= 4 : points <= 27 && loop.shape.back() <= 4;
  return points > 1 && is_tiny && std::ranges::none_of(loop.sources, is_special) &&
         std::ranges::none_of(loop.body, is_long) &&
         std::ranges::none_of(loop.sinks, is_special_sink);
}

// It goes on from what a wider loop left in a register, and moves no element to another lane.
bool stays_on_lanes(const Loop& loop, Stretch& stretch) {
  if (loop.shape != std::vector<std::int64_t>{4}) return false;
  const auto is_run = [](const Reference& each) {
    return !each.is_indexed() && each.position.strides[0] == 1;
  };
  const auto is_held = [&](const Reference& each) {
    return stretch.holds({each.buffer, each.position.offset, 4, 4});
  };
  return std::ranges::all_of(loop.sources, is_run) && std::ranges::any_of(loop.sources, is_held) &&
         std::ranges::all_of(loop.sinks, is_run, &Sink::target);
}

Reference at_point(const Reference& reference, const Loop& loop, std::int64_t point) {
  const auto there = [&](const Affine& affine) {
    std::int64_t offset = affine.offset, rest = point;
    for (std::size_t axis = affine.strides.size(); axis-- > 0; rest /= loop.shape[axis])
      offset += rest % loop.shape[axis] * affine.strides[axis];
    return Affine{offset, {0}};
  };
  const Affine lookup = reference.is_indexed() ? there(reference.lookup) : Affine();
  return {reference.buffer, there(reference.position), 0, reference.table, lookup};
}

}  // namespace

std::optional<Loop> as_scalars(const Loop& loop, Stretch& stretch) {
  if (!is_better_as_scalars(loop) || stays_on_lanes(loop, stretch)) return std::nullopt;
  Loop scalars{{1}, {}, {}, {}};
  // The last new sink for each old one and element, so that terms for the same one are added.
  std::map<std::pair<const Sink*, std::int64_t>, std::size_t> known;
  for (std::int64_t point = 0; point < size_of(loop.shape); ++point) {
    const int first_source = static_cast<int>(scalars.sources.size());
    const int first_value = static_cast<int>(scalars.body.size());
    for (const Reference& source : loop.sources)
      scalars.sources.push_back(at_point(source, loop, point));
    for (Instruction instruction : loop.body) {
      const bool loads = instruction.kind == Instruction::Kind::load;
      const int count = loads                                            ? 1
                        : instruction.kind == Instruction::Kind::compute ? arity_of(instruction.op)
                                                                         : 0;
      for (int k = 0; k < count; ++k) instruction.operands[k] += loads ? first_source : first_value;
      scalars.body.push_back(instruction);
    }
    for (const Sink& sink : loop.sinks) {
      const Sink own{sink.kind, sink.value + first_value, at_point(sink.target, loop, point)};
      const auto [entry, is_new] =
          known.try_emplace({&sink, own.target.position.offset}, scalars.sinks.size());
      if (is_new) {
        scalars.sinks.push_back(own);
        continue;
      }
      int& total = scalars.sinks[entry->second].value;
      scalars.body.push_back({Instruction::Kind::compute, LaneOp::add, {total, own.value}});
      total = static_cast<int>(scalars.body.size()) - 1;
    }
  }
  return scalars;
}

std::vector<Pack> packs_of(const Loop& loop, bool may_pack) {
  // Working by stages keeps more values alive, which long code has no registers for.
  const bool packs = may_pack && size_of(loop.shape) == 1 && loop.body.size() <= kLongestPacked;
  // A stage has functions of earlier stages, by op, and then the arithmetic that they allow.
  constexpr int kArithmetic = kLaneOps.size();
  std::map<std::pair<int, int>, std::vector<Pack>> by_stage_and_op;
  std::vector<int> stages(loop.body.size());
  for (int i = 0; i < std::ssize(loop.body); ++i) {
    const auto& [kind, op, operands, literal] = loop.body[i];
    const int arity = packs && kind == Instruction::Kind::compute ? arity_of(op) : 0;
    const bool is_function = arity == 1 && op >= LaneOp::exp;
    for (int k = 0; k < arity; ++k)
      stages[i] = std::max(stages[i], stages[operands[k]] + static_cast<int>(is_function));
    auto& alike = by_stage_and_op[{stages[i], is_function ? static_cast<int>(op) : kArithmetic}];
    if (!is_function || alike.empty() || alike.back().size() == 4) alike.emplace_back();
    alike.back().push_back(i);
  }
  std::vector<Pack> order;
  for (auto& [key, alike] : by_stage_and_op) std::ranges::move(alike, std::back_inserter(order));
  return order;
}

}  // namespace logjoint::x86
