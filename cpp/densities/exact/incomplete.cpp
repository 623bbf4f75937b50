#include "densities/exact/incomplete.hpp"

#include "densities/fractions.hpp"
#include "densities/nearly_normal.hpp"

namespace logjoint::densities {
namespace {

// Near the mean, the fractions take about shape^(1/3) steps. From this shape up, and within this
// share of it, the expansion is as accurate.
constexpr double kNearlyNormalFrom = 1e4;
constexpr double kNearlyNormalWithin = 0.1;
constexpr Wide kSeriesBelow = 2;

// log(1 + a sum_n c_n / (a + n)), where c_n = c_(n-1) factor_at(n). It keeps the precision of a
// tiny shape a, whose upper tail is of that size.
template <Scalar T, class Factors>
T log_small_shape_series(T a, Factors factor_at) {
  T product = 1.0;
  T sum = 0.0;
  for (int n = 1; n < kMostSteps<T>; ++n) {
    product = product * factor_at(static_cast<Wide>(n));
    const T step = product / (a + n);
    sum = sum + step;
    if (is_negligible(step, sum)) break;
  }
  return log1p(a * sum) - log_rising(T(1.0), a);
}

template <Scalar T>
T tail_from(Side wanted, Side known, T log_known) {
  if (log_known > 0.0) log_known = 0.0;
  return wanted == known ? log_known : log1mexp(log_known);
}

template <Scalar T>
std::optional<T> log_expanded_tail(Side side, T inverse_a, T inverse_b, T excess) {
  if (!is_nearly_normal(inverse_a, inverse_b, excess, kNearlyNormalFrom, kNearlyNormalWithin)) {
    return {};
  }
  const auto [log_kernel, ratio] = nearly_normal_tail(inverse_a, inverse_b, excess);
  return tail_from(side, excess > 0.0 ? Side::lower : Side::upper, log_kernel + log(ratio));
}

template <Scalar T>
bool suits_series(T a, T b, T p) {
  return a < 1.0 && p <= 0.5 && b * p < kSeriesBelow;
}

}  // namespace

template <Scalar T>
T log_gamma_tail(Side side, T a, T x, T log_x) {
  if (x == kInfinity) return side == Side::lower ? 0.0 : -kInfinity;
  if (a < 1.0 && x < kSeriesBelow) {
    const T series = log_small_shape_series(a, [&](Wide n) { return -x / n; });
    return tail_from(side, Side::lower, a * log_x + series);
  }
  const T excess = a - x;
  if (const auto tail = log_expanded_tail(side, 1.0 / a, T(0.0), excess)) return *tail;
  const T kernel = log_gamma_kernel(a, x, log_x);
  if (excess > -0.5) {
    return tail_from(side, Side::lower, kernel - log(lower_fraction(a, x, T(0.0), excess)));
  }
  return tail_from(side, Side::upper, kernel - log(upper_gamma_fraction(a, excess)));
}

template <Scalar T>
T log_beta_tail(Side side, T a, T b, const Split<T>& split) {
  const T p = split.p;
  if (suits_series(a, b, p)) {
    const T series = log_small_shape_series(a, [&](Wide n) { return (n - b) * p / n; });
    return tail_from(side, Side::lower, a * split.log_p + log_rising(b, a) + series);
  }
  const T excess = a * split.q - b * p;
  if (suits_series(b, a, split.q) || excess < 0.0) {
    return log_beta_tail(opposite(side), b, a, split.flipped());
  }
  if (const auto tail = log_expanded_tail(side, 1.0 / a, 1.0 / b, excess)) return *tail;
  const T fraction = lower_fraction(a, b * p, p, excess);
  return tail_from(side, Side::lower, log_beta_kernel(a, b, split) - log(fraction));
}

template Wide log_gamma_tail(Side, Wide, Wide, Wide);
template WideDual log_gamma_tail(Side, WideDual, WideDual, WideDual);
template Wide log_beta_tail(Side, Wide, Wide, const Split<Wide>&);
template WideDual log_beta_tail(Side, WideDual, WideDual, const Split<WideDual>&);

}  // namespace logjoint::densities
