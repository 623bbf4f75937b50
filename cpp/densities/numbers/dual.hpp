// A number with its derivative along one direction, or along each of several.
#pragma once

#include <concepts>

#include "densities/numbers/wide.hpp"
#include "math/special_functions.hpp"

namespace logjoint::densities {

// On lanes, zero times infinity is left as NaN, which sends that lane to the exact path.
template <LaneType T>
T chain(const T& slope, const T& factor) {
  return slope * factor;
}

template <class V, class S = V>
struct Dual {
  V value;
  S slope;

  Dual() = default;
  Dual(V value, S slope) : value(value), slope(slope) {}
  explicit Dual(V constant)
    requires LaneType<V>
      : value(constant), slope(0.0) {}
  template <std::convertible_to<Wide> Constant>
  Dual(Constant constant) : value(constant), slope(0.0) {}

  friend Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
  friend Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
  friend Dual operator-(Dual a) { return {-a.value, -a.slope}; }
  friend Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, chain(a.slope, b.value) + chain(b.slope, a.value)};
  }
  template <std::convertible_to<Wide> Constant>
  friend Dual operator*(Constant a, Dual b) {
    return {V(a) * b.value, chain(b.slope, V(a))};
  }
  friend Dual operator/(Dual a, Dual b) {
    const V quotient = a.value / b.value;
    return {quotient, chain(a.slope - chain(b.slope, quotient), 1.0 / b.value)};
  }
  friend auto operator<(Dual a, Dual b) { return a.value < b.value; }
  friend auto operator<=(Dual a, Dual b) { return a.value <= b.value; }
  friend auto operator>(Dual a, Dual b) { return a.value > b.value; }
  friend auto operator>=(Dual a, Dual b) { return a.value >= b.value; }
  friend auto operator==(Dual a, Dual b) { return a.value == b.value; }
  friend auto operator!=(Dual a, Dual b) { return a.value != b.value; }
};

using WideDual = Dual<Wide>;

// One number in extended precision, on which a formula may branch.
template <class T>
concept Scalar = std::same_as<T, Wide> || std::same_as<T, WideDual>;

inline Wide value_of(WideDual x) { return x.value; }
inline Wide slope_of(WideDual x) { return x.slope; }

template <Scalar T>
bool is_nan(T x) {
  return __builtin_isnan(value_of(x));
}

template <class Mask, class V, class S>
Dual<V, S> select(Mask condition, Dual<V, S> a, Dual<V, S> b) {
  return {select(condition, a.value, b.value), select(condition, a.slope, b.slope)};
}

// The derivative is written in terms of the argument x and the result y.
#define LOGJOINT_CHAIN_RULE(function, derivative)     \
  template <class V, class S>                         \
  Dual<V, S> function(Dual<V, S> argument) {          \
    const V x = argument.value;                       \
    const V y = function(x);                          \
    return {y, chain(argument.slope, V(derivative))}; \
  }

LOGJOINT_CHAIN_RULE(abs, select(x < 0.0, V(-1.0), select(x > 0.0, V(1.0), V(0.0))))
LOGJOINT_CHAIN_RULE(floor, 0.0)
LOGJOINT_CHAIN_RULE(sqrt, 0.5 / y)
LOGJOINT_CHAIN_RULE(exp, y)
LOGJOINT_CHAIN_RULE(expm1, exp(x))
LOGJOINT_CHAIN_RULE(log, 1.0 / x)
LOGJOINT_CHAIN_RULE(log1p, 1.0 / (1.0 + x))
LOGJOINT_CHAIN_RULE(softplus, expit(x))
LOGJOINT_CHAIN_RULE(expit, expit(-x) * y)
LOGJOINT_CHAIN_RULE(sin, cos(x))
LOGJOINT_CHAIN_RULE(cos, -sin(x))
LOGJOINT_CHAIN_RULE(arctan, 1.0 / (1.0 + x * x))
LOGJOINT_CHAIN_RULE(ndtr, exp(-0.5 * x * x) * kPeakDensity)
LOGJOINT_CHAIN_RULE(log_ndtr, log_ndtr_slope(x))
LOGJOINT_CHAIN_RULE(log_ndtr_slope, -y*(x + y))
LOGJOINT_CHAIN_RULE(tgamma, digamma(x) * y)
LOGJOINT_CHAIN_RULE(lgamma, digamma(x))
LOGJOINT_CHAIN_RULE(digamma, trigamma(x))

#undef LOGJOINT_CHAIN_RULE

inline WideDual erf(WideDual x) {
  return {erf(x.value), chain(x.slope, 2 * exp(-x.value * x.value) / sqrt(kPi))};
}

inline WideDual log1mexp(WideDual x) {
  return {log1mexp(x.value), chain(x.slope, -1 / expm1(-x.value))};
}

inline WideDual power(WideDual base, WideDual exponent) {
  const Wide result = power(base.value, exponent.value);
  const bool ordinary = result != 0 && is_finite(result);
  const Wide lowered = ordinary ? result / base.value : power(base.value, exponent.value - 1);
  return {result, chain(base.slope, chain(exponent.value, lowered)) +
                      chain(exponent.slope, chain(result, log(base.value)))};
}

inline WideDual arctan2(WideDual y, WideDual x) {
  const Wide turn = chain(y.slope, x.value) - chain(x.slope, y.value);
  return {arctan2(y.value, x.value), chain(turn, 1 / (x.value * x.value + y.value * y.value))};
}

}  // namespace logjoint::densities
