#include "executor/function.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "executor/kernels.hpp"

namespace logjoint {
namespace {

// For fewer, a wide program would not repay its compilation.
constexpr std::int64_t kFewestForWide = 256;

// The number has only just been stored, and reaches an integer register sooner than a test on
// lanes.
bool is_finite_by_bits(const double& number) {
  return std::bit_cast<std::uint64_t>(number) << 1 < std::bit_cast<std::uint64_t>(kInfinity) << 1;
}

// Sets `check` to a number that is finite if all the results are.
[[gnu::always_inline]] inline bool run_density(const Executable* program, const double* x,
                                               double* gradient, double* value, double* check) {
  auto* input = const_cast<double*>(x);
  if (program == nullptr) return false;
  if (gradient != nullptr) return program->run_on(input, value, gradient, check);
  const bool has_run = program->run_on(input, value);
  *check = *value;
  return has_run;
}

}  // namespace

const Executable* Lazy::build() const noexcept {
  std::unique_ptr<Executable> fresh = build_();
  const Executable* existing = nullptr;
  return built_.compare_exchange_strong(existing, fresh.get()) ? fresh.release() : existing;
}

bool Function::run(std::span<double* const> arrays, Context* context) const noexcept {
  if (context != nullptr) context->mark();
  if (!fast_->run(arrays, context)) return false;
  if (careful_.is_empty()) return true;
  double* const* output = arrays.data() + fast_->input_sizes().size();
  const auto has_nan = [&](std::int64_t size) { return kernels().has_nan(*output++, size); };
  if (std::ranges::none_of(fast_->output_sizes(), has_nan)) return true;
  if (context != nullptr) context->rewind();
  const Executable* careful = careful_.get();
  return careful != nullptr && careful->run(arrays, context);
}

std::int64_t Function::entry(const double* input, double* output, void* function) noexcept {
  const std::array arrays{const_cast<double*>(input), output};
  return static_cast<const Function*>(function)->run(arrays, nullptr) ? kSuccess : kFatal;
}

Density::Density(std::unique_ptr<Executable> fast, Builders builders)
    : fast_(std::move(fast)),
      fast_value_(std::move(builders.fast_value)),
      careful_(std::move(builders.careful)),
      careful_value_(std::move(builders.careful_value)),
      wide_(std::move(builders.wide)),
      wide_value_(std::move(builders.wide_value)) {
  const auto& outputs = fast_->output_sizes();
  if (fast_->input_sizes().size() != 1 || outputs.size() != 3 || outputs[0] != 1 ||
      outputs[2] != 1) {
    throw std::invalid_argument("invalid program: expected the inputs and outputs of a density");
  }
  input_size_ = fast_->input_sizes()[0];
  gradient_size_ = outputs[1];
}

std::int64_t Density::evaluate(const double* x, double* gradient, double* value) const noexcept {
  double check = 0;
  const Executable* program = gradient != nullptr ? fast_.get() : fast_value_.get();
  if (!run_density(program, x, gradient, value, &check)) return kFatal;
  return is_finite_by_bits(check) ? kSuccess : evaluate_carefully(x, gradient, value);
}

bool Density::evaluate_many(const double* x, std::int64_t count, double* gradients,
                            double* values) const noexcept {
  const auto point = [&](std::int64_t row) { return const_cast<double*>(x) + row * input_size_; };
  const auto gradient = [&](std::int64_t row) {
    return gradients != nullptr ? gradients + row * gradient_size_ : nullptr;
  };
  const auto alone = [&](std::int64_t row) {
    return evaluate(point(row), gradient(row), values + row) != kFatal;
  };
  std::int64_t row = 0;
  if (count >= kFewestForWide && !wide_.is_empty()) {
    const Executable* wide = gradients != nullptr ? wide_.get() : wide_value_.get();
    std::array<double, kPointsAtOnce> room{};
    for (; row + kPointsAtOnce <= count; row += kPointsAtOnce) {
      double* checks = gradients != nullptr ? room.data() : values + row;
      if (!run_density(wide, point(row), gradient(row), values + row, checks)) return false;
      if (std::isfinite(std::reduce(checks, checks + kPointsAtOnce))) continue;
      for (std::int64_t k = 0; k < kPointsAtOnce; ++k) {
        if (!std::isfinite(checks[k]) && !alone(row + k)) return false;
      }
    }
  }
  while (row < count && alone(row)) ++row;
  return row == count;
}

[[gnu::noinline]] std::int64_t Density::evaluate_carefully(const double* x, double* gradient,
                                                           double* value) const noexcept {
  double check = 0;
  if (kernels().has_nan(x, input_size_)) {
    *value = kNaN;
  } else {
    const Lazy& program = gradient != nullptr ? careful_ : careful_value_;
    if (!run_density(program.get(), x, gradient, value, &check)) return kFatal;
  }
  if (!(*value > -kInfinity)) {
    *value = -kInfinity;
    if (gradient != nullptr) std::fill_n(gradient, gradient_size_, 0.0);
  }
  const auto is_finite = [](double number) { return std::isfinite(number); };
  const bool is_usable =
      is_finite(*value) &&
      (gradient == nullptr || std::all_of(gradient, gradient + gradient_size_, is_finite));
  return is_usable ? kSuccess : kRejected;
}

std::int64_t Density::entry(std::uint64_t size, const double* x, double* gradient, double* value,
                            void* density) noexcept {
  const auto& self = *static_cast<const Density*>(density);
  if (size != static_cast<std::uint64_t>(self.input_size_)) return kFatal;
  return self.evaluate(x, gradient, value);
}

}  // namespace logjoint
