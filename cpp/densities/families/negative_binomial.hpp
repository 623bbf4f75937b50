// A Poisson whose rate is a gamma with the given mean and with the dispersion as its concentration.
#pragma once

#include "densities/families/poisson.hpp"

namespace logjoint::densities {

struct NegativeBinomial : Discrete {
  static constexpr const char* kName = "negative_binomial";
  static constexpr std::array kParameters{kNonNegative, kPositiveOrInfinite};

  template <class T>
  static Terms<T> logpdf(T x, T mean, T dispersion) {
    const T total = x + dispersion;
    const T rest = lgamma(total) - total * log(mean + dispersion) +
                   (dispersion * log(dispersion) - lgamma(dispersion)) - lgamma(x + 1.0);
    return with_events<T>({rest, (x < kLarge) & (dispersion < kLarge)}, x, mean);
  }

  template <class T>
  static Terms<T> large_logpdf(T x, T mean, T dispersion) {
    const T total = mean + dispersion;
    return {log_binomial_terms(x, dispersion, mean / total, dispersion / total) + log(dispersion) -
                log(x + dispersion),
            is_moderate(mean) & is_moderate(dispersion, 10 * kLarge)};
  }

  template <class T>
  static Terms<T> stable_logpdf(T x, T mean, T dispersion) {
    dispersion = select(dispersion == kInfinity, T(1e50), dispersion);
    return {log_rising(dispersion, x) + x * log(mean / dispersion) - lgamma(x + 1.0) -
                (x + dispersion) * log1p(mean / dispersion),
            (x < 1e4) & is_moderate(mean, 1e15) & is_moderate(dispersion)};
  }

  template <Scalar T>
  static T exact_logpdf(T x, T mean, T dispersion) {
    if (dispersion == kInfinity) return Poisson::exact_logpdf(x, mean);
    if (x == 0.0) {
      // At tiny odds, the logarithm's slope in the dispersion would cancel.
      const T odds = mean / dispersion;
      return odds < 1e-6 ? -mean * power_series(-odds, std::array{1.0, 1.0 / 2, 1.0 / 3, 1.0 / 4})
                         : tail(Side::lower, x, mean, dispersion).sum;
    }
    const auto split = Split<T>::from_weights(mean, dispersion);
    return log_beta_kernel(x, dispersion, split, (x - mean) * split.q) - log(x);
  }

  // Truncating the zeros is common enough to have terms.
  template <class T>
  static Terms<T> tail(Side side, T x, T mean, T dispersion) {
    const T log_zero = -dispersion * log1p(mean / dispersion);
    return {tail_from_survival(opposite(side), log_zero), x == 0.0};
  }

  template <class T>
  static T looped_tail(Side side, T x, T mean, T dispersion) {
    const auto looped = [&](T count) {
      return log_beta_tail(opposite(side), count + 1.0, dispersion,
                           Split<T>::from_weights(mean, dispersion));
    };
    if constexpr (Scalar<T>) {
      return looped(x);
    } else {
      const T odds = mean / dispersion;
      const auto size = value_of(dispersion);
      const auto share = value_of(odds) / (1.0 + value_of(odds));
      const auto log_rest = -log1p(value_of(odds));
      const CountLaw<T> law{odds, dispersion, size * share, share, size * log_rest, log_rest};
      return summed_or(side, x, law, looped);
    }
  }

  template <Scalar T>
  static T exact_tail(Side side, T x, T mean, T dispersion) {
    if (dispersion == kInfinity) return Poisson::exact_tail(side, x, mean);
    return x == 0.0 ? tail(side, x, mean, dispersion).sum : looped_tail(side, x, mean, dispersion);
  }
};
LOGJOINT_FAMILY(NegativeBinomial);
LOGJOINT_FORMULA(LargeLogpdf<NegativeBinomial>);

}  // namespace logjoint::densities
