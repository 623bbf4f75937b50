// A number with how much it changes when x takes a step. A log density run on it gives the change
// to full relative precision, however huge the density's own logarithm is.
#pragma once

#include "densities/exact/saddle_point.hpp"

namespace logjoint::densities {

template <Scalar T>
struct Difference {
  T base, change;

  Difference(T base, T change) : base(base), change(change) {}
  template <std::convertible_to<Wide> Constant>
  Difference(Constant constant) : base(constant), change(0.0) {}

  T moved() const { return base + change; }

  friend Difference operator+(Difference a, Difference b) {
    return {a.base + b.base, a.change + b.change};
  }
  friend Difference operator-(Difference a) { return {-a.base, -a.change}; }
  friend Difference operator-(Difference a, Difference b) { return a + -b; }
  friend Difference operator*(Difference a, Difference b) {
    return {a.base * b.base, a.base * b.change + a.change * b.moved()};
  }
  friend Difference operator/(Difference a, Difference b) {
    const T quotient = a.base / b.base;
    return {quotient, (a.change - quotient * b.change) / b.moved()};
  }
  friend auto operator<=>(Difference a, Difference b) {
    return value_of(a.base) <=> value_of(b.base);
  }
  friend bool operator==(Difference a, Difference b) { return a.base == b.base; }
  friend Difference select(bool condition, Difference a, Difference b) { return condition ? a : b; }

  friend Difference floor(Difference x) { return {floor(x.base), x.change}; }
  friend Difference abs(Difference x) {
    if ((x.base < 0.0) != (x.moved() < 0.0)) return {abs(x.base), abs(x.moved()) - abs(x.base)};
    return x.base < 0.0 ? -x : x;
  }
  friend Difference sqrt(Difference x) {
    return {sqrt(x.base), x.change / (sqrt(x.base) + sqrt(x.moved()))};
  }
  friend Difference exp(Difference x) { return {exp(x.base), exp(x.base) * expm1(x.change)}; }
  friend Difference log(Difference x) { return {log(x.base), log1p(x.change / x.base)}; }
  friend Difference log1p(Difference x) {
    return {log1p(x.base), log1p(x.change / (1.0 + x.base))};
  }
  friend Difference softplus(Difference x) {
    const Difference below = x.base > 0.0 ? -x : x;
    const Difference rest(softplus(below.base), softplus(below.moved()) - softplus(below.base));
    return x.base > 0.0 ? x + rest : rest;
  }
  friend Difference sin(Difference x) {
    return {sin(x.base), 2.0 * cos(x.base + 0.5 * x.change) * sin(0.5 * x.change)};
  }
  friend Difference lgamma(Difference x) {
    return {lgamma(x.base),
            x.change < 0.0 ? -log_rising(x.moved(), -x.change) : log_rising(x.base, x.change)};
  }
  friend Difference log_ndtr(Difference x) {
    const T logarithm = log_ndtr(x.base);
    if (x.base > -1.0 || x.moved() > -1.0) return {logarithm, log_ndtr(x.moved()) - logarithm};
    return {logarithm,
            -0.5 * (x * x).change - log(log_ndtr_slope(x.moved()) / log_ndtr_slope(x.base))};
  }
};

}  // namespace logjoint::densities
