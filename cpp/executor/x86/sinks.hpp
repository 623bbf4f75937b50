// Machine code that stores, adds up or multiplies the values of a loop.
#pragma once

#include <span>
#include <vector>

#include "executor/x86/neighbours.hpp"
#include "executor/x86/recorded.hpp"
#include "executor/x86/walk.hpp"

namespace logjoint::x86 {

class SinkWriter {
 public:
  SinkWriter(const Loop& loop, const Walk& walk, Stretch& stretch);

  // Before and after the code for the last `axes` axes.
  void start_sums(std::size_t axes);
  void finish_sums(std::size_t axes);

  // Once the body's value at this position is among the `values` of a trip.
  void write(int position, const std::vector<Recorded>& values, std::span<const Copy> copies);
  void finish_trip();

 private:
  // A sum that outlasts one trip is kept in memory; so are a product and its exponent.
  struct Target {
    const Sink* sink;
    Walker walker;
    std::size_t summed;
    bool is_kept = false;
    std::array<Address, 2> kept{};

    bool multiplies() const { return sink->kind == Sink::Kind::log_product; }
  };

  // Sums for elements that lie side by side wait for each other, to share the work across lanes.
  struct Totals {
    const Target* first;
    std::int64_t row;
    std::vector<Value> sums;
  };

  void store(Sink::Kind kind, const Walker& target, Value value, const Copy& copy, int lanes);
  void store_each(const Target& target, const Recorded& values, std::span<const Copy> copies);
  void store_pair(Neighbours pair, const std::vector<Recorded>& values,
                  std::span<const Copy> copies);
  void add_up(const Target& target, std::span<const Value> values, std::span<const Copy> copies);
  void write_total(const Target& target, std::int64_t row, Value sums);
  void store_totals(const Totals& totals);
  Recorded kept(const Target& target, int which);
  void keep(const Target& target, int which, const Recorded& value);

  const Loop& loop_;
  const Walk& walk_;
  Stretch& stretch_;
  std::vector<Target> targets_;
  std::vector<std::vector<std::size_t>> sinks_of_;  // for each value of the body
  std::vector<Neighbours> pairs_;
  std::vector<bool> has_waited_;  // for the first of each pair
  std::vector<Totals> totals_;
};

}  // namespace logjoint::x86
