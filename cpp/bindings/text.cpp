// Numbers as text, where Python's formatting would take longer than drawing them did.
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "bindings/binding.hpp"

namespace logjoint {
namespace {

template <class Number>
void append(std::string& text, Number number) {
  std::array<char, 32> digits;
  text.append(digits.data(),
              std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

py::bytes numbered_lines(
    const py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>& numbers,
    const DoubleArray& values) {
  if (numbers.size() != values.size()) throw py::value_error("expected a number for each value");
  std::string text;
  for (py::ssize_t line = 0, count = values.size(); line < count; ++line) {
    append(text, numbers.data()[line]);
    text += '\t';
    if (const double value = values.data()[line]; std::isfinite(value)) {
      append(text, value);
    } else {
      text += std::isnan(value) ? "NA" : value > 0 ? "Inf" : "-Inf";
    }
    text += '\n';
  }
  return {text};
}

const Binding kTextBinding([](py::module_& module) {
  module.def("numbered_lines", numbered_lines,
             "A line for each value, after its number and a tab: the shortest text that R reads "
             "back exactly.");
});

}  // namespace
}  // namespace logjoint
