// (k / scale) z^(k - 1) exp(-z^k), where k is the concentration and z = x / scale
#pragma once

#include "densities/family.hpp"

namespace logjoint::densities {

struct Weibull : OnHalfLine {
  static constexpr const char* kName = "weibull";
  static constexpr std::array kParameters{kPositive, kPositive};
  static constexpr Side kQuickerSide = Side::upper;

  // The concentration multiplies the rounding error of two logarithms.
  static constexpr double kSteep = 1e3;

  template <class T>
  static Terms<T> logpdf(T x, T concentration, T scale) {
    const T log_z = log_ratio(x, scale);
    return {log(concentration) - log(scale) + (concentration - 1.0) * log_z -
                exp(concentration * log_z),
            concentration < kSteep};
  }

  template <Scalar T>
  static T exact_logpdf(T x, T concentration, T scale) {
    if (x == 0.0) return weighted(concentration - 1.0, log(x)) - log(scale) - x / scale;
    if (concentration < kSteep) return logpdf(x, concentration, scale).sum;
    // The slopes of these two cancel at the mode, and must do so before the rest is added.
    const T log_hazard = concentration * log_ratio(x, scale);
    return (log_hazard - exp(log_hazard)) + log(concentration / x);
  }

  template <class T>
  static Terms<T> tail(Side side, T x, T concentration, T scale) {
    const T log_hazard = concentration * log_ratio(x, scale);
    return {side == Side::upper ? -exp(log_hazard) : log1mexp_of_exp(log_hazard),
            concentration < kSteep};
  }
};
LOGJOINT_FAMILY(Weibull);

}  // namespace logjoint::densities
