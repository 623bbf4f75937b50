// The resampling of particles, and the copying of their rows.
#include <algorithm>
#include <cstring>
#include <limits>

#include "bindings/particle_arrays.hpp"
#include "executor/aligned.hpp"
#include "particles/choose.hpp"
#include "particles/resample.hpp"

namespace logjoint {
namespace {

// The number of elements in each of an array's `count` rows.
std::size_t row_width(const py::array& array, py::ssize_t count) {
  if (array.ndim() < 1 || array.shape(0) != count || count < 1) {
    throw py::value_error("expected an array with a row for each particle");
  }
  return static_cast<std::size_t>(array.size() / count);
}

template <class T>
void gather_rows(const Rows<T>& array, const Rows<std::int32_t>& rows, T* to) {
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
Rows<T> taken_rows(py::handle given, const Rows<std::int32_t>& rows) {
  const auto array = as_rows<T>(given);
  auto result = new_rows<T>(dimensions_of(array));
  gather_rows(array, rows, result.mutable_data());
  return result;
}

py::list take_rows(const py::list& arrays, py::handle given) {
  const auto rows = as_rows<std::int32_t>(given);
  py::list results;
  // By index, since converting an item may run Python that changes the list.
  while (results.size() < arrays.size()) {
    results.append(taken_rows<double>(arrays[results.size()], rows));
  }
  return results;
}

// The place two steps back, from each link's place in the step before it. None is no change.
py::object compose_parents(py::object before, py::object parents) {
  if (before.is_none() || parents.is_none()) return before.is_none() ? parents : before;
  return taken_rows<std::int32_t>(before, as_rows<std::int32_t>(parents));
}

// From the last step back: each step's array, and each particle's place in it, as the step after
// has it. Gives every particle's own line of descent, with the steps first.
Rows<double> lines_of_descent(const py::list& arrays, const py::list& links) {
  if (arrays.empty() || arrays.size() != links.size()) {
    throw py::value_error("expected a link for each step, and at least one step");
  }
  const auto last = as_rows<double>(arrays[0]);
  std::vector<py::ssize_t> shape{static_cast<py::ssize_t>(arrays.size())};
  shape.insert(shape.end(), last.shape(), last.shape() + last.ndim());
  auto steps = new_rows<double>(shape);
  py::object parents = py::none();
  for (py::ssize_t back = 0; back < shape[0]; ++back) {
    const auto array = as_rows<double>(arrays[back]);
    if (array.size() != last.size()) throw py::value_error("expected steps of one size");
    double* to = steps.mutable_data() + (shape[0] - 1 - back) * last.size();
    parents = compose_parents(links[back], parents);
    if (parents.is_none()) {
      std::copy_n(array.data(), array.size(), to);
    } else {
      gather_rows(array, as_rows<std::int32_t>(parents), to);
    }
  }
  return steps;
}

py::tuple resample(py::handle given, double offset) {
  const auto log_weights = as_rows<double>(given);
  const py::ssize_t count = log_weights.size();
  if (log_weights.ndim() != 1 || count < 1 || count > std::numeric_limits<std::int32_t>::max()) {
    throw py::value_error("expected a vector with a log weight for each particle");
  }
  if (offset < 0 || !(offset < 1)) throw py::value_error("expected an offset in [0, 1)");
  auto ancestors = new_rows<std::int32_t>(dimensions_of(log_weights));
  const WeightSummary summary =
      resampling().systematic(log_weights.data(), static_cast<std::size_t>(count), offset,
                              allocate_aligned(count).get(), ancestors.mutable_data());
  const bool is_valid = summary.effective_size > 0;
  return py::make_tuple(is_valid ? py::object(ancestors) : py::none(), summary.log_mean,
                        summary.effective_size);
}

// Which margins are positive, and for each pair of arrays, the first's rows there and the second's
// elsewhere.
py::tuple accept_rows(py::handle given, const py::list& firsts, const py::list& seconds) {
  const auto margins = as_rows<double>(given);
  const auto count = static_cast<std::size_t>(margins.size());
  auto accepted = new_rows<bool>(dimensions_of(margins));
  bool* flags = accepted.mutable_data();
  choosing().flag_positive(margins.data(), count, flags);
  py::list results;
  for (std::size_t k = 0; k < firsts.size(); ++k) {
    const auto first = as_rows<double>(firsts[k]);
    const auto second = as_rows<double>(seconds[k]);
    const std::size_t width = row_width(first, margins.size());
    if (second.size() != first.size()) throw py::value_error("expected two arrays of one size");
    auto result = new_rows<double>(dimensions_of(first));
    choosing().choose_rows(margins.data(), count, width, first.data(), second.data(),
                           result.mutable_data());
    results.append(result);
  }
  return py::make_tuple(accepted, results);
}

bool is_all_zero(py::handle given) {
  const auto array = as_rows<double>(given);
  return choosing().is_all_zero(array.data(), static_cast<std::size_t>(array.size()));
}

const Binding kParticlesBinding([](py::module_& module) {
  module.def("resample", &resample);
  module.def("take_rows", &take_rows);
  module.def("compose_parents", &compose_parents);
  module.def("lines_of_descent", &lines_of_descent);
  module.def("accept_rows", &accept_rows);
  module.def("is_all_zero", &is_all_zero);
});

}  // namespace
}  // namespace logjoint
