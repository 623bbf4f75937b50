// Far in a tail, the log density and the log mass are huge and nearly equal. Both are then taken
// relative to the density at the window's higher end, from which it falls steeply.
#include "densities/exact/truncated.hpp"

#include <algorithm>

#include "densities/exact/quadrature.hpp"

namespace logjoint::densities {
namespace {

// Above this log mass, the plain difference is right to 1e-12.
constexpr Wide kFarBelow = -1e7;
// Masses that take longer than this to fall by a factor of e are integrated, not summed.
constexpr Wide kLongestSummedScale = 100;

template <Scalar T>
struct Descent {
  const Law<T>& law;
  T start, length;
  int direction;

  T log_height(T distance) const {
    return law.log_change(start, direction * distance, law.parameters);
  }

  // About how far the density takes to fall by a factor of e, if the window is that long.
  Wide scale() const {
    Wide distance = std::min<Wide>(value_of(length), 1);
    while (log_height(distance) > -1.0 && length > distance) distance *= 8;
    distance = std::min(distance, value_of(length));
    while (!(log_height(distance) > -1.0) && distance > 1e-600L) distance /= 8;
    return distance;
  }

  T relative_mass() const {
    const auto height = [this](T distance) { return exp(log_height(distance)); };
    const Wide reach = scale();
    if (!law.discrete) return integrate_outward(height, length, reach);
    if (reach < kLongestSummedScale) {
      T sum = 1.0;
      T mass = 1.0;
      for (int k = 1; k <= length && mass > kWideEpsilon; ++k) sum = sum + (mass = height(k));
      return sum;
    }
    // The trapezoid rule, with the correction that makes it exact for a geometric series.
    const T half_slope = 0.5 * log_height(1.0);
    const T ends = 0.5 * (is_finite(value_of(length)) ? 1.0 + height(length) : T(1.0));
    const T correction = power_series(square(half_slope), std::array{1.0, 1.0 / 3, -1.0 / 45});
    return integrate_outward(height, length, reach) * correction + ends;
  }
};

}  // namespace

template <Scalar T>
T logpdf_between(const Law<T>& law, T x, T lower, T upper) {
  const T log_mass = law.log_mass(lower, upper);
  const T plain = law.logpdf(x) - log_mass;
  if (!(log_mass < kFarBelow && law.logpdf(x) > -kInfinity)) return plain;
  const Window<T> window(law, lower, upper);
  const T first = law.discrete ? window.lower + 1.0 : window.lower;
  const T length = window.upper - first;
  T rise = law.logpdf(window.upper) - law.logpdf(first);
  if (is_finite(value_of(rise))) rise = law.log_change(first, length, law.parameters);
  const bool from_upper = rise > 0.0;
  const Descent<T> descent{law, from_upper ? window.upper : first, length, from_upper ? -1 : 1};
  // On a circle, a window may fall and rise again.
  if (is_finite(value_of(rise)) && descent.log_height(0.5 * length) < -abs(rise) - 1.0 &&
      abs(rise) < 50.0) {
    return plain;
  }
  const T distance = descent.direction * ((law.discrete ? floor(x) : x) - descent.start);
  const T result = descent.log_height(distance) - log(descent.relative_mass());
  return is_finite(value_of(result)) ? result : plain;
}

template Wide logpdf_between(const Law<Wide>&, Wide, Wide, Wide);
template WideDual logpdf_between(const Law<WideDual>&, WideDual, WideDual, WideDual);

}  // namespace logjoint::densities
