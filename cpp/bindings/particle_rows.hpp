// Arrays with a row for each particle. A filter makes several at every step, where pybind11's own
// conversions and constructors would cost as much as the work on a thousand particles.
#pragma once

#include <span>

#include "bindings/binding.hpp"
#include "particles/resample.hpp"

namespace logjoint {

template <class T>
using ParticleArray = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
ParticleArray<T> as_rows(py::handle given) {
  if (ParticleArray<T>::check_(given)) return py::reinterpret_borrow<ParticleArray<T>>(given);
  return {py::reinterpret_borrow<py::object>(given)};
}

template <class T>
ParticleArray<T> new_rows(std::span<const py::ssize_t> shape, void* memory = nullptr) {
  const auto& numpy = py::detail::npy_api::get();
  PyObject* made = numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, py::dtype::of<T>().release().ptr(), static_cast<int>(shape.size()),
      const_cast<py::ssize_t*>(shape.data()), nullptr, memory, 0, nullptr);
  if (made == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<ParticleArray<T>>(made);
}

inline std::span<const py::ssize_t> dimensions_of(const py::array& array) {
  return {array.shape(), static_cast<std::size_t>(array.ndim())};
}

// The number of elements in each of an array's `count` rows.
std::size_t row_width(const py::array& array, py::ssize_t count);

using Parents = ParticleArray<std::int32_t>;

// `array[parents]`, into room for as many elements as the array has.
void gather_rows(const ParticleArray<double>& array, const Parents& parents, double* to);
py::tuple taken_rows(const py::tuple& arrays, const Parents& parents);
// `before[parents]`, where None is every particle in its own place.
py::object composed_parents(const py::object& before, const py::object& parents);

// The ancestors are None unless the mean weight is positive and finite.
std::pair<py::object, WeightSummary> resample_rows(py::handle log_weights, double offset);

ParticleArray<bool> positive_flags(const ParticleArray<double>& margins);
// Rows of the first array where the margin is positive, and of the second elsewhere.
ParticleArray<double> chosen_rows(const ParticleArray<double>& margins, py::handle first,
                                  py::handle second);

}  // namespace logjoint
