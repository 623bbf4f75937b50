// What the forward-backward algorithm works on and with.
//
// A block is a single chain, with lanes across time wherever steps are independent, or as many
// chains as there are lanes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "math/exp_log.hpp"
#include "math/lanes.hpp"

namespace logjoint::markov {

using Index = std::int64_t;

// The caller's arrays, from the block's first chain on. Chains are the last axis of each.
struct Block {
  Index states, length, moves, chains;  // `moves` is 1 if all steps share one transition matrix
  int count;                            // the chains in this block
  const double *initial, *transitions, *emissions;
  double *total, *move_shares, *state_shares;  // the last two may be null
};

// The doubles in one row of scratch space, which holds `length` numbers for each chain of a block.
// Its registers are odd in number, so that the rows do not all fall in one set of the cache.
inline Index padded(Index length, Index width) {
  return ((length * width / kWidth + 2) | 1) * kWidth;
}

inline Index scratch_size(Index states, Index length, Index moves, Index width) {
  return (3 * states + 2) * padded(length, width) + states * states * padded(moves, width) +
         2 * (states * states + 2 * states) * kWidth;
}

// N values in registers or, if N is 0, any number of them in scratch space.
template <class T, int N>
auto local_array(double*& scratch, Index length) {
  if constexpr (N > 0) {
    return std::array<T, N>{};
  } else {
    return reinterpret_cast<T*>(std::exchange(scratch, scratch + length * sizeof(T) / 8));
  }
}

inline Lanes load(const double* from, int count) {
  return count == kWidth ? Lanes::load(from) : Lanes::load(from, count);
}

// A masked store is slow on some processors.
inline void store(Lanes x, double* to, int count) {
  if (count == kWidth) return x.store(to);
#pragma GCC unroll 8
  for (int lane = 0; lane < kWidth - 1; ++lane) {
    if (lane < count) to[lane] = x[lane];
  }
}

inline Lanes kept(Lanes x, int count, double otherwise = 0) {
  return count == kWidth ? x : select(first_lanes(count), x, otherwise);
}

inline bool all(Lanes::Mask holds) { return total(select(holds, 0.0, 1.0)) == 0; }

// `Both` is a number of the forward pass beside one of the backward pass. Each pass waits on its
// own last step, so the two together take little longer than one.
struct OneChain {
  static constexpr Index kChains = 1;
  using Both = double __attribute__((vector_size(16)));

  static Lanes at(const double* row, Index t) { return row[t]; }
  static Both both(const double* ahead, const double* behind) { return Both{*ahead, *behind}; }
  static void put(Both x, double* ahead, double* behind) { *ahead = x[0], *behind = x[1]; }
  static Both apply(auto function, auto... x) {
    const Lanes result = function(Lanes(Lanes::Doubles{x[0], x[1]})...);
    return Both{result[0], result[1]};
  }
};

struct ManyChains {
  static constexpr Index kChains = kWidth;
  struct Both {
    Lanes ahead, behind;
    friend Both operator+(Both a, Both b) { return {a.ahead + b.ahead, a.behind + b.behind}; }
    friend Both operator*(Both a, Both b) { return {a.ahead * b.ahead, a.behind * b.behind}; }
    friend Both operator/(double a, Both b) { return {a / b.ahead, a / b.behind}; }
  };

  static Lanes at(const double* row, Index t) { return Lanes::load(row + t * kWidth); }
  static Both both(const double* ahead, const double* behind) {
    return {Lanes::load(ahead), Lanes::load(behind)};
  }
  static void put(Both x, double* ahead, double* behind) {
    x.ahead.store(ahead), x.behind.store(behind);
  }
  static Both apply(auto function, auto... x) {
    return {function(x.ahead...), function(x.behind...)};
  }
};

// Probabilities, rescaled now and then. Fast, but they can underflow.
struct Scaled {
  static constexpr bool kCanUnderflow = true;
  static Lanes from_log(Lanes x) { return detail::quick_exp_of_bounded(max(Lanes(-709.0), x)); }
  static Lanes to_log(Lanes x) { return quick_log(x); }
  static Lanes to_number(Lanes x) { return x; }
  static auto times(auto a, auto b) { return a * b; }
  static auto plus(auto a, auto b) { return a + b; }
  static auto inverse(auto x) { return 1.0 / x; }
};

// Their logarithms, which cannot.
template <class Chains>
struct Logs {
  using Both = typename Chains::Both;
  static constexpr bool kCanUnderflow = false;
  static Lanes from_log(Lanes x) { return x; }
  static Lanes to_log(Lanes x) { return x; }
  [[gnu::noinline]] static Lanes to_number(Lanes x) { return exp(x); }
  static auto times(auto a, auto b) { return a + b; }
  [[gnu::noinline]] static Lanes plus(Lanes a, Lanes b) {
    return select(a == b, a + kLog2, max(a, b) + log1p(decay(a - b)));
  }
  static Lanes inverse(Lanes x) { return select(x == -kInfinity, 0.0, -x); }
  static Both plus(Both a, Both b) {
    return Chains::apply([](Lanes x, Lanes y) { return plus(x, y); }, a, b);
  }
  static Both inverse(Both a) {
    return Chains::apply([](Lanes x) { return inverse(x); }, a);
  }
};

}  // namespace logjoint::markov
