#include "samplers/mirror.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace logjoint::samplers {
namespace {

// Each try evaluates the whole density, so among many angles only some get one.
constexpr std::size_t kMostTries = 16;
// The logit of an angle that is about a quarter turn from the cut.
constexpr double kNearTheCut = 1.1;

class Mirror final : public Kernel {
 public:
  Mirror(Density density, std::size_t angles)
      : density_(density), angles_(angles), point_(density.inputs) {}

  void place(std::span<const double> inputs, Watch& /*watch*/) override {
    std::ranges::copy(inputs, point_.begin());
  }

  void step(std::size_t /*iteration*/, const Random& random, Watch& watch,
            double* /*stats*/) override {
    std::optional<double> height;
    for (std::size_t k = 0; k < std::min(angles_, kMostTries); ++k) {
      double& logit = point_[angles_ > kMostTries ? random.bits() % angles_ : k];
      if (std::abs(logit) < kNearTheCut) continue;
      const double before = height ? *height : density_(point_.data(), nullptr, watch);
      logit = -logit;
      const double after = density_(point_.data(), nullptr, watch);
      const bool accepts = std::log(random.uniform()) < after - before;
      height = accepts ? after : before;
      if (!accepts) logit = -logit;
    }
  }

  void forget(std::size_t /*iteration*/) override {}
  void transfer(Archive& /*archive*/) override {}
  std::span<const double> position() const override { return std::span(point_).first(angles_); }
  std::size_t inputs() const override { return point_.size(); }
  std::vector<std::string_view> statistics() const override { return {}; }

 private:
  Density density_;
  std::size_t angles_;
  std::vector<double> point_;
};

}  // namespace

std::unique_ptr<Kernel> make_mirror(Density density, std::size_t angles) {
  density.require_inputs(angles);
  return std::make_unique<Mirror>(density, angles);
}

}  // namespace logjoint::samplers
