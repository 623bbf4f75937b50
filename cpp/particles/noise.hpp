// Standard random numbers for many particles at once, on lanes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "math/level.hpp"

namespace logjoint {

// Eight of Blackman and Vigna's xoshiro256++ generators side by side, whatever the width of a
// register, so that every instruction set gives the same draws up to rounding.
struct NoiseState {
  static constexpr std::size_t kStreams = 8;
  alignas(64) std::array<std::array<std::uint64_t, kStreams>, 4> words;
};

// Numbers are made this many at a time, so an array needs room for a multiple of it.
inline constexpr std::size_t kNoiseBlock = 2 * NoiseState::kStreams;

struct NoiseFillers {
  using Fill = void (*)(NoiseState& state, double* out, std::size_t count);
  NoiseState (*seeded)(std::uint64_t key);
  Fill uniform, exponential, normal;
};

LOGJOINT_DECLARE_TABLE(NoiseFillers, noise_fillers)

}  // namespace logjoint
