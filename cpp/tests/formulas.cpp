#include <array>
#include <cmath>
#include <vector>

#include "densities/registry.hpp"
#include "tests/check.hpp"

using logjoint::find_formula;
using logjoint::Strided;

TEST(a_density_has_its_value_and_partials) {
  const std::array x{0.5, 2.0, -1.0};
  const double shape = 3;
  const double rate = 2;
  const std::array<Strided, 3> arguments{{{x.data(), 1}, {&shape, 0}, {&rate, 0}}};
  std::array<double, 3> value{};
  std::array<double, 3> by_rate{};
  std::array<double, 3> beside{};
  const std::array<double*, 4> partials{nullptr, nullptr, by_rate.data(), beside.data()};
  find_formula("gamma.logpdf")->value(arguments.data(), value.data(), x.size());
  find_formula("gamma.logpdf")->partials(arguments.data(), partials.data(), x.size());
  for (int i = 0; i < 2; ++i) {
    CHECK_NEAR(value[i], std::log(4 * x[i] * x[i]) - 2 * x[i], 1e-14);
    CHECK_NEAR(by_rate[i], shape / rate - x[i], 1e-14);
  }
  CHECK(beside == value);
  CHECK(value[2] == -logjoint::kInfinity);
  CHECK(find_formula("gamma.nothing") == nullptr);
}

TEST(a_formula_may_overwrite_its_argument) {
  // Negative arguments take the exact path, which reads them again.
  const std::vector x{0.5, -2.5, 3.0, 20.0, -0.5, 7.0, 9.0, 1.5, -7.25};
  std::vector in_place = x;
  const Strided argument{in_place.data(), 1};
  find_formula("gammaln")->value(&argument, in_place.data(), x.size());
  for (std::size_t i = 0; i < x.size(); ++i) CHECK_NEAR(in_place[i], std::lgamma(x[i]), 1e-14);
}

TEST(every_formula_ends_on_any_arguments) {
  const std::array odd{0.0,
                       -0.0,
                       1.0,
                       -1.0,
                       0.5,
                       3.0,
                       40.0,
                       5e-324,
                       1e-9,
                       1e9,
                       1e17,
                       1e300,
                       -1e300,
                       logjoint::kInfinity,
                       -logjoint::kInfinity,
                       logjoint::kNaN};
  constexpr std::size_t kCount = 61;
  unsigned state = 1;
  for (const auto& entry : logjoint::densities::all_entries()) {
    std::vector<std::vector<double>> columns(entry.formula.arity, std::vector<double>(kCount));
    std::vector<Strided> arguments;
    for (auto& column : columns) {
      for (double& x : column) x = odd[(state = state * 1664525 + 1013904223) >> 28];
      arguments.push_back({column.data(), 1});
    }
    std::vector<double> together(kCount);
    entry.formula.value(arguments.data(), together.data(), kCount);
    // Nor may a lane depend on its neighbours.
    for (const double expected : together) {
      double alone = 0;
      entry.formula.value(arguments.data(), &alone, 1);
      if (!std::isnan(alone) || !std::isnan(expected)) CHECK_NEAR(alone, expected, 1e-13);
      for (Strided& argument : arguments) ++argument.data;
    }
  }
}
