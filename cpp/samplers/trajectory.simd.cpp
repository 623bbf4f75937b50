// Multinomial NUTS without recursion, allocation or logarithms.
//
// Each leapfrog step writes its point straight into the slot where later U-turn checks will look
// for it, and applies the metric once. Weights are kept as exp(energy lost), not as logs.
#include "samplers/trajectory.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "samplers/leapfrog.hpp"

namespace logjoint::samplers {
namespace {

constexpr double kDivergence = 1000;
// A fall in energy this large happens only on the way in from a far start. It must not overflow.
constexpr double kLargestLogWeight = 600;

// Whether a span of the trajectory has begun to close on itself at either end.
struct Span {
  Lanes start = 0.0, end = 0.0;

  void add(PhasePoint from, PhasePoint to, std::size_t i) {
    const Lanes travelled = at(to.position, i) - at(from.position, i);
    start = fma(travelled, at(from.momentum, i), start);
    end = fma(travelled, at(to.momentum, i), end);
  }
  double progress(double step) const { return std::min(step * total(start), step * total(end)); }
};

bool pair_turns(PhasePoint a, PhasePoint b, std::size_t padded, double step) {
  Span whole;
  for (std::size_t i = 0; i < padded; i += kWidth) whole.add(a, b, i);
  return whole.progress(step) < 0;
}

// Joins a..b to c..d. The two extra spans catch a turn that falls between the halves.
bool join_turns(PhasePoint a, PhasePoint b, PhasePoint c, PhasePoint d, std::size_t padded,
                double step) {
  Span whole;
  Span left;
  Span right;
  for (std::size_t i = 0; i < padded; i += kWidth) {
    whole.add(a, d, i);
    left.add(a, c, i);
    right.add(b, d, i);
  }
  return std::min({whole.progress(step), left.progress(step), right.progress(step)}) < 0;
}

template <bool kDiagonal>
class Tree {
 public:
  Tree(Trajectory& trajectory, const Random& random, Watch& watch)
      : t_(trajectory), random_(random), leapfrog_(trajectory, watch) {}

  Transition grow(double step_size, int max_depth) {
    first_energy_ = draw_momentum(t_) - t_.current.log_density;
    const PhasePoint origin{t_.current.position, t_.noise};
    std::array<PhasePoint, 2> reached{origin, origin};
    std::array energies{first_energy_, first_energy_};
    std::uint64_t directions = random_.bits();
    double weight = 1;
    for (bool turned = false; !turned && result_.depth < max_depth; directions >>= 1) {
      const std::size_t side = directions & 1;
      const double step = (2 * static_cast<double>(side) - 1) * step_size;
      Trajectory::End& end = t_.ends[side];
      if (reached[side].position == origin.position) {
        leapfrog_.set_out(origin.momentum, t_.current.gradient, end, step);
      }
      const unsigned leaves = 1U << result_.depth;
      if (!extend(reached[side], energies[side], end, step, leaves)) break;
      ++result_.depth;
      if (new_weight_ >= weight || random_.uniform() * weight < new_weight_) {
        std::swap(t_.chosen, t_.candidate);
        result_.energy_error = candidate_error_;
        result_.moved = true;
      }
      weight += new_weight_;
      PhasePoint& last = slot(leaves - 1);
      has_turned_ = has_turned_ || (leaves == 1 ? pair_turns(origin, last, t_.padded, step)
                                                : join_turns(reached[1 - side], reached[side],
                                                             slot(0), last, t_.padded, step));
      turned = has_turned_ && 2 * std::size_t{leaves} >= t_.shortest;
      std::swap(last, end.point);
      reached[side] = end.point;
    }
    if (result_.moved) std::swap(t_.current, t_.chosen);
    result_.energy = first_energy_ + result_.energy_error;
    result_.worst_energy_error = highest_error_ >= -lowest_error_ ? highest_error_ : lowest_error_;
    result_.steps = leapfrog_.evaluations();
    result_.acceptance /= result_.points;
    result_.symmetric_acceptance /= result_.points;
    return result_;
  }

 private:
  // An even leaf starts subtrees and an odd one ends them. No slot is reused while it is needed.
  PhasePoint& slot(unsigned leaf) {
    if (leaf % 2 == 1) return t_.lasts[std::countr_one(leaf)];
    return t_.firsts[leaf == 0 ? 0 : std::countr_zero(leaf)];
  }

  // Builds a subtree beyond `from`. False if it diverges, cannot go on or turns within itself.
  bool extend(PhasePoint from, double& energy, Trajectory::End& end, double step, unsigned leaves) {
    new_weight_ = 0;
    double next_choice = 0;
    for (unsigned leaf = 0; leaf < leaves; ++leaf) {
      const PhasePoint to = slot(leaf);
      const Arrival arrival = leapfrog_.advance(from, energy, to, end, step);
      energy = arrival.energy;
      if (!weigh(energy - first_energy_)) return false;
      // Each leaf replaces the candidate with probability weight / total so far. One uniform
      // draw gives the total at which that next happens.
      if (new_weight_ > next_choice) {
        next_choice = new_weight_ / random_.uniform();
        for (std::size_t i = 0, n = t_.padded; i < n; i += kWidth) {
          at(to.position, i).store(t_.candidate.position + i);
        }
        std::swap(t_.candidate.gradient, t_.gradient);
        t_.candidate.log_density = arrival.log_density;
        candidate_error_ = energy - first_energy_;
      }
      if (leaf % 2 == 1 && !has_turned_ && turns_within(from, to, leaf, step)) {
        if (leaves >= t_.shortest) return false;
        has_turned_ = true;
      }
      from = to;
    }
    return true;
  }

  bool turns_within(PhasePoint before, PhasePoint last, unsigned leaf, double step) {
    if (pair_turns(before, last, t_.padded, step)) return true;
    for (unsigned half = 2; (leaf & half) != 0; half *= 2) {
      const unsigned middle = leaf - half;
      if (join_turns(slot(middle + 1 - half), slot(middle), slot(middle + 1), last, t_.padded,
                     step)) {
        return true;
      }
    }
    return false;
  }

  bool weigh(double error) {
    result_.points += 1;
    if (!std::isfinite(error)) error = kInfinity;
    lowest_error_ = std::min(lowest_error_, error);
    highest_error_ = std::max(highest_error_, error);
    if (error > kDivergence) {
      result_.diverged = true;
      return false;
    }
    if (leapfrog_.passage() != Passage::whole) [[unlikely]] {
      result_.has_cut = true;
      if (leapfrog_.passage() == Passage::one_way) return false;
    }
    const double weight = std::exp(std::min(-error, kLargestLogWeight));
    new_weight_ += weight;
    // A step that had to be cut counts as rejected, or the step size would grow without end.
    const double acceptance = leapfrog_.passage() == Passage::cut ? 0 : std::min(weight, 1.0);
    result_.acceptance += acceptance;
    result_.symmetric_acceptance += 2 * acceptance / (1 + weight);
    return true;
  }

  Trajectory& t_;
  const Random& random_;
  Leapfrog<kDiagonal> leapfrog_;
  Transition result_{};
  bool has_turned_ = false;
  double first_energy_ = 0, new_weight_ = 0, candidate_error_ = 0;
  double lowest_error_ = 0, highest_error_ = 0;
};

Transition transition(Trajectory& trajectory, double step_size, int max_depth, const Random& random,
                      Watch& watch) {
  if (trajectory.metric.axes.count == 0 && trajectory.metric.dense.count == 0) {
    return Tree<true>(trajectory, random, watch).grow(step_size, max_depth);
  }
  return Tree<false>(trajectory, random, watch).grow(step_size, max_depth);
}

}  // namespace

LOGJOINT_DEFINE_TABLE(TrajectoryKernels, trajectory_kernels){kWidth, transition};

}  // namespace logjoint::samplers
