// a scale^a / x^(a + 1) from the scale up, where a is the concentration
#pragma once

#include "densities/family.hpp"

namespace logjoint::densities {

struct Pareto : Continuous {
  static constexpr const char* kName = "pareto";
  static constexpr std::array kParameters{kPositive, kPositive};
  static constexpr Side kQuickerSide = Side::upper;

  template <class T>
  static Range<T> support(T /*concentration*/, T scale) {
    return {.lower = scale};
  }

  template <class T>
  static Terms<T> logpdf(T x, T concentration, T scale) {
    return {log(concentration) - log(scale) - (concentration + 1.0) * log_ratio(x, scale),
            concentration < 1e3};
  }

  template <class T>
  static Terms<T> tail(Side side, T x, T concentration, T scale) {
    return {tail_from_survival(side, -concentration * log1p((x - scale) / scale))};
  }
};
LOGJOINT_FAMILY(Pareto);

}  // namespace logjoint::densities
