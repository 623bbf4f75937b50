// The error function, the normal distribution function and their inverses.
#pragma once

#include "densities/pieces.hpp"

namespace logjoint::densities {

struct Erf {
  static constexpr const char* kName = "erf";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T x) {
    return {erf(x)};
  }
};
LOGJOINT_FORMULA(Erf);

struct Erfc {
  static constexpr const char* kName = "erfc";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T x) {
    return {2.0 * ndtr(x * (-2 * kRootHalf))};
  }
};
LOGJOINT_FORMULA(Erfc);

// exp(x^2) erfc(x)
struct Erfcx {
  static constexpr const char* kName = "erfcx";
  static constexpr int kArity = 1;
  static constexpr bool kOpaque = true;

  template <class T>
  static Terms<T> terms(T x) {
    return {2 * kPeakDensity / log_ndtr_slope(x * (-2 * kRootHalf)), abs(x) < 18.0};
  }

  template <Scalar T>
  static T exact(T x) {
    if (x < 1e3) return terms(x).sum;
    return power_series(1.0 / square(x), std::array{1.0, -0.5, 0.75, -1.875}) / (x * sqrt(kPi));
  }
};
LOGJOINT_FORMULA(Erfcx);

struct Ndtr {
  static constexpr const char* kName = "ndtr";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T x) {
    return {ndtr(x)};
  }
};
LOGJOINT_FORMULA(Ndtr);

struct LogNdtr {
  static constexpr const char* kName = "log_ndtr";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T x) {
    return {log_ndtr(x)};
  }
};
LOGJOINT_FORMULA(LogNdtr);

// The normal's quantile at 1/2 + offset, where tail = 1/2 - |offset| is given in full precision.
template <Scalar T>
T normal_quantile(T offset, T tail) {
  if (tail == 0.0) return offset * kInfinity;
  // Hastings's approximation is within 5e-4, and each of Halley's steps triples its digits.
  const T log_tail = log(tail);
  const T root = sqrt(-2.0 * log_tail);
  T z = power_series(root, std::array{2.515517, 0.802853, 0.010328}) /
            power_series(root, std::array{1.0, 1.432788, 0.189269, 0.001308}) -
        root;
  for (int step = 0; step < 2; ++step) {
    const T reached = log_ndtr(z);
    const T slope = exp(-0.5 * square(z) - kLogRootTwoPi - reached);
    const T miss = reached - log_tail;
    z = z - miss / (slope + 0.5 * miss * (z + slope));
  }
  constexpr std::array kCentre{1.0, 1.0 / 6, 7.0 / 120, 127.0 / 5040, 4369.0 / 362880};
  const T linear = offset / kPeakDensity;
  return select(abs(offset) < 0.01, linear * power_series(square(linear), kCentre),
                -sign_of(offset) * z);
}

// The quantile over its offset from 1/2, given 4 p (1 - p), by a rational fit for p from 1e-15 up.
template <class T>
Terms<T> quantile_over_offset(T product) {
  constexpr std::array kAbove{
      2.5066282746310007,   -1.4554434706147648,    2.5207884147010127,   -0.8447220278976664,
      0.9273473894570231,   -0.19223690821770512,   0.19037816771982236,  -0.02437272565898393,
      0.025472542262496782, -0.0018326972701294935, 0.002383518848336456, -6.872145406687962e-05,
      0.000155930916379148, -6.359598467246756e-06, 8.395534335789557e-06};
  constexpr std::array kBelow{1.0,
                              -1.3660361005598634,
                              1.699443602737596,
                              -1.1609381656683817,
                              0.7169624837056787,
                              -0.28050635840752625,
                              0.10251860343344532,
                              -0.021089866769140368,
                              0.004702320220451715,
                              -3.063637500140678e-06,
                              1.6301495182703688e-06,
                              5.642987093224966e-05,
                              -5.65734848560799e-06,
                              2.930165006979221e-06,
                              6.726070113070431e-10};
  const T depth = sqrt(2.25 - log(product)) - 1.5;
  return {power_series(depth, kAbove) / power_series(depth, kBelow), product > 4e-15};
}

struct Ndtri {
  static constexpr const char* kName = "ndtri";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T p) {
    const Terms<T> ratio = quantile_over_offset(4.0 * p * (1.0 - p));
    return {(p - 0.5) * ratio.sum, ratio.trusted};
  }

  template <Scalar T>
  static T exact(T p) {
    return normal_quantile(p - 0.5, p < 0.5 ? p : 1.0 - p);
  }
};
LOGJOINT_FORMULA(Ndtri);

struct Erfinv {
  static constexpr const char* kName = "erfinv";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T x) {
    const Terms<T> ratio = quantile_over_offset((1.0 - x) * (1.0 + x));
    return {(0.5 * kRootHalf) * x * ratio.sum, ratio.trusted};
  }

  template <Scalar T>
  static T exact(T x) {
    return kRootHalf * normal_quantile(0.5 * x, 0.5 - 0.5 * abs(x));
  }
};
LOGJOINT_FORMULA(Erfinv);

}  // namespace logjoint::densities
