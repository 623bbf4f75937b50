#include "densities/lane_loops.hpp"

#include "densities/list.hpp"
#include "math/lanes.hpp"

namespace logjoint::densities {
namespace {

// Null for a formula without terms. Both give NaN in the lanes that they cannot serve. A slope is
// found in each argument that has an output, and the value follows the slopes.
struct Kernel {
  Lanes (*value)(const Lanes* arguments) = nullptr;
  void (*slopes)(const Lanes* arguments, double* const* outputs, Lanes* found) = nullptr;
};

template <class F>
void slopes_at(const Lanes* arguments, double* const* outputs, Lanes* found) {
  std::array<Gradient<Lanes, F::kArity>, F::kArity> seeded;
  for (int i = 0; i < F::kArity; ++i) {
    seeded[i] = {arguments[i], 0.0};
    if (outputs[i] != nullptr) seeded[i].slope.along[i] = 1.0;
  }
  const auto result = terms_at<F>(seeded.data()).guarded();
  for (int i = 0; i < F::kArity; ++i) found[i] = result.slope.along[i] + result.value * 0.0;
  found[F::kArity] = result.value;
}

template <class F>
constexpr Kernel kernel_of() {
  if constexpr (HasTerms<F, Lanes>) {
    return {[](const Lanes* arguments) { return terms_at<F>(arguments).guarded(); }, slopes_at<F>};
  } else {
    return {};
  }
}

constexpr auto kKernels = []<int... I>(std::integer_sequence<int, I...>) {
  return std::array{kernel_of<typename Listed<I>::Definition>()...};
}(std::make_integer_sequence<int, kFormulaCount>());

// One register of each argument.
struct Block {
  std::array<Lanes, kMaxFormulaArity> arguments;
  std::size_t start;
  int size;

  // Writes a result, having replaced each lane that is not finite by exact(that lane's arguments).
  template <class Exact>
  void store(Lanes result, double* out, int arity, Exact exact) const {
    if (total(result * 0.0) != 0) [[unlikely]] {
      for (int lane = 0; lane < size; ++lane) {
        if (result[lane] * 0.0 == 0) continue;
        std::array<double, kMaxFormulaArity> point{};
        for (int i = 0; i < arity; ++i) point[i] = arguments[i][lane];
        result.raw[lane] = exact(point.data());
      }
    }
    if (size == kWidth) {
      result.store(out + start);
    } else {
      result.store(out + start, size);
    }
  }
};

template <class Visit>
void for_each_block(int arity, const Strided* arguments, std::size_t count, Visit visit) {
  Block block{};
  for (block.start = 0; block.start < count; block.start += kWidth) {
    block.size = count - block.start < kWidth ? static_cast<int>(count - block.start) : kWidth;
    for (int i = 0; i < arity; ++i) {
      const double* data = arguments[i].data;
      if (arguments[i].stride == 0) {
        if (block.start == 0) block.arguments[i] = *data;
      } else if (block.size == kWidth) {
        block.arguments[i] = Lanes::load(data + block.start);
      } else {
        block.arguments[i] = Lanes::load(data + block.start, block.size);
      }
    }
    visit(block);
  }
}

void value(const Job& job, const Strided* arguments, double* out, std::size_t count) {
  const auto kernel = kKernels[job.index].value;
  for_each_block(job.arity, arguments, count, [&](const Block& block) {
    const Lanes result = kernel != nullptr ? kernel(block.arguments.data()) : Lanes(kNaN);
    block.store(result, out, job.arity, job.exact_value);
  });
}

void partials(const Job& job, const Strided* arguments, double* const* out, std::size_t count) {
  const auto kernel = kKernels[job.index].slopes;
  std::array<Lanes, kMaxFormulaArity + 1> found;
  found.fill(kNaN);
  for_each_block(job.arity, arguments, count, [&](const Block& block) {
    if (kernel != nullptr) kernel(block.arguments.data(), out, found.data());
    for (int i = 0; i < job.arity; ++i) {
      if (out[i] == nullptr) continue;
      block.store(found[i], out[i], job.arity,
                  [&](const double* point) { return job.exact_partial(point, i); });
    }
    if (double* values = out[job.arity]) {
      block.store(found[job.arity], values, job.arity, job.exact_value);
    }
  });
}

}  // namespace

LOGJOINT_DEFINE_TABLE(LaneLoops, formula_loops){value, partials};

}  // namespace logjoint::densities
