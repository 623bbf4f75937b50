// The gamma and beta functions, complete and incomplete.
#pragma once

#include "densities/exact/incomplete.hpp"

namespace logjoint::densities {

struct Gammaln {
  static constexpr const char* kName = "gammaln";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T x) {
    return {lgamma(x)};
  }
};
LOGJOINT_FORMULA(Gammaln);

struct Digamma {
  static constexpr const char* kName = "digamma";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T x) {
    return {digamma(x)};
  }
};
LOGJOINT_FORMULA(Digamma);

struct GammaFunction {
  static constexpr const char* kName = "gamma";
  static constexpr int kArity = 1;

  template <Scalar T>
  static T exact(T x) {
    return tgamma(x);
  }
};
LOGJOINT_FORMULA(GammaFunction);

struct Betaln {
  static constexpr const char* kName = "betaln";
  static constexpr int kArity = 2;

  template <class T>
  static Terms<T> terms(T a, T b) {
    return {log_beta_terms(a, b), (a < kLarge) & (b < kLarge)};
  }

  template <Scalar T>
  static T exact(T a, T b) {
    if (!(a > 0.0 && b > 0.0)) return log_beta_terms(a, b);
    return a + b == kInfinity ? T(-kInfinity) : log_beta(a, b);
  }
};
LOGJOINT_FORMULA(Betaln);

// The log of the binomial coefficient. Families call it whole, since a huge n is ordinary in data.
struct LogChoose {
  static constexpr const char* kName = "log_choose";
  static constexpr int kArity = 2;

  template <class T>
  static Terms<T> terms(T n, T k) {
    return {lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0), n < kLarge};
  }

  template <Scalar T>
  static T exact(T n, T k) {
    if (k <= -1.0 || n - k <= -1.0) return -kInfinity;
    if (k > n - k) k = n - k;
    return k >= 0.0 ? log_rising(n - k + 1.0, k) - lgamma(k + 1.0) : terms(n, k).sum;
  }
};
LOGJOINT_FORMULA(LogChoose);

template <Side kSide>
struct Gammainc {
  static constexpr const char* kName = kSide == Side::lower ? "gammainc" : "gammaincc";
  static constexpr int kArity = 2;

  template <Scalar T>
  static T exact(T a, T x) {
    if (!(a > 0.0 && a < kInfinity && x >= 0.0)) return kNaN;
    return exp(log_gamma_tail(kSide, a, x, log(x)));
  }
};
LOGJOINT_FORMULA(Gammainc<Side::lower>);
LOGJOINT_FORMULA(Gammainc<Side::upper>);

struct Betainc {
  static constexpr const char* kName = "betainc";
  static constexpr int kArity = 3;

  template <Scalar T>
  static T exact(T a, T b, T x) {
    if (!(a > 0.0 && b > 0.0 && a + b < kInfinity && x >= 0.0 && x <= 1.0)) return kNaN;
    return exp(log_beta_tail(Side::lower, a, b, Split<T>::from_probability(x)));
  }
};
LOGJOINT_FORMULA(Betainc);

}  // namespace logjoint::densities
