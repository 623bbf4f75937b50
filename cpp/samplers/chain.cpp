#include "samplers/chain.hpp"

#include <algorithm>
#include <chrono>

namespace logjoint::samplers {
namespace {

// Looks at the clock about once a millisecond, however long an evaluation takes.
class Timer : public Watch {
 public:
  explicit Timer(const Stretch& stretch) : Watch{look}, stretch_(stretch) {}

  bool has_expired() const { return looked_ >= stretch_.seconds; }

 private:
  using Clock = std::chrono::steady_clock;

  static void look(Watch& watch) {
    if (watch.failed) throw DensityFailure();
    auto& timer = static_cast<Timer&>(watch);
    const double now = std::chrono::duration<double>(Clock::now() - timer.start_).count();
    const bool soon = now - timer.looked_ < 1e-3;
    timer.stride_ =
        soon ? std::min<std::int64_t>(2 * timer.stride_, 1024) : (timer.stride_ + 3) / 4;
    timer.countdown = timer.stride_;
    timer.looked_ = now;
    if (now - timer.polled_ < 0.05 || !timer.stretch_.poll) return;
    timer.polled_ = now;
    timer.stretch_.poll();
  }

  const Stretch& stretch_;
  Clock::time_point start_ = Clock::now();
  double looked_ = 0, polled_ = 0;
  std::int64_t stride_ = 1;
};

}  // namespace

void Chain::add(std::unique_ptr<Kernel> kernel, std::vector<std::size_t> order) {
  if (order.size() != kernel->inputs() ||
      std::ranges::any_of(order, [&](std::size_t i) { return i >= values_.size(); })) {
    throw std::invalid_argument("expected one of the chain's values for each input of the kernel");
  }
  const std::size_t first_statistic = statistics_.size();
  for (const std::string_view name : kernel->statistics()) statistics_.push_back(name);
  blocks_.push_back({std::move(kernel), std::move(order), first_statistic});
  placed_ = false;
}

void Chain::restart(std::span<const double> values, std::size_t iteration) {
  if (values.size() != values_.size()) {
    throw std::invalid_argument("expected one number for each of the chain's values");
  }
  std::ranges::copy(values, values_.begin());
  iteration_ = iteration;
  for (const Block& block : blocks_) block.kernel->forget(iteration_);
  placed_ = false;
}

void Chain::advance(const Stretch& stretch, const Random& random) {
  Timer timer(stretch);
  std::vector<double> unkept(statistics_.size());
  double* draws = stretch.draws;
  double* stats = stretch.stats;
  std::size_t next_kept = stretch.first_kept + stretch.kept_before(iteration_) * stretch.thin;
  while (iteration_ < stretch.end) {
    const bool kept = iteration_ == next_kept;
    iterate(random, timer, kept ? stats : unkept.data());
    if (kept) {
      draws = std::copy_n(values_.begin(), stretch.width, draws);
      stats += statistics_.size();
      next_kept += stretch.thin;
    }
    ++iteration_;
    if (timer.has_expired()) break;
  }
}

void Chain::iterate(const Random& random, Watch& watch, double* stats) {
  for (const Block& block : blocks_) {
    if (!placed_) {
      inputs_.resize(block.order.size());
      std::ranges::transform(block.order, inputs_.begin(),
                             [&](std::size_t i) { return values_[i]; });
      block.kernel->place(inputs_, watch);
    }
    block.kernel->step(iteration_, random, watch, stats + block.first_statistic);
    const std::span<const double> moved = block.kernel->position();
    for (std::size_t i = 0; i < moved.size(); ++i) values_[block.order[i]] = moved[i];
  }
  // A kernel on its own still knows where the chain is.
  placed_ = blocks_.size() == 1;
}

std::vector<double> Chain::save() {
  Archive archive;
  transfer(archive);
  return archive.take();
}

void Chain::load(std::span<const double> saved) {
  Archive archive(saved);
  placed_ = false;
  try {
    transfer(archive);
    Archive::require(archive.exhausted());
  } catch (const std::invalid_argument&) {
    blocks_.clear();  // a kernel that is half loaded must never run
    throw;
  }
}

void Chain::transfer(Archive& archive) {
  archive.count(iteration_);
  archive(values_);
  for (const Block& block : blocks_) block.kernel->transfer(archive);
  if (archive.is_loading() && archive.exhausted()) return;
  for (const Block& block : blocks_) block.kernel->transfer_optional(archive);
}

}  // namespace logjoint::samplers
