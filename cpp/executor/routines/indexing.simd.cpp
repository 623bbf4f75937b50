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

// How many indices from the first on are known, by a test on lanes, to name a row.
std::int64_t count_valid(const double* indices, std::int64_t count, std::int64_t rows) {
  const std::int64_t whole = count - count % kWidth;
  const Lanes last(static_cast<double>(rows - 1));
  Lanes::Mask is_invalid{};
  for (std::int64_t i = 0; i < whole; i += kWidth) {
    const Lanes index = Lanes::load(indices + i);
    is_invalid |= index != floor(max(min(index, last), Lanes(0.0)));
  }
  return rows > 0 && total(select(is_invalid, Lanes(1.0), Lanes(0.0))) == 0 ? whole : 0;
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
  const std::int64_t valid = width == 1 ? count_valid(indices, count, rows) : 0;
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < valid; ++i) *output++ = table[static_cast<std::int64_t>(indices[i])];
  for (std::int64_t i = valid; i < count; ++i, output += width) {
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
  const std::int64_t valid = width == 1 ? count_valid(indices, count, rows) : 0;
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < valid; ++i)
    output[static_cast<std::int64_t>(indices[i])] += items[i];
  for (std::int64_t i = valid; i < count; ++i) {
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
