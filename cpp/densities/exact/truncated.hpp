// A law given that it lies between two bounds, however far in a tail they are.
#pragma once

#include "densities/exact/law.hpp"

namespace logjoint::densities {

// For an x within the bounds.
template <Scalar T>
T logpdf_between(const Law<T>& law, T x, T lower, T upper);

template <Scalar T>
T quantile_between(const Law<T>& law, T probability, T lower, T upper);

}  // namespace logjoint::densities
