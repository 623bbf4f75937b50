// A metric on lanes: from noise to a momentum, and from a momentum to a velocity.
#pragma once

#include <array>
#include <utility>

#include "math/lanes.hpp"
#include "samplers/trajectory.hpp"

namespace logjoint::samplers {

inline Lanes at(const double* vector, std::size_t i) { return Lanes::load(vector + i); }

// out[j] = weights[j] * dot(row j, vector), for kRows rows at once.
template <int kRows>
void project_block(const double* rows, std::size_t padded, const double* vector,
                   const double* weights, double* out) {
  std::array<Lanes, kRows> sums;
  sums.fill(0.0);
  for (std::size_t i = 0; i < padded; i += kWidth) {
#pragma GCC unroll 8
    for (int j = 0; j < kRows; ++j) sums[j] = fma(at(rows + j * padded, i), at(vector, i), sums[j]);
  }
#pragma GCC unroll 8
  for (int j = 0; j < kRows; ++j) out[j] = weights[j] * total(sums[j]);
}

inline void project(Rows rows, std::size_t padded, const double* vector, const double* weights,
                    double* out) {
  std::size_t j = 0;
  const auto blocks = [&]<int kRows>() {
    for (; j + kRows <= rows.count; j += kRows) {
      project_block<kRows>(rows.data + j * padded, padded, vector, weights + j, out + j);
    }
  };
  blocks.operator()<8>();
  blocks.operator()<4>();
  blocks.operator()<2>();
  blocks.operator()<1>();
}

template <int kVectors>
void combine_block(Rows rows, std::size_t padded, const double* weights, double* out) {
  std::array<Lanes, kVectors> sums;
  sums.fill(0.0);
  for (std::size_t j = 0; j < rows.count; ++j) {
    const double* row = rows.data + j * padded;
#pragma GCC unroll 8
    for (std::size_t v = 0; v < kVectors; ++v)
      sums[v] = fma(at(row, v * kWidth), weights[j], sums[v]);
  }
#pragma GCC unroll 8
  for (std::size_t v = 0; v < kVectors; ++v) sums[v].store(out + v * kWidth);
}

// out = the sum of weights[j] * row j
inline void combine(Rows rows, std::size_t padded, const double* weights, double* out) {
  std::size_t i = 0;
  const auto blocks = [&]<std::size_t kVectors>() {
    for (; i + kVectors * kWidth <= padded; i += kVectors * kWidth) {
      combine_block<kVectors>({rows.data + i, rows.count}, padded, weights, out + i);
    }
  };
  blocks.operator()<8>();
  blocks.operator()<4>();
  blocks.operator()<3>();
  blocks.operator()<2>();
  blocks.operator()<1>();
}

inline void apply_metric(const Trajectory& t, const double* momentum, double* velocity) {
  const MetricView& metric = t.metric;
  if (metric.dense.count > 0) {
    combine(metric.dense, t.padded, momentum, velocity);
    return;
  }
  project(metric.axes, t.padded, momentum, metric.stretch, t.coefficients);
  combine(metric.axes, t.padded, t.coefficients, velocity);
  for (std::size_t i = 0, n = t.padded; i < n; i += kWidth) {
    fma(at(metric.variance, i), at(momentum, i), at(velocity, i)).store(velocity + i);
  }
}

// Turns the noise into a momentum, and returns its kinetic energy.
inline double draw_momentum(Trajectory& t) {
  const MetricView metric = t.metric;
  const std::size_t n = t.padded;
  double* noise = t.noise;
  Lanes squares = 0.0;
  for (std::size_t i = 0; i < n; i += kWidth) squares = fma(at(noise, i), at(noise, i), squares);
  if (metric.dense.count > 0) {
    combine(metric.dense_root, n, noise, t.scratch);
    std::swap(t.noise, t.scratch);
    return 0.5 * total(squares);
  }
  for (std::size_t i = 0; i < n; i += kWidth) {
    (at(noise, i) * at(metric.inverse_scale, i)).store(noise + i);
  }
  if (metric.axes.count > 0) {
    project(metric.axes, n, noise, metric.shrink, t.coefficients);
    combine(metric.axes, n, t.coefficients, t.scratch);
    for (std::size_t i = 0; i < n; i += kWidth) {
      const Lanes inverse = at(metric.inverse_scale, i);
      fma(at(t.scratch, i) * inverse, inverse, at(noise, i)).store(noise + i);
    }
  }
  return 0.5 * total(squares);
}

}  // namespace logjoint::samplers
