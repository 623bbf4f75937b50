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
    return {constant - log(scale) - exponent * log1p(square((x - loc) / scale) / df), df < kLarge};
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
  // depend on df alone, so the graph computes them once.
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
    const T z = off_centre(toward(side, (x - loc) / scale));
    const T shape = 0.5 * df;
    const T raised = shape + kRaised;
    const T odds = square(z) / df;
    const T depth = log1p(odds);

    T coefficient = kSeries.back();
    T series = coefficient;
    for (int k = kSeries.size() - 2; k >= 0; --k) {
      coefficient = kSeries[k] + coefficient * (k + 0.5) / raised;
      if (k > 0) series = series * depth + coefficient;
    }
    T weight = kPeakDensity * kRootHalf / (coefficient * sqrt(raised));
    const T root = sqrt(depth);
    const T of_raised =
        kPeakDensity / log_ndtr_slope(-sqrt(2.0 * raised) * root) + weight * root * series;

    const T p = 1.0 / (1.0 + odds);
    T lowering = 0.0;
    for (int k = kRaised; k > 0; --k) {
      weight = weight + weight / (df + (2 * k - 1));
      lowering = k == kRaised ? weight : lowering * p + weight;
    }
    const T ratio = of_raised * square(square(square(p))) + lowering * sqrt(odds * p);
    const T exponent = -shape * depth;
    return {select(z < 0.0, exponent + log(ratio), log1p(-ratio * exp(exponent)))};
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
