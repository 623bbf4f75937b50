// For a standard normal, position + gradient is zero at every draw. So the principal components
// of that sum are the directions in which the scaled posterior is least like one, and they show up
// with far fewer draws than dimensions. Within them, the covariance S that minimises the Fisher
// divergence solves S cov(gradient) S = cov(position).
#include "samplers/shape_fit.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <algorithm>
#include <numeric>

namespace logjoint::samplers {
namespace {

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;
using Eigenpairs = Eigen::SelfAdjointEigenSolver<Matrix>;
using Eigen::Index;

// Beyond this, rounding in one axis would swamp another.
constexpr double kLargestVariance = 1e6;
constexpr double kRidge = 1e-9;

// Scaled and centred, one draw a column.
struct Sample {
  Matrix positions, gradients;

  Sample(std::span<const double* const> draws, std::span<const double> scale)
      : positions(scale.size(), draws.size()), gradients(scale.size(), draws.size()) {
    const Index size = positions.rows();
    const Eigen::Map<const Vector> scales(scale.data(), size);
    for (Index n = 0; n < positions.cols(); ++n) {
      positions.col(n) = Eigen::Map<const Vector>(draws[n], size).cwiseQuotient(scales);
      gradients.col(n) = Eigen::Map<const Vector>(draws[n] + size, size).cwiseProduct(scales);
    }
    for (Matrix* matrix : {&positions, &gradients}) {
      const Vector mean = matrix->rowwise().mean();
      matrix->colwise() -= mean;
    }
  }
};

// Every product goes through here, so that Eigen instantiates one.
Matrix product(const Matrix& a, const Matrix& b) { return a * b; }
Matrix inner(const Matrix& a, const Matrix& b) { return product(a.transpose(), b); }

Matrix covariance(const Matrix& columns) {
  Matrix result = product(columns, columns.transpose()) / static_cast<double>(columns.cols());
  result.diagonal().array() += kRidge;
  return result;
}

// Orthonormal columns that span the largest `most` principal components.
Matrix principal_components(const Matrix& columns, Index most) {
  const bool wide = columns.cols() >= columns.rows();
  const Eigenpairs pairs(wide ? covariance(columns) : inner(columns, columns));
  const Vector& sizes = pairs.eigenvalues();
  const Index count = std::min(most, (sizes.array() > 1e-10 * sizes.maxCoeff()).count());
  Matrix leading = pairs.eigenvectors().rightCols(count);
  if (wide) return leading;
  Matrix basis = product(columns, leading);
  // The Gram matrix loses orthogonality among the smaller components.
  for (Index j = count; j-- > 0;) {
    for (Index k = j + 1; k < count; ++k)
      basis.col(j) -= basis.col(k).dot(basis.col(j)) * basis.col(k);
    basis.col(j).normalize();
  }
  return basis;
}

// The eigenvectors of S. With cov(gradient) = L L', S = L'^-1 sqrt(L' cov(position) L) L^-1.
Matrix fisher_directions(const Matrix& positions, const Matrix& gradients) {
  const Eigen::LLT<Matrix> cholesky(covariance(gradients));
  if (cholesky.info() != Eigen::Success) return {positions.rows(), 0};
  const Matrix lower = cholesky.matrixL();
  const Eigenpairs middle(inner(lower, product(covariance(positions), lower)));
  Matrix half = middle.eigenvectors();
  for (Index j = 0; j < half.cols(); ++j) {
    half.col(j) *= std::pow(std::max(middle.eigenvalues()(j), 1e-30), 0.25);
  }
  cholesky.matrixU().solveInPlace(half);
  return Eigenpairs(product(half, half.transpose())).eigenvectors();
}

// Of most directions, if that is well below 1: a ridge inflates the scales of all that it touches,
// and would otherwise hide among them. From one draw to the next a chain crosses those directions,
// and hardly moves along the ridge.
double usual_variance(const Sample& sample) {
  const Index steps = sample.positions.cols() - 1;
  const auto jumps = [&](const Matrix& each) {
    return (each.rightCols(steps) - each.leftCols(steps)).eval();
  };
  const Matrix moves = jumps(sample.positions), changes = jumps(sample.gradients);
  const double agreement = -moves.cwiseProduct(changes).sum();
  const double variance = agreement / changes.squaredNorm();
  const double share = agreement * variance / moves.squaredNorm();
  return variance > 0 && variance < 0.5 && share > 0.3 ? variance : 1;
}

// Where draws are few for the dimension, some directions stand out by chance. Variances measured
// on other draws than chose the directions are free of that.
bool holds_out(std::size_t draws, std::size_t dimension) { return draws < 12 * dimension; }

}  // namespace

Axes fit_axes(std::span<const double* const> draws, std::span<const double> scale,
              std::size_t most) {
  const bool split = holds_out(draws.size(), scale.size());
  std::vector<const double*> choosing;
  std::vector<const double*> measuring;
  for (std::size_t n = 0; n < draws.size(); ++n) {
    if (!split || n % 3 != 1) choosing.push_back(draws[n]);
    if (!split || n % 3 == 1) measuring.push_back(draws[n]);
  }
  const Sample chosen_on(choosing, scale);
  const Matrix residuals = chosen_on.positions + usual_variance(chosen_on) * chosen_on.gradients;
  if (!std::isfinite(residuals.squaredNorm())) return {};
  const std::size_t count = std::min(most, choosing.size() * 3 / 4);
  Matrix directions;
  if (count >= scale.size()) {
    directions = fisher_directions(chosen_on.positions, chosen_on.gradients);
  } else {
    const Matrix basis = principal_components(residuals, static_cast<Index>(count));
    if (basis.cols() == 0) return {};
    directions = product(basis, fisher_directions(inner(basis, chosen_on.positions),
                                                  inner(basis, chosen_on.gradients)));
  }

  const Sample measured_on(measuring, scale);
  const Vector spread = inner(directions, measured_on.positions).rowwise().norm();
  const Vector variances =
      spread.cwiseQuotient(inner(directions, measured_on.gradients).rowwise().norm());
  std::vector<Index> order(variances.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](Index j) { return !std::isnormal(variances(j)); });
  std::ranges::stable_sort(order, std::greater{},
                           [&](Index j) { return variances(j) + 1 / variances(j); });
  Axes axes;
  for (const Index j : order) {
    axes.variances.push_back(std::clamp(variances(j), 1 / kLargestVariance, kLargestVariance));
    const double* direction = directions.col(j).data();
    axes.directions.insert(axes.directions.end(), direction, direction + scale.size());
  }
  return axes;
}

std::vector<double> scales_beside_axes(std::span<const double* const> draws, const Metric& metric) {
  const Sample sample(draws, metric.scale);
  const Index size = sample.positions.rows();
  const auto rank = static_cast<Index>(metric.axes.variances.size());
  const Matrix directions = Eigen::Map<const Matrix>(metric.axes.directions.data(), size, rank);
  const Vector widths = Eigen::Map<const Vector>(metric.axes.variances.data(), rank).cwiseSqrt();
  const auto spread = [&](const Matrix& columns, const Vector& factors) -> Vector {
    const Matrix along = (factors.array() - 1).matrix().asDiagonal() * inner(directions, columns);
    return (columns + product(directions, along)).rowwise().norm();
  };
  const Vector positions = spread(sample.positions, widths.cwiseInverse());
  const Vector gradients = spread(sample.gradients, widths);
  std::vector<double> scales = metric.scale;
  for (Index i = 0; i < size; ++i) scales[i] *= std::sqrt(positions(i) / gradients(i));
  return scales;
}

double fit_axes_nanoseconds(std::size_t draws, std::size_t dimension, std::size_t most) {
  const auto eigenpairs = [](double size) { return size * size * (40 + size); };
  const auto all = static_cast<double>(draws);
  const double n = holds_out(draws, dimension) ? all * 2 / 3 : all;
  const auto d = static_cast<double>(dimension);
  const double m = std::min({static_cast<double>(most), 0.75 * n, d});
  const double smaller = std::min(n, d);
  const double components = m < d ? 0.2 * n * d * smaller + eigenpairs(smaller) : 0;
  return 3000 + all * d * (10 + m) + components + 3 * eigenpairs(m);
}

bool factor_covariance(std::span<double> matrix, std::size_t dimension) {
  const auto size = static_cast<Index>(dimension);
  Eigen::Map<Matrix> transposed(matrix.data(), size, size);
  const Eigen::LLT<Matrix> cholesky(Matrix(transposed.transpose()));
  if (cholesky.info() != Eigen::Success || !cholesky.matrixLLT().diagonal().allFinite())
    return false;
  transposed = cholesky.matrixU();
  return true;
}

}  // namespace logjoint::samplers
