#include "samplers/nuts.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "samplers/bends.hpp"
#include "samplers/length_tuning.hpp"

namespace logjoint::samplers {
namespace {

// A step that has to be cut, or an energy error this large, is all but unknown where the curvature
// is even. It shows that some part of the posterior needs shorter steps, which cost less if they
// are short to begin with. Each one late in warm-up takes the acceptance target a share of the way
// to a careful one.
constexpr double kUnstableError = 5;
constexpr double kCaution = 0.1;
constexpr double kCarefulTarget = 0.97;

class Nuts final : public Kernel {
 public:
  Nuts(Density density, std::size_t dimension, const NutsOptions& options)
      : options_(options),
        dimension_(dimension),
        padded_(round_up(dimension, trajectory_kernels().width)),
        positions_(6 + 2 * options.max_depth, round_up(density.inputs, trajectory_kernels().width)),
        vectors_(15 + 2 * options.max_depth, padded_),
        bent_(density, dimension, round_up(density.inputs, trajectory_kernels().width)),
        metric_(dimension, padded_),
        tuning_(dimension, options.metric, options.gradient_nanoseconds),
        length_(dimension),
        windows_(options.warmup, 4),
        target_(options.target_accept) {
    std::size_t positions = 0;
    std::size_t vectors = 0;
    const auto vector = [&] { return vectors_[vectors++]; };
    const auto point = [&] { return PhasePoint{positions_[positions++], vector()}; };
    Trajectory& t = trajectory_;
    t.density = density;
    t.padded = padded_;
    t.metric = metric_.prepare();
    for (Draw* draw : {&t.current, &t.chosen, &t.candidate}) {
      *draw = {positions_[positions++], vector(), 0};
    }
    for (double** buffer :
         {&t.noise, &t.gradient, &t.start_gradient, &t.scratch, &t.coefficients}) {
      *buffer = vector();
    }
    t.probe = point();
    for (Trajectory::End& end : t.ends) end = {point(), vector(), vector()};
    for (int level = 0; level < options.max_depth; ++level) {
      t.firsts[level] = point();
      t.lasts[level] = point();
    }
  }

  void place(std::span<const double> inputs, Watch& watch) override {
    for (std::size_t i = 0; i < positions_.size(); ++i) {
      std::ranges::copy(inputs.subspan(dimension_), positions_[i] + dimension_);
    }
    Draw& current = trajectory_.current;
    bent_.place(inputs, current.position);
    current.log_density = trajectory_.density(current.position, current.gradient, watch);
  }

  void step(std::size_t iteration, const Random& random, Watch& watch, double* stats) override {
    if (steps_taken_++ == 0) find_first_step(random, watch);
    const bool adapting = iteration < options_.warmup;
    trajectory_.shortest = length_.shortest();
    trajectory_.cuts_steps = has_arrived(iteration);
    const double step_size = step_size_.value();
    const Transition result = move(step_size, depth_limit(iteration), random, watch);
    const double log_volume = bent_.is_plain() ? 0 : bent_.follow(trajectory_.current.position);
    const std::array values{result.steps,
                            result.moved ? 1.0 : 0.0,
                            result.acceptance,
                            trajectory_.current.log_density - log_volume,
                            result.energy,
                            result.energy_error,
                            result.worst_energy_error,
                            static_cast<double>(result.depth),
                            result.diverged ? 1.0 : 0.0,
                            step_size,
                            step_size,
                            adapting ? 1.0 : 0.0};
    std::ranges::copy(values, stats);
    if (adapting) adapt(iteration, result, watch);
  }

  std::vector<std::string_view> statistics() const override {
    return {"n_steps",
            "is_accept",
            "acceptance_rate",
            "log_density",
            "hamiltonian_energy",
            "hamiltonian_energy_error",
            "max_hamiltonian_energy_error",
            "tree_depth",
            "numerical_error",
            "step_size",
            "nom_step_size",
            "is_adapt"};
  }

  void forget(std::size_t iteration) override {
    tuning_.clear();
    windows_.restart(iteration);
    step_size_.loosen(0);
  }

  void transfer(Archive& archive) override {
    metric_.transfer(archive);
    tuning_.transfer(archive);
    length_.transfer(archive);
    windows_.transfer(archive);
    step_size_.transfer(archive);
    archive(target_);
    archive.count(steps_taken_);
    if (archive.is_loading()) trajectory_.metric = metric_.prepare();
  }

  void transfer_optional(Archive& archive) override {
    bent_.transfer(archive, trajectory_.current.position);
    trajectory_.density = bent_.density();
  }

  std::span<const double> position() const override {
    return bent_.is_plain() ? std::span(trajectory_.current.position, dimension_) : bent_.point();
  }
  std::size_t inputs() const override { return trajectory_.density.inputs; }

 private:
  Transition move(double step_size, int max_depth, const Random& random, Watch& watch) {
    random.fill_normal({trajectory_.noise, dimension_});
    return trajectory_kernels().transition(trajectory_, step_size, max_depth, random, watch);
  }

  // On the way in from a far start, large changes of energy are normal.
  bool has_arrived(std::size_t iteration) const { return iteration >= options_.warmup * 2 / 5; }

  // Long trajectories under a metric that is still poor teach little more than short ones.
  int depth_limit(std::size_t iteration) const {
    if (iteration >= options_.warmup / 5) return options_.max_depth;
    const auto limit = static_cast<int>(std::min<std::size_t>(4 + iteration / 20, kDeepestTree));
    return std::min(options_.max_depth, limit);
  }

  // Scales from the first gradient, then a step size at which one step is mostly accepted.
  void find_first_step(const Random& random, Watch& watch) {
    const Draw start = trajectory_.current;
    if (options_.warmup > 0) {
      for (std::size_t i = 0; i < dimension_; ++i) {
        metric_.scale[i] = 1 / std::sqrt(std::clamp(std::abs(start.gradient[i]), 1.0, 1e100));
      }
      trajectory_.metric = metric_.prepare();
    }
    double factor = 1;
    for (int attempt = 0; attempt < 100; ++attempt) {
      const Transition trial = move(step_size_.value(), 1, random, watch);
      if (trial.moved) std::swap(trajectory_.current, trajectory_.chosen);
      const double wanted =
          trial.symmetric_acceptance > 0.8 || (factor < 1 && trial.acceptance > 0.8) ? 2 : 0.5;
      if (wanted * factor == 1) break;
      factor = wanted;
      step_size_.set(step_size_.value() * factor);
    }
    if (factor > 1) step_size_.set(step_size_.value() / 2);
  }

  void adapt(std::size_t iteration, const Transition& result, Watch& watch) {
    const bool late = iteration >= options_.warmup / 2;
    const bool arrived = has_arrived(iteration);
    // Shorter steps do not help with a wall, where the error is infinite.
    const double worst = std::abs(result.worst_energy_error);
    const bool is_unstable = result.has_cut || (worst > kUnstableError && worst < kInfinity);
    if (arrived && is_unstable && step_size_.is_steady()) {
      target_ += kCaution * std::max(0.0, kCarefulTarget - target_);
    }
    // The symmetric rate has the same mean and less noise, but only once the chain has arrived.
    step_size_.update(late ? result.symmetric_acceptance : result.acceptance, target_);
    if (arrived) length_.add(trajectory_.current.position, result.points);
    if (iteration + 1 == options_.warmup) {
      step_size_.settle();
      length_.end_trial();
    }
    if (!windows_.is_open(iteration)) return;
    tuning_.add(trajectory_.current, result.steps);
    if (!windows_.ends_with(iteration)) return;
    const bool last = windows_.is_last();
    if (arrived && !last && bent_.is_plain()) bend(watch);
    const auto serves = static_cast<double>(last ? options_.warmup : iteration / 2 + 4);
    tuning_.update(metric_, serves);
    trajectory_.metric = metric_.prepare();
    step_size_.loosen(late ? 4 : 1);
    windows_.advance();
    if (!last) return;
    tuning_.clear();
    // Short of the limit, which would be reported as a fault.
    length_.begin_trial(std::size_t{1} << std::max(options_.max_depth - 2, 0),
                        tuning_.step_nanoseconds(metric_.axes.variances.size()));
    // Longer trajectories reach further into whatever made the target rise.
    if (length_.shortest() > 2)
      target_ +=
          std::min(target_ - options_.target_accept, std::max(0.0, kCarefulTarget - target_) / 3);
  }

  void bend(Watch& watch) {
    bent_.set(tuning_.bend());
    if (bent_.is_plain()) return;
    trajectory_.density = bent_.density();
    const double* position = trajectory_.current.position;
    place(std::vector(position, position + inputs()), watch);
    // It has timed the tails that are now gone.
    length_ = LengthTuning(dimension_);
  }

  NutsOptions options_;
  std::size_t dimension_, padded_;
  Vectors positions_, vectors_;
  Trajectory trajectory_{};
  BentDensity bent_;
  Metric metric_;
  MetricTuning tuning_;
  LengthTuning length_;
  Windows windows_;
  StepSize step_size_;
  double target_;
  std::size_t steps_taken_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_nuts(Density density, std::size_t dimension,
                                  const NutsOptions& options) {
  if (options.max_depth < 1 || options.max_depth > kDeepestTree) {
    throw std::invalid_argument("max_depth: expected 1 to 20");
  }
  density.require_inputs(dimension);
  return std::make_unique<Nuts>(density, dimension, options);
}

}  // namespace logjoint::samplers
