#include "samplers/metric.hpp"

#include <algorithm>
#include <cmath>

namespace logjoint::samplers {

bool Metric::has_ridge() const {
  constexpr double kRidgeVariance = 25;
  return std::ranges::any_of(axes.variances, [](double v) { return v > kRidgeVariance; });
}

MetricView Metric::prepare() {
  const std::size_t dimension = scale.size();
  const std::size_t rank = axes.variances.size();
  for (std::size_t i = 0; i < dimension; ++i) {
    diagonals_[0][i] = scale[i] * scale[i];
    diagonals_[1][i] = 1 / scale[i];
  }
  scaled_axes_ = Vectors(rank, padded_);
  stretch_.resize(rank);
  shrink_.resize(rank);
  for (std::size_t j = 0; j < rank; ++j) {
    stretch_[j] = axes.variances[j] - 1;
    shrink_[j] = 1 / std::sqrt(axes.variances[j]) - 1;
    for (std::size_t i = 0; i < dimension; ++i) {
      scaled_axes_[j][i] = scale[i] * axes.directions[j * dimension + i];
    }
  }
  MetricView view{.variance = diagonals_[0],
                  .inverse_scale = diagonals_[1],
                  .axes = {scaled_axes_[0], rank},
                  .stretch = stretch_.data(),
                  .shrink = shrink_.data(),
                  .dense = {},
                  .dense_root = {}};
  if (is_dense(rank, dimension)) make_dense(view);
  return view;
}

void Metric::make_dense(MetricView& view) {
  const std::size_t dimension = scale.size();
  squares_ = Vectors(2 * dimension, padded_);
  for (std::size_t row = 0; row < dimension; ++row) {
    double* dense = squares_[row];
    double* root = squares_[dimension + row];
    dense[row] = view.variance[row];
    root[row] = 1;
    for (std::size_t j = 0; j < view.axes.count; ++j) {
      const double* direction = &axes.directions[j * dimension];
      const double stretched = stretch_[j] * scaled_axes_[j][row];
      const double shrunk = shrink_[j] * direction[row];
      for (std::size_t i = 0; i < dimension; ++i) {
        dense[i] += stretched * scaled_axes_[j][i];
        root[i] += shrunk * direction[i];
      }
    }
    for (std::size_t i = 0; i < dimension; ++i) root[i] *= view.inverse_scale[i];
  }
  view.dense = {squares_[0], dimension};
  view.dense_root = {squares_[dimension], dimension};
}

void Metric::transfer(Archive& archive) {
  archive(scale);
  archive.resizing(axes.variances);
  archive.resizing(axes.directions);
  Archive::require(axes.variances.size() <= scale.size() &&
                   axes.directions.size() == axes.variances.size() * scale.size());
}

}  // namespace logjoint::samplers
