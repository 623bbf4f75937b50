// What formulas are written with, and how one joins the list of all formulas.
//
// A formula is a struct with kName, kArity and at least one of two templates over the number type:
//   terms(...)  has no branches. It runs on lanes, and is recorded for the graph unless kOpaque.
//   exact(...)  runs on one Scalar, wherever the terms are not trusted or not finite.
// Without exact(), the terms are evaluated in extended precision.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <optional>
#include <utility>

#include "densities/domain.hpp"
#include "densities/numbers/slopes.hpp"
#include "densities/numbers/term.hpp"

namespace logjoint::densities {

// Products and ratios of a few numbers within this factor of 1 neither overflow nor underflow.
inline constexpr double kModerate = 1e60;

// What comparisons joined by & and | give.
template <class T>
using Condition = decltype((std::declval<T>() < 0.0) & (std::declval<T>() > 0.0));

// True or false throughout. A recording leaves such a condition out.
template <class T>
Condition<T> everywhere(bool holds) {
  if constexpr (std::same_as<T, Term>) {
    return {};
  } else {
    return T(holds ? 0.0 : 1.0) == T(0.0);
  }
}

template <class T>
struct Terms {
  T sum;
  // Where the sum is accurate and the arguments valid. It need not exclude where the sum is NaN.
  Condition<T> trusted = everywhere<T>(true);
  // Where the result is -inf instead.
  Condition<T> outside = everywhere<T>(false);

  void require(Condition<T> condition) { trusted = trusted & condition; }
  void exclude(Condition<T> condition) { outside = outside | condition; }

  // The sum, or NaN where the exact version has to answer.
  T guarded() const { return select(trusted, select(outside, T(kNaN), sum), T(kNaN)); }
};

// function(arguments[0], ..., arguments[N - 1])
template <std::size_t N, class T, class Function>
auto unpack(const T* arguments, Function function) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return function(arguments[I]...);
  }(std::make_index_sequence<N>());
}

template <class F, Scalar T, class... Rest>
T exact_value(T first, Rest... rest) {
  if constexpr (requires { F::exact(first, rest...); }) {
    return F::exact(first, rest...);
  } else {
    return F::terms(first, rest...).sum;
  }
}

// One formula inside another's terms. The graph sees a single op.
template <class F, class T, class... Rest>
T call(T first, Rest... rest) {
  if constexpr (Scalar<T>) {
    return exact_value<F>(first, rest...);
  } else if constexpr (std::same_as<T, Term>) {
    return Term::formula(F::kName, {first, rest...});
  } else if constexpr (requires { first.change; }) {
    return F::terms(first, rest...).sum;  // What cancels in the terms does not in their change.
  } else {
    return F::terms(first, rest...).guarded();
  }
}

// Formulas are numbered in the order of their headers, which is the same in every source file.
template <int Index>
struct Listed;
inline constexpr int kFirstCounter = __COUNTER__ + 1;

#define LOGJOINT_FORMULA(...)                  \
  template <>                                  \
  struct Listed<__COUNTER__ - kFirstCounter> { \
    using Definition = __VA_ARGS__;            \
  }

}  // namespace logjoint::densities
