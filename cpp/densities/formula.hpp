// Densities and special functions by name, each with its partial derivatives.
#pragma once

#include <cstddef>
#include <string_view>

namespace logjoint {

inline constexpr int kMaxFormulaArity = 6;

// An argument's elements: stride 1 for an array, 0 for one number that serves them all.
struct Strided {
  const double* data;
  std::ptrdiff_t stride;
};

// Both functions are right for every double, allocate nothing, never throw and touch only `count`
// elements. An output may be the very array of an argument of stride 1.
struct Formula {
  const char* name;
  int arity;
  void (*value)(const Strided* arguments, double* out, std::size_t count);
  // One output per argument and then one for the value, each null to skip it.
  void (*partials)(const Strided* arguments, double* const* out, std::size_t count);
};

// Null if there is none. Not for *.simd.cpp files, which are handed the Formula instead.
const Formula* find_formula(std::string_view name);

}  // namespace logjoint
