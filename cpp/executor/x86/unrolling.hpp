// Small loops as straight code, whose values and sums stay in registers.
#pragma once

#include <optional>

#include "executor/program.hpp"

namespace logjoint::x86 {

// The same work as a loop of one point, or of one row, if that is better.
std::optional<Loop> unrolled(const Loop& loop, int lanes);

}  // namespace logjoint::x86
