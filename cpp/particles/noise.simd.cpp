#include "particles/noise.hpp"

#include <algorithm>
#include <numbers>

#include "math/exp_log.hpp"
#include "math/lanes.hpp"

namespace logjoint {
namespace {

using Bits = Lanes::Bits;
constexpr std::size_t kStreams = NoiseState::kStreams;

// Steele, Lea and Flood's SplitMix64.
std::uint64_t mixed(std::uint64_t z) {
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

NoiseState seeded(std::uint64_t key) {
  NoiseState state{};
  std::uint64_t counter = mixed(key);
  for (auto& words : state.words) {
    for (std::uint64_t& word : words) word = mixed(counter += 0x9e3779b97f4a7c15);
  }
  return state;
}

Bits rotated(Bits x, int by) { return (x << by) | (x >> (64 - by)); }

// Fills an array with random bits. Each stream has every eighth place.
void fill_with_bits(NoiseState& state, double* out, std::size_t count) {
  for (std::size_t first = 0; first < kStreams; first += kWidth) {
    const auto word = [&](std::size_t k) { return state.words[k].data() + first; };
    const auto load = [&](std::size_t k) {
      Bits bits;
      std::memcpy(&bits, word(k), sizeof bits);
      return bits;
    };
    const auto save = [&](std::size_t k, Bits bits) { std::memcpy(word(k), &bits, sizeof bits); };
    Bits a = load(0), b = load(1), c = load(2), d = load(3);  // NOLINT(*-isolate-declaration)
    for (std::size_t i = 0; i < count; i += kStreams) {
      Lanes(rotated(a + d, 23) + a).store(out + i + first);
      const Bits shifted = b << 17;
      c ^= a;
      d ^= b;
      b ^= c;
      a ^= d;
      c ^= shifted;
      d = rotated(d, 45);
    }
    save(0, a);
    save(1, b);
    save(2, c);
    save(3, d);
  }
}

// In (0, 1), from all but the lowest 12 bits. Neither end occurs.
Lanes fraction(Lanes random) {
  return bits_or(Lanes(random.bits() >> 12), Lanes(1.0)) - Lanes(1 - 0x1p-53);
}

// Estrin's scheme, whose chain of dependent products is half as long as Horner's.
Lanes series(Lanes x, const std::array<double, 8>& terms) {
  const auto pair = [&](std::size_t k) { return fma(x, Lanes(terms[k + 1]), Lanes(terms[k])); };
  const Lanes square = x * x;
  return fma(fma(pair(6), square, pair(4)), square * square, fma(pair(2), square, pair(0)));
}

[[gnu::flatten]] void uniform(NoiseState& state, double* out, std::size_t count) {
  fill_with_bits(state, out, count);
  for (std::size_t i = 0; i < count; i += kWidth) fraction(Lanes::load(out + i)).store(out + i);
}

// In two short loops, whose turns the processor can overlap, rather than one long one.
[[gnu::flatten]] void exponential(NoiseState& state, double* out, std::size_t count) {
  constexpr std::size_t kPiece = 256;
  std::array<double, kPiece> exponents;  // NOLINT(*-member-init)
  fill_with_bits(state, out, count);
  for (std::size_t first = 0; first < count; first += kPiece, out += kPiece) {
    const std::size_t length = std::min(kPiece, count - first);
    for (std::size_t i = 0; i < length; i += kWidth) {
      const auto parts = split_around_one(fraction(Lanes::load(out + i)), Lanes(0x1p52 + 1023));
      parts.mantissa.store(out + i);
      parts.exponent.store(exponents.data() + i);
    }
    for (std::size_t i = 0; i < length; i += kWidth) {
      const Lanes exponent = Lanes::load(exponents.data() + i);
      (-detail::log_of_parts(Lanes::load(out + i), exponent)).store(out + i);
    }
  }
}

// Taylor's series of the cosine (first = 0) or of sin(x) / x (first = 1), in x squared.
constexpr std::array<double, 8> taylor(int first) {
  std::array<double, 8> terms{1.0};
  for (int k = 1; k < 8; ++k) terms[k] = -terms[k - 1] / ((2 * k + first - 1) * (2 * k + first));
  return terms;
}

// Box and Muller's method. Short loops let the processor overlap their turns.
[[gnu::flatten]] void normal(NoiseState& state, double* out, std::size_t count) {
  static constexpr auto kCosine = taylor(0);
  static constexpr auto kSine = taylor(1);
  const std::size_t half = (count + kNoiseBlock - 1) / kNoiseBlock * kStreams;
  double* angles = out + half;
  exponential(state, out, half);
  fill_with_bits(state, angles, half);
  for (std::size_t i = 0; i < half; i += kWidth) {
    const Lanes radius = sqrt(Lanes::load(out + i));
    const Lanes random = Lanes::load(angles + i);
    // An angle from the middle of the first quadrant, and two spare bits to choose the quadrant.
    const Lanes angle = (fraction(random) - Lanes(0.5)) * Lanes(std::numbers::pi / 2);
    const Lanes cosine = series(angle * angle, kCosine);
    const Lanes sine = angle * series(angle * angle, kSine);
    bits_xor(radius * (cosine - sine), Lanes(random.bits() << 63)).store(out + i);
    bits_xor(radius * (cosine + sine), Lanes(random.bits() >> 1 << 63)).store(angles + i);
  }
}

}  // namespace

LOGJOINT_DEFINE_TABLE(NoiseFillers, noise_fillers){seeded, uniform, exponential, normal};

}  // namespace logjoint
