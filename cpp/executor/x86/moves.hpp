// Moves between memory and lanes, for any number of lanes at any addresses. A register that is not
// whole and contiguous is moved by halves, which needs no masks and no gather instruction.
#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "executor/x86/operations.hpp"

namespace logjoint::x86 {

class Moves {
 public:
  using Addresses = std::span<const Address>;  // one for each lane in use

  explicit Moves(Operations& operations) : operations_(operations) {}

  // Lanes beyond the addresses hold anything.
  Value load(Addresses from, int lanes) {
    if (is_whole(from, lanes)) return operations_.shared(at(Kind::load, lanes, from[0]));
    if (std::ranges::all_of(from, [&](const Address& each) { return each == from[0]; })) {
      return operations_.shared(at(lanes == 2 ? Kind::duplicate : Kind::broadcast, lanes, from[0]));
    }
    if (lanes == 2)
      return operations_.shared(at(Kind::load_high, 2, from[1], load(from.first(1), 2)));
    const std::size_t half = lanes / 2;
    if (from.size() <= half) return load(from, lanes / 2);
    const Value low = load(from.first(half), lanes / 2);
    const Value high = load(from.subspan(half), lanes / 2);
    return operations_.shared({Kind::insert, lanes, {low, high, kNone}, 1});
  }

  void store(Value value, Addresses to, int lanes, bool adds) {
    if (is_whole(to, lanes)) {
      if (adds) {
        const Value old = operations_.fresh(at(Kind::load, lanes, to[0]));
        value = operations_.fresh(
            {.kind = Kind::add, .lanes = lanes, .in = {old, value, kNone}, .may_fuse = true});
      }
      operations_.fresh(at(Kind::store, lanes, to[0], value));
    } else if (lanes > 2) {
      const std::size_t half = lanes / 2;
      store(value, to.first(std::min(half, to.size())), lanes / 2, adds);
      if (to.size() > half) store(high_half(value, lanes), to.subspan(half), lanes / 2, adds);
    } else {
      store_low(value, to[0], adds);
      if (to.size() == 1) return;
      if (adds) return store_low(high_half(value, 2), to[1], true);
      operations_.fresh(at(Kind::store_high, 2, to[1], value));
    }
  }

  // The element at each address, or the next. Together they take half the moves of two loads.
  Value load_one_of_pair(Addresses from, bool is_second) {
    const int lanes = static_cast<int>(from.size());
    return operations_.shared(
        {is_second ? Kind::odds : Kind::evens,
         lanes,
         {load(pairs_at(from, 0), lanes), load(pairs_at(from, 1), lanes), kNone}});
  }

  void store_pair(Value first, Value second, Addresses to, bool adds) {
    const int lanes = static_cast<int>(to.size());
    for (const int parity : {0, 1}) {
      const Kind kind = parity == 0 ? Kind::evens : Kind::odds;
      store(operations_.shared({kind, lanes, {first, second, kNone}}), pairs_at(to, parity), lanes,
            adds);
    }
  }

  // The first lanes of some values, side by side.
  Value join(std::span<const Value> values, int lanes) {
    const std::size_t half = lanes / 2;
    if (values.size() == 1) return values[0];
    if (values.size() <= half) return join(values, lanes / 2);
    if (lanes == 2) return operations_.shared({Kind::evens, 2, {values[0], values[1], kNone}});
    const Value low = join(values.first(half), lanes / 2);
    const Value high = join(values.subspan(half), lanes / 2);
    return operations_.shared({Kind::insert, lanes, {low, high, kNone}, 1});
  }

  // The first lane gets the value of another.
  Value lane(Value value, int lanes, int number) {
    for (; number > 0; lanes /= 2, number %= lanes) {
      if (number >= lanes / 2) value = half(value, lanes, true);
    }
    return value;
  }

  // What was joined is taken apart for nothing.
  Value half(Value value, int lanes, bool is_high) {
    const Operation& made = operations_[value];
    if (made.kind == Kind::insert && made.lanes == lanes) return made.in[is_high ? 1 : 0];
    return is_high ? high_half(value, lanes) : value;
  }

  // Every lane gets the value of the first.
  Value spread(Value value, int lanes) {
    return operations_.shared(
        {lanes == 2 ? Kind::duplicate : Kind::spread, lanes, {value, kNone, kNone}});
  }

  // Lane k gets the sum of all the lanes of value k. There are at most as many values as lanes.
  Value totals(std::vector<Value> values, int lanes) {
    const int wanted = static_cast<int>(std::bit_ceil(values.size()));
    for (; lanes > wanted; lanes /= 2) {
      for (Value& value : values) value = add(value, high_half(value, lanes), lanes / 2);
    }
    for (int run = 1; run < lanes; run *= 2) {
      for (std::size_t k = 0; k < values.size(); k += 2) {
        const Value other = values[std::min(k + 1, values.size() - 1)];
        values[k / 2] = add(every_other(values[k], other, lanes, run > 1, false),
                            every_other(values[k], other, lanes, run > 1, true), lanes);
      }
      values.resize((values.size() + 1) / 2);
    }
    return values[0];
  }

 private:
  Value add(Value a, Value b, int lanes) {
    return operations_.shared({Kind::add, std::max(lanes, 2), {a, b, kNone}});
  }

  // Alternate lanes of a and b, interleaved; or alternate pairs of lanes, those of a first.
  Value every_other(Value a, Value b, int lanes, bool of_pairs, bool odd) {
    if (!of_pairs)
      return operations_.shared({odd ? Kind::odds : Kind::evens, lanes, {a, b, kNone}});
    const int choice = lanes == 8 ? (odd ? 0xdd : 0x88) : (odd ? 0x31 : 0x20);
    return operations_.shared({Kind::pairs, lanes, {a, b, kNone}, choice});
  }

  static Operation at(Kind kind, int lanes, const Address& address, Value operand = kNone) {
    return {.kind = kind, .lanes = lanes, .in = {operand, kNone, kNone}, .address = address};
  }

  static std::vector<Address> pairs_at(Addresses firsts, std::size_t parity) {
    std::vector<Address> all;
    for (std::size_t lane = parity; lane < firsts.size(); lane += 2) {
      all.push_back(firsts[lane]);
      all.push_back({firsts[lane].at + 8, firsts[lane].index});
    }
    return all;
  }

  static bool is_whole(Addresses addresses, int lanes) {
    if (std::ssize(addresses) != lanes) return false;
    for (std::int64_t lane = 1; lane < lanes; ++lane) {
      if (addresses[lane] != Address{addresses[0].at + 8 * lane, addresses[0].index}) return false;
    }
    return true;
  }

  Value high_half(Value value, int lanes) {
    return operations_.shared(
        {lanes == 2 ? Kind::swap : Kind::extract, lanes, {value, kNone, kNone}, 1});
  }

  void store_low(Value value, const Address& to, bool adds) {
    if (adds) value = operations_.fresh(at(Kind::add_low, 2, to, value));
    operations_.fresh(at(Kind::store_low, 2, to, value));
  }

  Operations& operations_;
};

}  // namespace logjoint::x86
