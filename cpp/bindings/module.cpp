#include "bindings/binding.hpp"
#include "bindings/gil.hpp"
#include "math/level.hpp"

namespace {

using NumpyFunctions = pybind11::detail::npy_api;

template <auto kFunction>
void guard_against_exit() {
  static const auto plain = NumpyFunctions::get().*kFunction;
  NumpyFunctions::get().*kFunction = [](auto... arguments) {
    return logjoint::unless_python_exits(plain, arguments...);
  };
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  // NumPy gives up the GIL to cast or copy a long array, as pybind11 has it do for arguments.
  // This table of its functions is the module's own.
  guard_against_exit<&NumpyFunctions::PyArray_FromAny_>();
  guard_against_exit<&NumpyFunctions::PyArray_NewCopy_>();
  module.def(
      "simd_level", [] { return name_of(logjoint::simd_level()); },
      "The instruction set in use: 'baseline', 'avx2' or 'avx512'.");
  for (const auto add_to : logjoint::Binding::all()) add_to(module);
}
