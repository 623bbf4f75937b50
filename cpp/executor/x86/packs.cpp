#include "executor/x86/packs.hpp"

#include <algorithm>
#include <iterator>
#include <map>

namespace logjoint::x86 {
namespace {

constexpr std::size_t kLongestPacked = 600;

}  // namespace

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
