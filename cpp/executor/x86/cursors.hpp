// Pointers that walk a loop's arrays. Arrays that lie near each other and move alike share one.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "executor/x86/assembler.hpp"

namespace logjoint::x86 {

// A byte address that is fixed, in the workspace, or from the pointer in a slot.
struct Origin {
  static constexpr std::int64_t kFixed = -1, kInWorkspace = -2;
  std::int64_t slot, bytes;

  static Origin of(const Buffer& buffer, std::int64_t element) {
    if (buffer.has_slot()) return {buffer.place, 8 * element};
    if (buffer.kind == Buffer::Kind::workspace) return {kInWorkspace, 8 * (buffer.place + element)};
    return {kFixed, reinterpret_cast<std::int64_t>(buffer.data + element)};
  }

  void load_into(int reg, Assembler& assembler) const {
    if (slot == kFixed) return assembler.load(reg, bytes);
    assembler.load(reg, slot == kInWorkspace ? gpr(kWorkspace) : memory(kSlots, 8 * slot));
    assembler.add(gpr(reg), bytes);
  }
};

class Cursors {
 public:
  using Steps = std::vector<std::int64_t>;  // bytes for a turn of each loop; empty if it stays

  explicit Cursors(Assembler& assembler) : assembler_(assembler) {}

  // May emit code, so all of a loop's pointers must be asked for before it starts.
  Pointer at(Origin origin, Steps steps) {
    if (std::ranges::all_of(steps, [](std::int64_t step) { return step == 0; })) steps.clear();
    if (origin.slot == Origin::kInWorkspace && steps.empty() && origin.bytes < kNear) {
      return {kWorkspace, 0, origin.bytes};
    }
    // A small offset costs no instruction of its own.
    if (origin.slot >= 0 && origin.bytes > 0 && origin.bytes < kNear)
      return at({origin.slot, 0}, std::move(steps)) + origin.bytes;
    for (const Cursor& cursor : cursors_) {
      const std::int64_t distance = origin.bytes - cursor.origin.bytes;
      if (cursor.origin.slot == origin.slot && cursor.steps == steps &&
          std::abs(distance) < kNear) {
        return cursor.pointer + distance;
      }
    }
    const bool has_register = cursors_.size() < kCursorRegisters.size();
    const Pointer pointer = has_register ? Pointer{kCursorRegisters[cursors_.size()]}
                                         : Pointer{-1, assembler_.take_scratch(8).displacement};
    origin.load_into(has_register ? pointer.base : kTemporary, assembler_);
    if (!has_register) assembler_.store(place_of(pointer), kTemporary);
    if (has_register) used_ |= 1U << pointer.base;
    cursors_.push_back({origin, std::move(steps), pointer});
    return pointer;
  }

  // Ends a turn of the loop at `level`. The next one inside has made `inner_turns` of its own.
  void advance(std::size_t level, std::int64_t inner_turns) {
    for (const Cursor& cursor : cursors_) {
      if (cursor.steps.empty()) continue;
      const std::int64_t inner = inner_turns == 0 ? 0 : cursor.steps[level + 1] * inner_turns;
      assembler_.add(place_of(cursor.pointer), cursor.steps[level] - inner);
    }
  }

  bool has_used(Gpr reg) const { return (used_ >> reg & 1U) != 0; }
  void clear() { cursors_.clear(); }

 private:
  static constexpr std::int64_t kNear = 1 << 30;

  struct Cursor {
    Origin origin;
    Steps steps;
    Pointer pointer;
  };

  static Operand place_of(const Pointer& pointer) {
    return pointer.base >= 0 ? gpr(pointer.base) : memory(kSlots, pointer.kept_at);
  }

  Assembler& assembler_;
  std::vector<Cursor> cursors_;
  unsigned used_ = 0;  // a bit for each register that has ever held one
};

}  // namespace logjoint::x86
