// The density of a law given that it lies between two bounds.
#pragma once

#include "densities/exact/law.hpp"

namespace logjoint::densities {

// For an x within the bounds.
template <Scalar T>
T logpdf_between(const Law<T>& law, T x, T lower, T upper);

}  // namespace logjoint::densities
