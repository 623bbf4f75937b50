// The incomplete gamma and beta functions on lanes. A lane that they cannot serve gives NaN.
//
// Their slopes in x are densities, so only those in the shapes go through the loops. A lane takes
// part in one method. In the others it is NaN, and so keeps nobody waiting.
#pragma once

#include "densities/exact/incomplete.hpp"
#include "densities/fractions.hpp"
#include "densities/large_counts.hpp"
#include "densities/nearly_normal.hpp"

namespace logjoint::densities {

// From these shapes up, and within this share of them from the mean, the expansion serves.
inline constexpr double kExpandedFrom = 50;
inline constexpr double kExpandedWithin = 0.35;
// Past this, the rounding of the mean is too large a part of a standard deviation.
inline constexpr double kLargestLaneShape = 1e9;

template <class T>
T only_where(Condition<T> condition, T x) {
  return select(condition, x, T(kNaN));
}

// The tail that is wanted, from the log of the one that was computed, unless that one is so close
// to 1 that its error would tell.
template <class T>
T wanted_tail(Side side, Condition<T> is_lower, T log_computed, double closest = 1e-4) {
  log_computed = only_where(log_computed < -closest, log_computed);
  const T complement = log1p(-exp(log_computed));
  return side == Side::lower ? select(is_lower, log_computed, complement)
                             : select(is_lower, complement, log_computed);
}

// `looped(nothing)` serves the lanes that are not near; in those it is given NaN for 0.
template <class T, class Looped>
FactoredTail<T> expanded_or(Condition<T> near, T inverse_a, T inverse_b, T excess, Looped looped) {
  if (!in_any_lane(near)) return looped(0.0);
  const FactoredTail<T> expanded = nearly_normal_tail(inverse_a, inverse_b, excess);
  if (!in_any_lane(~near)) return expanded;
  const FactoredTail<T> rest = looped(only_where(~near, T(0.0)));
  return {select(near, expanded.log_kernel, rest.log_kernel),
          select(near, expanded.ratio, rest.ratio)};
}

// The log of a tail from `factored(shapes...)`, with its slope in the kernel's variable.
template <class T, class Factored, class... Shapes>
T joined_tail(Side side, Condition<T> is_lower, T variable, Factored factored,
              const Shapes&... shapes) {
  using V = decltype(value_of(variable));
  V ratio = 0.0;
  const auto logarithm = [&](auto... each) {
    const auto tail = factored(each...);
    ratio = value_of(tail.ratio);
    return tail.log_kernel + log(tail.ratio);
  };
  const T computed = by_each_argument(logarithm, shapes...);
  const T moving = slopes_of(variable, select(is_lower, V(1.0), V(-1.0)) / ratio);
  return wanted_tail(side, is_lower, computed + moving);
}

template <class T>
[[gnu::noinline, gnu::flatten]] FactoredTail<T> gamma_tail(Condition<T> near, Condition<T> below,
                                                           T a, T x, T log_x) {
  return expanded_or(near, 1.0 / a, T(0.0), a - x, [&](T nothing) -> FactoredTail<T> {
    T term = only_where(below, 1.0 / a + nothing);
    T series = term;
    for (int n = 1; !is_negligible(term, series); n += 2) {
      const T first = term * (x / (a + n));
      term = first * (x / (a + (n + 1)));
      series = series + (first + term);
    }
    const T fraction = upper_gamma_fraction(a, only_where(~below, a - x + nothing));
    return {a * log_x - x - lgamma(a), select(below, series, 1.0 / fraction)};
  });
}

template <class T>
  requires(!Scalar<T>)
T log_gamma_tail(Side side, T a, T x, T log_x) {
  using V = decltype(value_of(a));
  a = only_where((a > 1e-4) & (a <= kLargestLaneShape), a);
  const V shape = value_of(a);
  const V excess = shape - value_of(x);
  const auto near = is_nearly_normal(1.0 / shape, V(0.0), excess, kExpandedFrom, kExpandedWithin);
  // The series is the quicker one a little way past the mean too, while its complement has digits.
  const auto below = excess > select(near, V(0.0), -min(4.0, 1.0 + 60.0 * shape));
  const auto factored = [&]<class U>(U each) {
    return gamma_tail<U>(near, below, each, U(value_of(x)), U(value_of(log_x)));
  };
  return joined_tail(side, below, log_x, factored, a);
}

template <class T>
[[gnu::noinline, gnu::flatten]] FactoredTail<T> beta_tail(Condition<T> near, Condition<T> below,
                                                          T a, T b, const Split<T>& split) {
  const T excess = a * split.q - b * split.p;
  return expanded_or(near, 1.0 / a, 1.0 / b, excess, [&](T nothing) -> FactoredTail<T> {
    const T p = select(below, split.p, split.q);
    const T fraction = lower_fraction(select(below, a, b), select(below, b, a) * p, p,
                                      select(below, excess, -excess) + nothing);
    return {a * split.log_p + b * split.log_q - log_beta(a, b), 1.0 / fraction};
  });
}

template <class T>
  requires(!Scalar<T>)
T log_beta_tail(Side side, T a, T b, const Split<T>& split) {
  using V = decltype(value_of(a));
  const V smaller = min(value_of(a), value_of(b));
  a = only_where((smaller > 1e-4) & (smaller <= kLargestLaneShape) & (a + b < 1e15), a);
  const V p = value_of(split.p);
  const V q = value_of(split.q);
  const V excess = value_of(a) * q - value_of(b) * p;
  const auto near = is_nearly_normal(1.0 / value_of(a), 1.0 / value_of(b), excess, kExpandedFrom,
                                     kExpandedWithin);
  // Each fraction still converges quickly a little way past the mean.
  const auto below = excess > select(near, V(0.0), 0.9 * (p - q));
  const auto factored = [&]<class U>(U first, U second) {
    const Split<U> fixed{U(p), U(q), U(value_of(split.log_p)), U(value_of(split.log_q))};
    return beta_tail<U>(near, below, first, second, fixed);
  };
  return joined_tail(side, below, split.log_p - split.log_q, factored, a, b);
}

// A law of counts with P(k + 1) = P(k) (rate + share k) / (k + 1). For a negative binomial the
// share is odds / (1 + odds), and a Poisson has no share and its rate as the odds.
template <class T>
struct CountLaw {
  using V = decltype(value_of(std::declval<T>()));
  T odds, dispersion;
  V rate, share, log_zero;
  V log_rest;  // log(1 - share)
};

// A small count's tail, from the sum of the probabilities up to it. `looped(x)` serves the other
// lanes, and those where the upper tail would cancel; in the rest it is given NaN.
template <class T, class Looped>
T summed_or(Side side, T x, const CountLaw<T>& law, Looped looped) {
  using V = decltype(value_of(x));
  constexpr double kLargestSummed = 48;
  const V last = only_where(value_of(x) <= kLargestSummed, value_of(x));
  if (!in_any_lane(last >= 0.0)) return looped(x);
  // These are relative to P(0). Each d_name is a slope in the dispersion, with the odds held.
  V term = 1.0, d_term = 0.0, below = 0.0, d_below = 0.0, next = 0.0;
  for (int k = 0; in_any_lane(last >= k); ++k) {
    const auto is_counted = last >= k;
    below = select(is_counted, below + term, below);
    d_below = select(is_counted, d_below + d_term, d_below);
    const V inverse = 1.0 / (k + 1);
    const V factor = (law.rate + law.share * k) * inverse;
    d_term = d_term * factor + term * (law.share * inverse);
    term = term * factor;
    next = select(is_counted, term, next);
  }
  const V zero = exp(law.log_zero);
  const V lower = zero * below;
  const V scale = side == Side::lower ? 1.0 / below : zero / (lower - 1.0);
  const T summed = with_slopes(side == Side::lower ? law.log_zero + log(below) : log1p(-lower),
                               law.odds, -(last + 1.0) * next * scale / value_of(law.odds),
                               law.dispersion, (d_below + below * law.log_rest) * scale);
  const auto is_served = (last >= 0.0) & (lower < 1 - 1e-4);
  if (!in_any_lane(~is_served)) return summed;
  return select(is_served, summed, looped(only_where(~is_served, x)));
}

}  // namespace logjoint::densities
