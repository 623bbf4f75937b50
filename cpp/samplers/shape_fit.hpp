// The dense algebra of warm-up: a proposal's shape from draws, and from their gradients.
#pragma once

#include <span>
#include <vector>

#include "samplers/metric.hpp"

namespace logjoint::samplers {

// Axes that minimise the Fisher divergence from a normal distribution, among at most `most`
// directions, those that depart furthest from a variance of 1 first. Each of the `draws` is a
// position followed by its gradient, and is divided by `scale` before the fit.
Axes fit_axes(std::span<const double* const> draws, std::span<const double> scale,
              std::size_t most);

// The scales that suit the draws once the axes of `metric` have been taken out of them.
std::vector<double> scales_beside_axes(std::span<const double* const> draws, const Metric& metric);

// Roughly what fit_axes takes.
double fit_axes_nanoseconds(std::size_t draws, std::size_t dimension, std::size_t most);

// Replaces a symmetric matrix, of which the lower triangle is read, with its Cholesky factor.
// Both are row-major. False if it is not positive definite.
bool factor_covariance(std::span<double> matrix, std::size_t dimension);

}  // namespace logjoint::samplers
