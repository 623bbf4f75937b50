// Machine code for loops. Short ones need no branch, and run together as one stretch of register
// code in which a value that was just stored is not loaded again.
#pragma once

#include <map>

#include "executor/x86/cursors.hpp"
#include "executor/x86/operations.hpp"

namespace logjoint::x86 {

class Stretch {
 public:
  Stretch(const Program& program, Assembler& assembler, int most_lanes)
      : program(program), assembler(assembler), cursors(assembler), most_lanes(most_lanes) {}

  void add(const Loop& loop);

  // Must come before any other code is emitted.
  void finish() {
    operations.emit(assembler);
    cursors.clear();
    stored.clear();
    assembler.give_back_scratch();
  }

  struct Stored {
    Value value;
    int count, lanes;
  };

  const Program& program;
  Assembler& assembler;
  Operations operations;
  Cursors cursors;
  const int most_lanes;
  // Within a repeat, a turn waits for the last one, and packing would make it wait longer.
  bool may_pack = true;
  std::map<int, std::map<std::int64_t, Stored>> stored;  // by buffer and first element
};

}  // namespace logjoint::x86
