// A Markov transition that tunes itself during warm-up.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "samplers/archive.hpp"
#include "samplers/density.hpp"
#include "samplers/random.hpp"

namespace logjoint::samplers {

class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  // Puts the kernel at a point: first the values that it moves, then those it holds fixed.
  virtual void place(std::span<const double> inputs, Watch& watch) = 0;
  // Takes one step, and writes a number for each of the `statistics`.
  virtual void step(std::size_t iteration, const Random& random, Watch& watch, double* stats) = 0;
  // Forgets the draws before `iteration`, because the coordinates have changed their meaning.
  virtual void forget(std::size_t iteration) = 0;
  // Saves or loads all but the point, which `place` restores.
  virtual void transfer(Archive& archive) = 0;
  // What follows the states of all a chain's kernels. A saved chain may end before it.
  virtual void transfer_optional(Archive& /*archive*/) {}

  virtual std::span<const double> position() const = 0;
  virtual std::size_t inputs() const = 0;
  virtual std::vector<std::string_view> statistics() const = 0;
};

}  // namespace logjoint::samplers
