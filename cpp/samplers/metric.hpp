// The posterior's shape as NUTS assumes it: a scale for each coordinate, and a few axes along
// which the scaled posterior is wider or narrower than 1.
#pragma once

#include <vector>

#include "samplers/archive.hpp"
#include "samplers/trajectory.hpp"
#include "samplers/vectors.hpp"

namespace logjoint::samplers {

struct Axes {
  std::vector<double> directions;  // orthonormal rows
  std::vector<double> variances;
};

// Past half the dimension, one square matrix is less work than the axes read twice.
inline bool is_dense(std::size_t rank, std::size_t dimension) { return 2 * rank > dimension; }

class Metric {
 public:
  Metric(std::size_t dimension, std::size_t padded)
      : scale(dimension, 1.0), padded_(padded), diagonals_(2, padded) {}

  std::vector<double> scale;
  Axes axes;

  // Whether some axis is far wider than the scales say.
  bool has_ridge() const;
  // Lays the above out for the leapfrog steps. The view holds until the next call.
  MetricView prepare();
  void transfer(Archive& archive);

 private:
  void make_dense(MetricView& view);

  std::size_t padded_;
  Vectors diagonals_, scaled_axes_, squares_;
  std::vector<double> stretch_, shrink_;
};

}  // namespace logjoint::samplers
