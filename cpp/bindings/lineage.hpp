// A loop's steps in a filter, where resampling must not copy every particle's whole past.
// Old steps stay as they were, behind indices of parents, until something reads them.
#pragma once

#include <memory>

#include "bindings/particle_rows.hpp"

namespace logjoint {

// Large blocks of memory for the steps that a filter has left behind.
class StepArchive {
 public:
  explicit StepArchive(std::int64_t bytes_needed) : needed_(bytes_needed) {}
  bool is_spent() const { return needed_ < kBlockBytes / 2 && used_ == size_; }
  // A copy in a block, or the array itself if what remains to be kept is small.
  template <class T>
  py::object keep(py::handle given);

 private:
  // NumPy asks for huge pages for half as much, and they are far cheaper to touch first.
  static constexpr std::int64_t kBlockBytes = 1 << 23;
  py::object block_;
  std::int64_t needed_, size_ = 0, used_ = 0;
};

// Its value never changes. A row is a tuple of arrays, one for each column or None.
class Lineage {
 public:
  explicit Lineage(const std::vector<py::tuple>& rows = {})
      : recent_(rows.rbegin(), rows.rend()), length_(std::ssize(rows)) {}

  std::int64_t length() const { return length_; }
  // The nearest step that exists, in the particles' present order.
  py::tuple row(std::int64_t step);
  // The same with a step for each particle.
  py::tuple row_by_particle(const ParticleArray<std::int64_t>& steps);
  // All steps, with the steps first.
  ParticleArray<double> column(std::size_t number) const;

  // With each particle replaced by its ancestor.
  Lineage resampled(const py::object& ancestors) const;

  // These are for a copy that nobody else has seen yet. A write past the end does nothing.
  void append(py::tuple row);
  void write(std::int64_t step, std::size_t column, const py::object& values);
  void write_by_particle(const ParticleArray<std::int64_t>& steps, std::size_t column,
                         py::handle values);

  // Moves the first columns of one step to the archive: the latest step that a move of the last
  // will not read.
  void stow(StepArchive& archive, std::size_t columns);
  // Puts None for all but the first columns of the step that lies this far before the recent ones.
  void forget(std::int64_t distance, std::size_t columns);
  // Whether the nearest step has all its columns. If it has, so have those after it.
  bool is_whole(std::int64_t step) const;

 private:
  struct Link;
  std::int64_t nearest(std::int64_t step) const;

  std::vector<py::tuple> recent_;    // The last steps in the present order, the latest first.
  py::object parents_ = py::none();  // Each particle's place in `earlier_`.
  std::shared_ptr<Link> earlier_;
  std::int64_t length_;
};

}  // namespace logjoint
