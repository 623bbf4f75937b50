// Small functions that formulas share, for every number type.
#pragma once

#include "densities/terms.hpp"

namespace logjoint::densities {

template <class T>
T square(T x) {
  return x * x;
}

template <class T>
T sign_of(T x) {
  return select(x < 0.0, T(-1.0), T(1.0));
}

// For an argument whose NaN would not reach the sum by itself.
template <class T>
Condition<T> is_number(T x) {
  return x == x;  // NOLINT(misc-redundant-expression)
}

// Positive, and far from underflow and overflow.
template <class T>
Condition<T> is_moderate(T x, double below = kModerate) {
  return (x > 1 / kModerate) & (x < below);
}

// Coefficients run from the constant term up.
template <class T, std::size_t N>
T power_series(T x, const std::array<double, N>& coefficients) {
  if constexpr (LaneType<T>) {
    return polynomial(x, coefficients);
  } else {
    T sum = coefficients.back();
    for (auto k = N - 1; k > 0; --k) sum = sum * x + coefficients[k - 1];
    // Lanes round differently, and a value must not depend on whether its slope is wanted.
    if constexpr (!Scalar<T> && requires { x.slope; })
      sum.value = polynomial(x.value, coefficients);
    return sum;
  }
}

template <class T>
  requires(!Scalar<T>)
T log1mexp(T x) {
  // One logarithm serves both sides: near 1, what rounding took from its argument is added back.
  const T rest = -expm1(x);
  return log(rest) + select(x > -kLogTwo, T(0.0), (1.0 - rest) - exp(x)) / rest;
}

template <class T>
  requires(!Scalar<T>)
T erf(T x) {
  constexpr std::array kSeries{
      1.1283791670955126,     -0.37612638903183465,    0.11283791670924707,
      -0.026866170632682117,  0.005223977369799816,    -0.0008548297479645846,
      0.00012053322205509779, -1.4845531998644718e-05, 1.4722699274400109e-06};
  const T far = sign_of(x) * (1.0 - 2.0 * ndtr(abs(x) * (-2 * kRootHalf)));
  return select(abs(x) < 0.5, x * power_series(square(x), kSeries), far);
}

// log(1 - exp(-exp(x)))
template <class T>
T log1mexp_of_exp(T x) {
  return select(x < -45.0, x, log1mexp(-exp(x)));
}

// count * logarithm, where a count of zero gives zero even if the logarithm is infinite.
template <class T>
T weighted(T count, T logarithm) {
  return count * select((count == 0.0) & (abs(logarithm) == kInfinity), T(0.0), logarithm);
}

// log(a / b). As terms it is two logarithms, so that the graph can fold or hoist each.
template <class T>
T log_ratio(T a, T b) {
  if constexpr (Scalar<T>) {
    return abs(a - b) < b / 2 ? log1p((a - b) / b) : log(a / b);
  } else {
    return log(a) - log(b);
  }
}

// The log of a probability that comes with its complement, from the smaller of the two.
template <class T>
T log_share(T share, T complement) {
  return select(share < 0.5, log(share), log1p(-complement));
}

template <class T>
T log_beta_terms(T a, T b) {
  return lgamma(a) + lgamma(b) - lgamma(a + b);
}

template <Scalar T>
T log_add(T a, T b) {
  if (a < b) std::swap(a, b);
  return b == -kInfinity ? a : a + log1p(exp(b - a));
}

}  // namespace logjoint::densities
