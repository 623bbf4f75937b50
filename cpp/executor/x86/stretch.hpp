// Short loops need no branch, and run together as one stretch of register code in which a value
// that was just stored is not loaded again.
#pragma once

#include <map>

#include "executor/x86/cursors.hpp"
#include "executor/x86/moves.hpp"

namespace logjoint::x86 {

class Stretch {
 public:
  Stretch(const Program& program, Assembler& assembler, int most_lanes)
      : program(program), assembler(assembler), cursors(assembler), most_lanes(most_lanes) {}

  // Must come before any other code is emitted.
  void finish() {
    operations.emit(assembler);
    cursors.clear();
    stored_.clear();
    assembler.give_back_scratch();
  }

  // Neighbouring elements of a buffer, in the first lanes of a register that has this many.
  struct Run {
    int buffer;
    std::int64_t first;
    int count, lanes;
  };

  // kNone unless all of it was stored in this stretch.
  Value recall(const Run& run) {
    if (const Value part = part_of_one(run); part != kNone) return part;
    // A load that several stores make up would have to wait for them all to reach the cache. A
    // single element is handed on from memory quickly enough.
    std::vector<Value> scalars;
    for (std::int64_t at = run.first; at < run.first + run.count; ++at) {
      const auto* entry = entry_at(run.buffer, at);
      if (entry == nullptr || run.count == 1) return kNone;
      const auto [value, _, lanes] = entry->second;
      scalars.push_back(moves.lane(value, lanes, static_cast<int>(at - entry->first)));
    }
    return moves.join(scalars, run.lanes);
  }

  // Whether one register holds a run, as all its lanes or as a half of them.
  bool holds(const Run& run) { return holder(run) != nullptr; }

  // With kNone, the run now holds something that is in no register.
  void remember(const Run& run, Value value) {
    auto& stored = stored_[run.buffer];
    auto each = stored.lower_bound(run.first - (most_lanes - 1));
    while (each != stored.end() && each->first < run.first + run.count) {
      const bool overlaps = each->first + each->second.count > run.first;
      each = overlaps ? stored.erase(each) : std::next(each);
    }
    if (value != kNone) stored[run.first] = {value, run.count, run.lanes};
  }

  void forget(int buffer) { stored_.erase(buffer); }

  const Program& program;
  Assembler& assembler;
  Operations operations;
  Moves moves{operations};
  Cursors cursors;
  const int most_lanes;
  // Within a repeat, a turn waits for the last one, and packing would make it wait longer.
  bool may_pack = true;

 private:
  struct Stored {
    Value value;
    int count, lanes;
  };

  using Entry = std::pair<const std::int64_t, Stored>;

  const Entry* entry_at(int buffer, std::int64_t element) {
    const auto& stored = stored_[buffer];
    const auto after = stored.upper_bound(element);
    if (after == stored.begin()) return nullptr;
    const Entry& entry = *std::prev(after);
    return element < entry.first + entry.second.count ? &entry : nullptr;
  }

  const Entry* holder(const Run& run) {
    const Entry* found = entry_at(run.buffer, run.first);
    if (found == nullptr) return nullptr;
    const Entry& entry = *found;
    const std::int64_t skipped = run.first - entry.first;
    const bool is_half = run.count > 1 && skipped == run.lanes && entry.second.lanes == 2 * skipped;
    const bool fits = skipped + run.count <= entry.second.count && run.lanes <= entry.second.lanes;
    return fits && (skipped == 0 || is_half) ? &entry : nullptr;
  }

  Value part_of_one(const Run& run) {
    const auto* entry = holder(run);
    if (entry == nullptr) return kNone;
    const auto [value, _, lanes] = entry->second;
    return lanes > run.lanes ? moves.half(value, lanes, run.first > entry->first) : value;
  }

  std::map<int, std::map<std::int64_t, Stored>> stored_;  // by buffer and first element
};

}  // namespace logjoint::x86
