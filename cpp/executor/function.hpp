// A compiled function: a fast program, and a careful one for where that gives no answer.
#pragma once

#include <functional>

#include "executor/executable.hpp"

namespace logjoint {

// An executable that is built when it is first needed.
class Lazy {
 public:
  // Gives null on failure. Several threads may call it at once; one result is kept.
  using Build = std::function<std::unique_ptr<Executable>()>;

  explicit Lazy(Build build) : build_(std::move(build)) {}
  ~Lazy() { delete built_.load(); }
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;

  bool is_empty() const { return !build_; }
  const Executable* get() const noexcept {
    const Executable* built = built_.load(std::memory_order_acquire);
    return built != nullptr ? built : build();
  }

 private:
  const Executable* build() const noexcept;

  Build build_;
  mutable std::atomic<const Executable*> built_ = nullptr;
};

// Statuses of the C entry points.
inline constexpr std::int64_t kSuccess = 0, kRejected = 1, kFatal = -1;

class Function {
 public:
  // The careful executable, if there is one, must have the same inputs and outputs.
  Function(std::unique_ptr<Executable> fast, Lazy::Build careful)
      : fast_(std::move(fast)), careful_(std::move(careful)) {}

  const Executable& fast() const { return *fast_; }
  bool run(std::span<double* const> arrays, Context* context) const noexcept;

  // For a function of one input and one output.
  static std::int64_t entry(const double* input, double* output, void* function) noexcept;

 private:
  std::unique_ptr<Executable> fast_;
  Lazy careful_;
};

// Its programs take the flat vector and give the value, the gradient, and a number that is finite
// only if both of those are. A wide program does so for `kPointsAtOnce` vectors, one after another.
class Density {
 public:
  static constexpr std::int64_t kPointsAtOnce = 64;

  struct Builders {
    Lazy::Build fast_value, careful, careful_value, wide, wide_value;
  };
  Density(std::unique_ptr<Executable> fast, Builders builders);

  const Executable& fast() const { return *fast_; }
  std::int64_t input_size() const { return input_size_; }
  std::int64_t gradient_size() const { return gradient_size_; }

  // With no gradient, the value alone. An invalid point has the value -inf and a gradient of zeros.
  std::int64_t evaluate(const double* x, double* gradient, double* value) const noexcept;
  // The same for points that lie one after another. False on a failure that must end the run.
  bool evaluate_many(const double* x, std::int64_t count, double* gradients,
                     double* values) const noexcept;

  static std::int64_t entry(std::uint64_t size, const double* x, double* gradient, double* value,
                            void* density) noexcept;

 private:
  std::int64_t evaluate_carefully(const double* x, double* gradient, double* value) const noexcept;

  std::unique_ptr<Executable> fast_;
  std::int64_t input_size_, gradient_size_;
  Lazy fast_value_, careful_, careful_value_, wide_, wide_value_;
};

}  // namespace logjoint
