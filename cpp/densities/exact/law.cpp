#include "densities/exact/law.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "densities/exact/quadrature.hpp"

namespace logjoint::densities {
namespace {

// Two tails that agree to this many digits have too few left for their difference.
constexpr Wide kSliver = 1e-6;
constexpr int kLongestSum = 1000;

// The mass of a window so narrow that the tails cannot tell it, if it can be added up directly.
template <Scalar T>
std::optional<T> log_sliver_mass(const Law<T>& law, const Window<T>& window) {
  const T width = window.upper - window.lower;
  if (law.discrete && width <= kLongestSum) {
    T sum = -kInfinity;
    for (int k = 0; k < width; ++k) sum = log_add(sum, law.logpdf(window.upper - k));
    return sum;
  }
  const T start = law.discrete ? window.lower + 0.5 : window.lower;
  const auto logpdf_at = [&](T offset) {
    return law.logpdf_inside(start + offset, law.parameters);
  };
  const T middle = logpdf_at(width / 2.0);
  if (!(abs(logpdf_at(0.0) - middle) + abs(logpdf_at(width) - middle) < 1.0)) return {};
  const auto relative = [&](T offset) { return exp(logpdf_at(offset) - middle); };
  return middle + log(integrate_panel(relative, T(0.0), width));
}

// By halving on the mass itself, since the tails do not move. The last step gives the slopes.
template <Scalar T>
T quantile_in_trough(const Law<T>& law, const Window<T>& window, T probability) {
  const auto mass_to = [&](T x) { return law.mass_inside(window.lower, x, law.parameters); };
  const T target = log(probability) + mass_to(window.upper);
  Wide x = value_of(window.lower);
  Wide step = value_of(window.upper) - x;
  for (int halving = 0; halving < 50; ++halving) {
    step /= 2;
    if (mass_to(x + step) < target) x += step;
  }
  x += step / 2;
  const T miss = target - mass_to(x);
  const T drift = probability > 0.0 ? miss - value_of(miss) : T(0.0);
  return x + drift * exp(value_of(target - law.logpdf(x)));
}

// The double that has as many doubles between it and `low` as between it and `high`.
double halfway(double low, double high) {
  const auto rank = [](double x) {
    const auto size = std::bit_cast<std::int64_t>(__builtin_fabs(x));
    return x < 0 ? -size : size;
  };
  const std::int64_t middle = (rank(low) >> 1) + (rank(high) >> 1) + (rank(low) & rank(high) & 1);
  return middle < 0 ? -std::bit_cast<double>(-middle) : std::bit_cast<double>(middle);
}

// The least x in a window at which a tail reaches its target.
template <Scalar T>
struct Search {
  const Law<T>& law;
  Side side;
  Wide target;

  // Increasing in x.
  Wide miss(Wide x) const {
    const Wide difference = value_of(law.log_tail(side, x)) - target;
    return side == Side::lower ? difference : -difference;
  }

  Wide among_whole_numbers(Wide low, Wide high) const {
    for (Wide stride = 1;; stride *= 2) {
      const Wide x = std::min(low + stride, floor((low + high) / 2));
      if (x >= high || (x <= low && stride > high - low)) return high;
      if (x > low) (miss(x) >= 0 ? high : low) = x;
    }
  }

  // Newton's method on the log of the tail, kept within a bracket.
  Wide among_doubles(double low, double high) const {
    double x = side == Side::lower ? high : low;
    if (x <= law.lowest || x >= law.highest) x = halfway(low, high);
    for (int step = 0; halfway(low, high) > low; ++step) {
      const Wide error = miss(x);
      (error >= 0 ? high : low) = x;
      const Wide log_tail = target + (side == Side::lower ? error : -error);
      const Wide move = error * exp(log_tail - value_of(law.logpdf(x)));
      const auto next = static_cast<double>(x - move);
      const bool inside = low <= next && next <= high;
      if (inside && abs(error) < 1e-10 * std::min<Wide>(1, resolution)) return next;
      const bool promising = low < next && next < high && (step < 6 || step % 2 == 0);
      x = promising ? next : halfway(low, high);
    }
    return is_finite(high) ? high : low;
  }

  Wide resolution;  // how far the tail's log moves across the window
};

}  // namespace

template <Scalar T>
T Law<T>::logpdf(T x) const {
  if (!valid || is_nan(x)) return kNaN;
  if (x < lowest || x > highest || !is_finite(value_of(x))) return -kInfinity;
  if (discrete && x != floor(x)) return -kInfinity;
  return logpdf_inside(discrete ? floor(x) : x, parameters);
}

template <Scalar T>
T Law<T>::log_tail(Side side, T x) const {
  if (!valid || is_nan(x)) return kNaN;
  if (x >= highest) return side == Side::lower ? 0.0 : -kInfinity;
  if (discrete ? x < lowest : x <= lowest) return side == Side::lower ? -kInfinity : 0.0;
  return tail_inside(side, discrete ? floor(x) : x, parameters);
}

template <Scalar T>
T Law<T>::log_mass(T lower, T upper) const {
  if (!valid || is_nan(lower) || is_nan(upper)) return kNaN;
  const Window<T> window(*this, lower, upper);
  if (!(window.lower < window.upper)) return -kInfinity;
  if (window.upper == highest) return log_tail(Side::upper, window.lower);
  T part = log_tail(Side::lower, window.lower);
  const bool from_above = part > -kLogTwo;
  const T whole =
      from_above ? log_tail(Side::upper, window.lower) : log_tail(Side::lower, window.upper);
  if (from_above) part = log_tail(Side::upper, window.upper);
  if (part == -kInfinity) return whole;
  if (whole - part < kSliver * (1.0 - whole)) {
    if (mass_inside != nullptr) return mass_inside(window.lower, window.upper, parameters);
    if (const auto mass = log_sliver_mass(*this, window)) return *mass;
  }
  return part < whole ? whole + log1mexp(part - whole) : T(-kInfinity);
}

template <Scalar T>
T Law<T>::quantile(T probability, T lower, T upper) const {
  if (!(probability >= 0.0 && probability <= 1.0 && log_mass(lower, upper) > -kInfinity))
    return kNaN;
  const Window<T> window(*this, lower, upper);
  Wide resolution = 0;
  const auto target_of = [&](Side side) {
    const T first = log_tail(side, window.lower);
    const T last = log_tail(side, window.upper);
    resolution = abs(value_of(last - first));
    return log_add(log1p(-probability) + first, log(probability) + last);
  };
  const Side side = target_of(Side::lower) < -kLogTwo ? Side::lower : Side::upper;
  const T target = target_of(side);
  const Search<T> search{*this, side, value_of(target), resolution};
  const Wide low = value_of(window.lower);
  const Wide high = value_of(window.upper);
  if (discrete) return search.among_whole_numbers(low, high);
  if (mass_inside != nullptr && resolution < kSliver * (1 - value_of(target))) {
    return quantile_in_trough(*this, window, probability);
  }
  if (resolution < 1e-10 && log_sliver_mass(*this, window)) {
    return window.lower + probability * (window.upper - window.lower);
  }
  const Wide x = search.among_doubles(static_cast<double>(low), static_cast<double>(high));
  if constexpr (std::same_as<T, WideDual>) {
    const Wide drift = (target - log_tail(side, x)).slope;
    const Wide run = exp(target.value - logpdf(x).value);
    return {x, chain(drift, side == Side::lower ? run : -run)};
  } else {
    return x;
  }
}

template struct Law<Wide>;
template struct Law<WideDual>;

}  // namespace logjoint::densities
