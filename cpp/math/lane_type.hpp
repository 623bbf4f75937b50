// What a formula may ask of a lane type, and the pieces that follow from that.
//
// A lane type T is built from a double and has + - * /, unary -, fma, abs, sqrt, floor, min and
// max (which give their second argument if either is NaN), comparisons that feed select(), and
// the bit operations used below. Lanes computes; the code generator's type records.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace logjoint {

template <class T>
concept LaneType = T::is_lane_type;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Whether a few more operations are worth it, if fewer of them wait for one another.
template <class T>
constexpr bool favours_short_chains(const T& /*x*/) {
  return false;
}

// Coefficients run from the constant term up.
template <class T, std::size_t N>
T polynomial(const T& x, const std::array<double, N>& coefficients) {
  T sum(coefficients[N - 1]);
#pragma GCC unroll 16
  for (std::size_t i = N - 1; i > 0; --i) sum = fma(sum, x, T(coefficients[i - 1]));
  return sum;
}

// As NumPy's: NaN if either is.
template <LaneType T>
T maximum(const T& a, const T& b) {
  return select(a == a, max(a, b), a);  // NOLINT(misc-redundant-expression)
}

template <LaneType T>
T minimum(const T& a, const T& b) {
  return select(a == a, min(a, b), a);  // NOLINT(misc-redundant-expression)
}

// Adding this rounds a double below 2^51 to an integer, and leaves that in the low bits.
inline constexpr double kRoundingShift = 0x1.8p52;

// x * 2^n for a whole n of at most 2000 in size, in two steps so that it can underflow.
template <LaneType T>
T scale_by_bits(const T& x, const T& n) {
  const T biased_shift(kRoundingShift + 1023);
  const T first = fma(n, T(0.5), biased_shift);
  const T second = (n - (first - biased_shift)) + biased_shift;
  return x * bits_to_exponent(first) * bits_to_exponent(second);
}

// x = mantissa * 2^exponent with the mantissa in [0.75, 1.5). Zero and infinity have an infinite
// exponent and a mantissa of 1; for a negative x or NaN, one of the two is NaN.
template <class T>
struct Binary {
  T mantissa, exponent;
};

// For a running product: x is positive and not subnormal, and the mantissa is in [1, 2). The
// exponent of infinity or NaN is NaN.
template <LaneType T>
Binary<T> split_normal(const T& x) {
  const T exponent = bits_or(bits_from_exponent(x), T(0x1p52)) - T(0x1p52 + 1023);
  const T fraction = bits_and(x, T(std::bit_cast<double>((std::uint64_t{1} << 52) - 1)));
  return {bits_or(fraction, T(1.0)), fma(x, T(0.0), exponent)};
}

// For a positive, normal x. The exponent is its field, as the low bits of 2^52, less `offset`.
template <LaneType T>
Binary<T> split_around_one(const T& x, const T& offset) {
  // Adding half the mantissa's range carries into the exponent from 1.5 up.
  const T carried = bits_add(x, T(std::bit_cast<double>(std::uint64_t{1} << 51)));
  const T fraction = bits_and(carried, T(std::bit_cast<double>((std::uint64_t{1} << 52) - 1)));
  return {bits_add(fraction, T(0.75)), bits_or(bits_from_exponent(carried), T(0x1p52)) - offset};
}

template <LaneType T>
Binary<T> split_by_bits(const T& x) {
  const auto subnormal = x < T(std::numeric_limits<double>::min());
  const T offset = select(subnormal, T(0x1p52 + 1023 + 54), T(0x1p52 + 1023));
  const auto [mantissa, exponent] = split_around_one(select(subnormal, x * T(0x1p54), x), offset);
  const T not_positive = select(x == T(0.0), T(-kInfinity), T(kNaN));
  return {mantissa, select(T(0.0) < x, select(x < T(kInfinity), exponent, x), not_positive)};
}

}  // namespace logjoint
