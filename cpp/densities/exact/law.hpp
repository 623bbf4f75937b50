// What all families do alike on the exact path: invalid parameters, the ends of the support, the
// mass between two bounds and quantiles.
#pragma once

#include "densities/exact/incomplete.hpp"

namespace logjoint::densities {

// A family at given parameters.
template <Scalar T>
struct Law {
  const T* parameters;
  // Called only with valid parameters, at a finite x of the support.
  T (*logpdf_inside)(T x, const T* parameters);
  T (*tail_inside)(Side side, T x, const T* parameters);
  // logpdf(x + step) - logpdf(x), which does not cancel.
  T (*log_change)(T x, T step, const T* parameters);
  Wide lowest, highest;
  bool discrete, valid;
  // Null unless a wide window can hold next to nothing of both tails, as a trough does.
  T (*mass_inside)(T lower, T upper, const T* parameters) = nullptr;

  T logpdf(T x) const;
  T log_tail(Side side, T x) const;
  // log P(lower <= X <= upper)
  T log_mass(T lower, T upper) const;
  // The quantile of X given lower <= X <= upper.
  T quantile(T probability, T lower, T upper) const;
};

// Bounds within the support. For whole numbers, the lower one is the last value left out.
template <Scalar T>
struct Window {
  T lower, upper;

  Window(const Law<T>& law, T from, T to) : lower(from), upper(to) {
    if (law.discrete) {
      lower = -floor(-from) - 1.0;
      upper = floor(to);
    }
    const Wide before_first = law.discrete ? law.lowest - 1 : law.lowest;
    if (lower <= before_first) lower = before_first;
    if (upper >= law.highest) upper = law.highest;
  }
};

}  // namespace logjoint::densities
