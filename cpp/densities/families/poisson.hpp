// rate^x exp(-rate) / x!, from the rate or from its log
#pragma once

#include "densities/family.hpp"

namespace logjoint::densities {

struct Poisson : Discrete {
  static constexpr const char* kName = "poisson";
  static constexpr std::array kParameters{kNonNegative};

  template <class T>
  static Terms<T> logpdf(T x, T rate) {
    return with_events<T>({-rate - lgamma(x + 1.0), x < kLarge}, x, rate);
  }

  template <class T>
  static Terms<T> large_logpdf(T x, T rate) {
    return {log_poisson_terms(x, rate), (rate >= 0.0) & ((rate > 1 / kModerate) | (x == 0.0))};
  }

  template <Scalar T>
  static T exact_logpdf(T x, T rate) {
    return log_mass(x, rate, log(rate));
  }

  // Truncating the zeros is common enough to have terms.
  template <class T>
  static Terms<T> tail(Side side, T x, T rate) {
    return {tail_from_survival(opposite(side), -rate), x == 0.0};
  }

  template <class T>
  static T looped_tail(Side side, T x, T rate) {
    return log_tail(side, x, rate, [&] { return log(rate); });
  }

  // The rate's logarithm is asked for only where it is needed.
  template <class T, class LogRate>
  static T log_tail(Side side, T x, T rate, LogRate log_rate) {
    const auto looped = [&](T count) {
      return log_gamma_tail(opposite(side), count + 1.0, rate, log_rate());
    };
    if constexpr (Scalar<T>) {
      return looped(x);
    } else {
      const CountLaw<T> law{rate, 0.0, value_of(rate), 0.0, -value_of(rate), 0.0};
      return summed_or(side, x, law, looped);
    }
  }

  template <Scalar T>
  static T exact_tail(Side side, T x, T rate) {
    return x == 0.0 ? tail(side, x, rate).sum : looped_tail(side, x, rate);
  }

  template <Scalar T>
  static T log_mass(T x, T rate, T log_rate) {
    return x == 0.0 ? -rate : log_gamma_kernel(x, rate, log_rate) - log(x);
  }
};
LOGJOINT_FAMILY(Poisson);
LOGJOINT_FORMULA(LargeLogpdf<Poisson>);

struct PoissonLog : Discrete {
  static constexpr const char* kName = "poisson_log";
  static constexpr std::array kParameters{kBelowInfinity};

  template <class T>
  static Terms<T> logpdf(T x, T log_rate) {
    return {x * log_rate - exp(log_rate) - lgamma(x + 1.0), x < kLarge};
  }

  template <class T>
  static Terms<T> large_logpdf(T x, T log_rate) {
    return {log_poisson_terms(x, exp(log_rate)), log_rate > -600.0};
  }

  template <Scalar T>
  static T exact_logpdf(T x, T log_rate) {
    return Poisson::log_mass(x, exp(log_rate), log_rate);
  }

  template <class T>
  static Terms<T> tail(Side side, T x, T log_rate) {
    return {side == Side::lower ? -exp(log_rate) : log1mexp_of_exp(log_rate), x == 0.0};
  }

  template <class T>
  static T looped_tail(Side side, T x, T log_rate) {
    return Poisson::log_tail(side, x, exp(log_rate), [&] { return log_rate; });
  }
};
LOGJOINT_FAMILY(PoissonLog);
LOGJOINT_FORMULA(LargeLogpdf<PoissonLog>);

}  // namespace logjoint::densities
