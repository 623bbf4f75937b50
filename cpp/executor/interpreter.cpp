#include "executor/interpreter.hpp"

#include <algorithm>
#include <cstring>

#include "executor/workers.hpp"

namespace logjoint {
namespace {

std::int64_t pointer_space(const Call& call) {
  return whole_cache_lines(std::ssize(call.inputs) + std::ssize(call.outputs));
}

void run_turn(const Repeat& repeat, std::int64_t turn, Frame& frame) {
  for (const Window& window : repeat.windows) {
    frame.slots[frame.program->buffers[window.buffer].place] =
        frame.start_of(window.base) + window.offset + turn * window.stride;
  }
  if (repeat.compiled_body != nullptr) {
    repeat.compiled_body(&frame);
  } else {
    run(repeat.body, frame);
  }
}

bool has_settled(const Repeat& repeat, const Frame& frame) {
  return std::ranges::all_of(repeat.windows, [&](const Window& window) {
    const double* start = frame.start_of(window.buffer);
    const std::int64_t shared = frame.program->buffers[window.buffer].size - window.stride;
    return std::memcmp(start, start + window.stride, sizeof(double) * shared) == 0;
  });
}

void copy_last_turn(const Repeat& repeat, std::int64_t times, const Frame& frame) {
  for (const Window& window : repeat.windows) {
    double* const end = frame.start_of(window.buffer) + frame.program->buffers[window.buffer].size;
    for (std::int64_t k = 0; k < times; ++k)
      std::copy_n(end - window.stride, window.stride, end + k * window.stride);
  }
}

class SharedTurns final : public SharedWork {
 public:
  SharedTurns(const Repeat& repeat, Frame& frame) : repeat_(repeat), frame_(frame) {}

  std::int64_t space_needed() const override {
    return whole_cache_lines(frame_.slot_count) + frame_.scratch_size;
  }

  void run(std::int64_t turn, double* space) const noexcept override {
    Frame frame = frame_;
    frame.slots = reinterpret_cast<double**>(space);
    frame.scratch = space + whole_cache_lines(frame_.slot_count);
    std::copy_n(frame_.slots, frame_.slot_count, frame.slots);
    run_turn(repeat_, turn, frame);
  }

 private:
  const Repeat& repeat_;
  const Frame& frame_;
};

}  // namespace

std::int64_t scratch_size_of(const Call& call) {
  return pointer_space(call) + call.callee->scratch_size();
}

void run(const Call& call, Frame& frame) noexcept {
  if (frame.has_failed) return;
  auto* const inputs = reinterpret_cast<double**>(frame.scratch);
  double** next = inputs;
  for (const Block& block : call.inputs) *next++ = frame.start_of(block.buffer) + block.offset;
  double* const* outputs = next;
  for (const Block& block : call.outputs) *next++ = frame.start_of(block.buffer) + block.offset;
  frame.has_failed =
      !call.callee->run(inputs, outputs, frame.scratch + pointer_space(call), frame.context);
}

void run(const Repeat& repeat, Frame& frame) noexcept {
  using enum Repeat::Order;
  if (repeat.order == parallel && share_among_threads(SharedTurns(repeat, frame), repeat.turns))
    return;
  for (std::int64_t turn = 0; turn < repeat.turns; ++turn) {
    run_turn(repeat, turn, frame);
    if (repeat.order == until_settled && has_settled(repeat, frame))
      return copy_last_turn(repeat, repeat.turns - turn - 1, frame);
  }
}

void run(const std::vector<Step>& steps, Frame& frame) noexcept {
  for (const Step& step : steps) {
    std::visit([&](const auto& action) { run(action, frame); }, step.action);
  }
}

}  // namespace logjoint
