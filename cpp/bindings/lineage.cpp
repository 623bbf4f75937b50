#include "bindings/lineage.hpp"

#include <algorithm>
#include <map>

namespace logjoint {

template <class T>
py::object StepArchive::keep(py::handle given) {
  auto array = as_rows<T>(given);
  const std::int64_t size = (array.nbytes() + 63) / 64 * 64;
  if (size == 0 || 2 * size > kBlockBytes) return array;
  if (used_ + size > size_) {
    used_ = size_;
    if (needed_ < kBlockBytes / 2) return array;
    const py::ssize_t bytes = std::min(needed_, kBlockBytes);
    block_ = new_rows<std::uint8_t>({&bytes, 1});
    size_ = bytes;
    used_ = 0;
  }
  void* memory = py::reinterpret_borrow<ParticleArray<std::uint8_t>>(block_).mutable_data() + used_;
  std::copy_n(array.data(), array.size(), static_cast<T*>(memory));
  auto kept = new_rows<T>(dimensions_of(array), memory);
  py::detail::npy_api::get().PyArray_SetBaseObject_(kept.ptr(), block_.inc_ref().ptr());
  used_ += size;
  needed_ -= size;
  return kept;
}

// One step, with each particle's place in the step before, or None if that is the same.
struct Lineage::Link {
  py::tuple row;
  py::object parents;
  std::shared_ptr<Link> earlier;

  Link(py::tuple row, py::object parents, std::shared_ptr<Link> earlier)
      : row(std::move(row)), parents(std::move(parents)), earlier(std::move(earlier)) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  // One at a time, since a long chain of destructors would overflow the stack.
  ~Link() {
    while (earlier && earlier.use_count() == 1) earlier = std::exchange(earlier->earlier, nullptr);
  }
};

std::int64_t Lineage::nearest(std::int64_t step) const {
  if (length_ == 0) throw py::index_error("there are no steps");
  return std::clamp<std::int64_t>(step, 0, length_ - 1);
}

py::tuple Lineage::row(std::int64_t step) {
  const auto back = static_cast<std::size_t>(length_ - 1 - nearest(step));
  while (recent_.size() <= back) {
    const std::shared_ptr<Link> link = earlier_;
    const py::object parents = parents_;
    py::tuple row = link->row;
    if (!parents.is_none()) row = taken_rows(row, as_rows<std::int32_t>(parents));
    py::object further = composed_parents(py::object(link->parents), parents);
    // An allocation can start Python's collector, which lets another thread get here first.
    if (earlier_ != link) continue;
    recent_.push_back(std::move(row));
    earlier_ = link->earlier;
    parents_ = std::move(further);
  }
  return recent_[back];
}

py::tuple Lineage::row_by_particle(const ParticleArray<std::int64_t>& steps) {
  const std::span own(steps.data(), static_cast<std::size_t>(steps.size()));
  const py::tuple last = row(length_ - 1);
  py::tuple results(last.size());
  for (std::size_t column = 0; column < last.size(); ++column) {
    auto result = new_rows<double>(dimensions_of(as_rows<double>(last[column])));
    const std::size_t width = row_width(result, steps.size());
    for (std::size_t i = 0; i < own.size(); ++i) {
      const auto from = as_rows<double>(row(own[i])[column]);
      if (from.size() != result.size()) throw py::value_error("expected steps of one size");
      std::copy_n(from.data() + i * width, width, result.mutable_data() + i * width);
    }
    results[column] = result;
  }
  return results;
}

ParticleArray<double> Lineage::column(std::size_t number) const {
  const Lineage now = *this;
  if (length_ == 0) throw py::index_error("there are no steps");
  const auto last = as_rows<double>((recent_.empty() ? earlier_->row : recent_[0])[number]);
  std::vector<py::ssize_t> shape{length_};
  shape.insert(shape.end(), last.shape(), last.shape() + last.ndim());
  auto steps = new_rows<double>(shape);
  const py::ssize_t size = last.size();
  double* to = steps.mutable_data() + steps.size();
  const auto put = [&](const py::tuple& row, const py::object& parents) {
    const auto array = as_rows<double>(row[number]);
    if (array.size() != size) throw py::value_error("expected steps of one size");
    to -= size;
    if (parents.is_none()) {
      std::copy_n(array.data(), size, to);
    } else {
      gather_rows(array, as_rows<std::int32_t>(parents), to);
    }
  };
  for (const py::tuple& row : now.recent_) put(row, py::none());
  py::object parents = now.parents_;
  for (const Link* link = now.earlier_.get(); link != nullptr; link = link->earlier.get()) {
    put(link->row, parents);
    parents = composed_parents(link->parents, parents);
  }
  return steps;
}

Lineage Lineage::resampled(const py::object& ancestors) const {
  Lineage next;
  next.length_ = length_;
  next.earlier_ = earlier_;
  py::object parents = parents_;
  for (auto row = recent_.rbegin(); row != recent_.rend(); ++row) {
    next.earlier_ = std::make_shared<Link>(*row, std::exchange(parents, py::none()), next.earlier_);
  }
  next.parents_ = composed_parents(parents, ancestors);
  return next;
}

void Lineage::append(py::tuple row) {
  recent_.insert(recent_.begin(), std::move(row));
  ++length_;
}

void Lineage::write(std::int64_t step, std::size_t column, const py::object& values) {
  if (step < 0 || step >= length_) return;
  const py::tuple old = row(step);
  py::tuple changed(old.size());
  for (std::size_t k = 0; k < old.size(); ++k) changed[k] = k == column ? values : old[k];
  recent_[static_cast<std::size_t>(length_ - 1 - step)] = changed;
}

void Lineage::write_by_particle(const ParticleArray<std::int64_t>& steps, std::size_t column,
                                py::handle values) {
  const auto from = as_rows<double>(values);
  const std::size_t width = row_width(from, steps.size());
  std::map<std::int64_t, double*> copies;
  for (std::size_t i = 0; i < static_cast<std::size_t>(steps.size()); ++i) {
    const std::int64_t step = steps.data()[i];
    if (step < 0 || step >= length_) continue;
    double*& to = copies[step];
    if (to == nullptr) {
      const auto old = as_rows<double>(row(step)[column]);
      if (old.size() != from.size()) throw py::value_error("expected values of the column's size");
      auto copy = new_rows<double>(dimensions_of(old));
      to = copy.mutable_data();
      std::copy_n(old.data(), old.size(), to);
      write(step, column, copy);
    }
    std::copy_n(from.data() + i * width, width, to + i * width);
  }
}

void Lineage::stow(StepArchive& archive, std::size_t columns) {
  const std::shared_ptr<Link> link = earlier_ ? earlier_->earlier : nullptr;
  if (archive.is_spent() || !link || link->parents.is_none()) return;
  const py::tuple old = link->row;
  py::tuple row(old.size());
  for (std::size_t k = 0; k < row.size(); ++k) {
    row[k] = k < columns ? archive.keep<double>(old[k]) : old[k];
  }
  link->row = row;
  link->parents = archive.keep<std::int32_t>(link->parents);
}

void Lineage::forget(std::int64_t distance, std::size_t columns) {
  std::shared_ptr<Link> link = earlier_;
  while (link && --distance > 0) link = link->earlier;
  if (!link) return;
  const py::tuple old = link->row;
  py::tuple row(old.size());
  for (std::size_t k = 0; k < row.size(); ++k)
    row[k] = k < columns ? old[k] : py::object(py::none());
  link->row = row;
}

bool Lineage::is_whole(std::int64_t step) const {
  auto back = static_cast<std::size_t>(length_ - 1 - nearest(step));
  const Link* link = earlier_.get();
  for (; back > recent_.size(); --back) link = link->earlier.get();
  const py::tuple& row = back < recent_.size() ? recent_[back] : link->row;
  return row.empty() || !row[row.size() - 1].is_none();
}

namespace {

py::tuple read_lineage(Lineage& lineage, py::handle step) {
  if (py::isinstance<py::int_>(step)) return lineage.row(step.cast<std::int64_t>());
  return lineage.row_by_particle(as_rows<std::int64_t>(step));
}

Lineage edited_lineage(Lineage lineage,
                       const std::vector<std::tuple<py::object, std::size_t, py::object>>& writes) {
  for (const auto& [step, column, values] : writes) {
    if (py::isinstance<py::int_>(step)) {
      lineage.write(step.cast<std::int64_t>(), column, values);
    } else {
      lineage.write_by_particle(as_rows<std::int64_t>(step), column, values);
    }
  }
  return lineage;
}

// It has the methods of a Sheet.
const Binding kLineageBinding([](py::module_& module) {
  py::class_<Lineage>(module, "Lineage", py::module_local())
      .def(py::init<std::vector<py::tuple>>())
      .def_property_readonly("length", &Lineage::length)
      .def("read", &read_lineage)
      .def("is_whole", &Lineage::is_whole)
      .def("edited", &edited_lineage)
      .def("resampled", &Lineage::resampled)
      .def("column", [](const Lineage& self, std::size_t number) {
        return self.column(number).attr("swapaxes")(0, 1);
      });
});

}  // namespace
}  // namespace logjoint
