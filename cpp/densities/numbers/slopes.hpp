// Lanes with their derivatives in all the arguments of a formula, and what a loop needs in order
// to carry only those derivatives that have no closed form.
#pragma once

#include <array>

#include "densities/numbers/dual.hpp"

namespace logjoint::densities {

template <LaneType V, std::size_t N>
struct Slopes {
  std::array<V, N> along;

  Slopes() = default;
  Slopes(double all) { along.fill(all); }

  // The slopes whose i-th is function(i).
  template <class Function>
  static Slopes of(Function function) {
    Slopes result;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < N; ++i) result.along[i] = function(i);
    return result;
  }

  friend Slopes operator+(const Slopes& a, const Slopes& b) {
    return of([&](std::size_t i) { return a.along[i] + b.along[i]; });
  }
  friend Slopes operator-(const Slopes& a, const Slopes& b) {
    return of([&](std::size_t i) { return a.along[i] - b.along[i]; });
  }
  friend Slopes operator-(const Slopes& a) {
    return of([&](std::size_t i) { return -a.along[i]; });
  }
  friend Slopes chain(const Slopes& a, V factor) {
    return of([&](std::size_t i) { return a.along[i] * factor; });
  }
  template <class Mask>
  friend Slopes select(Mask condition, const Slopes& a, const Slopes& b) {
    return of([&](std::size_t i) { return select(condition, a.along[i], b.along[i]); });
  }
};

template <LaneType V, std::size_t N>
using Gradient = Dual<V, Slopes<V, N>>;

// Whether a comparison of lanes holds in any of them.
template <class Mask>
[[gnu::always_inline]] inline bool in_any_lane(Mask condition) {
  auto any = condition[0];
#pragma GCC unroll 8
  for (std::size_t lane = 1; lane < sizeof condition / sizeof any; ++lane) any |= condition[lane];
  return any != 0;
}

template <LaneType V>
V value_of(V x) {
  return x;
}

template <LaneType V, class S>
V value_of(const Dual<V, S>& x) {
  return x.value;
}

// Zero, with the slopes of factor * x.
template <LaneType V>
V slopes_of(V /*x*/, V /*factor*/) {
  return 0.0;
}

template <LaneType V, class S>
Dual<V, S> slopes_of(const Dual<V, S>& x, V factor) {
  return {0.0, chain(x.slope, factor)};
}

// A value that depends on x and y alone, with its slope in each.
template <LaneType V, class T>
T with_slopes(V value, const T& x, V by_x, const T& y, V by_y) {
  return T(value) + slopes_of(x, by_x) + slopes_of(y, by_y);
}

// function(arguments...), which takes and gives lanes or duals of one slope, all of one type. It
// runs once for each argument that has any slope, so one that is data costs nothing.
template <class Function, LaneType V, std::same_as<V>... Rest>
V by_each_argument(Function function, V first, Rest... rest) {
  return function(first, rest...);
}

template <class Function, class V, std::size_t N, class... Rest>
Gradient<V, N> by_each_argument(Function function, const Gradient<V, N>& first,
                                const Rest&... rest) {
  Gradient<V, N> result = 0.0;
  bool has_run = false;
  for (const Gradient<V, N>* varied : {&first, &rest...}) {
    V size = 0.0;
    for (const V& slope : varied->slope.along) size = size + abs(slope);
    if (total(size) == 0) continue;
    const auto seeded = [varied](const Gradient<V, N>& x) {
      return Dual<V>(x.value, &x == varied ? 1.0 : 0.0);
    };
    const Dual<V> part = function(seeded(first), seeded(rest)...);
    result = {part.value, result.slope + chain(varied->slope, part.slope)};
    has_run = true;
  }
  if (!has_run) result.value = function(first.value, rest.value...);
  return result;
}

}  // namespace logjoint::densities
