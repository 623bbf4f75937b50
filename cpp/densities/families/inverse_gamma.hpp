// scale^a x^(-a - 1) exp(-scale / x) / gamma(a), where a is the concentration
#pragma once

#include "densities/family.hpp"

namespace logjoint::densities {

struct InverseGamma : OnHalfLine {
  static constexpr const char* kName = "inverse_gamma";
  static constexpr std::array kParameters{kPositive, kPositive};

  template <class T>
  static Terms<T> logpdf(T x, T concentration, T scale) {
    return {concentration * log(scale) - lgamma(concentration) - (concentration + 1.0) * log(x) -
                scale / x,
            concentration < kLarge};
  }

  template <class T>
  static Terms<T> stable_logpdf(T x, T concentration, T scale) {
    return {log_poisson_terms(concentration, scale / x) + log(concentration / x),
            is_moderate(concentration, kLargestStableShape) & is_moderate(x) & is_moderate(scale)};
  }

  template <Scalar T>
  static T exact_logpdf(T x, T concentration, T scale) {
    if (x == 0.0) return -kInfinity;
    return log_gamma_kernel(concentration, scale / x, log(scale / x)) - log(x);
  }

  template <class T>
  static T looped_tail(Side side, T x, T concentration, T scale) {
    return log_gamma_tail(opposite(side), concentration, scale / x, log(scale / x));
  }
};
LOGJOINT_FAMILY(InverseGamma);

}  // namespace logjoint::densities
