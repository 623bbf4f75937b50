// Finds references that are scattered alike and one element apart, as two columns of a matrix are.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "executor/program.hpp"

namespace logjoint::x86 {

// Positions in a list. One that has no neighbour is both.
struct Neighbours {
  std::size_t first, second;

  bool is_pair() const { return first != second; }
};

// For each reference, the pair that it is in. Only those of one `sort` are paired.
template <class Each, class GetReference, class GetSort>
std::vector<Neighbours> neighbours_among(const std::vector<Each>& all, GetReference reference_of,
                                         GetSort sort_of) {
  using Strides = std::vector<std::int64_t>;
  using Walk = std::tuple<int, int, Strides, int, std::int64_t, Strides>;
  std::map<Walk, std::map<std::int64_t, std::size_t>> by_walk_and_offset;
  std::vector<Neighbours> found;
  for (std::size_t k = 0; k < all.size(); ++k) {
    found.push_back({k, k});
    const Reference& each = reference_of(all[k]);
    const auto& [offset, strides] = each.position;
    const bool is_scattered =
        strides.back() > 1 || (each.is_indexed() && each.lookup.strides.back() != 0);
    if (!is_scattered || each.panel != 0) continue;
    const Walk walk{sort_of(all[k]), each.buffer,        strides,
                    each.table,      each.lookup.offset, each.lookup.strides};
    by_walk_and_offset[walk].emplace(offset, k);
  }
  for (const auto& [walk, by_offset] : by_walk_and_offset) {
    for (const auto& [offset, k] : by_offset) {
      const auto next = by_offset.find(offset + 1);
      if (next != by_offset.end() && !found[k].is_pair())
        found[k] = found[next->second] = {k, next->second};
    }
  }
  return found;
}

}  // namespace logjoint::x86
