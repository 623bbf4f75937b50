// A gamma with concentration df / 2 and rate 1 / 2.
#pragma once

#include "densities/families/gamma.hpp"

namespace logjoint::densities {

struct ChiSquared : OnHalfLine {
  static constexpr const char* kName = "chi_squared";
  static constexpr std::array kParameters{kPositive};

  template <class T>
  static Terms<T> logpdf(T x, T df) {
    return Gamma::logpdf(x, 0.5 * df, T(0.5));
  }

  template <class T>
  static Terms<T> stable_logpdf(T x, T df) {
    return Gamma::stable_logpdf(x, 0.5 * df, T(0.5));
  }

  template <Scalar T>
  static T exact_logpdf(T x, T df) {
    return Gamma::exact_logpdf(x, 0.5 * df, T(0.5));
  }

  template <class T>
  static T looped_tail(Side side, T x, T df) {
    return Gamma::looped_tail(side, x, 0.5 * df, T(0.5));
  }
};
LOGJOINT_FAMILY(ChiSquared);

}  // namespace logjoint::densities
