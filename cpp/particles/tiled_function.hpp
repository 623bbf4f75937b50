// A function of one tile of particles, run for any larger number, with its noise made on the way.
#pragma once

#include <vector>

#include "executor/function.hpp"
#include "particles/noise.hpp"

namespace logjoint {

class TiledFunction {
 public:
  // The function's inputs are the given ones, each of which `varies` by particle or is shared, and
  // then one for each kind of noise. It must outlive this object.
  TiledFunction(const Function& function, std::int64_t tile, const std::vector<bool>& varies,
                std::vector<NoiseFillers::Fill> noises);

  // The arrays are numbered as the function's, noise included.
  std::int64_t size_of_array(std::size_t number, std::int64_t particles) const;

  // For at least a tile of particles. The places of the noise in `arrays` are not read.
  bool run(std::span<double* const> arrays, std::int64_t particles, NoiseState& state,
           Context* context) const;

 private:
  const Function* function_;
  std::int64_t tile_;
  std::size_t input_count_;
  std::vector<NoiseFillers::Fill> noises_;
  // Of each array: its size in one tile, and in one particle if that moves it on.
  std::vector<std::int64_t> sizes_, strides_;
  std::vector<std::int64_t> noise_starts_{0};
};

}  // namespace logjoint
