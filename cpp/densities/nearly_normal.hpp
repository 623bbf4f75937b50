// The tails of a gamma or beta law with large shapes, on lanes or on one number.
//
// In the variable z whose z^2 / 2 is the deviance, such a law is a normal one times a power series
// in z, as in Temme's uniform expansion. So a tail is a sum of the normal's partial moments.
#pragma once

#include "densities/pieces.hpp"

namespace logjoint::densities {

// The smaller tail, as a kernel times a ratio. The kernel is the density of log(x) for a gamma law,
// and of logit(x) for a beta law.
template <class T>
struct FactoredTail {
  T log_kernel, ratio;
};

// (t - log1p(t)) / t^2, for |t| up to 0.35.
template <class T>
T relative_deviance(T t) {
  constexpr std::array kSeries{1.0 / 3,  1.0 / 5,  1.0 / 7,  1.0 / 9,  1.0 / 11, 1.0 / 13,
                               1.0 / 15, 1.0 / 17, 1.0 / 19, 1.0 / 21, 1.0 / 23};
  const T inverse = 1.0 / (2.0 + t);
  const T ratio = t * inverse;
  return inverse * (1.0 - 2.0 * ratio * inverse * power_series(square(ratio), kSeries));
}

// Whether the expansion serves: shapes from `least` up, and an excess within a share of them.
// For a gamma law, inverse_b is 0.
template <class T>
auto is_nearly_normal(T inverse_a, T inverse_b, T excess, double least, double share) {
  const T inverse = select(inverse_a > inverse_b, inverse_a, inverse_b);
  return (inverse <= 1 / least) &
         (square(excess) * (inverse_a + inverse_b) * inverse < share * share);
}

// The excess is a - x for a gamma law and a q - b p for a beta law. Where it is positive, this is
// the lower tail, and otherwise the upper one.
template <class T>
FactoredTail<T> nearly_normal_tail(T inverse_a, T inverse_b, T excess) {
  constexpr int kOrder = 16;
  const T sign = select(excess > 0.0, T(-1.0), T(1.0));
  const T z = -sign * excess *
              sqrt(2.0 * (relative_deviance(-excess * inverse_a) * inverse_a +
                          relative_deviance(excess * inverse_b) * inverse_b));
  const T spread = sqrt(inverse_a + inverse_b);
  const T skew = sign * (inverse_a - inverse_b) / spread;
  const T inverse_total = inverse_a * inverse_b / (inverse_a + inverse_b);

  // The standardised excess w obeys w dw/dz = z (1 + skew w - w^2 / total), and the series is z /
  // w. Entry k is the coefficient of z^k in w / z, in its square, in the series and in the tail.
  std::array<T, kOrder + 1> root, squared, series, moments;
  root[0] = squared[0] = series[0] = moments[1] = 1.0;
  moments[0] = 1.0 / log_ndtr_slope(-z);
  T power = 1.0;
  T whole = 1.0;
  T tail = moments[0];
  double whole_moment = 1;
#pragma GCC unroll 16
  for (int k = 1; k <= kOrder; ++k) {
    squared[k] = skew * root[k - 1];
    if (k > 1) squared[k] = squared[k] - inverse_total * squared[k - 2];
    squared[k] = squared[k] * (2.0L / (k + 2));
    root[k] = 0.5 * (k % 2 == 0 ? squared[k] - square(root[k / 2]) : squared[k]);
#pragma GCC unroll 8
    for (int i = (k - 1) / 2; i > 0; --i) root[k] = root[k] - root[i] * root[k - i];
    series[k] = -root[k];
#pragma GCC unroll 16
    for (int i = 1; i < k; ++i) series[k] = series[k] - series[i] * root[k - i];
    if (k > 1) moments[k] = power + (k - 1) * moments[k - 2];
    if (k % 2 == 0) whole = whole + series[k] * (whole_moment *= k - 1);
    tail = tail + series[k] * moments[k];
    power = power * z;
  }
  return {-0.5 * square(z) - kLogRootTwoPi - log(spread * whole), spread * tail};
}

}  // namespace logjoint::densities
