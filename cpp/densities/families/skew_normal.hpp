// 2 normal(x) ndtr(skew z), where z = (x - loc) / scale
#pragma once

#include "densities/exact/quadrature.hpp"
#include "densities/families/normal.hpp"

namespace logjoint::densities {

struct SkewNormal : Continuous {
  static constexpr const char* kName = "skew_normal";
  static constexpr std::array kParameters{kFinite, kPositive, kFinite};

  template <class T>
  static Terms<T> logpdf(T x, T loc, T scale, T skew) {
    const T tilt = log_ndtr(skew * ((x - loc) / scale));
    return {Normal::logpdf(x, loc, scale).sum + tilt + kLogTwo,
            (abs(skew) < kModerate) & (scale < kModerate)};
  }

  // Beyond |z| lies a wedge on the thin side, and a half normal less that wedge on the thick one.
  template <class T>
  static T looped_tail(Side side, T x, T loc, T scale, T skew) {
    using V = decltype(value_of(x));
    const T point = toward(side, (x - loc) / scale);
    const T tilt = toward(side, skew);
    const V z = value_of(point);
    const V slant = value_of(tilt);
    const V h = abs(z);
    const V thin = wedge(h, only_where(abs(slant) < 1e3, abs(slant)));
    const V beyond = select(sign_of(z) * slant < 0.0, thin, 2.0 * ndtr(-h) - thin);
    const auto below = z < 0.0;
    const V probability = select(below, only_where(beyond > 1e-290, beyond), 1.0 - beyond);
    const V stretch = 1.0 + square(slant);
    const V by_point = V(2 * kPeakDensity) * exp(-0.5 * square(z)) * ndtr(slant * z);
    const V by_tilt = exp(-0.5 * square(z) * stretch) / (V(-kPi) * stretch);
    return T(select(below, log(probability), log1p(-beyond))) +
           slopes_of(point, by_point / probability) + slopes_of(tilt, by_tilt / probability);
  }

  template <Scalar T>
  static T exact_tail(Side side, T x, T loc, T scale, T skew) {
    const T z = toward(side, (x - loc) / scale);
    const T direct = log_below(z, toward(side, skew));
    return direct < -0.1 ? direct : log1mexp(log_below(-z, -toward(side, skew)));
  }

 private:
  // What log_wedge is the log of, on lanes. Near the centre it is ndtr(-h) - 2 T(h, skew), with
  // Owen's T reflected so that its integral ends at 1 or before.
  template <LaneType V>
  [[gnu::noinline, gnu::flatten]] static V wedge(V h, V skew) {
    const auto far = h * skew > 2.5;
    V result = 0.0;
    if (in_any_lane(far)) {
      const V stretch = 2.0 / square(h);
      const V area = integrate_decay<V>([&](V s) {
        const V squared = square(skew) + stretch * s;
        return 1.0 / ((1.0 + squared) * sqrt(squared));
      });
      result = area * stretch * V(0.5 / kPi) * exp(-0.5 * square(h) * (1.0 + square(skew)));
    }
    if (!in_any_lane(~far)) return result;
    const auto steep = skew > 1.0;
    const V exponent = -0.5 * square(select(steep, skew * h, h));
    const auto integrand = [&](V t) {
      return exp(exponent * (1.0 + square(t))) / (1.0 + square(t));
    };
    const V area = integrate_panel(integrand, V(0.0), select(steep, 1.0 / skew, skew)) / V(kPi);
    const V below = ndtr(-h);
    const V near = select(steep, area - ndtr(-skew * h) * (1.0 - 2.0 * below), below - area);
    return select(far, result, near);
  }

  // No sum here loses more than one bit to cancellation.
  template <Scalar T>
  static T log_below(T z, T skew) {
    const T sign = sign_of(z);
    const T wedge = log_wedge(sign * z, sign_of(skew) * skew);
    if (skew >= 0.0) return z < 0.0 ? wedge : log(exp(wedge) + erf(z * kRootHalf));
    const T half_normal = z < 0.0 ? log_ndtr(z) + kLogTwo : T(0.0);
    return half_normal + log1mexp(wedge < half_normal - 0.5 ? wedge - half_normal : T(-kLogTwo));
  }

  // The log of P(Z <= -h) for skew >= 0: the integral from the skew up of
  // exp(-h^2 (1 + t^2) / 2) / (pi (1 + t^2)), which is what Owen's T leaves out.
  template <Scalar T>
  static T log_wedge(T h, T skew) {
    if (h * (1.0 + skew) < 1e-10) return log(arctan2(T(1.0), skew) / kPi - h * kPeakDensity);
    const auto integrand = [&](T step) {
      return exp(-square(h) * step * (skew + 0.5 * step)) / (1.0 + square(skew + step));
    };
    const Wide scale = value_of(1.0 / (1.0 / (1.0 + skew) + 0.5 * h + 0.25 * square(h) * skew));
    return log(integrate_outward(integrand, T(kInfinity), scale) / kPi) -
           0.5 * square(h) * (1.0 + square(skew));
  }
};
LOGJOINT_FAMILY(SkewNormal);

}  // namespace logjoint::densities
