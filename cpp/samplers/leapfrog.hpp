// Leapfrog steps, cut into shorter ones where the posterior is too sharply curved for them.
//
// A step over which the energy changes too much is tried again in 4, 16, 64... parts, until it does
// not. That keeps the posterior exact provided that the step back would be cut in the same way. If
// it would not, the trajectory cannot go on. This is a form of the within-orbit adaptation of
// Bou-Rabee, Carpenter, Kleppe and Liu (2025).
#pragma once

#include <algorithm>
#include <cmath>

#include "samplers/momentum.hpp"

namespace logjoint::samplers {

// How much the energy may change over a whole step, and over one that is in parts.
inline constexpr double kWholeTolerance = 6, kPartsTolerance = 2;
// Counts that are far apart make it likely that both directions choose the same one.
inline constexpr unsigned kPartsFactor = 4, kMostParts = 1024;

struct Arrival {
  double log_density, energy;
};

enum class Passage { whole, cut, one_way };

template <bool kDiagonal>
class Leapfrog {
 public:
  using End = Trajectory::End;

  Leapfrog(Trajectory& trajectory, Watch& watch) : t_(trajectory), watch_(watch) {}

  double evaluations() const { return evaluations_; }
  // How the last step went.
  Passage passage() const { return passage_; }

  // Prepares `end` for a step from a point with this momentum and gradient.
  void set_out(const double* momentum, const double* gradient, const End& end, double step) const {
    for (std::size_t i = 0, n = t_.padded; i < n; i += kWidth) {
      fma(at(gradient, i), 0.5 * step, at(momentum, i)).store(end.kicked + i);
    }
    if constexpr (!kDiagonal) apply_metric(t_, end.kicked, end.velocity);
  }

  // Leaves the gradient at `to` in the trajectory's, and `end` prepared for the next step.
  Arrival advance(PhasePoint from, double energy, PhasePoint to, End& end, double step) {
    passage_ = Passage::whole;
    const Arrival whole = single(from, to, end, step);
    const double change = std::abs(whole.energy - energy);
    if (change <= kWholeTolerance || !t_.cuts_steps) [[likely]]
      return whole;
    return in_parts({from, energy, step}, std::isnan(change) ? kInfinity : change, to, end);
  }

 private:
  struct Start {
    PhasePoint point;  // its gradient is the trajectory's `start_gradient`
    double energy, step;
  };

  struct Attempt {
    Arrival arrival;
    unsigned parts;
    bool is_accurate;
    double last_change;
  };

  [[gnu::noinline]] Arrival in_parts(Start start, double change, PhasePoint to, End& end) {
    evaluate(start.point.position, t_.start_gradient);
    Attempt forth = cut(start, change, kMostParts, to, end);
    if (!forth.is_accurate) forth = attempt(start, 1, to, end);
    const Arrival arrival = forth.arrival;
    if (arrival.energy == kInfinity) return arrival;
    std::swap(t_.gradient, t_.start_gradient);
    if (forth.parts > 1) passage_ = Passage::cut;
    if (!would_take({to, arrival.energy, -start.step}, forth.parts, end))
      passage_ = Passage::one_way;
    std::swap(t_.gradient, t_.start_gradient);
    set_out(to.momentum, t_.gradient, end, start.step);
    return arrival;
  }

  // Whether the step back would come to the same number of parts as the step there.
  bool would_take(Start back, unsigned parts, End& end) {
    const Attempt whole = attempt(back, 1, t_.probe, end);
    if (whole.is_accurate) return parts == 1;
    if (parts == 1) return !cut(back, whole.last_change, kMostParts, t_.probe, end).is_accurate;
    // The same number retraces the way there, so it need not be tried.
    const Attempt fewer = cut(back, whole.last_change, parts / kPartsFactor, t_.probe, end);
    return !fewer.is_accurate && fewer.parts != 0;
  }

  // The first accurate attempt, or else the last. Its `parts` are 0 if it gave up at a wall or a
  // jump in the density, where the change is as large however short the step.
  Attempt cut(Start start, double change, unsigned most, PhasePoint to, End& end) {
    Attempt tried{{}, 1, false, change};
    for (int alike = 0; !tried.is_accurate && tried.parts < most;) {
      const double before = tried.last_change;
      tried = attempt(start, tried.parts * kPartsFactor, to, end);
      const auto [less, more] = std::minmax(before, tried.last_change);
      alike = less >= 0.8 * more ? alike + 1 : 0;
      if (alike == 2 && !tried.is_accurate) return {{}, 0, false, 0};
    }
    return tried;
  }

  // Stops once the energies on the way differ too much, which is the same test in both directions.
  Attempt attempt(Start start, unsigned parts, PhasePoint to, End& end) {
    const double step = start.step / parts;
    set_out(start.point.momentum, t_.start_gradient, end, step);
    Attempt tried{{0, start.energy}, parts, true, 0};
    double lowest = start.energy;
    double highest = start.energy;
    for (unsigned part = 0; part < parts && tried.is_accurate; ++part) {
      const double before = tried.arrival.energy;
      tried.arrival = single(part == 0 ? start.point : to, to, end, step);
      if (!std::isfinite(tried.arrival.energy)) tried.arrival.energy = kInfinity;
      tried.last_change = std::abs(tried.arrival.energy - before);
      lowest = std::min(lowest, tried.arrival.energy);
      highest = std::max(highest, tried.arrival.energy);
      tried.is_accurate = highest - lowest <= (parts > 1 ? kPartsTolerance : kWholeTolerance);
    }
    return tried;
  }

  [[gnu::always_inline]] Arrival single(PhasePoint from, PhasePoint to, End& end, double step) {
    drift(from, to, end, step);
    const double log_density = evaluate(to.position, t_.gradient);
    return {log_density, kick(to, end, step) - log_density};
  }

  double evaluate(const double* position, double* gradient) {
    evaluations_ += 1;
    return t_.density(position, gradient, watch_);
  }

  void drift(PhasePoint from, PhasePoint to, End end, double step) const {
    const double* variance = t_.metric.variance;
    for (std::size_t i = 0, n = t_.padded; i < n; i += kWidth) {
      const Lanes velocity = kDiagonal ? at(variance, i) * at(end.kicked, i) : at(end.velocity, i);
      fma(velocity, step, at(from.position, i)).store(to.position + i);
    }
  }

  // Finishes this step's kick and starts the next one's. Returns the kinetic energy in between.
  double kick(PhasePoint to, End& end, double step) {
    const std::size_t n = t_.padded;
    const double* gradient = t_.gradient;
    const double* variance = t_.metric.variance;
    double* kicked = end.kicked;
    Lanes sum = 0.0;
    for (std::size_t i = 0; i < n; i += kWidth) {
      const Lanes force = at(gradient, i);
      const Lanes before = at(kicked, i);
      const Lanes momentum = fma(force, 0.5 * step, before);
      momentum.store(to.momentum + i);
      fma(force, step, before).store(kicked + i);
      if constexpr (kDiagonal) sum = fma(momentum * at(variance, i), momentum, sum);
    }
    if constexpr (kDiagonal) return 0.5 * total(sum);
    // The velocity here is the mean of those half a step to each side.
    apply_metric(t_, kicked, t_.scratch);
    for (std::size_t i = 0; i < n; i += kWidth) {
      sum = fma(at(to.momentum, i), at(end.velocity, i) + at(t_.scratch, i), sum);
    }
    std::swap(end.velocity, t_.scratch);
    return 0.25 * total(sum);
  }

  Trajectory& t_;
  Watch& watch_;
  double evaluations_ = 0;
  Passage passage_ = Passage::whole;
};

}  // namespace logjoint::samplers
