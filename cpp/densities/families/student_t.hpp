// (1 + z^2 / df)^(-(df + 1) / 2) / (scale sqrt(df) beta(df / 2, 1 / 2)), where z = (x - loc) /
// scale
#pragma once

#include "densities/families/normal.hpp"

namespace logjoint::densities {

struct StudentT : Continuous {
  static constexpr const char* kName = "student_t";
  static constexpr std::array kParameters{kPositiveOrInfinite, kFinite, kPositive};

  template <class T>
  static Terms<T> logpdf(T x, T df, T loc, T scale) {
    const T exponent = 0.5 * df + 0.5;
    const T constant = lgamma(exponent) - lgamma(0.5 * df) - 0.5 * log(kPi * df);
    const T odds = square((x - loc) / scale / sqrt(df));
    Terms<T> terms{constant - log(scale) - exponent * log1p(odds), df < kLarge};
    // A slope carried forward could underflow at a huge scale, before a tiny df brought it back.
    if constexpr (!std::same_as<T, Term>) terms.require(scale < kModerate);
    return terms;
  }

  template <class T>
  static Terms<T> stable_logpdf(T x, T df, T loc, T scale) {
    const T z = (x - loc) / scale;
    df = select(df == kInfinity, T(1e50), df);
    return {-log_beta(0.5 * df, T(0.5)) - log(scale * sqrt(df)) -
                (0.5 * df + 0.5) * log1p(square(z) / df),
            (abs(z) < 1e15) & is_moderate(df) & is_moderate(scale)};
  }

  template <Scalar T>
  static T exact_logpdf(T x, T df, T loc, T scale) {
    if (df == kInfinity) return Normal::logpdf(x, loc, scale).sum;
    return stable_logpdf(x, df, loc, scale).sum;
  }

  // The smaller tail is half the incomplete beta function I_p(df / 2, 1 / 2), at p = df / (df +
  // z^2). With its first shape raised, that is a normal's tail and a short series in log(p). A
  // recurrence lowers the shape again. The error is below 3e-13 for any df, and the coefficients
  // depend on df alone, so the graph computes them once. The slopes are spelt out, since
  // differentiating all these steps would take longer than the rest of a small model's set-up.
  template <class T>
  static Terms<T> tail(Side side, T x, T df, T loc, T scale) {
    constexpr int kRaised = 8;  // the power of p that three squares make
    // The Taylor series of sqrt(s / (1 - exp(-s))).
    constexpr std::array kSeries{1.0,
                                 1.0 / 4,
                                 1.0 / 96,
                                 -1.0 / 384,
                                 -1.0 / 10240,
                                 19.0 / 368640,
                                 79.0 / 61931520,
                                 -55.0 / 49545216,
                                 -2339.0 / 118908518400,
                                 11813.0 / 475634073600};
    using V = decltype(value_of(x));
    const T position = toward(side, (x - loc) / scale / sqrt(df));
    const V nu = value_of(df);
    const V odds = square(value_of(position));
    const V depth = log1p(odds);
    const V inverse = 1.0 / (0.5 * nu + kRaised);

    // Each d_name is the slope of that name in df / 2, with the odds held.
    V coefficient = kSeries.back(), d_coefficient = 0.0;
    V series = coefficient, d_series = 0.0;
    for (int k = kSeries.size() - 2; k >= 0; --k) {
      const V factor = (k + 0.5) * inverse;
      d_coefficient = factor * (d_coefficient - coefficient * inverse);
      coefficient = kSeries[k] + coefficient * factor;
      if (k == 0) break;
      series = series * depth + coefficient;
      d_series = d_series * depth + d_coefficient;
    }
    V weight = kPeakDensity * kRootHalf * sqrt(inverse) / coefficient;
    V d_weight = weight * (-0.5 * inverse - d_coefficient / coefficient);
    const V root = sqrt(depth);
    const V deviate = root * sqrt(nu + 2.0 * kRaised);
    const V normal = kPeakDensity / log_ndtr_slope(-deviate);
    const V of_raised = normal + weight * root * series;
    const V d_of_raised = (deviate * normal - kPeakDensity) * deviate * (0.5 * inverse) +
                          root * (d_weight * series + weight * d_series);

    const V p = 1.0 / (1.0 + odds);
    V lowering = 0.0, d_lowering = 0.0;
    for (int k = kRaised; k > 0; --k) {
      const V growth = 1.0 / (nu + (2 * k - 1));
      const V gain = weight * growth;
      d_weight = d_weight + growth * (d_weight - 2.0 * gain);
      weight = weight + gain;
      lowering = k == kRaised ? weight : lowering * p + weight;
      d_lowering = k == kRaised ? d_weight : d_lowering * p + d_weight;
    }
    const V power = square(square(square(p)));
    const V cosine = sqrt(p);
    const V sine = abs(value_of(position)) * cosine;
    const V ratio = of_raised * power + lowering * sine;
    const V d_ratio = d_of_raised * power + d_lowering * sine;

    // The smaller tail is the ratio times the kernel, and the last weight gives the density.
    const auto is_smaller = value_of(position) < 0.0;
    const V exponent = -0.5 * nu * depth;
    const V kernel = exp(exponent);
    const V share =
        select(is_smaller, V(1.0), -kernel) / select(is_smaller, ratio, 1.0 - ratio * kernel);
    return {with_slopes(select(is_smaller, exponent + log(ratio), log1p(-ratio * kernel)), position,
                        abs(share) * (nu * weight) * cosine, df,
                        0.5 * share * (d_ratio - ratio * depth))};
  }

  template <Scalar T>
  static T exact_tail(Side side, T x, T df, T loc, T scale) {
    if (df == kInfinity) return Normal::tail(side, x, loc, scale).sum;
    const T z = off_centre(toward(side, (x - loc) / scale));
    const auto split = Split<T>::from_weights(df, square(z));
    const T beyond = log_beta_tail(Side::lower, 0.5 * df, T(0.5), split) - kLogTwo;
    return z < 0.0 ? beyond : log1p(-exp(beyond));
  }

  // The beta function has no derivative at the centre, so that is met from just beside it.
  template <class T>
  static T off_centre(T z) {
    return select(z == 0.0, z + 1e-40, z);
  }
};
LOGJOINT_FAMILY(StudentT);

struct Stdtr {
  static constexpr const char* kName = "stdtr";
  static constexpr int kArity = 2;

  template <Scalar T>
  static T exact(T df, T x) {
    const std::array<T, 3> parameters{df, 0.0, 1.0};
    return exp(law_of<StudentT>(parameters.data()).log_tail(Side::lower, x));
  }
};
LOGJOINT_FORMULA(Stdtr);

}  // namespace logjoint::densities
