// Poisson and binomial masses as terms that do not cancel at large counts. The counts may be any
// real numbers from zero up, which makes these the kernels of the related families too.
#pragma once

#include "densities/pieces.hpp"

namespace logjoint::densities {

// Up to this shape, the slopes of these terms keep eight digits at the mode.
inline constexpr double kLargestStableShape = 1e8;
// From here up, two terms of Stirling's series are exact to 1e-15.
inline constexpr double kTwoTermsFrom = 300;

// lgamma(x) - ((x - 1/2) log(x) - x + log(2 pi) / 2)
template <class T>
T short_stirling_error(T x) {
  return (1.0 / 12 - (1.0 / 360) / square(x)) / x;
}

// lgamma(x + step) - lgamma(x) on lanes. Its error does not grow with x.
template <class T>
  requires(!Scalar<T>)
T log_rising(T x, T step) {
  const auto is_large = x >= kTwoTermsFrom;
  const T plain = lgamma(x + step) - lgamma(x);
  if (!in_any_lane(is_large)) return plain;
  const T errors = short_stirling_error(x + step) - short_stirling_error(x);
  return select(is_large, (x - 0.5) * log1p(step / x) + step * (log(x + step) - 1.0) + errors,
                plain);
}

template <class T>
  requires(!Scalar<T>)
T log_beta(T a, T b) {
  const T smaller = select(a < b, a, b);
  return lgamma(smaller) - log_rising(select(a < b, b, a), smaller);
}

// The log of a Poisson's mass at its own mean. For data it is computed once.
template <class T>
T log_peak_mass(T count) {
  const T logarithm = log(select(count == 0.0, T(1.0), count));
  const T stirling = -0.5 * logarithm - kLogRootTwoPi - short_stirling_error(count);
  return select(count < kTwoTermsFrom, count * (logarithm - 1.0) - lgamma(count + 1.0), stirling);
}

template <class T>
T log_poisson_terms(T count, T mean) {
  const T divisor = select(count == 0.0, T(1.0), count);
  const T level = select(count == 0.0, T(1.0), mean);
  const T growth = (level - divisor) / divisor;
  // Each difference is taken inside the select, where the graph's passes cannot regroup it.
  const T near = count * (log1p(growth) - growth);
  const T far = count * log(level / divisor) - (mean - count);
  return select((count > 0.0) & (growth > -0.5), near, far) + log_peak_mass(count);
}

// Two Poissons, given their total.
template <class T>
T log_binomial_terms(T successes, T failures, T p, T q) {
  const T trials = successes + failures;
  return log_poisson_terms(successes, trials * p) + log_poisson_terms(failures, trials * q) -
         log_peak_mass(trials);
}

}  // namespace logjoint::densities
