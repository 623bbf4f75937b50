#include "particles/tiled_function.hpp"

#include <stdexcept>

#include "particles/scratch.hpp"

namespace logjoint {

TiledFunction::TiledFunction(const Function& function, std::int64_t tile,
                             const std::vector<bool>& varies,
                             std::vector<NoiseFillers::Fill> noises)
    : function_(&function),
      tile_(tile),
      input_count_(varies.size()),
      noises_(std::move(noises)),
      sizes_(function.fast().input_sizes()) {
  if (tile < 1 || sizes_.size() != input_count_ + noises_.size()) {
    throw std::invalid_argument("expected a positive tile, and a role for each input");
  }
  const auto& outputs = function.fast().output_sizes();
  sizes_.insert(sizes_.end(), outputs.begin(), outputs.end());
  for (std::size_t k = 0; k < sizes_.size(); ++k) {
    const bool is_shared = k < input_count_ && !varies[k];
    if (!is_shared && sizes_[k] % tile != 0) {
      throw std::invalid_argument("expected arrays with a row for each particle of a tile");
    }
    strides_.push_back(is_shared ? 0 : sizes_[k] / tile);
  }
  constexpr auto kBlock = static_cast<std::int64_t>(kNoiseBlock);
  for (std::size_t k = 0; k < noises_.size(); ++k) {
    const std::int64_t blocks = (sizes_[input_count_ + k] + kBlock - 1) / kBlock;
    noise_starts_.push_back(noise_starts_.back() + blocks * kBlock);
  }
}

std::int64_t TiledFunction::size_of_array(std::size_t number, std::int64_t particles) const {
  std::int64_t size = sizes_[number];
  if (strides_[number] != 0 && __builtin_mul_overflow(strides_[number], particles, &size)) {
    throw std::bad_alloc();
  }
  return size;
}

bool TiledFunction::run(std::span<double* const> arrays, std::int64_t particles, NoiseState& state,
                        Context* context) const {
  Scratch noise(static_cast<std::size_t>(noise_starts_.back()));
  std::vector<double*> here(arrays.size());
  for (std::int64_t next = 0; next < particles; next += tile_) {
    // The last tile may overlap the one before, whose results it then replaces.
    const std::int64_t first = std::min(next, particles - tile_);
    for (std::size_t k = 0; k < arrays.size(); ++k) {
      if (const std::size_t kind = k - input_count_; k >= input_count_ && kind < noises_.size()) {
        here[k] = noise.data() + noise_starts_[kind];
        noises_[kind](state, here[k], static_cast<std::size_t>(sizes_[k]));
      } else {
        here[k] = arrays[k] + first * strides_[k];
      }
    }
    if (!function_->run(here, context)) return false;
  }
  return true;
}

}  // namespace logjoint
