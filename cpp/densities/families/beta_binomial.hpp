// choose(n, x) beta(x + alpha, n - x + beta) / beta(alpha, beta)
#pragma once

#include "densities/exact/quadrature.hpp"
#include "densities/family.hpp"
#include "densities/functions/gamma.hpp"

namespace logjoint::densities {

struct BetaBinomial : Discrete {
  static constexpr const char* kName = "beta_binomial";
  static constexpr std::array kParameters{kExactCount, kPositive, kPositive};

  template <class T>
  static Range<T> support(T n, T /*alpha*/, T /*beta*/) {
    return {T(0.0), n};
  }

  template <class T>
  static Terms<T> logpdf(T x, T n, T alpha, T beta) {
    const T posterior = lgamma(x + alpha) + lgamma((n - x) + beta) - lgamma(n + (alpha + beta));
    return {call<LogChoose>(n, x) + posterior - log_beta_terms(alpha, beta),
            (n < kLarge) & (n == floor(n)) & (alpha < kLarge) & (beta < kLarge)};
  }

  // Likelihood times prior over posterior, at the posterior's mean.
  template <class T>
  static Terms<T> large_logpdf(T x, T n, T alpha, T beta) {
    const T successes = x + alpha;
    const T failures = (n - x) + beta;
    const T total = successes + failures;
    const T p = successes / total;
    const T q = failures / total;
    const T posterior = log_peak_mass(successes) + log_peak_mass(failures) - log_peak_mass(total) +
                        log(p * failures);
    const T prior =
        log_binomial_terms(alpha, beta, p, q) + log(alpha) + log(beta) - log(alpha + beta);
    return {log_binomial_terms(x, n - x, p, q) + prior - posterior,
            (n < 1e10) & (n == floor(n)) & is_moderate(alpha, kLarge) & is_moderate(beta, kLarge)};
  }

  template <class T>
  static Terms<T> stable_logpdf(T x, T n, T alpha, T beta) {
    return {call<LogChoose>(n, x) + log_rising(alpha, x) + log_rising(beta, n - x) -
                log_rising(alpha + beta, n),
            (n < 1e4) & (n == floor(n)) & is_moderate(alpha) & is_moderate(beta)};
  }

  // An x between whole numbers is allowed, for the integral below.
  template <Scalar T>
  static T exact_logpdf(T x, T n, T alpha, T beta) {
    return log_beta_binomial_mass(x, floor(n), alpha, beta);
  }

  // The masses are added from x away from the mean, each from the one before.
  template <class T>
  static T looped_tail(Side side, T x, T n, T alpha, T beta) {
    using V = decltype(value_of(x));
    const auto below = x * (alpha + beta) < n * alpha;
    const auto moderate = (x >= 0.0) & (x < n) & (n < 1e4);
    const V trials = floor(value_of(n));
    const V first = only_where(moderate, select(below, value_of(x), trials - value_of(x) - 1.0));
    const auto logarithm = [&]<class U>(U a, U b) {
      U mass(1.0);
      U sum(1.0);
      for (V k = first; in_any_lane(k > 0.0); k = k - 1.0) {
        const U ratio = U(k) * (U(trials - k) + b) / (U(trials - k + 1.0) * (U(k - 1.0) + a));
        mass = select(k > 0.0, mass * ratio, U(0.0));
        sum = sum + mass;
      }
      return stable_logpdf(U(first), U(trials), a, b).guarded() + log(sum);
    };
    const T summed =
        by_each_argument(logarithm, select(below, alpha, beta), select(below, beta, alpha));
    return wanted_tail(side, below, summed, 0.02);
  }

  template <Scalar T>
  static T exact_tail(Side side, T x, T n, T alpha, T beta) {
    n = floor(n);
    const auto direct = [&](Side which) {
      return which == Side::lower ? log_sum_up_to(x, n, alpha, beta)
                                  : log_sum_up_to(n - x - 1.0, n, beta, alpha);
    };
    // A tail without the mean has its mass at its ends, or spread widely.
    Side summed = x < n * alpha / (alpha + beta) ? Side::lower : Side::upper;
    T tail = direct(summed);
    if (tail > -1e-3) {
      summed = opposite(summed);
      tail = direct(summed);
    }
    return side == summed ? tail : log1mexp(tail);
  }

 private:
  static constexpr int kSummedAtEachEnd = 2000;

  // The log of the sum of `count` masses, from `first` in steps of 1 or -1.
  template <Scalar T>
  static T log_run(T first, int direction, int count, T n, T alpha, T beta) {
    T mass = 1.0;
    T sum = 1.0;
    T scaled_by = exact_logpdf(first, n, alpha, beta);
    for (int step = 1; step < count; ++step) {
      const T k = first + (direction > 0 ? step - 1 : -step);
      const T above = (n - k) * (k + alpha);
      const T below = (k + 1.0) * ((n - k - 1.0) + beta);
      mass = mass * (direction > 0 ? above / below : below / above);
      sum = sum + mass;
      if (sum > 1e300) {
        scaled_by = scaled_by + log(sum);
        mass = mass / sum;
        sum = 1.0;
      }
    }
    return scaled_by + log(sum);
  }

  // Long sums are taken term by term at both ends, and between them by Euler and Maclaurin.
  template <Scalar T>
  static T log_sum_up_to(T x, T n, T alpha, T beta) {
    if (x < 3 * kSummedAtEachEnd)
      return log_run(x, -1, static_cast<int>(value_of(x)) + 1, n, alpha, beta);
    const T ends = log_add(log_run(T(0.0), 1, kSummedAtEachEnd, n, alpha, beta),
                           log_run(x, -1, kSummedAtEachEnd, n, alpha, beta));
    const T half_length = (x + 1.0) / 2.0 - kSummedAtEachEnd;
    T sum = 1.0;
    for (const int direction : {1, -1}) {
      const T start = (direction > 0 ? T(0.0) : x) + direction * (kSummedAtEachEnd - 0.5);
      const auto mass_at = [&](T step) {
        return exp(exact_logpdf(start + direction * step, n, alpha, beta) - ends);
      };
      sum = sum + integrate_outward(mass_at, half_length, kSummedAtEachEnd / 2.0) +
            (mass_at(0.5) - mass_at(-0.5)) / 24.0;
    }
    return ends + log(sum);
  }
};
LOGJOINT_FAMILY(BetaBinomial);
LOGJOINT_FORMULA(LargeLogpdf<BetaBinomial>);

}  // namespace logjoint::densities
