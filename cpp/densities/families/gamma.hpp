// rate^a x^(a - 1) exp(-rate x) / gamma(a), where a is the concentration
#pragma once

#include "densities/family.hpp"

namespace logjoint::densities {

struct Gamma : OnHalfLine {
  static constexpr const char* kName = "gamma";
  static constexpr std::array kParameters{kPositive, kPositive};

  template <class T>
  static Terms<T> logpdf(T x, T concentration, T rate) {
    return {concentration * log(rate) - lgamma(concentration) + (concentration - 1.0) * log(x) -
                rate * x,
            concentration < kLarge};
  }

  template <class T>
  static Terms<T> stable_logpdf(T x, T concentration, T rate) {
    return {log_poisson_terms(concentration, rate * x) + log(concentration / x),
            is_moderate(concentration, kLargestStableShape) & is_moderate(x) & is_moderate(rate)};
  }

  template <Scalar T>
  static T exact_logpdf(T x, T concentration, T rate) {
    if (x == 0.0) return weighted(concentration - 1.0, log(x)) + log(rate) - rate * x;
    if (concentration < 2.0) return logpdf(x, concentration, rate).sum;
    return log_gamma_kernel(concentration, rate * x, log(rate * x)) - log(x);
  }

  template <class T>
  static T looped_tail(Side side, T x, T concentration, T rate) {
    return log_gamma_tail(side, concentration, rate * x, log(rate * x));
  }
};
LOGJOINT_FAMILY(Gamma);

}  // namespace logjoint::densities
