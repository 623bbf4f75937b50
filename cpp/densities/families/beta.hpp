// x^(alpha - 1) (1 - x)^(beta - 1) / beta(alpha, beta)
#pragma once

#include "densities/family.hpp"

namespace logjoint::densities {

struct Beta : Continuous {
  static constexpr const char* kName = "beta";
  static constexpr std::array kParameters{kPositive, kPositive};

  template <class T>
  static Range<T> support(T /*alpha*/, T /*beta*/) {
    return {T(0.0), T(1.0)};
  }

  template <class T>
  static Terms<T> logpdf(T x, T alpha, T beta) {
    return {(alpha - 1.0) * log(x) + (beta - 1.0) * log1p(-x) - log_beta_terms(alpha, beta),
            (alpha < kLarge) & (beta < kLarge)};
  }

  template <class T>
  static Terms<T> stable_logpdf(T x, T alpha, T beta) {
    const T rest = 1.0 - x;
    return {
        log_binomial_terms(alpha, beta, x, rest) + log(alpha * beta / ((alpha + beta) * x * rest)),
        (alpha > 1.0) & (beta > 1.0) & (alpha + beta < kLargestStableShape) & is_moderate(x)};
  }

  template <Scalar T>
  static T exact_logpdf(T x, T alpha, T beta) {
    const auto split = Split<T>::from_probability(x);
    if (x == 0.0 || x == 1.0 || alpha < 2.0 || beta < 2.0) {
      return weighted(alpha - 1.0, split.log_p) + weighted(beta - 1.0, split.log_q) -
             log_beta(alpha, beta);
    }
    return log_beta_kernel(alpha, beta, split) - split.log_p - split.log_q;
  }

  template <class T>
  static T looped_tail(Side side, T x, T alpha, T beta) {
    return log_beta_tail(side, alpha, beta, Split<T>::from_probability(x));
  }
};
LOGJOINT_FAMILY(Beta);

}  // namespace logjoint::densities
