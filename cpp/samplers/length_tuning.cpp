#include "samplers/length_tuning.hpp"

#include <algorithm>
#include <cmath>

#include "samplers/tuning.hpp"

namespace logjoint::samplers {
namespace {

constexpr double kFewestDraws = 100;
constexpr double kLargestFactor = 4;
constexpr double kWorthTrying = 1.15;
// A near tie goes to the longer trajectories, whose draws say more each.
constexpr double kGoodEnough = 0.9;

}  // namespace

void LengthTuning::add(const double* position, double steps) {
  const double is_later = count_ > 0 ? 1 : 0;
  const double share = 1 / ++count_;
  for (std::size_t i = 0; i < last_.size(); ++i) {
    const double jump = position[i] - last_[i];
    const double offset = position[i] - mean_[i];
    last_[i] = position[i];
    jumps_[i] += is_later * jump * jump;
    mean_[i] += share * offset;
    squares_[i] += (1 - share) * offset * offset;
  }
  steps_ += steps;
}

double LengthTuning::mobility(std::size_t coordinate) const {
  return jumps_[coordinate] / (2 * squares_[coordinate]);
}

double LengthTuning::slowest_mobility() const {
  return jumps_[slowest_] / (2 * (count_ - 1) * slowest_variance_);
}

// Effective draws of a coordinate that is like an autoregression, for the time that they take.
double LengthTuning::rate(double mobility, double steps) const {
  const double moved = std::min(mobility, 1.0);
  return moved / (2 - moved) / (steps + overhead_);
}

void LengthTuning::begin_trial(std::size_t longest, double step_nanoseconds) {
  for (std::size_t i = 0; i < last_.size(); ++i) {
    if (mobility(i) < mobility(slowest_)) slowest_ = i;
  }
  if (count_ < kFewestDraws || !(mobility(slowest_) < 1)) return;
  slowest_variance_ = squares_[slowest_] / (count_ - 1);
  const double steps = steps_ / count_;
  // Warm-up, storing and diagnostics cost the same however long the trajectories are.
  overhead_ = steps / 2 + draw_nanoseconds(last_.size()) / step_nanoseconds;
  rate_before_ = rate(slowest_mobility(), steps);
  double best = kWorthTrying * rate_before_;
  for (std::size_t points = 4; points <= longest; points *= 2) {
    const double factor = static_cast<double>(points) / (steps + 1);
    if (factor <= 1 || factor > kLargestFactor) continue;
    const double hope =
        rate(slowest_mobility() * std::pow(factor, 1.5), static_cast<double>(points - 1));
    if (hope > best) {
      best = hope;
      shortest_ = points;
    }
  }
  count_ = steps_ = jumps_[slowest_] = 0;
}

void LengthTuning::end_trial() {
  if (shortest_ <= 2) return;
  const double gain = rate(slowest_mobility(), steps_ / count_) / rate_before_;
  if (!(gain > kGoodEnough)) shortest_ = gain > kGoodEnough / 2 ? shortest_ / 2 : 2;
}

void LengthTuning::transfer(Archive& archive) {
  for (std::vector<double>* values : {&last_, &mean_, &squares_, &jumps_}) archive(*values);
  for (double* value : {&count_, &steps_, &slowest_variance_, &rate_before_, &overhead_})
    archive(*value);
  archive.count(slowest_, static_cast<double>(last_.size() - 1));
  archive.count(shortest_);
}

}  // namespace logjoint::samplers
