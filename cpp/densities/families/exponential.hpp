// rate exp(-rate x)
#pragma once

#include "densities/family.hpp"

namespace logjoint::densities {

struct Exponential : OnHalfLine {
  static constexpr const char* kName = "exponential";
  static constexpr std::array kParameters{kPositive};
  static constexpr Side kQuickerSide = Side::upper;

  template <class T>
  static Terms<T> logpdf(T x, T rate) {
    return {log(rate) - rate * x};
  }

  template <class T>
  static Terms<T> tail(Side side, T x, T rate) {
    return {tail_from_survival(side, -(rate * x))};
  }
};
LOGJOINT_FAMILY(Exponential);

}  // namespace logjoint::densities
