// Metropolis moves across the cut in a circle, which no path in linked space can pass.
#pragma once

#include <memory>

#include "samplers/kernel.hpp"

namespace logjoint::samplers {

// The density's first `angles` inputs are logits of angles. A change of sign takes one from just
// inside one end of its interval to just inside the other.
std::unique_ptr<Kernel> make_mirror(Density density, std::size_t angles);

}  // namespace logjoint::samplers
