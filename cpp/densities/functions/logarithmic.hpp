// Powers, and logarithms with care at their ends.
#pragma once

#include "densities/pieces.hpp"

namespace logjoint::densities {

// Opaque, since a base of zero or below is ordinary and would cost the terms a second run.
struct Power {
  static constexpr const char* kName = "power";
  static constexpr int kArity = 2;
  static constexpr bool kOpaque = true;

  template <class T>
  static Terms<T> terms(T base, T exponent) {
    // People rely on whole powers being exact.
    return {exp(exponent * log(base)), (base > 0.0) & (exponent != floor(exponent))};
  }

  template <Scalar T>
  static T exact(T base, T exponent) {
    return power(base, exponent);
  }
};
LOGJOINT_FORMULA(Power);

struct Logit {
  static constexpr const char* kName = "logit";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T x) {
    return {log(x) - log1p(-x)};
  }
};
LOGJOINT_FORMULA(Logit);

// log(1 - exp(x))
struct Log1mexp {
  static constexpr const char* kName = "log1mexp";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T x) {
    return {log1mexp(x)};
  }
};
LOGJOINT_FORMULA(Log1mexp);

// A truncation's log mass, unchanged. Far in a tail, subtracting it would cost too many digits.
struct LogDivisor {
  static constexpr const char* kName = "truncation.log_divisor";
  static constexpr int kArity = 1;

  template <class T>
  static Terms<T> terms(T log_mass) {
    return {log_mass, log_mass > -kLarge};
  }
};
LOGJOINT_FORMULA(LogDivisor);

struct Xlogy {
  static constexpr const char* kName = "xlogy";
  static constexpr int kArity = 2;

  template <class T>
  static Terms<T> terms(T x, T y) {
    return {weighted(x, select((x == 0.0) & (y < 0.0), T(0.0), log(y)))};
  }
};
LOGJOINT_FORMULA(Xlogy);

struct Xlog1py {
  static constexpr const char* kName = "xlog1py";
  static constexpr int kArity = 2;

  template <class T>
  static Terms<T> terms(T x, T y) {
    return {weighted(x, select((x == 0.0) & (y < -1.0), T(0.0), log1p(y)))};
  }
};
LOGJOINT_FORMULA(Xlog1py);

}  // namespace logjoint::densities
