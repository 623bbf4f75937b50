#include <algorithm>
#include <stdexcept>
#include <string>

#include "executor/program.hpp"

namespace logjoint {
namespace {

using Wide = __int128;
// No sum or product of a few numbers below this overflows.
constexpr std::int64_t kLargest = std::int64_t{1} << 44;

void require(bool holds, const char* expected) {
  if (!holds) throw std::invalid_argument(std::string("invalid program: expected ") + expected);
}

bool is_moderate(Wide number) { return number > -kLargest && number < kLargest; }

struct Range {
  Wide lowest, highest;

  void widen(Wide reach) { (reach < 0 ? lowest : highest) += reach; }
  bool lies_within(Wide size) const { return lowest >= 0 && highest < size; }
};

Range range_of(const Affine& affine, Shape shape) {
  require(affine.strides.size() == shape.size(), "a stride for each axis");
  Range range{affine.offset, affine.offset};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    require(is_moderate(affine.strides[axis]), "a smaller stride");
    range.widen(Wide{affine.strides[axis]} * (shape[axis] - 1));
  }
  return range;
}

// Negative for anything but an index table.
Range entries_of(const Buffer& buffer) {
  if (buffer.kind != Buffer::Kind::constant || !buffer.is_table || buffer.size == 0)
    return {-1, -1};
  const auto [lowest, highest] = std::ranges::minmax(
      std::span(reinterpret_cast<const std::int32_t*>(buffer.data), 2 * buffer.size));
  return {lowest, highest};
}

class Validator {
 public:
  explicit Validator(const Program& program) : program_(program) {
    Wide total = 0;
    for (const Buffer& buffer : program.buffers) {
      total += buffer.size;
      require(buffer.size >= 0 && is_moderate(total), "a valid buffer size");
      require(buffer.kind != Buffer::Kind::constant || buffer.data != nullptr, "a constant's data");
      entries_.push_back(entries_of(buffer));
      readable_.push_back(buffer.kind != Buffer::Kind::window);
      writable_.push_back(buffer.kind == Buffer::Kind::output ||
                          buffer.kind == Buffer::Kind::workspace);
    }
  }

  void check(const std::vector<Step>& steps) {
    for (const Step& step : steps) std::visit([&](const auto& each) { check(each); }, step.action);
  }

 private:
  const Buffer& buffer(int number, bool written) const {
    require(number >= 0 && number < std::ssize(readable_) && readable_[number], "a known buffer");
    require(!written || writable_[number], "a buffer that may be written");
    return program_.buffers[number];
  }

  void check(const Reference& reference, Shape shape, bool written) const {
    Range range = range_of(reference.position, shape);
    if (reference.panel != 0) {
      require(reference.panel >= kPanel && is_moderate(reference.panel) && !written &&
                  reference.position.strides.back() == 1 && !reference.is_indexed(),
              "a valid panel");
      range.widen(Wide{reference.panel - kPanel} * ((shape.back() - 1) / kPanel));
    }
    if (reference.is_indexed()) {
      require(
          range_of(reference.lookup, shape).lies_within(2 * buffer(reference.table, false).size),
          "a lookup within its table");
      const Range& table = entries_[reference.table];
      require(table.lowest >= 0, "a table with no negative entry");
      range.lowest += table.lowest;
      range.highest += table.highest;
    }
    require(range.lies_within(buffer(reference.buffer, written).size), "an access within bounds");
  }

  void check(const Loop& loop) const {
    require(!loop.shape.empty() && loop.shape.size() <= kMaxLoopAxes, "1 to 32 axes");
    checked_size(loop.shape, 1);
    for (const Reference& source : loop.sources) check(source, loop.shape, false);
    for (int i = 0; i < std::ssize(loop.body); ++i) {
      const Instruction& instruction = loop.body[i];
      const auto is_below = [&](int position, std::int64_t end) {
        return instruction.operands[position] >= 0 && instruction.operands[position] < end;
      };
      if (instruction.kind == Instruction::Kind::load) {
        require(is_below(0, std::ssize(loop.sources)), "a known source");
      } else if (instruction.kind == Instruction::Kind::compute) {
        require(static_cast<std::size_t>(instruction.op) < kLaneOps.size(), "a known op");
        for (int k = 0; k < arity_of(instruction.op); ++k) require(is_below(k, i), "an operand");
      }
    }
    for (const Sink& sink : loop.sinks) {
      require(sink.value >= 0 && sink.value < std::ssize(loop.body), "a known value");
      check(sink.target, loop.shape, true);
      require(sink.kind != Sink::Kind::log_product || loop.summed_axes(sink) == loop.shape.size(),
              "a product over the whole loop");
    }
  }

  void check(const Block& block, bool written) const {
    const Wide end = Wide{block.offset} + checked_size(block.shape, 0);
    require(block.offset >= 0 && end <= buffer(block.buffer, written).size, "a block in bounds");
  }

  void check(const Call& call) const {
    require(call.callee != nullptr, "something to call");
    for (const Block& block : call.inputs) check(block, false);
    for (const Block& block : call.outputs) check(block, true);
  }

  void check(const Repeat& repeat) {
    require(repeat.turns > 0 && is_moderate(repeat.turns), "a valid number of turns");
    require(++depth_ <= kMaxNesting, "at most 32 nested repeats");
    const auto suits_threads = [](const Step& step) {
      const auto* call = std::get_if<Call>(&step.action);
      return call != nullptr ? call->callee != nullptr && call->callee->suits_threads()
                             : std::holds_alternative<Loop>(step.action);
    };
    require(
        repeat.order != Repeat::Order::parallel || std::ranges::all_of(repeat.body, suits_threads),
        "only loops, routines and formulas in a parallel repeat");
    for (const Window& window : repeat.windows) {
      const Buffer& base = buffer(window.base, false);
      require(
          window.buffer >= 0 && window.buffer < std::ssize(readable_) && !readable_[window.buffer],
          "a window that is not in use");
      Range range = range_of({window.offset, {window.stride}}, {&repeat.turns, 1});
      range.highest += program_.buffers[window.buffer].size - 1;
      require(range.lies_within(base.size), "a window within its buffer");
      require(repeat.order != Repeat::Order::until_settled ||
                  (writable_[window.base] && window.stride > 0 &&
                   window.stride < program_.buffers[window.buffer].size),
              "only carries in a repeat that may settle");
    }
    for (const Window& window : repeat.windows) {
      require(!readable_[window.buffer], "each window once");
      readable_[window.buffer] = true;
      entries_[window.buffer] = entries_[window.base];
      writable_[window.buffer] = writable_[window.base];
    }
    check(repeat.body);
    for (const Window& window : repeat.windows) readable_[window.buffer] = false;
    --depth_;
  }

  const Program& program_;
  std::vector<Range> entries_;
  std::vector<bool> readable_, writable_;
  int depth_ = 0;
};

}  // namespace

std::int64_t checked_size(Shape shape, std::int64_t least_length) {
  Wide size = 1;
  Wide without_zeros = 1;
  for (const std::int64_t length : shape) {
    require(length >= least_length && is_moderate(length), "a valid length");
    size *= length;
    without_zeros *= std::max<std::int64_t>(length, 1);
    require(is_moderate(without_zeros), "a smaller shape");
  }
  return static_cast<std::int64_t>(size);
}

void validate(const Program& program) { Validator(program).check(program.steps); }

}  // namespace logjoint
