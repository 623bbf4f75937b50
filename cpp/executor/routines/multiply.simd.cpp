// Matrix products and transposes, in tiles that stay in registers.
#include <utility>

#include "executor/routines/dense.hpp"

namespace logjoint {
namespace dense {
namespace {

// 4 x 3 sums, 3 chunks of b and one element of a fill sixteen registers.
constexpr Index kTileRows = 4;
constexpr Index kPanelWidth = Index{3} * kWidth;
constexpr Index kPanelDepth = 3072 / kPanelWidth;  // a panel of b stays in the first cache
constexpr Index kBandRows = 128;                   // and a band of a in the second

template <class T>
T updated(T old, T product, Update update) {
  return update == Update::assign ? product : update == Update::add ? old + product : old - product;
}

// With kRagged, only `last` lanes of the last chunk exist.
template <int kRows, int kChunks, bool kRagged>
[[gnu::always_inline]] inline void multiply_tile(Rows c, const Source& a, const Source& b,
                                                 Index depth, int last, Update update) {
  std::array<std::array<Lanes, kChunks>, kRows> sums;
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kChunks; ++i) sums[i / kChunks][i % kChunks] = Lanes(0.0);
  for (Index k = 0; k < depth; ++k) {
    std::array<Lanes, kChunks> right;
#pragma GCC unroll 3
    for (Index j = 0; j < kChunks; ++j) {
      const double* from = b.data + k * b.down + j * kWidth;
      right[j] = kRagged && j == kChunks - 1 ? Lanes::load(from, last) : Lanes::load(from);
    }
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Lanes left(a(i, k));
#pragma GCC unroll 3
      for (int j = 0; j < kChunks; ++j) sums[i][j] = fma(left, right[j], sums[i][j]);
    }
  }
  const Lanes sign(update == Update::subtract ? -1.0 : 1.0);
#pragma GCC unroll 12
  for (Index k = 0; k < Index{kRows} * kChunks; ++k) {
    double* to = c[k / kChunks] + k % kChunks * kWidth;
    const bool partial = kRagged && k % kChunks == kChunks - 1;
    Lanes sum = sums[k / kChunks][k % kChunks];
    if (update != Update::assign) {
      sum = fma(sign, sum, partial ? Lanes::load(to, last) : Lanes::load(to));
    }
    partial ? sum.store(to, last) : sum.store(to);
  }
}

template <int kChunks, bool kRagged>
void multiply_panel(Rows c, const Source& a, const Source& b, Index m, Index depth, int last,
                    Update update) {
  Index row = 0;
  // Eight sums keep the multipliers busy.
  for (; kChunks == 1 && row + 8 <= m; row += 8)
    multiply_tile<8, 1, kRagged>(c.from(row, 0), a.from(row, 0), b, depth, last, update);
  for (; row + kTileRows <= m; row += kTileRows) {
    multiply_tile<kTileRows, kChunks, kRagged>(c.from(row, 0), a.from(row, 0), b, depth, last,
                                               update);
  }
  for (; row < m; ++row) {
    multiply_tile<1, kChunks, kRagged>(c.from(row, 0), a.from(row, 0), b, depth, last, update);
  }
}

// By whether the last chunk is ragged, and by the number of chunks.
constexpr std::array kPanels{
    std::array{multiply_panel<1, false>, multiply_panel<2, false>, multiply_panel<3, false>},
    std::array{multiply_panel<1, true>, multiply_panel<2, true>, multiply_panel<3, true>}};

template <int kRows>
void dot_rows(Rows c, const Source& a, const double* vector, Index depth, Update update) {
  std::array<Lanes, kRows> sums;
  const Index whole = round_down(depth);
  const int last = static_cast<int>(depth - whole);
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    sums[i] = Lanes::load(a.data + i * a.down + whole, last) * Lanes::load(vector + whole, last);
  }
  for (Index k = 0; k < whole; k += kWidth) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      sums[i] = fma(Lanes::load(a.data + i * a.down + k), Lanes::load(vector + k), sums[i]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) *c[i] = updated(*c[i], total(sums[i]), update);
}

void multiply_vector(Rows c, const Source& a, const double* vector, Index m, Index depth,
                     Update update) {
  Index row = 0;
  for (; row + 8 <= m; row += 8) dot_rows<8>(c.from(row, 0), a.from(row, 0), vector, depth, update);
  for (; row + 4 <= m; row += 4) dot_rows<4>(c.from(row, 0), a.from(row, 0), vector, depth, update);
  for (; row < m; ++row) dot_rows<1>(c.from(row, 0), a.from(row, 0), vector, depth, update);
}

template <int kRows>
void add_rows(double* c, const Source& a, const Source& b, Index n, double sign) {
  std::array<Lanes, kRows> weights;
  for (int i = 0; i < kRows; ++i) weights[i] = sign * a(0, i);
  const double* const rows = b.data;
  const Index down = b.down, whole = round_down(n);
  const auto add = [&](Index column, auto... count) {
    Lanes sum = Lanes::load(c + column, count...);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i)
      sum = fma(weights[i], Lanes::load(rows + i * down + column, count...), sum);
    sum.store(c + column, count...);
  };
  for (Index column = 0; column < whole; column += kWidth) add(column);
  if (whole < n) add(whole, static_cast<int>(n - whole));
}

// The last rows come first: if b has just been multiplied the other way, those are in the cache.
void combine_rows(double* c, const Source& a, const Source& b, Index n, Index k, Update update) {
  if (update == Update::assign) std::fill_n(c, n, 0.0);
  const double sign = update == Update::subtract ? -1.0 : 1.0;
  for (; k >= 8; k -= 8) add_rows<8>(c, a.from(0, k - 8), b.from(k - 8, 0), n, sign);
  for (; k >= 4; k -= 4) add_rows<4>(c, a.from(0, k - 4), b.from(k - 4, 0), n, sign);
  for (; k > 0; --k) add_rows<1>(c, a.from(0, k - 1), b.from(k - 1, 0), n, sign);
}

void multiply_band(Rows c, const Source& a, const Source& b, Index m, Index n, Index depth,
                   Update update) {
  alignas(64) std::array<double, kPanelWidth * kPanelDepth> buffer;
  const Rows packed{buffer.data(), kPanelWidth};
  for (Index column = 0, width = 0; column < n; column += width) {
    // The last four chunks go as two and two.
    const Index left = n - column;
    width = round_up(left) == Index{4} * kWidth ? Index{2} * kWidth : std::min(kPanelWidth, left);
    Source panel = b.from(0, column);
    if (b.across != 1) {
      transpose(packed, panel.transposed(), width, depth);
      panel = packed.source();
    } else if (m > 2 * kTileRows && depth * b.down > kPanelWidth * kPanelDepth) {
      copy(packed, panel, depth, width);
      panel = packed.source();
    }
    const int last = static_cast<int>(width % kWidth);
    kPanels[last != 0][(width - 1) / kWidth](c.from(0, column), a, panel, m, depth, last, update);
  }
}

// One stage of a transpose: rows that are kSpan apart swap their off-diagonal runs of kSpan lanes.
template <int kSpan, int... kLane>
void swap_runs(std::array<Lanes, kWidth>& rows, std::integer_sequence<int, kLane...> lanes) {
#pragma GCC unroll 8
  for (int row = 0; row < kWidth; ++row) {
    if ((row & kSpan) != 0) continue;
    const Lanes::Doubles a = rows[row].raw, b = rows[row + kSpan].raw;
    rows[row].raw =
        __builtin_shufflevector(a, b, (kLane & kSpan) ? kWidth + kLane - kSpan : kLane...);
    rows[row + kSpan].raw =
        __builtin_shufflevector(a, b, (kLane & kSpan) ? kWidth + kLane : kLane + kSpan...);
  }
  if constexpr (2 * kSpan < kWidth) swap_runs<2 * kSpan>(rows, lanes);
}

}  // namespace

[[gnu::flatten]] void transpose(Rows to, const Source& from, Index rows, Index columns) {
  if (rows < kWidth || columns < kWidth) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) to[j][i] = from(i, j);
    }
    return;
  }
  // The last block each way overlaps the one before it.
  for (Index row = 0; row < rows; row += kWidth) {
    for (Index column = 0; column < columns; column += kWidth) {
      const Index i = std::min(row, rows - kWidth), j = std::min(column, columns - kWidth);
      std::array<Lanes, kWidth> block;
#pragma GCC unroll 8
      for (int k = 0; k < kWidth; ++k) block[k] = Lanes::load(from.data + (i + k) * from.down + j);
      swap_runs<1>(block, std::make_integer_sequence<int, kWidth>{});
#pragma GCC unroll 8
      for (int k = 0; k < kWidth; ++k) block[k].store(to[j + k] + i);
    }
  }
}

void multiply(Rows c, const Source& a, const Source& b, Index m, Index n, Index k, Update update) {
  if (k == 0) {
    for (Index row = 0; update == Update::assign && row < m; ++row) std::fill_n(c[row], n, 0.0);
    return;
  }
  if (n == 1 && b.down == 1 && a.across == 1) return multiply_vector(c, a, b.data, m, k, update);
  if (m == 1 && a.across == 1 && b.down == 1 && n > 1) {
    return multiply_vector({c.data, 1}, b.transposed(), a.data, n, k, update);
  }
  if (n == 1 && c.step == 1 && a.down == 1 && m > 1) {
    return multiply({c.data, m}, b.transposed(), a.transposed(), 1, m, k, update);
  }
  if (m == 1 && b.across == 1 && n > 4 * kPanelWidth)
    return combine_rows(c.data, a, b, n, k, update);
  for (Index row = 0; row < m; row += kBandRows) {
    for (Index start = 0; start < k; start += kPanelDepth) {
      multiply_band(c.from(row, 0), a.from(row, start), b.from(start, 0),
                    std::min(kBandRows, m - row), n, std::min(kPanelDepth, k - start),
                    start > 0 && update == Update::assign ? Update::add : update);
    }
  }
}

}  // namespace dense

namespace {

using dense::Index;
using dense::Stack;

// The options, if there are any, say whether each input is stored transposed.
bool is_transposed(const Signature& signature, std::size_t input) {
  return !signature.options.empty() && signature.options[input] != 0;
}

Stack operand(const Signature& signature, std::size_t input) {
  Stack stack(signature.inputs[input]);
  if (is_transposed(signature, input)) std::swap(stack.rows, stack.columns);
  return stack;
}

Index plan_matmul(const Signature& signature) {
  const std::size_t options = signature.options.size();
  if (signature.inputs.size() != 2 || (options != 0 && options != 2)) return kDoesNotFit;
  const Stack a = operand(signature, 0), b = operand(signature, 1), c(signature.output);
  return a.is(c, c.rows, b.rows) && b.is(c, a.columns, c.columns) ? 0 : kDoesNotFit;
}

void run_matmul(const Signature& signature, const double* const* inputs, double* output, double*) {
  const Stack a = operand(signature, 0), b = operand(signature, 1), c(signature.output);
  const auto source = [&](std::size_t input, const Stack& stack, Index item) {
    const double* data = inputs[input] + item * stack.each();
    return is_transposed(signature, input) ? dense::Source{data, 1, stack.rows}
                                           : dense::Source{data, stack.columns};
  };
  for (Index item = 0; item < c.count; ++item) {
    dense::multiply({output + item * c.each(), c.columns}, source(0, a, item), source(1, b, item),
                    c.rows, c.columns, a.columns, dense::Update::assign);
  }
}

}  // namespace

extern constinit const Routine kMatmul{"matmul", plan_matmul, run_matmul};

}  // namespace logjoint
