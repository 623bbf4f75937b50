// The core's half of the vectoriser's `Table`, whose docstring says what the columns mean.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "bindings/graph/nodes.hpp"

namespace logjoint::graph {

using Numbers = std::vector<std::size_t>;
using NumberArray = py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>;

struct NodeTable {
  Numbering graph;
  std::size_t largest_row = 0;
  std::vector<py::object> integers;  // One object for each number, which all the columns share.
  Numbers uses, size, kind, family, depth, base;
  Numbers first_of_kind;
  std::vector<bool> is_sum;
  py::dict places;

  // These objects, and then these node numbers.
  py::tuple tuple_of(std::initializer_list<py::handle> objects,
                     std::span<const std::size_t> numbers = {}) const {
    py::tuple result(objects.size() + numbers.size());
    Py_ssize_t place = 0;
    const auto add = [&](py::handle x) {
      PyTuple_SET_ITEM(result.ptr(), place++, x.inc_ref().ptr());
    };
    for (const py::handle each : objects) add(each);
    for (const std::size_t each : numbers) add(integers[each]);
    return result;
  }

  py::list list_of(std::span<const std::size_t> numbers) const { return tuple_of({}, numbers); }
};

inline NumberArray array_of(const Numbers& numbers) {
  NumberArray result(numbers.size());
  std::ranges::copy(numbers, result.mutable_data());
  return result;
}

// The value of an equal key, or else this one, which is added.
inline std::size_t numbered(const py::dict& numbers, const py::tuple& key, std::size_t next) {
  if (const py::object found = looked_up(numbers, key)) return found.cast<std::size_t>();
  store(numbers, key, py::int_(next));
  return next;
}

}  // namespace logjoint::graph
