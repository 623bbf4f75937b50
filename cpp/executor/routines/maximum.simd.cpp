// The maximum over the middle axis of an array of three axes. NaN wins.
#include <algorithm>
#include <array>
#include <utility>

#include "executor/routine.hpp"
#include "math/lanes.hpp"

namespace logjoint {
namespace {

std::int64_t plan(const Signature& signature) {
  if (signature.inputs.size() != 1 || signature.inputs[0].size() != 3) return kDoesNotFit;
  const Shape shape = signature.inputs[0];
  return shape[1] > 0 && size_of(signature.output) == shape[0] * shape[2] ? 0 : kDoesNotFit;
}

// Its largest lane is the row's largest element.
Lanes largest_by_lane(const double* row, std::int64_t length) {
  if (length < kWidth) {
    const int count = static_cast<int>(length);
    return select(first_lanes(count), Lanes::load(row, count), Lanes(-kInfinity));
  }
  Lanes best = Lanes::load(row), other = Lanes::load(row + length - kWidth);
  std::int64_t i = kWidth;
  for (; i + std::int64_t{2} * kWidth < length; i += std::int64_t{2} * kWidth) {
    best = maximum(best, Lanes::load(row + i));
    other = maximum(other, Lanes::load(row + i + kWidth));
  }
  if (i + kWidth < length) best = maximum(best, Lanes::load(row + i));
  return maximum(best, other);
}

// The larger of each two neighbouring lanes, those of a first.
template <int... kLane>
Lanes larger_neighbours(Lanes a, Lanes b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return maximum(Lanes(__builtin_shufflevector(a.raw, b.raw, (2 * kLane)...)),
                 Lanes(__builtin_shufflevector(a.raw, b.raw, (2 * kLane + 1)...)));
}

// The maxima of up to kWidth rows, which share the work across lanes.
[[gnu::flatten]] Lanes largest_of_rows(const double* first, std::int64_t length, int count) {
  std::array<Lanes, kWidth> rows;
#pragma GCC unroll 8
  for (int k = 0; k < kWidth; ++k)
    rows[k] = k < count ? largest_by_lane(first + k * length, length) : Lanes(0.0);
#pragma GCC unroll 3
  for (std::size_t left = kWidth / 2; left > 0; left /= 2) {
#pragma GCC unroll 4
    for (std::size_t k = 0; k < left; ++k) {
      rows[k] = larger_neighbours(rows[2 * k], rows[2 * k + 1],
                                  std::make_integer_sequence<int, kWidth>{});
    }
  }
  return rows[0];
}

void run(const Signature& signature, const double* const* inputs, double* output, double*) {
  const Shape shape = signature.inputs[0];
  const std::int64_t length = shape[1];
  const std::int64_t inner = shape[2];
  if (inner == 1) {
    for (std::int64_t row = 0; row < shape[0]; row += kWidth) {
      const int count = static_cast<int>(std::min<std::int64_t>(kWidth, shape[0] - row));
      largest_of_rows(inputs[0] + row * length, length, count).store(output + row, count);
    }
    return;
  }
  for (std::int64_t outer = 0; outer < shape[0]; ++outer, output += inner) {
    const double* block = inputs[0] + outer * length * inner;
    for (std::int64_t i = 0; i < inner; i += kWidth) {
      const int count = static_cast<int>(std::min<std::int64_t>(kWidth, inner - i));
      Lanes best(-kInfinity);
      for (std::int64_t k = 0; k < length; ++k) {
        best = maximum(best, Lanes::load(block + k * inner + i, count));
      }
      best.store(output + i, count);
    }
  }
}

}  // namespace

extern constinit const Routine kMax{"max", plan, run};

}  // namespace logjoint
