// Arrays in and out of the calls that a filter makes at every step. pybind11's own conversions and
// constructors would cost as much as the work on a thousand particles.
#pragma once

#include <span>

#include "bindings/binding.hpp"

namespace logjoint {

template <class T>
using Rows = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
Rows<T> as_rows(py::handle given) {
  if (Rows<T>::check_(given)) return py::reinterpret_borrow<Rows<T>>(given);
  return {py::reinterpret_borrow<py::object>(given)};
}

template <class T>
Rows<T> new_rows(std::span<const py::ssize_t> shape) {
  const auto& numpy = py::detail::npy_api::get();
  PyObject* made = numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, py::dtype::of<T>().release().ptr(), static_cast<int>(shape.size()),
      const_cast<py::ssize_t*>(shape.data()), nullptr, nullptr, 0, nullptr);
  if (made == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<Rows<T>>(made);
}

inline std::span<const py::ssize_t> dimensions_of(const py::array& array) {
  return {array.shape(), static_cast<std::size_t>(array.ndim())};
}

}  // namespace logjoint
