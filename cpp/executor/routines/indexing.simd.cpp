// Rows picked by an index that is known only at run time.
#include <algorithm>
#include <cmath>

#include "executor/routine.hpp"
#include "math/lanes.hpp"

namespace logjoint {
namespace {

// The row that an index names, or -1.
std::int64_t row_of(double index, std::int64_t rows) {
  if (!(index >= 0 && index < static_cast<double>(rows))) return -1;
  const auto row = static_cast<std::int64_t>(index);
  return static_cast<double>(row) == index ? row : -1;
}

// Visits each position with the nearest row to its index, up to the last whole register. Gives how
// many that was, or 0 if any index named no row.
template <class Visit>
std::int64_t visit_on_lanes(const double* indices, std::int64_t count, std::int64_t rows,
                            Visit visit) {
  const std::int64_t whole = rows > 0 ? count - count % kWidth : 0;
  const Lanes last(static_cast<double>(rows - 1)), shift(0x1p52);
  Lanes::Mask is_invalid{};
  for (std::int64_t i = 0; i < whole; i += kWidth) {
    const Lanes index = Lanes::load(indices + i);
    const Lanes shifted = max(min(index, last), Lanes(0.0)) + shift;
    is_invalid |= index != shifted - shift;
    const Lanes::Bits nearest = shifted.bits() ^ shift.bits();
#pragma GCC unroll 8
    for (int lane = 0; lane < kWidth; ++lane) visit(i + lane, nearest[lane]);
  }
  return whole > 0 && total(select(is_invalid, Lanes(1.0), Lanes(0.0))) == 0 ? whole : 0;
}

std::int64_t plan_rows(const Signature& signature, bool table_is_input) {
  if (signature.inputs.size() != 2) return kDoesNotFit;
  const Shape table = table_is_input ? signature.inputs[0] : signature.output;
  const Shape picked = table_is_input ? signature.output : signature.inputs[0];
  if (table.empty()) return kDoesNotFit;
  const std::int64_t width = size_of(table.subspan(1));
  if (width == 0) return size_of(picked) == 0 ? 0 : kDoesNotFit;
  const bool fits =
      size_of(picked) % width == 0 && size_of(picked) / width == size_of(signature.inputs[1]);
  return fits ? 0 : kDoesNotFit;
}

void take(const Signature& signature, const double* const* inputs, double* output, double*) {
  const std::int64_t rows = signature.inputs[0][0];
  const std::int64_t width = size_of(signature.inputs[0].subspan(1));
  const std::int64_t count = size_of(signature.inputs[1]);
  const double *const table = inputs[0], *const indices = inputs[1];
  const auto copy = [&](std::int64_t i, std::uint64_t row) { output[i] = table[row]; };
  const std::int64_t done = width == 1 ? visit_on_lanes(indices, count, rows, copy) : 0;
  output += done;
  for (std::int64_t i = done; i < count; ++i, output += width) {
    const std::int64_t row = row_of(indices[i], rows);
    if (row < 0) {
      std::fill_n(output, width, kNaN);
    } else if (width == 1) {
      *output = table[row];
    } else {
      std::copy_n(table + row * width, width, output);
    }
  }
}

void put(const Signature& signature, const double* const* inputs, double* output, double*) {
  const std::int64_t rows = signature.output[0];
  const std::int64_t width = size_of(signature.output.subspan(1));
  const std::int64_t count = size_of(signature.inputs[1]);
  std::fill_n(output, rows * width, 0.0);
  const double *const items = inputs[0], *const indices = inputs[1];
  const auto add = [&](std::int64_t i, std::uint64_t row) { output[row] += items[i]; };
  const std::int64_t done = width == 1 ? visit_on_lanes(indices, count, rows, add) : 0;
  if (width == 1 && done == 0 && count >= kWidth) std::fill_n(output, rows, 0.0);
  for (std::int64_t i = done; i < count; ++i) {
    const std::int64_t row = row_of(indices[i], rows);
    if (row < 0) continue;
    for (std::int64_t k = 0; k < width; ++k) output[row * width + k] += items[i * width + k];
  }
}

}  // namespace

extern constinit const Routine kTake{
    "gather", [](const Signature& signature) { return plan_rows(signature, true); }, take};
extern constinit const Routine kPut{
    "scatter", [](const Signature& signature) { return plan_rows(signature, false); }, put};

}  // namespace logjoint
