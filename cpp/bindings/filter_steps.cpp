// The two things that a filter does at every step, each as one call from Python.
#include "bindings/lineage.hpp"
#include "bindings/particle_kernel.hpp"

namespace logjoint {
namespace {

// Draws a step, weighs it and resamples.
class FilterStep {
 public:
  // The kernel's results have the step's columns and its log weight at these places. Its one row is
  // the step before, or `no_row`. The columns after the `latents` are carries.
  FilterStep(py::object kernel, std::vector<std::size_t> columns, std::size_t latents,
             std::size_t weight, py::tuple no_row, std::int64_t bytes_needed)
      : owner_(std::move(kernel)),
        kernel_(&owner_.cast<const ParticleKernel&>()),
        columns_(std::move(columns)),
        latents_(latents),
        weight_(weight),
        no_row_(std::move(no_row)),
        archive_(bytes_needed) {}

  // Gives the longer history, the ancestors, the log mean weight and the effective size. The first
  // two are None if the weights allow no resampling. `pending` is None or more log weights.
  py::tuple run(py::handle call, py::handle rng, Lineage& history, py::handle pending) {
    NoiseState noise = kernel_->noise_from(rng);
    const py::tuple before = history.length() == 0 ? no_row_ : history.row(history.length() - 1);
    const py::list results = kernel_->run(call, rng, noise, {&before, 1});
    std::array<double, kNoiseBlock> offset{};
    noise_fillers().uniform(noise, offset.data(), 1);
    const py::object weights = results[weight_];
    const auto [ancestors, summary] =
        resample_rows(pending.is_none() ? weights : weights + pending, offset[0]);
    py::object longer = py::none();
    if (!ancestors.is_none()) {
      py::tuple row(columns_.size());
      for (std::size_t k = 0; k < columns_.size(); ++k) row[k] = results[columns_[k]];
      Lineage next = history.resampled(ancestors);
      next.append(taken_rows(row, as_rows<std::int32_t>(ancestors)));
      next.stow(archive_, latents_);
      forget_old_carries(next);
      longer = py::cast(std::move(next));
    }
    return py::make_tuple(longer, ancestors, summary.log_mean, summary.effective_size);
  }

 private:
  static constexpr std::int64_t kStepsWithCarries = 16;

  // Carries follow from the latents, and only an edit needs them. If a move has had to work the old
  // ones out again, it probably will at every step, so from then on they are kept.
  void forget_old_carries(Lineage& history) {
    if (latents_ == columns_.size() || keeps_carries_) return;
    const std::int64_t forgotten = history.length() - kStepsWithCarries - 2;
    keeps_carries_ = forgotten >= 0 && history.is_whole(forgotten);
    if (!keeps_carries_) history.forget(kStepsWithCarries, latents_);
  }

  py::object owner_;
  const ParticleKernel* kernel_;
  std::vector<std::size_t> columns_;
  std::size_t latents_, weight_;
  bool keeps_carries_ = false;
  py::tuple no_row_;
  StepArchive archive_;
};

// A Metropolis-Hastings step on a window that is the same for all particles.
class WindowMove {
 public:
  using Change = std::tuple<std::int32_t, std::size_t, std::size_t>;  // step, column, result

  // The kernel's rows are the step before the window, the window, and then the steps that it reads.
  WindowMove(py::object kernel, std::int32_t width, std::vector<Change> changes, std::size_t margin)
      : owner_(std::move(kernel)),
        kernel_(&owner_.cast<const ParticleKernel&>()),
        width_(width),
        changes_(std::move(changes)),
        margin_(margin) {}

  // Gives the new history, and which particles moved.
  py::tuple run(py::handle call, py::handle rng, Lineage& history, std::int32_t start,
                const py::list& read_steps) const {
    std::vector<py::tuple> rows;
    rows.reserve(8);
    for (std::int64_t k = -1; k < width_; ++k) rows.push_back(history.row(start + k));
    for (std::size_t k = 0; k < read_steps.size(); ++k) {  // NOLINT(modernize-loop-convert)
      rows.push_back(history.row(read_steps[k].cast<std::int64_t>()));
    }
    NoiseState noise = kernel_->noise_from(rng);
    const py::list results = kernel_->run(call, rng, noise, rows);
    const auto margins = as_rows<double>(results[margin_]);
    Lineage next = history;
    for (const auto& [k, column, at] : changes_) {
      const std::int64_t step = std::int64_t{start} + k;
      next.write(step, column, chosen_rows(margins, results[at], history.row(step)[column]));
    }
    return py::make_tuple(std::move(next), positive_flags(margins));
  }

  int traverse(visitproc visit, void* arg) const { return visit(owner_.ptr(), arg); }

 private:
  py::object owner_;
  const ParticleKernel* kernel_;
  std::int32_t width_;
  std::vector<Change> changes_;
  std::size_t margin_;
};

const Binding kFilterStepsBinding([](py::module_& module) {
  py::class_<FilterStep>(module, "FilterStep", py::module_local())
      .def(py::init<py::object, std::vector<std::size_t>, std::size_t, std::size_t, py::tuple,
                    std::int64_t>())
      .def("run", &FilterStep::run);
  py::class_<WindowMove>(module, "WindowMove", py::module_local(), collected<WindowMove>())
      .def(py::init<py::object, std::int32_t, std::vector<WindowMove::Change>, std::size_t>())
      .def("run", &WindowMove::run);
});

}  // namespace
}  // namespace logjoint
