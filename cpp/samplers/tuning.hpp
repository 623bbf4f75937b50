// What every kernel's warm-up is made of: a step size that follows the acceptance rate, windows
// of growing length, and running moments.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "samplers/archive.hpp"

namespace logjoint::samplers {

// Roughly what it takes to store a draw and to diagnose it.
inline double draw_nanoseconds(std::size_t dimension) {
  return 3000 + 100 * static_cast<double>(dimension);
}

// Stochastic approximation with Kesten's rule: the gain falls only when the error changes sign, so
// a step size that is far off is mended in a few iterations. The result is a running average.
class StepSize {
 public:
  double value() const { return value_; }
  void set(double value) { value_ = std::clamp(value, 1e-100, 1e100); }

  void update(double acceptance, double target) {
    const double error = (acceptance - target) / (1 - target);
    if (error * last_error_ < 0) crossings_ += 1;
    last_error_ = error;
    const double root = std::sqrt(1 + crossings_);
    const double gain = 0.5 / (root * std::sqrt(root));
    set(value_ * std::exp(std::max(gain * error, -1.0)));
    // Weights that grow with the crossings leave out the approach.
    weight_ += crossings_;
    if (weight_ > 0) average_ += (std::log(value_) - average_) * crossings_ / weight_;
  }

  // After a change in the proposal's shape.
  void loosen(double crossings) {
    crossings_ = std::min(crossings_, crossings);
    weight_ = 0;
  }

  bool is_steady() const { return crossings_ >= 8; }

  void settle() {
    if (weight_ > 0) value_ = std::exp(average_);
  }

  void transfer(Archive& archive) {
    for (double* field : {&value_, &crossings_, &last_error_, &weight_, &average_}) archive(*field);
  }

 private:
  double value_ = 1, crossings_ = 0, last_error_ = 0, weight_ = 0, average_ = 0;
};

// Each window ends 1.4 times as far from the start as the one before, so the last two together
// are the later half of the draws. The end of warm-up is left to the step size alone.
class Windows {
 public:
  Windows(std::size_t warmup, std::size_t shortest)
      : last_(warmup - std::min(warmup, std::max<std::size_t>(warmup * 3 / 20, 6))),
        shortest_(shortest) {
    restart(0);
  }

  void restart(std::size_t iteration) {
    start_ = end_ = iteration;
    advance();
  }

  void advance() {
    const std::size_t length = std::max(shortest_, (end_ - start_) * 2 / 5);
    end_ = end_ + length + length / 2 > last_ ? last_ : end_ + length;
  }

  bool is_open(std::size_t iteration) const { return iteration < last_; }
  bool ends_with(std::size_t iteration) const { return iteration + 1 == end_; }
  bool is_last() const { return end_ == last_; }

  void transfer(Archive& archive) {
    archive.count(start_);
    archive.count(end_);
  }

 private:
  std::size_t last_, shortest_, start_ = 0, end_ = 0;
};

// The mean and the sum of squares about it, element by element, over the last two windows.
class Moments {
 public:
  explicit Moments(std::size_t size) : both_(size), newer_(size) {}

  void add(const double* values) {
    both_.add(values);
    newer_.add(values);
  }

  void next_window() {
    std::swap(both_, newer_);
    newer_.clear();
  }

  void clear() {
    both_.clear();
    newer_.clear();
  }

  std::size_t count() const { return both_.count; }
  std::span<const double> mean() const { return both_.mean; }
  std::span<const double> squares() const { return both_.squares; }

  void transfer(Archive& archive) {
    for (Sums* sums : {&both_, &newer_}) {
      archive.count(sums->count);
      archive(sums->mean);
      archive(sums->squares);
    }
  }

 private:
  struct Sums {
    std::size_t count = 0;
    std::vector<double> mean, squares;

    explicit Sums(std::size_t size) : mean(size), squares(size) {}

    void add(const double* values) {
      const double share = 1 / static_cast<double>(++count);
      for (std::size_t i = 0; i < mean.size(); ++i) {
        const double offset = values[i] - mean[i];
        mean[i] += share * offset;
        squares[i] += (1 - share) * offset * offset;
      }
    }

    void clear() {
      count = 0;
      std::ranges::fill(mean, 0.0);
      std::ranges::fill(squares, 0.0);
    }
  };

  Sums both_, newer_;
};

}  // namespace logjoint::samplers
