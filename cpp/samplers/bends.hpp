// Straightens the few coordinates whose posterior is far from symmetric.
//
// The logarithm of a scale that may be near zero has a long tail on one side and a wall on the
// other. The wall forces short steps on the whole posterior, and the tail takes many of them. So
// NUTS moves u, where the coordinate is a hyperbola in u: steep in the tail, and gentle at the
// wall.
#pragma once

#include <span>
#include <vector>

#include "samplers/archive.hpp"
#include "samplers/density.hpp"
#include "samplers/vectors.hpp"

namespace logjoint::samplers {

// x = centre + width * (v + lean * (sqrt(1 + v^2) - 1)), where u = centre + width * v.
struct Bend {
  std::size_t coordinate;
  double centre, width, lean;

  struct Image {
    double x, slope, log_slope_derivative;
  };

  Image at(double u) const;
  double inverse(double x) const;
  // From x to u, for a value and the log density's derivative by it.
  void pull_back(double& value, double& derivative) const;
};

// Each of the `draws` is a position followed by its gradient.
std::vector<Bend> fit_bends(std::span<const double* const> draws, std::size_t dimension);

class BentDensity {
 public:
  BentDensity(Density plain, std::size_t dimension, std::size_t padded_inputs);

  bool is_plain() const { return bends_.empty(); }
  void set(std::vector<Bend> bends);
  // Of the position that NUTS moves. It holds until the bends change.
  Density density();

  // Sets the `position` that stands for these inputs, and leaves one that already does.
  void place(std::span<const double> inputs, double* position);
  // Sets the `point` that a position stands for. Returns what its log density gains by the bends.
  double follow(const double* position);
  std::span<const double> point() const { return {inputs_[0], dimension_}; }

  // With the bent coordinates of the position, whose last bits the point does not fix.
  void transfer(Archive& archive, double* position);

 private:
  static std::int64_t evaluate(std::uint64_t inputs, const double* position, double* gradient,
                               double* log_density, void* self);

  Density plain_;
  std::size_t dimension_;
  std::vector<Bend> bends_;
  std::vector<Bend::Image> images_;
  Vectors inputs_;
};

}  // namespace logjoint::samplers
