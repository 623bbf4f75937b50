// Everything known about each formula, for the bindings.
#pragma once

#include <span>
#include <string_view>

#include "densities/domain.hpp"
#include "densities/formula.hpp"
#include "densities/lane_loops.hpp"
#include "densities/recording.hpp"

namespace logjoint::densities {

struct Entry {
  Formula formula;
  const Job* job;
  Recording (*record)();               // null if the graph is to keep the formula whole
  std::span<const Domain> parameters;  // of a family, whose parameters are the last arguments
};

std::span<const Entry> all_entries();
const Entry* find_entry(std::string_view name);

}  // namespace logjoint::densities
