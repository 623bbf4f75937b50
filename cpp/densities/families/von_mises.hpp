// exp(concentration cos(x - loc)) / (2 pi I0(concentration)) on [-pi, pi]
#pragma once

#include "densities/exact/quadrature.hpp"
#include "densities/family.hpp"
#include "densities/functions/bessel.hpp"

namespace logjoint::densities {

struct VonMises : Continuous {
  static constexpr const char* kName = "von_mises";
  static constexpr std::array kParameters{kFinite, kNonNegative};

  static constexpr double kEnd = static_cast<double>(kPi);

  template <class T>
  static Range<T> support(T /*loc*/, T /*concentration*/) {
    return {T(-kEnd), T(kEnd)};
  }

  template <class T>
  static Terms<T> logpdf(T x, T loc, T concentration) {
    return {-2.0 * concentration * square(sin(0.5 * (x - loc))) -
                log(call<ScaledBessel<0>>(concentration)) - 2 * kLogRootTwoPi,
            (concentration >= 0.0) & (concentration < kModerate)};
  }

  template <Scalar T>
  static T exact_logpdf(T x, T loc, T concentration) {
    return logpdf(x, wrapped(loc), concentration).sum;
  }

  // The mass of an arc is that from its start to the nearest trough, and so for its end, and 1 if
  // it passes the peak.
  template <class T>
  static T looped_tail(Side side, T x, T loc, T concentration) {
    loc = only_where(abs(loc) < 10.0, loc);
    const T start = -kEnd - toward(side, loc);
    const T end = toward(side, x - loc);
    const T first = to_trough(start, concentration);
    const T last = to_trough(end, concentration);
    const T rest = first - last;
    const auto passes = floor(end / (2 * kPi)) > floor(start / (2 * kPi));
    const auto keeps_digits = (abs(rest) >= 1e-4 * (abs(first) + abs(last))) & (rest > 1e-4 - 1);
    const T result = select(passes, log1p(rest), log(only_where(rest > 1e-290, rest)));
    return only_where(keeps_digits & (concentration < 1e6) & (abs(x) < kEnd - 1e-4), result);
  }

  template <Scalar T>
  static T exact_tail(Side side, T x, T loc, T concentration) {
    loc = wrapped(loc);
    const T below = log_arc(-kEnd - loc, x + kEnd, concentration);
    const T above = log_arc(x - loc, kEnd - x, concentration);
    return -softplus(toward(side, above - below));
  }

  template <Scalar T>
  static T exact_log_mass(T lower, T upper, T loc, T concentration) {
    return log_arc(lower - wrapped(loc), upper - lower, concentration) +
           logpdf(T(0.0), T(0.0), concentration).sum;
  }

 private:
  // The mass from an angle up to the trough that is nearest, or less that from the trough up.
  template <class T>
  static T to_trough(T angle, T concentration) {
    using V = decltype(value_of(angle));
    const V past_peak = value_of(angle) - V(2 * kPi) * floor(value_of(angle) / V(2 * kPi));
    const V sign = select(past_peak < kEnd, V(1.0), V(-1.0));
    const V distance =
        abs(value_of(angle) - V(2 * kPi) * floor(value_of(angle) / V(2 * kPi) + 0.5));
    const V depth = square(sin(0.5 * distance));
    // The integral ends where the density has fallen by a factor of exp(36).
    const V deepest = min(depth + 18.0 / value_of(concentration), 1.0);
    const V width = 2.0 * arctan(sqrt(deepest / max(1.0 - deepest, 1e-40))) - distance;
    const auto mass = [&]<class U>(U steepness) {
      const auto height = [&](V t) { return exp(steepness * U(-2.0 * square(sin(0.5 * t)))); };
      return integrate_panel<kLongRule>(height, distance, width);
    };
    const V height = exp(-2.0 * value_of(concentration) * depth);
    return (T(sign) * by_each_argument(mass, concentration) + slopes_of(angle, -height)) /
           ((2 * kPi) * call<ScaledBessel<0>>(concentration));
  }

  template <Scalar T>
  static T wrapped(T angle) {
    return abs(angle) > kPi ? arctan2(sin(angle), cos(angle)) : angle;
  }

  // The log of the integral of exp(concentration (cos(t) - 1)) over an arc. It is cut at the peaks
  // and troughs, and each piece is integrated from its higher end.
  template <Scalar T>
  static T log_arc(T start, T length, T concentration) {
    T sum = -kInfinity;
    for (Wide half_turn = floor(value_of(start) / kPi); length > 0.0; half_turn += 1) {
      const T room = (half_turn + 1) * kPi - start;
      const T piece = length < room ? length : room;
      const bool falling = floor(half_turn / 2) * 2 == half_turn;
      const T from_peak = falling ? start - half_turn * kPi : room - piece;
      const auto relative = [&](T step) {
        return exp(-2.0 * concentration * sin(from_peak + 0.5 * step) * sin(0.5 * step));
      };
      const Wide scale =
          value_of(2.0 / (1.0 + sqrt(concentration) + 0.5 * concentration * abs(sin(from_peak))));
      const T height = -2.0 * concentration * square(sin(0.5 * from_peak));
      if (piece > 0.0) sum = log_add(sum, height + log(integrate_outward(relative, piece, scale)));
      start = (half_turn + 1) * kPi;
      length = length - piece;
    }
    return sum;
  }
};
LOGJOINT_FAMILY(VonMises);

}  // namespace logjoint::densities
