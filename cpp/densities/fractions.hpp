// The continued fractions of the incomplete gamma and beta functions, on lanes or on one number.
#pragma once

#include "densities/pieces.hpp"

namespace logjoint::densities {

// A lane that needs more steps goes to the exact path.
template <class T>
inline constexpr int kMostSteps = Scalar<T> ? 100'000 : 400;

// Whether a step no longer changes a sum, or its derivative, in any lane. NaN counts as settled.
inline bool is_negligible(Wide step, Wide sum) { return !(abs(step) > kWideEpsilon * abs(sum)); }

// Such steps are below half the last bit, so a lane that goes on for its slope, or for its
// neighbours, keeps the value that it had.
template <LaneType T>
bool is_negligible(T step, T sum) {
  return !in_any_lane(abs(step) > 2e-17 * abs(sum));
}

template <class V>
bool is_negligible(Dual<V> step, Dual<V> sum) {
  return is_negligible(step.value, sum.value) && is_negligible(step.slope, sum.slope);
}

template <class T>
struct Rung {
  T numerator, denominator;
};

// first + a1 / (b1 + a2 / (b2 + ...)) by Steed's method. It adds ever smaller steps, so the
// derivative's convergence can be tested too: at a whole shape the value ends before it does.
template <class T, class Rungs>
T continued_fraction(T first, Rungs rung_at) {
  const Rung<T> top = rung_at(1.0);
  T ratio = 1.0 / top.denominator;
  T step = top.numerator * ratio;
  T sum = first + step;
  for (int n = 2; !is_negligible(step, sum); ++n) {
    if (n == kMostSteps<T>) return kNaN;
    const Rung<T> rung = rung_at(n);
    const T carried = rung.numerator * ratio;
    ratio = 1.0 / (rung.denominator + carried);
    step = -step * (carried * ratio);
    sum = sum + step;
  }
  return sum;
}

// p^a q^b / (beta(a, b) I_p(a, b)) for p up to the mean, by Didonato and Morris, where bp = b p and
// excess = a q - b p. At p = 0 it is the same for the gamma's lower tail at bp.
template <class T>
T lower_fraction(T a, T bp, T p, T excess) {
  return continued_fraction(a * (excess + 1.0) / (a + 1.0), [&](double n) -> Rung<T> {
    const T before = 1.0 / (a + (2 * n - 1));
    const T shared = n * (bp - n * p) * before;
    const T raised = a + (n - 1);
    return {shared * before * raised * (raised * p + bp),
            n + shared + (a + n) * (excess + 1.0 + n * (2.0 - p)) / (a + (2 * n + 1))};
  });
}

// x^a exp(-x) / (gamma(a) Q(a, x)) for x above the mean, by Legendre, where excess = a - x.
template <class T>
T upper_gamma_fraction(T a, T excess) {
  return continued_fraction(
      1.0 - excess, [&](double n) -> Rung<T> { return {n * (a - n), (2 * n + 1) - excess}; });
}

}  // namespace logjoint::densities
