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

  template <class T>
  static T looped_tail(Side side, T x, T df, T loc, T scale) {
    T z = toward(side, (x - loc) / scale);
    // The beta function has no derivative at the centre, so that is met from just beside it.
    z = select(z == 0.0, z + 1e-40, z);
    const auto split = Split<T>::from_weights(df, square(z));
    const T beyond = log_beta_tail(Side::lower, 0.5 * df, T(0.5), split) - kLogTwo;
    return select(z < 0.0, beyond, log1p(-exp(beyond)));
  }

  template <Scalar T>
  static T exact_tail(Side side, T x, T df, T loc, T scale) {
    if (df == kInfinity) return Normal::tail(side, x, loc, scale).sum;
    return looped_tail(side, x, df, loc, scale);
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
