#include "bindings/particle_rows.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "particles/choose.hpp"
#include "particles/scratch.hpp"

namespace logjoint {
namespace {

template <class T>
void gather(const ParticleArray<T>& array, const Parents& rows, T* to) {
  const std::size_t width = row_width(array, rows.size());
  const std::span indices(rows.data(), static_cast<std::size_t>(rows.size()));
  const auto checked = [count = indices.size()](std::int32_t index) {
    const auto row = static_cast<std::size_t>(index);
    if (row >= count) throw py::index_error("a row is out of range");
    return row;
  };
  const T* from = array.data();
  if (width == 1) {
#pragma GCC unroll 8
    for (const std::int32_t row : indices) *to++ = from[checked(row)];
  } else if (width == 2) {
    for (const std::int32_t row : indices) {
      std::memcpy(to, from + 2 * checked(row), 2 * sizeof(T));
      to += 2;
    }
  } else {
    for (const std::int32_t row : indices) to = std::copy_n(from + checked(row) * width, width, to);
  }
}

template <class T>
ParticleArray<T> taken(py::handle given, const Parents& rows) {
  const auto array = as_rows<T>(given);
  auto result = new_rows<T>(dimensions_of(array));
  gather(array, rows, result.mutable_data());
  return result;
}

const Binding kParticleRowsBinding([](py::module_& module) {
  module.def("resample", [](py::handle log_weights, double offset) {
    const auto [ancestors, summary] = resample_rows(log_weights, offset);
    return py::make_tuple(ancestors, summary.log_mean, summary.effective_size);
  });
  module.def("take_rows", [](const py::tuple& arrays, py::handle parents) {
    return taken_rows(arrays, as_rows<std::int32_t>(parents));
  });
  module.def("choose_rows", [](py::handle margins, py::handle first, py::handle second) {
    return chosen_rows(as_rows<double>(margins), first, second);
  });
});

}  // namespace

std::size_t row_width(const py::array& array, py::ssize_t count) {
  if (array.ndim() < 1 || array.shape(0) != count || count < 1) {
    throw py::value_error("expected an array with a row for each particle");
  }
  return static_cast<std::size_t>(array.size() / count);
}

void gather_rows(const ParticleArray<double>& array, const Parents& parents, double* to) {
  gather(array, parents, to);
}

py::tuple taken_rows(const py::tuple& arrays, const Parents& parents) {
  py::tuple results(arrays.size());
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const py::object array = arrays[k];
    results[k] = array.is_none() ? array : taken<double>(array, parents);
  }
  return results;
}

py::object composed_parents(const py::object& before, const py::object& parents) {
  if (before.is_none() || parents.is_none()) return before.is_none() ? parents : before;
  return taken<std::int32_t>(before, as_rows<std::int32_t>(parents));
}

std::pair<py::object, WeightSummary> resample_rows(py::handle log_weights, double offset) {
  const auto given = as_rows<double>(log_weights);
  const py::ssize_t count = given.size();
  if (given.ndim() != 1 || count < 1 || count > std::numeric_limits<std::int32_t>::max()) {
    throw py::value_error("expected a vector with a log weight for each particle");
  }
  if (offset < 0 || !(offset < 1)) throw py::value_error("expected an offset in [0, 1)");
  auto ancestors = new_rows<std::int32_t>(dimensions_of(given));
  const WeightSummary summary = resampling().systematic(
      given.data(), static_cast<std::size_t>(count), offset,
      Scratch(static_cast<std::size_t>(count)).data(), ancestors.mutable_data());
  return {summary.effective_size > 0 ? py::object(ancestors) : py::none(), summary};
}

ParticleArray<bool> positive_flags(const ParticleArray<double>& margins) {
  auto flags = new_rows<bool>(dimensions_of(margins));
  choosing().flag_positive(margins.data(), static_cast<std::size_t>(margins.size()),
                           flags.mutable_data());
  return flags;
}

ParticleArray<double> chosen_rows(const ParticleArray<double>& margins, py::handle first,
                                  py::handle second) {
  const auto accepted = as_rows<double>(first);
  const auto refused = as_rows<double>(second);
  const std::size_t width = row_width(accepted, margins.size());
  if (refused.size() != accepted.size()) throw py::value_error("expected two arrays of one size");
  auto result = new_rows<double>(dimensions_of(accepted));
  choosing().choose_rows(margins.data(), static_cast<std::size_t>(margins.size()), width,
                         accepted.data(), refused.data(), result.mutable_data());
  return result;
}

}  // namespace logjoint
