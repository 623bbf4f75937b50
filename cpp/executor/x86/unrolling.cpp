#include "executor/x86/unrolling.hpp"

#include <algorithm>
#include <functional>
#include <map>

namespace logjoint::x86 {
namespace {

constexpr std::int64_t kMostRegistersInRow = 2, kMostUnrolledOperations = 256;

bool is_long(const Instruction& instruction) { return instruction.op >= LaneOp::exp; }

template <class Test>
bool any_reference(const Loop& loop, Test test) {
  return std::ranges::any_of(loop.sources, test) ||
         std::ranges::any_of(loop.sinks, test, &Sink::target);
}

// A few points are quicker as scalars than on lanes that must be gathered and scattered.
bool is_better_as_scalars(const Loop& loop) {
  const std::int64_t points = size_of(loop.shape);
  const bool is_tiny =
      loop.shape.size() == 1 ? points <= 4 : points <= 27 && loop.shape.back() <= 4;
  return points > 1 && is_tiny &&
         !any_reference(loop, [](const Reference& each) { return each.panel != 0; });
}

bool is_better_as_one_row(const Loop& loop, int lanes) {
  const std::int64_t registers = (loop.shape.back() + lanes - 1) / lanes;
  const std::int64_t rows = size_of(loop.shape) / loop.shape.back();
  return loop.shape.size() > 1 && registers <= kMostRegistersInRow &&
         rows * registers * std::ssize(loop.body) <= kMostUnrolledOperations;
}

// Copies a loop's body for each point of all its axes, or of all but the last.
class Unroller {
 public:
  Unroller(const Loop& loop, bool keeps_last_axis)
      : loop_(loop),
        keeps_last_axis_(keeps_last_axis),
        row_{{keeps_last_axis ? loop.shape.back() : 1}, {}, {}, {}} {}

  Loop run() {
    for (std::int64_t copy = 0; copy < size_of(loop_.shape) / row_.shape[0]; ++copy) add(copy);
    return std::move(row_);
  }

 private:
  Reference in_copy(const Reference& reference, std::int64_t copy) const {
    std::int64_t offset = reference.position.offset;
    for (std::size_t axis = loop_.shape.size() - (keeps_last_axis_ ? 1 : 0); axis-- > 0;) {
      offset += copy % loop_.shape[axis] * reference.position.strides[axis];
      copy /= loop_.shape[axis];
    }
    const std::int64_t stride = keeps_last_axis_ ? reference.position.strides.back() : 0;
    return {reference.buffer, {offset, {stride}}, reference.panel, -1, {}};
  }

  void add(std::int64_t copy) {
    const int first_source = static_cast<int>(row_.sources.size());
    const int first_value = static_cast<int>(row_.body.size());
    for (const Reference& source : loop_.sources) row_.sources.push_back(in_copy(source, copy));
    for (Instruction instruction : loop_.body) {
      const bool loads = instruction.kind == Instruction::Kind::load;
      const bool computes = instruction.kind == Instruction::Kind::compute;
      const int count = loads ? 1 : computes ? arity_of(instruction.op) : 0;
      for (int k = 0; k < count; ++k) instruction.operands[k] += loads ? first_source : first_value;
      row_.body.push_back(instruction);
    }
    for (const Sink& sink : loop_.sinks) {
      const Sink own{sink.kind, sink.value + first_value, in_copy(sink.target, copy)};
      Total& total = totals_[{&sink, own.target.position.offset}];
      add_term(total, own.value);
      if (total.terms < terms_for(sink)) continue;
      row_.sinks.push_back({own.kind, finish(total), own.target});
      total = {};
    }
  }

  // Sums of 2, 4, 8 and so on terms, so that few additions wait for each other or hold a register.
  struct Total {
    std::vector<int> partial_sums;
    std::int64_t terms = 0;
  };

  std::int64_t terms_for(const Sink& sink) const {
    std::int64_t terms = 1;
    for (std::size_t axis = loop_.shape.size() - (keeps_last_axis_ ? 1 : 0); axis-- > 0;)
      terms *= sink.target.position.strides[axis] == 0 ? loop_.shape[axis] : 1;
    return terms;
  }

  void add_term(Total& total, int value) {
    total.partial_sums.push_back(value);
    for (std::int64_t count = ++total.terms; count % 2 == 0; count /= 2) add_last_two(total);
  }

  int finish(Total& total) {
    while (total.partial_sums.size() > 1) add_last_two(total);
    return total.partial_sums[0];
  }

  void add_last_two(Total& total) {
    const int last = total.partial_sums.back();
    total.partial_sums.pop_back();
    int& sum = total.partial_sums.back();
    row_.body.push_back({Instruction::Kind::compute, LaneOp::add, {sum, last}});
    sum = static_cast<int>(row_.body.size()) - 1;
  }

  const Loop& loop_;
  const bool keeps_last_axis_;
  Loop row_;
  std::map<std::pair<const Sink*, std::int64_t>, Total> totals_;  // by sink and first element
};

}  // namespace

std::optional<Loop> unrolled(const Loop& loop, int lanes) {
  const auto multiplies = [](const Sink& sink) { return sink.kind == Sink::Kind::log_product; };
  if (any_reference(loop, std::mem_fn(&Reference::is_indexed)) ||
      std::ranges::any_of(loop.body, is_long) || std::ranges::any_of(loop.sinks, multiplies))
    return std::nullopt;
  if (is_better_as_scalars(loop)) return Unroller(loop, false).run();
  if (is_better_as_one_row(loop, lanes)) return Unroller(loop, true).run();
  return std::nullopt;
}

}  // namespace logjoint::x86
