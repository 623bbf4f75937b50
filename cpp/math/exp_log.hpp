// Exponentials and logarithms on lanes, without branches and right for every double.
// The polynomials are Chebyshev fits in 50-digit arithmetic.
#pragma once

#include <algorithm>

#include "math/lane_type.hpp"

namespace logjoint {

inline constexpr double kLog2 = 0x1.62e42fefa39efp-1;
// A multiple of the high part by an exponent is exact.
inline constexpr double kLog2High = 0x1.62e42feep-1;
inline constexpr double kLog2Low = 0x1.a39ef35793c76p-33;

namespace detail {

// exp(x) = 2^power * (1 + excess)
template <class T>
struct ReducedExp {
  T power, excess;
};

// (exp(x) - 1 - x) / x^2 for x within log(2) / 2 of zero.
inline constexpr std::array kExpSeries{
    0.5000000000000001,     0.16666666666666669,    0.04166666666662413,    0.008333333333330062,
    0.0013888888917213717,  0.00019841269863053618, 2.4801521295954376e-05, 2.7557268459997064e-06,
    2.7620088445409746e-07, 2.510038549551032e-08};

template <LaneType T>
T expm1_near_zero(const T& x) {
  return fma(x * x, polynomial(x, kExpSeries), x);
}

// factor * exp(x) for such an x.
template <LaneType T>
T scaled_exp_near_zero(const T& x, const T& factor) {
  if (!favours_short_chains(x)) return fma(expm1_near_zero(x), factor, factor);
  std::array<double, kExpSeries.size() - 2> later_terms{};
  std::copy(kExpSeries.begin() + 2, kExpSeries.end(), later_terms.begin());
  const T square = x * x;
  const T first_terms = fma(factor * square, fma(x, kExpSeries[1], kExpSeries[0]), factor * x);
  return fma(factor * (square * square), polynomial(x, later_terms), first_terms + factor);
}

template <LaneType T>
ReducedExp<T> reduce_exp(const T& x) {
  const T power = fma(x, T(1 / kLog2), T(kRoundingShift)) - T(kRoundingShift);
  const T rest = fma(power, T(-kLog2Low), fma(power, T(-kLog2High), x));
  return {power, expm1_near_zero(rest)};
}

// exp(x) * 2^raised = power * exp(rest), where `power` is a normal power of two, or just beyond
// those, 0 or infinity.
template <LaneType T>
std::array<T, 2> power_and_rest(const T& x, int raised) {
  const T biased_shift(kRoundingShift + 1023 + raised);
  const T shifted = fma(x, T(1 / kLog2), biased_shift);
  return {bits_to_exponent(shifted), fma(shifted - biased_shift, T(-kLog2), x)};
}

// At these arguments the power is 0, and infinite with a negative excess, which gives NaN.
inline constexpr double kQuickExpLowest = -753.4, kQuickExpHighest = 665.3;

template <LaneType T>
T quick_exp_of_bounded(const T& x) {
  // Raised and lowered again, so that it underflows gradually.
  const auto [power, rest] = power_and_rest(x, 64);
  const T lowered = power * T(0x1p-64);
  return scaled_exp_near_zero(rest, lowered);
}

template <LaneType T>
T exp_of_bounded(const T& x) {
  const auto [power, excess] = reduce_exp(x);
  return scale(excess + T(1.0), power);
}

// log(1 + x), as a series in the square of x / (x + 2).
template <LaneType T, std::size_t N>
T log1p_by_series(const T& x, const std::array<double, N>& series) {
  const T ratio = x / (x + T(2.0));
  const T square = ratio * ratio;
  return fma(ratio, fma(square, polynomial(square, series), -x), x);
}

// log(mantissa * 2^exponent) for a mantissa in [0.75, 1.5].
template <LaneType T>
T log_of_parts(const T& mantissa, const T& exponent) {
  constexpr std::array kSeries{0.6666666666666694,  0.39999999999335556, 0.2857142883604555,
                               0.22222182776674482, 0.18184610246294064, 0.15283703752403147,
                               0.1511848710872457};
  const T x = mantissa - T(1.0);
  if (!favours_short_chains(x)) return fma(exponent, T(kLog2), log1p_by_series(x, kSeries));
  const T ratio = x / (mantissa + T(1.0));
  const T square = ratio * ratio;
  return fma(ratio * square, polynomial(square, kSeries),
             fma(exponent, T(kLog2), fma(ratio, -x, x)));
}

// log(1 + x) - log(sum), where the sum is 1 + x rounded. That matters only below 2, where 2 - sum
// stands in for 1 / sum.
template <LaneType T>
T lost_from_log(const T& x, const T& sum) {
  return select(sum < T(2.0), (x - (sum - T(1.0))) * (T(2.0) - min(T(1.5), sum)), T(0.0));
}

}  // namespace detail

template <LaneType T>
T exp(const T& x) {
  return detail::exp_of_bounded(min(T(710.0), max(T(-746.0), x)));
}

// exp(-|x|), which softplus and expit share.
template <LaneType T>
T decay(const T& x) {
  return detail::exp_of_bounded(max(T(-746.0), bits_or(x, T(-0.0))));
}

// The quick functions are for fast programs, which give way to careful ones if a result is not
// finite. These two are as accurate as a last-bit change in x allows; above 1e288 they give NaN.
template <LaneType T>
T quick_exp(const T& x) {
  return detail::quick_exp_of_bounded(
      min(T(detail::kQuickExpHighest), max(T(detail::kQuickExpLowest), x)));
}

template <LaneType T>
T quick_decay(const T& x) {
  return detail::quick_exp_of_bounded(max(T(detail::kQuickExpLowest), bits_or(x, T(-0.0))));
}

// NaN unless x is positive, finite and not subnormal.
template <LaneType T>
T quick_log(const T& x) {
  const auto [mantissa, exponent] = split_around_one(x, T(0x1p52 + 1023));
  const T whole =
      select(T(std::numeric_limits<double>::min()) <= x, fma(x, T(0.0), exponent), T(kNaN));
  return detail::log_of_parts(mantissa, whole);
}

template <LaneType T>
T expm1(const T& x) {
  const auto [power, excess] = detail::reduce_exp(min(T(710.0), max(T(-40.0), x)));
  // Halved, because 2^1024 overflows just before the result does.
  const T half = scale(T(0.5), power);
  const T far = fma(half, excess, half - T(0.5)) * T(2.0);
  return select(power == T(0.0), excess, far);
}

template <LaneType T>
T log(const T& x) {
  const auto [mantissa, exponent] = split(x);
  return detail::log_of_parts(mantissa, exponent);
}

template <LaneType T>
T log1p(const T& x) {
  const T sum = T(1.0) + x;
  return log(sum) + detail::lost_from_log(x, sum);
}

template <LaneType T>
T quick_log1p(const T& x) {
  const T sum = T(1.0) + x;
  return quick_log(sum) + detail::lost_from_log(x, sum);
}

// For x from 0 to 1, which needs no exponent taken out.
template <LaneType T>
T log1p_of_fraction(const T& x) {
  constexpr std::array kSeries{0.6666666666666666,  0.40000000000014585, 0.2857142856710876,
                               0.22222222717427864, 0.18181789436132859, 0.15385570064958623,
                               0.13314144209654935, 0.12001072809590713, 0.08800738486144674,
                               0.1616404561194353};
  return detail::log1p_by_series(x, kSeries);
}

// log(1 + exp(x))
template <LaneType T>
T softplus(const T& x) {
  return max(T(0.0), x) + log1p_of_fraction(decay(x));
}

// log(exp(a) + exp(b))
template <LaneType T>
T logaddexp(const T& a, const T& b) {
  return max(a, b) + log1p_of_fraction(decay(select(a == b, T(0.0), a - b)));
}

template <LaneType T>
T expit(const T& x) {
  const T small = decay(x);
  return select(x < T(0.0), small, T(1.0)) / (T(1.0) + small);
}

template <LaneType T>
T tanh(const T& x) {
  const T minus_size = max(T(-20.0), bits_or(x, T(-0.0)));
  const auto [power, rest] = detail::power_and_rest(minus_size + minus_size, 0);
  const T excess = fma(detail::expm1_near_zero(rest), power, power - T(1.0));
  return bits_or(abs(excess / (excess + T(2.0))), bits_and(x, T(-0.0)));
}

template <LaneType T>
T tanh_slope(const T& x) {
  const T small = decay(x + x);
  return T(4.0) * small / ((T(1.0) + small) * (T(1.0) + small));
}

}  // namespace logjoint
