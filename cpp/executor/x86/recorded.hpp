// The lane type that records. One of its numbers stands for several registers' worth of points,
// whose operations are interleaved so that the processor always has independent work.
#pragma once

#include <bit>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "executor/x86/operations.hpp"
#include "math/lane_type.hpp"

namespace logjoint::x86 {

// Where the numbers of this thread record, while it lives.
class Recorder {
 public:
  Recorder(Assembler& assembler, Operations& operations, int lanes, int copies)
      : assembler(assembler),
        operations(operations),
        lanes(lanes),
        copies(copies),
        outer_(std::exchange(current_, this)) {}
  ~Recorder() { current_ = outer_; }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  static Recorder& current() { return *current_; }

  // `first` in the first `count` lanes, and `rest` in the others.
  Value literal(double first, int count = 8, double rest = 0) {
    std::vector<std::uint64_t> bits(lanes, std::bit_cast<std::uint64_t>(rest));
    std::fill_n(bits.begin(), std::min(count, lanes), std::bit_cast<std::uint64_t>(first));
    return operations.shared(
        {.kind = Kind::load, .lanes = lanes, .address = Address{assembler.literal(bits)}});
  }

  Assembler& assembler;
  Operations& operations;
  const int lanes, copies;
  bool may_fuse = false;

 private:
  static inline thread_local Recorder* current_ = nullptr;
  Recorder* outer_;
};

struct Comparison;

struct Recorded {
  static constexpr bool is_lane_type = true;

  std::vector<Value> copies;
  std::optional<double> literal;
  std::shared_ptr<const Comparison> is_truth_of;  // if it is 1 or 0 by a comparison

  Recorded() = default;
  Recorded(double number)
      : copies(Recorder::current().copies, Recorder::current().literal(number)), literal(number) {}
  explicit Recorded(std::vector<Value> values) : copies(std::move(values)) {}

  bool is(double number) const {
    return literal &&
           std::bit_cast<std::uint64_t>(*literal) == std::bit_cast<std::uint64_t>(number);
  }
};

struct Comparison {
  Predicate predicate;
  Recorded left, right;
};

Recorded record(Kind kind, std::initializer_list<const Recorded*> operands, int immediate = -1);
Recorded select(const Comparison& mask, const Recorded& chosen, const Recorded& otherwise);
Recorded scale(const Recorded& x, const Recorded& power);
Binary<Recorded> split(const Recorded& x);

#define LOGJOINT_BINARY(name, kind)                            \
  inline Recorded name(const Recorded& a, const Recorded& b) { \
    return record(Kind::kind, {&a, &b});                       \
  }
LOGJOINT_BINARY(operator+, add)
LOGJOINT_BINARY(operator-, sub)
LOGJOINT_BINARY(operator*, mul)
LOGJOINT_BINARY(operator/, div)
LOGJOINT_BINARY(min, min)
LOGJOINT_BINARY(max, max)
LOGJOINT_BINARY(bits_and, bits_and)
LOGJOINT_BINARY(bits_or, bits_or)
LOGJOINT_BINARY(bits_xor, bits_xor)
LOGJOINT_BINARY(bits_add, bits_add)
#undef LOGJOINT_BINARY

inline Recorded fma(const Recorded& a, const Recorded& b, const Recorded& c) {
  return record(Kind::fma, {&a, &b, &c});
}
inline Recorded operator-(const Recorded& a) { return bits_xor(a, -0.0); }
inline Recorded abs(const Recorded& a) {
  return bits_and(a, std::bit_cast<double>(~std::uint64_t{0} >> 1));
}
inline Recorded sqrt(const Recorded& a) { return record(Kind::sqrt, {&a}); }
inline Recorded floor(const Recorded& a) { return record(Kind::round, {&a}, 9); }
inline Recorded bits_to_exponent(const Recorded& a) { return record(Kind::shift_left, {&a}, 52); }
inline Recorded bits_from_exponent(const Recorded& a) {
  return record(Kind::shift_right, {&a}, 52);
}

inline bool favours_short_chains(const Recorded& x) { return x.copies.size() == 1; }

// Estrin's scheme keeps the chain of dependent operations short. With many copies, only its first
// round is worth the registers.
template <std::size_t N>
Recorded polynomial(const Recorded& x, const std::array<double, N>& coefficients) {
  if (x.copies.size() > 2) {
    const auto pair = [&](std::size_t i) {
      return i + 1 < N ? fma(x, coefficients[i + 1], coefficients[i]) : Recorded(coefficients[i]);
    };
    const Recorded square = x * x;
    Recorded sum = pair((N - 1) / 2 * 2);
    for (std::size_t i = (N - 1) / 2; i-- > 0;) sum = fma(sum, square, pair(2 * i));
    return sum;
  }
  std::vector<Recorded> terms(coefficients.begin(), coefficients.end());
  for (Recorded power = x; terms.size() > 1; power = power * power) {
    for (std::size_t i = 0; i < terms.size(); i += 2) {
      terms[i / 2] = i + 1 < terms.size() ? fma(terms[i + 1], power, terms[i]) : terms[i];
    }
    terms.resize((terms.size() + 1) / 2);
  }
  return terms[0];
}

inline Comparison operator<(const Recorded& a, const Recorded& b) { return {kLess, a, b}; }
inline Comparison operator<=(const Recorded& a, const Recorded& b) { return {kLessEqual, a, b}; }
inline Comparison operator>(const Recorded& a, const Recorded& b) { return b < a; }
inline Comparison operator>=(const Recorded& a, const Recorded& b) { return b <= a; }
inline Comparison operator==(const Recorded& a, const Recorded& b) { return {kEqual, a, b}; }
inline Comparison operator!=(const Recorded& a, const Recorded& b) {
  return a.is_truth_of && b.is(0.0) ? *a.is_truth_of : Comparison{kNotEqual, a, b};
}

}  // namespace logjoint::x86
