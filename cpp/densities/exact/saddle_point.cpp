#include "densities/exact/saddle_point.hpp"

namespace logjoint::densities {
namespace {

constexpr Wide kStirlingFrom = 20;
// Below this size, extended precision absorbs what the textbook forms cancel.
constexpr Wide kSaddlePointFrom = 100;

// lgamma(x) - ((x - 1/2) log(x) - x + log(2 pi) / 2), from kStirlingFrom up.
template <Scalar T>
T stirling_error(T x) {
  constexpr std::array kSeries{1.0L / 156,  -691.0L / 360360, 1.0L / 1188, -1.0L / 1680,
                               1.0L / 1260, -1.0L / 360,      1.0L / 12};
  const T inverse_square = 1.0 / (x * x);
  T sum = 0.0;
  for (const Wide coefficient : kSeries) sum = sum * inverse_square + coefficient;
  return sum / x;
}

// count log(count / mean) + mean - count, where excess = count - mean.
template <Scalar T>
T deviance(T count, T excess, T log_mean) {
  const T ratio = excess / (2.0 * count - excess);
  if (!(abs(ratio) < 0.5)) return count * (log(count) - log_mean) - excess;
  if (abs(ratio) > 0.1) return -count * log1p(-excess / count) - excess;
  T series = 0.0;
  for (int odd = 21; odd > 1; odd -= 2) series = (series + 1.0L / odd) * square(ratio);
  return ratio * (excess + 2.0 * count * series);
}

template <Scalar T>
T binomial_mass(T successes, T trials, const Split<T>& split, T excess) {
  const T failures = trials - successes;
  if (successes == 0.0) return weighted(trials, split.log_q);
  if (failures == 0.0) return trials * split.log_p;
  return log_beta_kernel(successes, failures, split, excess) + log(trials / (successes * failures));
}

}  // namespace

template <Scalar T>
T log_rising(T x, T step) {
  if (x < kStirlingFrom && step > 1e-3) return lgamma(x + step) - lgamma(x);
  T shifted = 0.0;
  while (x < kStirlingFrom) {
    shifted = shifted + log1p(step / x);
    x = x + 1.0;
  }
  // A tiny step would be lost in the difference of Stirling's errors, so take their derivative.
  const T middle = 1.0 / square(x + step / 2.0);
  const T change = step > 1e-5
                       ? stirling_error(x + step) - stirling_error(x)
                       : step * middle *
                             power_series(middle, std::array{-1.0 / 12, 1.0 / 120, -1.0 / 252,
                                                             1.0 / 240, -1.0 / 132});
  return (x - 0.5) * log1p(step / x) + step * (log(x + step) - 1.0) + change - shifted;
}

template <Scalar T>
T log_beta(T a, T b) {
  return a < b ? lgamma(a) - log_rising(b, a) : lgamma(b) - log_rising(a, b);
}

template <Scalar T>
T log_gamma_kernel(T a, T x, T log_x) {
  if (x == kInfinity) return -kInfinity;
  if (a < kSaddlePointFrom) return a * log_x - x - lgamma(a);
  return 0.5 * log(a) - kLogRootTwoPi - stirling_error(a) - deviance(a, a - x, log_x);
}

template <Scalar T>
T log_beta_kernel(T a, T b, const Split<T>& split, T excess) {
  if (a < kSaddlePointFrom || b < kSaddlePointFrom) {
    return a * split.log_p + b * split.log_q - log_beta(a, b);
  }
  const T total = a + b;
  const T log_total = log(total);
  return 0.5 * log(a * b / total) - kLogRootTwoPi + stirling_error(total) - stirling_error(a) -
         stirling_error(b) - deviance(a, excess, log_total + split.log_p) -
         deviance(b, -excess, log_total + split.log_q);
}

template <Scalar T>
T log_beta_kernel(T a, T b, const Split<T>& split) {
  return log_beta_kernel(a, b, split, a * split.q - b * split.p);
}

template <Scalar T>
T log_binomial_mass(T successes, T trials, const Split<T>& split) {
  return binomial_mass(successes, trials, split,
                       successes * split.q - (trials - successes) * split.p);
}

// Likelihood times prior over posterior, at the posterior's mean, where the excesses are known.
template <Scalar T>
T log_beta_binomial_mass(T successes, T trials, T alpha, T beta) {
  const T failures = trials - successes;
  const auto split = Split<T>::from_weights(alpha + successes, beta + failures);
  const T excess = (alpha * failures - beta * successes) / (alpha + beta + trials);
  return binomial_mass(successes, trials, split, -excess) +
         log_beta_kernel(alpha, beta, split, excess) -
         log_beta_kernel(alpha + successes, beta + failures, split, T(0.0));
}

#define LOGJOINT_INSTANTIATE(T)                         \
  template T log_rising(T, T);                          \
  template T log_beta(T, T);                            \
  template T log_beta_binomial_mass(T, T, T, T);        \
  template T log_gamma_kernel(T, T, T);                 \
  template T log_beta_kernel(T, T, const Split<T>&);    \
  template T log_beta_kernel(T, T, const Split<T>&, T); \
  template T log_binomial_mass(T, T, const Split<T>&);
LOGJOINT_INSTANTIATE(Wide)
LOGJOINT_INSTANTIATE(WideDual)

}  // namespace logjoint::densities
