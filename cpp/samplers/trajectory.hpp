// One transition of multinomial NUTS, on memory that its caller lays out once.
#pragma once

#include <array>
#include <cstddef>

#include "math/level.hpp"
#include "samplers/density.hpp"
#include "samplers/random.hpp"

namespace logjoint::samplers {

inline constexpr int kDeepestTree = 20;

// A matrix as `count` rows, each as long as a padded vector.
struct Rows {
  const double* data = nullptr;
  std::size_t count = 0;
};

// The inverse mass matrix is diag(variance) + axes' diag(stretch) axes, or `dense` if that has
// rows. Momenta are drawn from the same pieces with `shrink`, or as dense_root' times the noise.
struct MetricView {
  const double* variance;
  const double* inverse_scale;
  Rows axes;
  const double* stretch;
  const double* shrink;
  Rows dense, dense_root;
};

struct PhasePoint {
  double* position;
  double* momentum;
};

struct Draw {
  double* position;
  double* gradient;
  double log_density;
};

// Vectors are padded with zeros to whole lanes. A position goes on with the density's fixed inputs,
// which the padding of the other vectors leaves as they are.
struct Trajectory {
  struct End {
    PhasePoint point;
    double* kicked;    // the momentum half a step further on
    double* velocity;  // the inverse mass matrix times `kicked`
  };

  Density density;
  MetricView metric;
  std::size_t padded;
  // A trajectory that turns sooner still goes on to this many points, a power of two.
  std::size_t shortest;
  bool cuts_steps;  // into parts, where they are inaccurate
  Draw current, chosen, candidate;
  double* noise;  // standard normal draws, which become the first momentum
  double* gradient;
  double* start_gradient;  // of a step that is being cut
  PhasePoint probe;        // where the step back from it goes
  double* scratch;
  double* coefficients;
  std::array<End, 2> ends;
  // The ends of the subtrees that are still to be joined, by the level at which they will be.
  std::array<PhasePoint, kDeepestTree> firsts, lasts;
};

struct Transition {
  double steps;  // every gradient, also of the steps that were tried and given up
  double points, acceptance, symmetric_acceptance, energy, energy_error, worst_energy_error;
  int depth;
  bool moved, diverged, has_cut;
};

struct TrajectoryKernels {
  std::size_t width;
  // Replaces trajectory.current with the next draw.
  Transition (*transition)(Trajectory& trajectory, double step_size, int max_depth,
                           const Random& random, Watch& watch);
};

LOGJOINT_DECLARE_TABLE(TrajectoryKernels, trajectory_kernels)

}  // namespace logjoint::samplers
