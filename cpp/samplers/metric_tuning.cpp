#include "samplers/metric_tuning.hpp"

#include <algorithm>
#include <cmath>

#include "samplers/shape_fit.hpp"

namespace logjoint::samplers {
namespace {

constexpr std::size_t kFewestDraws = 9;
constexpr std::size_t kMostDraws = 512;
constexpr std::size_t kHistoryElements = 1 << 20;
// Of the time that the metric will serve for, the share that fitting its axes may take.
constexpr double kFittingShare = 0.1;
// Of sd(position) sd(gradient), which is 1 for independent normals.
constexpr double kGreatMisfit = 3;
constexpr double kLargestScale = 1e75;
constexpr std::size_t kNarrowingDraws = 128;
constexpr double kClearlyNarrower = 0.88;

std::size_t history_capacity(std::size_t dimension, MetricKind kind) {
  if (kind == MetricKind::diagonal || dimension < 2) return 0;
  if (kind == MetricKind::dense) return std::max(kMostDraws, 4 * dimension);
  const std::size_t capacity = std::min(kMostDraws, kHistoryElements / dimension);
  if (kind == MetricKind::low_rank) return std::max<std::size_t>(capacity, 48);
  return capacity < kFewestDraws ? 0 : capacity;
}

}  // namespace

MetricTuning::MetricTuning(std::size_t dimension, MetricKind kind, double gradient_nanoseconds)
    : dimension_(dimension),
      capacity_(history_capacity(dimension, kind)),
      kind_(kind),
      gradient_nanoseconds_(gradient_nanoseconds),
      positions_(dimension),
      gradients_(dimension) {}

void MetricTuning::add(const Draw& draw, double steps) {
  positions_.add(draw.position);
  gradients_.add(draw.gradient);
  window_steps_ += steps;
  window_draws_ += 1;
  if (capacity_ == 0) return;
  const std::size_t start = added_++ % capacity_ * 2 * dimension_;
  history_.resize(std::max(history_.size(), start + 2 * dimension_));
  std::copy_n(draw.position, dimension_, &history_[start]);
  std::copy_n(draw.gradient, dimension_, &history_[start + dimension_]);
}

std::vector<Bend> MetricTuning::bend() {
  if (kind_ != MetricKind::automatic) return {};
  std::vector<Bend> bends = fit_bends(latest(std::min(added_ * 3 / 4, capacity_)), dimension_);
  if (bends.empty()) return bends;
  for (std::size_t start = 0; start < history_.size(); start += 2 * dimension_) {
    for (const Bend& each : bends) {
      const std::size_t at = start + each.coordinate;
      each.pull_back(history_[at], history_[at + dimension_]);
    }
  }
  std::size_t left = std::min({positions_.count(), added_, capacity_});
  positions_.clear();
  gradients_.clear();
  for (const double* draw : latest(left)) {
    if (static_cast<double>(left--) == window_draws_) next_window();
    positions_.add(draw);
    gradients_.add(draw + dimension_);
  }
  return bends;
}

void MetricTuning::update(Metric& metric, double iterations) {
  std::vector<double> alone = metric.scale;
  double misfit = 0;
  for (std::size_t i = 0; i < dimension_; ++i) {
    const double spread = positions_.squares()[i];
    const double force = gradients_.squares()[i];
    // A gradient that has not varied, as on a flat or linear stretch, says nothing of the scale.
    const double variance =
        force > 0 ? std::sqrt(spread / force) : spread / static_cast<double>(positions_.count());
    misfit += std::sqrt(spread * force) / static_cast<double>(positions_.count() * dimension_);
    if (std::isnormal(variance)) {
      alone[i] = std::clamp(std::sqrt(variance), 1 / kLargestScale, kLargestScale);
    }
  }
  const std::size_t rank = metric.axes.variances.size();
  const double stepping = window_steps_ / std::max(window_draws_, 1.0) * step_nanoseconds(rank);
  // Where scales alone are far from enough, axes may make each draw worth more, not just cheaper.
  const double keeping = misfit > kGreatMisfit ? draw_nanoseconds(dimension_) : 0;
  const double serving = iterations * (stepping + keeping);
  const double budget = kind_ == MetricKind::automatic ? kFittingShare * serving : kInfinity;
  metric.scale = narrowed(alone, metric);
  metric.axes = fit(metric.scale, rank, budget);
  if (metric.axes.variances.empty()) metric.scale = alone;
  next_window();
  window_steps_ = window_draws_ = 0;
}

void MetricTuning::next_window() {
  positions_.next_window();
  gradients_.next_window();
}

std::vector<const double*> MetricTuning::latest(std::size_t count) const {
  std::vector<const double*> draws;
  for (std::size_t n = added_ - count; n < added_; ++n) {
    draws.push_back(&history_[n % capacity_ * 2 * dimension_]);
  }
  return draws;
}

// A ridge inflates the scale of every coordinate on it. All the other directions among those
// then look narrow, and are far too many for axes of their own.
std::vector<double> MetricTuning::narrowed(std::vector<double> scale, const Metric& before) const {
  const std::size_t count = std::min({positions_.count(), added_, capacity_, kNarrowingDraws});
  if (count < kFewestDraws || !before.has_ridge() ||
      is_dense(before.axes.variances.size(), dimension_)) {
    return scale;
  }
  const std::vector<double> beside = scales_beside_axes(latest(count), before);
  for (std::size_t i = 0; i < dimension_; ++i) {
    if (beside[i] < kClearlyNarrower * scale[i]) scale[i] = std::max(beside[i], 1 / kLargestScale);
  }
  return scale;
}

Axes MetricTuning::fit(std::span<const double> scale, std::size_t last_rank, double budget) const {
  std::size_t count = std::min({positions_.count(), added_, capacity_});
  std::size_t most = kind_ == MetricKind::low_rank ? 64 : dimension_;
  // Axes that are in use made the steps cheap, so they are fitted again whatever the budget.
  const std::size_t fewest = std::max(kFewestDraws, 4 * last_rank);
  while (fit_axes_nanoseconds(count, dimension_, most) > budget) {
    if (count <= fewest && last_rank == 0) return {};
    if (count <= fewest) break;
    most = std::max(last_rank, std::min(most, count / 4));
    count = std::max(fewest, count * 7 / 8);
  }
  if (count < kFewestDraws) return {};
  Axes axes = fit_axes(latest(count), scale, most);
  axes.variances.resize(best_rank(axes.variances));
  axes.directions.resize(axes.variances.size() * dimension_);
  return axes;
}

double MetricTuning::step_nanoseconds(std::size_t rank) const {
  const auto size = static_cast<double>(dimension_);
  const auto rows = static_cast<double>(std::min(2 * rank, dimension_));
  return gradient_nanoseconds_ + 30 + size + (rank > 0 ? 15 + rows * (1 + 0.08 * size) : 0);
}

// A trajectory must cross the widest direction that is left, in steps whose length goes as the
// sum of the frequencies' fourth powers to the -1/4. Picks the rank at which that takes least time.
std::size_t MetricTuning::best_rank(const std::vector<double>& variances) const {
  if (kind_ == MetricKind::dense) return variances.size();
  if (kind_ == MetricKind::low_rank) {
    return std::ranges::count_if(variances, [](double v) { return v > 2 || v < 0.5; });
  }
  std::size_t best = 0;
  double least = kInfinity;
  double widest = 1;
  auto stiffness = static_cast<double>(dimension_);
  for (std::size_t rank = variances.size() + 1; rank-- > 0;) {
    if (rank < variances.size()) {
      widest = std::max(widest, variances[rank]);
      stiffness += 1 / (variances[rank] * variances[rank]) - 1;
    }
    // The variances are noisy, so an axis has to earn a little more than it costs.
    const double doubt = 1 + (rank > 0 ? 0.1 : 0) + 0.002 * static_cast<double>(rank);
    const double time = std::sqrt(widest * std::sqrt(stiffness)) * step_nanoseconds(rank) * doubt;
    if (time <= least) {
      least = time;
      best = rank;
    }
  }
  return best;
}

void MetricTuning::clear() {
  positions_.clear();
  gradients_.clear();
  history_ = std::vector<double>();
  added_ = 0;
  window_steps_ = window_draws_ = 0;
}

void MetricTuning::transfer(Archive& archive) {
  positions_.transfer(archive);
  gradients_.transfer(archive);
  archive.resizing(history_);
  archive.count(added_);
  Archive::require(history_.size() == std::min(added_, capacity_) * 2 * dimension_);
  archive(window_steps_);
  archive(window_draws_);
}

}  // namespace logjoint::samplers
