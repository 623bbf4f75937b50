#pragma once

#include <array>

#include "executor/aligned.hpp"

namespace logjoint {

// Room for one call's doubles. An aligned allocation is slow beside the work on so few as fit here.
class Scratch {
 public:
  explicit Scratch(std::size_t count)  // NOLINT(*-member-init)
      : heap_(count > kMostOnStack ? allocate_aligned(static_cast<std::int64_t>(count)) : nullptr) {
  }
  double* data() { return heap_ ? heap_.get() : stack_.data(); }

 private:
  static constexpr std::size_t kMostOnStack = 2048;
  alignas(64) std::array<double, kMostOnStack> stack_;
  AlignedDoubles heap_;
};

}  // namespace logjoint
