// Each particle's choice between two values, and whether any has raised a flag.
#pragma once

#include <cstddef>

#include "math/level.hpp"

namespace logjoint {

struct Choosing {
  void (*flag_positive)(const double* margins, std::size_t count, bool* flags);
  // Rows of `first` where the margin is positive, and of `second` elsewhere.
  void (*choose_rows)(const double* margins, std::size_t count, std::size_t width,
                      const double* first, const double* second, double* out);
  bool (*is_all_zero)(const double* values, std::size_t count);
};

LOGJOINT_DECLARE_TABLE(Choosing, choosing)

}  // namespace logjoint
