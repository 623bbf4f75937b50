// Learns a Metric from warm-up draws and their gradients, by minimising the Fisher divergence
// between the scaled posterior and a standard normal.
#pragma once

#include <span>
#include <vector>

#include "samplers/bends.hpp"
#include "samplers/metric.hpp"
#include "samplers/tuning.hpp"

namespace logjoint::samplers {

enum class MetricKind { automatic, diagonal, low_rank, dense };

class MetricTuning {
 public:
  // `gradient_nanoseconds` is an estimate, never a measurement: a seed must fix the draws.
  MetricTuning(std::size_t dimension, MetricKind kind, double gradient_nanoseconds);

  void add(const Draw& draw, double steps);
  // Fits bends to the draws so far, and from then on takes those as if they had been bent.
  std::vector<Bend> bend();
  // Closes a window. The new metric will serve for about `iterations`.
  void update(Metric& metric, double iterations);
  double step_nanoseconds(std::size_t rank) const;
  void clear();
  void transfer(Archive& archive);

 private:
  void next_window();
  std::vector<const double*> latest(std::size_t count) const;
  std::vector<double> narrowed(std::vector<double> scale, const Metric& before) const;
  Axes fit(std::span<const double> scale, std::size_t last_rank, double budget) const;
  std::size_t best_rank(const std::vector<double>& variances) const;

  std::size_t dimension_, capacity_;
  MetricKind kind_;
  double gradient_nanoseconds_;
  Moments positions_, gradients_;
  // A ring of the latest draws, each a position and its gradient.
  std::vector<double> history_;
  std::size_t added_ = 0;
  double window_steps_ = 0, window_draws_ = 0;
};

}  // namespace logjoint::samplers
