// h[t] = a[t] * h[t - 1] + b[t]. Inputs: a (one row, or one for each step), b, and h[-1].
// The output has h[-1] too, beside the first state that follows from it.
// Options: whether to run from the last row to the first, and whether blocks are allowed.
//
// The coupled one has a few states and a matrix of slopes, with the steps on the last axis. Its one
// option is the direction.
#include <algorithm>
#include <array>
#include <utility>

#include "executor/routine.hpp"
#include "math/lanes.hpp"

namespace logjoint {
namespace {

std::int64_t plan(const Signature& signature) {
  if (signature.inputs.size() != 3 || signature.options.size() != 2 || signature.output.empty() ||
      signature.output[0] < 1) {
    return kDoesNotFit;
  }
  const std::int64_t width = size_of(signature.output.subspan(1));
  const std::int64_t size = size_of(signature.output) - width;
  const std::int64_t slopes = size_of(signature.inputs[0]);
  const bool fits = (slopes == size || slopes == width) && size_of(signature.inputs[1]) == size &&
                    size_of(signature.inputs[2]) == width;
  return fits ? 0 : kDoesNotFit;
}

// Each lane takes the value from kBy steps earlier; lanes that have none take `filler`.
template <bool kBackwards, int kBy>
Lanes delayed(Lanes x, Lanes filler) {
  constexpr int kShift = kBackwards ? kBy : -kBy;
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return Lanes(__builtin_shufflevector(
        x.raw, filler.raw,
        (kLane + kShift >= 0 && kLane + kShift < kWidth ? kLane + kShift : kWidth + kLane)...));
  }(std::make_integer_sequence<int, kWidth>{});
}

// A step for each lane, of kSize states.
template <int kSize>
struct Steps {
  using Vector = std::array<Lanes, kSize>;
  std::array<Vector, kSize> slopes;
  Vector intercepts;

  // The same shape, with `entry(i, j)` for each slope and `entry(i, kSize)` for each intercept.
  static Steps of(auto entry) {
    Steps steps;
#pragma GCC unroll 4
    for (int i = 0; i < kSize; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kSize; ++j) steps.slopes[i][j] = entry(i, j);
      steps.intercepts[i] = entry(i, kSize);
    }
    return steps;
  }

  Lanes operator()(int i, int j) const { return j < kSize ? slopes[i][j] : intercepts[i]; }

  Vector apply(const Vector& states) const {
    Vector next = intercepts;
#pragma GCC unroll 4
    for (int i = 0; i < kSize; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kSize; ++j) next[i] = fma(slopes[i][j], states[j], next[i]);
    }
    return next;
  }

  Steps after(const Steps& earlier) const {
    const Vector moved = apply(earlier.intercepts);
    return of([&](int i, int j) {
      if (j == kSize) return moved[i];
      Lanes sum = slopes[i][0] * earlier.slopes[0][j];
#pragma GCC unroll 4
      for (int k = 1; k < kSize; ++k) sum = fma(slopes[i][k], earlier.slopes[k][j], sum);
      return sum;
    });
  }
};

// Turns each lane's step into the composition of all the block's steps up to it.
template <bool kBackwards, int kBy = 1, int kSize>
Steps<kSize> composed(const Steps<kSize>& steps) {
  if constexpr (kBy < kWidth) {
    return composed<kBackwards, 2 * kBy>(steps.after(Steps<kSize>::of(
        [&](int i, int j) { return delayed<kBackwards, kBy>(steps(i, j), i == j ? 1.0 : 0.0); })));
  }
  return steps;
}

// The steps lie along the last axis of a, b and h, and each row of h has length + 1 elements.
struct Series {
  const double *a, *b, *initial;
  double* h;
  std::int64_t length;
  bool in_blocks;
};

// The chain of dependent operations has one step for each block.
template <int kSize, bool kBackwards, bool kSteady>
[[gnu::flatten]] void run_series(const Series& series) {
  using Block = Steps<kSize>;
  constexpr int kLast = kBackwards ? 0 : kWidth - 1;
  const double *const a = series.a, *const b = series.b, *const initial = series.initial;
  double* const h = series.h;
  const std::int64_t length = series.length;
  const auto state = [&](int i, std::int64_t at) {
    return h + i * (length + 1) + at + (kBackwards ? 0 : 1);
  };
  typename Block::Vector carry;
#pragma GCC unroll 4
  for (int i = 0; i < kSize; ++i) {
    carry[i] = initial[i];
    *state(i, kBackwards ? length : -1) = initial[i];
  }
  const Block steady =
      Block::of([&](int i, int j) { return kSteady && j < kSize ? a[i * kSize + j] : 0.0; });
  const auto steps_at = [&](std::int64_t at, auto load) {
    return Block::of([&](int i, int j) {
      if (j == kSize) return load(b + i * length + at);
      return kSteady ? steady(i, j) : load(a + (i * kSize + j) * length + at);
    });
  };
  std::int64_t done = 0;
  for (; series.in_blocks && done + kWidth <= length; done += kWidth) {
    const std::int64_t at = kBackwards ? length - done - kWidth : done;
    const Block block =
        composed<kBackwards>(steps_at(at, [](const double* from) { return Lanes::load(from); }));
    const auto states = block.apply(carry);
#pragma GCC unroll 4
    for (int i = 0; i < kSize; ++i) states[i].store(state(i, at));
    if constexpr (kSize <= 2) {
      // More work than taking the last lane of the states, but it need not wait for them.
      carry = Block::of([&](int i, int j) { return Lanes(block(i, j)[kLast]); }).apply(carry);
    } else {
#pragma GCC unroll 4
      for (int i = 0; i < kSize; ++i) carry[i] = states[i][kLast];
    }
  }
  for (; done < length; ++done) {
    const std::int64_t at = kBackwards ? length - done - 1 : done;
    carry = steps_at(at, [](const double* from) { return Lanes(*from); }).apply(carry);
#pragma GCC unroll 4
    for (int i = 0; i < kSize; ++i) *state(i, at) = carry[i][0];
  }
}

// By whether the slopes are steady, the number of states, and the direction.
template <int kSize, bool kSteady>
constexpr std::array kBothWays{run_series<kSize, false, kSteady>, run_series<kSize, true, kSteady>};
constexpr std::array kUnsteady{kBothWays<1, false>, kBothWays<2, false>};
constexpr std::array kAllSteady{kBothWays<1, true>, kBothWays<2, true>, kBothWays<3, true>,
                                kBothWays<4, true>};

void run_series(const Series& series, std::int64_t size, bool steady, bool backwards) {
  (steady ? kAllSteady[size - 1] : kUnsteady[size - 1])[backwards ? 1 : 0](series);
}

// Series side by side, from the first step taken. Each row has a step of all of them.
struct Panel {
  const double *a, *b, *initial;
  double* h;
  std::int64_t slope_step, step, length, width;
};

// The states stay in kCount registers, of kEach series each, so that no step waits for memory. The
// last register may overlap the one before it.
template <int kEach, int kCount>
void run_held(const Panel& panel) {
  auto [a, b, initial, h, slope_step, step, length, width] = panel;
  const auto place = [last = width - kEach](int k) { return k + 1 < kCount ? k * kEach : last; };
  const auto load = [](const double* from) { return kEach > 1 ? Lanes::load(from) : Lanes(*from); };
  std::array<Lanes, kCount> states;
  for (int k = 0; k < kCount; ++k) states[k] = load(initial + place(k));
  for (std::int64_t t = 0; t < length; ++t) {
#pragma GCC unroll 8
    for (int k = 0; k < kCount; ++k) {
      const std::int64_t at = t * step + place(k);
      states[k] = fma(load(a + t * slope_step + place(k)), states[k], load(b + at));
      if constexpr (kEach > 1) {
        states[k].store(h + at);
      } else {
        h[at] = states[k][0];
      }
    }
  }
}

constexpr int kMostHeld = 8;
template <int kEach>
constexpr auto kByCount = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{run_held<kEach, kIndex + 1>...};
}(std::make_integer_sequence<int, kMostHeld>{});

void run_wide(const Panel& panel) {
  auto [a, b, previous, h, slope_step, step, length, width] = panel;
  for (std::int64_t t = 0; t < length; ++t) {
    const auto advance = [&](std::int64_t i) {
      const Lanes slopes = Lanes::load(a + t * slope_step + i);
      fma(slopes, Lanes::load(previous + i), Lanes::load(b + t * step + i)).store(h + t * step + i);
    };
    for (std::int64_t i = 0; i + kWidth < width; i += kWidth) advance(i);
    advance(width - kWidth);
    previous = h + t * step;
  }
}

void run(const Signature& signature, const double* const* inputs, double* output, double*) {
  const std::int64_t length = signature.output[0] - 1;
  const std::int64_t width = size_of(signature.output.subspan(1));
  const bool steady = size_of(signature.inputs[0]) == width;
  const bool backwards = signature.options[0] != 0;
  if (width == 1) {
    const bool in_blocks = signature.options[1] != 0;
    return run_series({inputs[0], inputs[1], inputs[2], output, length, in_blocks}, 1, steady,
                      backwards);
  }
  std::copy_n(inputs[2], width, backwards ? output + length * width : output);
  if (length == 0 || width == 0) return;
  const std::int64_t first = backwards ? (length - 1) * width : 0;
  const std::int64_t step = backwards ? -width : width;
  const Panel panel{inputs[0] + (steady ? 0 : first),
                    inputs[1] + first,
                    inputs[2],
                    output + (backwards ? first : width),
                    steady ? 0 : step,
                    step,
                    length,
                    width};
  if (width < kWidth) {
    kByCount<1>[width - 1](panel);
  } else if (width <= std::int64_t{kMostHeld} * kWidth) {
    kByCount<kWidth>[(width - 1) / kWidth](panel);
  } else {
    run_wide(panel);
  }
}

std::int64_t plan_coupled(const Signature& signature) {
  if (signature.inputs.size() != 3 || signature.options.size() != 1 || signature.output.size() != 2)
    return kDoesNotFit;
  const std::int64_t size = signature.output[0], length = signature.output[1] - 1;
  const std::int64_t slopes = size_of(signature.inputs[0]);
  if (size < 1 || size > std::ssize(kAllSteady) || length < 2) return kDoesNotFit;
  const bool has_slopes =
      slopes == size * size || (slopes == size * size * length && size <= std::ssize(kUnsteady));
  const bool fits = has_slopes && size_of(signature.inputs[1]) == size * length &&
                    size_of(signature.inputs[2]) == size;
  return fits ? 0 : kDoesNotFit;
}

void run_coupled(const Signature& signature, const double* const* inputs, double* output, double*) {
  const std::int64_t size = signature.output[0], length = signature.output[1] - 1;
  run_series({inputs[0], inputs[1], inputs[2], output, length, true}, size,
             size_of(signature.inputs[0]) == size * size, signature.options[0] != 0);
}

}  // namespace

extern constinit const Routine kRecurrence{"recurrence", plan, run};
extern constinit const Routine kCoupledRecurrence{"coupled_recurrence", plan_coupled, run_coupled};

}  // namespace logjoint
