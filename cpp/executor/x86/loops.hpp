// Machine code for loops.
#pragma once

#include "executor/x86/stretch.hpp"

namespace logjoint::x86 {

void write_loop(const Loop& loop, Stretch& stretch);

}  // namespace logjoint::x86
