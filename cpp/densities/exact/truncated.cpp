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
constexpr int kMostNewtonSteps = 50;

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
    if (!law.discrete) {
      // Usually the log height is -rate t - bend t^2 with next to no bend.
      const T first = log_height(reach);
      const T bend = (first - 0.5 * log_height(2 * reach)) / square(reach);
      const T rate = -first / reach - bend * reach;
      const bool is_straight = first < -0.01 && abs(bend) < 1e-7 * square(rate);
      if (is_straight && length > 40.0 / rate) return (1.0 - 2.0 * bend / square(rate)) / rate;
      return integrate_outward(height, length, reach);
    }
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

// The way down across a window of this log mass, if it lies far in a tail.
template <Scalar T>
std::optional<Descent<T>> far_descent(const Law<T>& law, T log_mass, T lower, T upper) {
  if (!(log_mass < kFarBelow && log_mass > -kInfinity)) return {};
  const Window<T> window(law, lower, upper);
  const T first = law.discrete ? window.lower + 1.0 : window.lower;
  const T length = window.upper - first;
  T rise = law.logpdf(window.upper) - law.logpdf(first);
  if (is_finite(value_of(rise))) rise = law.log_change(first, length, law.parameters);
  const bool from_upper = rise > 0.0;
  const Descent<T> descent{law, from_upper ? window.upper : first, length, from_upper ? -1 : 1};
  // On a circle, a window may fall and rise again.
  if (abs(rise) < 50.0 && descent.log_height(0.5 * length) < -abs(rise) - 1.0) return {};
  return descent;
}

}  // namespace

template <Scalar T>
T logpdf_between(const Law<T>& law, T x, T lower, T upper) {
  const T log_mass = law.log_mass(lower, upper);
  const T plain = law.logpdf(x) - log_mass;
  const auto descent = far_descent(law, log_mass, lower, upper);
  if (!descent || !is_finite(value_of(plain))) return plain;
  const T distance = descent->direction * ((law.discrete ? floor(x) : x) - descent->start);
  const T result = descent->log_height(distance) - log(descent->relative_mass());
  return is_finite(value_of(result)) ? result : plain;
}

template <Scalar T>
T quantile_between(const Law<T>& law, T probability, T lower, T upper) {
  if (law.discrete || !(probability > 0.0 && probability < 1.0)) {
    return law.quantile(probability, lower, upper);
  }
  const auto whole = far_descent(law, law.log_mass(lower, upper), lower, upper);
  if (!whole) return law.quantile(probability, lower, upper);
  const T share = whole->direction > 0 ? probability : 1.0 - probability;
  // The mass is concave in the distance, so Newton's steps approach from below.
  T missing = share * whole->relative_mass();
  const T target = missing;
  Descent<T> part{law, whole->start, 0.0, whole->direction};
  for (int step = 0; step < kMostNewtonSteps && missing > 1e-13 * target; ++step) {
    part.length = part.length + missing / exp(part.log_height(part.length));
    missing = target - part.relative_mass();
  }
  return part.start + part.direction * part.length;
}

template Wide quantile_between(const Law<Wide>&, Wide, Wide, Wide);
template WideDual quantile_between(const Law<WideDual>&, WideDual, WideDual, WideDual);
template Wide logpdf_between(const Law<Wide>&, Wide, Wide, Wide);
template WideDual logpdf_between(const Law<WideDual>&, WideDual, WideDual, WideDual);

}  // namespace logjoint::densities
