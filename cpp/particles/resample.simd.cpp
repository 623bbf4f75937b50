#include "particles/resample.hpp"

#include <algorithm>

#include "math/exp_log.hpp"
#include "math/lanes.hpp"

namespace logjoint {
namespace {

// Calls `visit(position, values, count)` for each register of an array, padding with `padding`.
template <class Visit>
[[gnu::flatten]] void for_each_register(const double* values, std::size_t count, double padding,
                                        Visit visit) {
  std::size_t i = 0;
  for (; i + kWidth <= count; i += kWidth) visit(i, Lanes::load(values + i), kWidth);
  if (const int rest = static_cast<int>(count - i); rest > 0) {
    visit(i, select(first_lanes(rest), Lanes::load(values + i, rest), Lanes(padding)), rest);
  }
}

double largest(const double* values, std::size_t count) {
  // Four at a time, so that no comparison waits for the one before.
  std::array<Lanes, 4> tops{-kInfinity, -kInfinity, -kInfinity, -kInfinity};
  std::size_t i = 0;
  while (i + tops.size() * kWidth <= count) {
#pragma GCC unroll 4
    for (Lanes& top : tops) {
      top = max(Lanes::load(values + i), top);
      i += kWidth;
    }
  }
  Lanes all = max(max(tops[0], tops[1]), max(tops[2], tops[3]));
  for_each_register(values + i, count - i, -kInfinity,
                    [&](std::size_t, Lanes x, int) { all = max(x, all); });
  double top = all[0];
  for (int lane = 1; lane < kWidth; ++lane) top = std::max(top, all[lane]);
  return top;
}

void store(Lanes x, double* to, int lanes) { lanes == kWidth ? x.store(to) : x.store(to, lanes); }

// Each particle marks where its copies start, and a later one takes the place of one with none, so
// nothing branches on the weights. Positions are in fixed point, whose sums are quick and exact.
void mark_starts(double* weights, std::size_t count, double sum, double offset,
                 std::int32_t* starts) {
  const int point = 52 - static_cast<int>(std::bit_width(count));
  const std::uint64_t end = std::uint64_t{count} << point;
  const Lanes scale(static_cast<double>(end) / sum);
  for_each_register(weights, count, 0.0, [&](std::size_t i, Lanes x, int lanes) {
    store(bits_xor(fma(x, scale, Lanes(0x1p52)), Lanes(0x1p52)), weights + i, lanes);
  });
  const auto share = [&](std::size_t i) { return std::bit_cast<std::uint64_t>(weights[i]); };
  std::size_t last = count - 1;
  while (share(last) == 0) --last;
  std::fill_n(starts, count, 0);
  auto position = static_cast<std::uint64_t>(std::ldexp(offset, point));
#pragma GCC unroll 4
  for (std::size_t i = 0; i <= last; position += share(i++)) {
    if (position >= end) break;
    starts[position >> point] = static_cast<std::int32_t>(i);
  }
}

void running_maximum(std::int32_t* values, std::size_t count) {
  using Four = std::int32_t __attribute__((vector_size(16)));
  const auto larger = [](Four a, Four b) { return a > b ? a : b; };
  Four before{};
  std::size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    Four x;
    std::memcpy(&x, values + i, sizeof x);
    x = larger(x, Four{x[0], x[0], x[1], x[2]});
    x = larger(x, Four{x[0], x[1], x[0], x[1]});
    const Four result = larger(x, before);
    std::memcpy(values + i, &result, sizeof result);
    before = larger(before, Four{x[3], x[3], x[3], x[3]});
  }
  for (std::int32_t latest = before[0]; i < count; ++i) {
    values[i] = latest = std::max(latest, values[i]);
  }
}

WeightSummary systematic(const double* log_weights, std::size_t count, double offset,
                         double* weights, std::int32_t* ancestors) {
  const double top = largest(log_weights, count);
  if (!std::isfinite(top)) return {top, 0.0};
  Lanes sums(0.0);
  Lanes squares(0.0);
  for_each_register(log_weights, count, -kInfinity, [&](std::size_t i, Lanes x, int lanes) {
    // NaN gets the floor, where a weight is too small to count and its square is still normal.
    const auto [power, rest] = detail::power_and_rest(max(x - Lanes(top), Lanes(-300.0)), 0);
    const Lanes weight = detail::scaled_exp_near_zero(rest, power);
    sums = sums + weight;
    squares = fma(weight, weight, squares);
    store(weight, weights + i, lanes);
  });
  const double sum = total(sums);
  mark_starts(weights, count, sum, offset, ancestors);
  running_maximum(ancestors, count);
  return {top + std::log(sum / static_cast<double>(count)), sum * sum / total(squares)};
}

}  // namespace

LOGJOINT_DEFINE_TABLE(Resampling, resampling){systematic};

}  // namespace logjoint
