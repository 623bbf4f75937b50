// Scalar code works out a few calls of one function in the lanes of one register.
#pragma once

#include <vector>

#include "executor/program.hpp"

namespace logjoint::x86 {

// Positions in a loop's body: one, or a few of the same function that can share a register.
using Pack = std::vector<int>;

// An order in which to work out the body. Only a loop of one point has packs of several.
std::vector<Pack> packs_of(const Loop& loop, bool may_pack);

}  // namespace logjoint::x86
