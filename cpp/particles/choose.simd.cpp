#include "particles/choose.hpp"

#include "math/lanes.hpp"

namespace logjoint {
namespace {

void flag_positive(const double* margins, std::size_t count, bool* __restrict flags) {
  // Blocks of a fixed length, which the compiler puts on lanes.
  constexpr std::size_t kBlock = 32;
  std::size_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (std::size_t k = 0; k < kBlock; ++k) flags[i + k] = margins[i + k] > 0;
  }
  for (; i < count; ++i) flags[i] = margins[i] > 0;
}

void choose_rows(const double* margins, std::size_t count, std::size_t width, const double* first,
                 const double* second, double* out) {
  std::size_t i = 0;
  for (; width == 1 && i + kWidth <= count; i += kWidth) {
    select(Lanes::load(margins + i) > Lanes(0.0), Lanes::load(first + i), Lanes::load(second + i))
        .store(out + i);
  }
  const std::array sources{second, first};  // An index, since a branch could not be predicted.
  for (; i < count; ++i) {
    const double* from = sources[static_cast<std::size_t>(margins[i] > 0)];
    for (std::size_t k = i * width; k < (i + 1) * width; ++k) out[k] = from[k];
  }
}

bool is_all_zero(const double* values, std::size_t count) {
  Lanes seen(0.0);
  std::size_t i = 0;
  for (; i + kWidth <= count; i += kWidth) seen = bits_or(seen, Lanes::load(values + i));
  seen = bits_or(seen, Lanes::load(values + i, static_cast<int>(count - i)));
  return total(abs(seen)) == 0;
}

}  // namespace

LOGJOINT_DEFINE_TABLE(Choosing, choosing){flag_positive, choose_rows, is_all_zero};

}  // namespace logjoint
