// The elementwise ops of a loop, written once for every lane type.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "math/exp_log.hpp"
#include "math/special_functions.hpp"

// X(name, arity, expression in a, b and c). Comparisons give 1 or 0.
#define LOGJOINT_LANE_OPS(X)                                                   \
  X(add, 2, a + b)                                                             \
  X(sub, 2, a - b)                                                             \
  X(mul, 2, a* b)                                                              \
  X(div, 2, a / b)                                                             \
  X(neg, 1, -a)                                                                \
  X(reciprocal, 1, T(1.0) / a)                                                 \
  X(square, 1, a* a)                                                           \
  X(sqrt, 1, sqrt(a))                                                          \
  X(abs, 1, abs(a))                                                            \
  X(floor, 1, floor(a))                                                        \
  X(minimum, 2, minimum(a, b))                                                 \
  X(maximum, 2, maximum(a, b))                                                 \
  X(larger, 2, max(a, b))                                                      \
  X(less, 2, select(a < b, T(1.0), T(0.0)))                                    \
  X(less_equal, 2, select(a <= b, T(1.0), T(0.0)))                             \
  X(equal, 2, select(a == b, T(1.0), T(0.0)))                                  \
  X(not_equal, 2, select(a != b, T(1.0), T(0.0)))                              \
  X(where, 3, select(a != T(0.0), b, c))                                       \
  X(weigh, 2, select(a != T(0.0), select(b != T(0.0), a * b, T(0.0)), T(0.0))) \
  X(finite, 1, fma(a, T(0.0), a))                                              \
  X(stop_gradient, 1, a)                                                       \
  X(exp, 1, exp(a))                                                            \
  X(quick_exp, 1, quick_exp(a))                                                \
  X(quick_decay, 1, quick_decay(a))                                            \
  X(quick_log, 1, quick_log(a))                                                \
  X(quick_log1p, 1, quick_log1p(a))                                            \
  X(log1p_of_fraction, 1, log1p_of_fraction(a))                                \
  X(decay, 1, decay(a))                                                        \
  X(expm1, 1, expm1(a))                                                        \
  X(log, 1, log(a))                                                            \
  X(log1p, 1, log1p(a))                                                        \
  X(softplus, 1, softplus(a))                                                  \
  X(expit, 1, expit(a))                                                        \
  X(tanh, 1, tanh(a))                                                          \
  X(tanh_slope, 1, tanh_slope(a))                                              \
  X(logaddexp, 2, logaddexp(a, b))

namespace logjoint {

enum class LaneOp : std::uint8_t {
#define LOGJOINT_NAME(name, ...) name,
  LOGJOINT_LANE_OPS(LOGJOINT_NAME) LOGJOINT_SPECIAL_FUNCTIONS(LOGJOINT_NAME)
#undef LOGJOINT_NAME
};

struct LaneOpInfo {
  std::string_view name;
  int arity;
};

inline constexpr std::array kLaneOps{
#define LOGJOINT_OP(name, arity, expression) LaneOpInfo{#name, arity},
#define LOGJOINT_SPECIAL(name) LaneOpInfo{#name, 1},
    LOGJOINT_LANE_OPS(LOGJOINT_OP) LOGJOINT_SPECIAL_FUNCTIONS(LOGJOINT_SPECIAL)
#undef LOGJOINT_OP
#undef LOGJOINT_SPECIAL
};

constexpr int arity_of(LaneOp op) { return kLaneOps[static_cast<int>(op)].arity; }

constexpr std::optional<LaneOp> find_lane_op(std::string_view name) {
  for (std::size_t i = 0; i < kLaneOps.size(); ++i) {
    if (kLaneOps[i].name == name) return static_cast<LaneOp>(i);
  }
  return std::nullopt;
}

template <LaneOp kOp, LaneType T>
T compute(const T& a, [[maybe_unused]] const T& b, [[maybe_unused]] const T& c) {
#define LOGJOINT_OP(name, arity, expression) \
  if constexpr (kOp == LaneOp::name) return expression;
#define LOGJOINT_SPECIAL(name) LOGJOINT_OP(name, 1, name(a))
  LOGJOINT_LANE_OPS(LOGJOINT_OP)
  LOGJOINT_SPECIAL_FUNCTIONS(LOGJOINT_SPECIAL)
#undef LOGJOINT_OP
#undef LOGJOINT_SPECIAL
}

}  // namespace logjoint
