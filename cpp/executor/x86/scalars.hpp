// A loop of a few points is quicker as scalar code, whose values stay in registers, than on lanes
// that must be gathered from and scattered to memory.
#pragma once

#include <optional>

#include "executor/x86/stretch.hpp"

namespace logjoint::x86 {

// The same work as a loop of one point, if that is better.
std::optional<Loop> as_scalars(const Loop& loop, Stretch& stretch);

// Positions in a loop's body: one, or a few of the same function that can share a register.
using Pack = std::vector<int>;

// An order in which to work out the body. Only a loop of one point has packs of several.
std::vector<Pack> packs_of(const Loop& loop, bool may_pack);

}  // namespace logjoint::x86
