#include "samplers/bends.hpp"

#include <algorithm>
#include <cmath>

namespace logjoint::samplers {
namespace {

constexpr std::size_t kFewestDraws = 100;
// Each costs every step a few nanoseconds.
constexpr std::size_t kMostBends = 64;
constexpr double kLeastSkew = 0.5;
// A bend must leave at most this share of the misfit. And if much is left, the coordinate is
// correlated with others, which the metric can only undo while they stay in line.
constexpr double kWorthBending = 0.82, kMostMisfit = 1.8;

struct Sample {
  double value, derivative;
};

// sd(value) sd(derivative) is 1 for an independent normal, and more for anything else.
double misfit(std::span<const Sample> samples, const Bend& bend) {
  double values = 0, squares = 0, derivatives = 0, forces = 0;
  for (Sample sample : samples) {
    bend.pull_back(sample.value, sample.derivative);
    const double offset = sample.value - bend.centre;
    values += offset;
    squares += offset * offset;
    derivatives += sample.derivative;
    forces += sample.derivative * sample.derivative;
  }
  const auto count = static_cast<double>(samples.size());
  const auto spread = [&](double sum, double squared) { return squared - sum * sum / count; };
  return std::sqrt(spread(values, squares) * spread(derivatives, forces)) / count;
}

}  // namespace

Bend::Image Bend::at(double u) const {
  const double v = (u - centre) * (1 / width);
  const double square = 1 + v * v;
  const double root = std::sqrt(square);
  const double stretched = root + lean * v;
  return {u + width * lean * (root - 1), stretched / root, lean / (width * square * stretched)};
}

double Bend::inverse(double x) const {
  const double y = (x - centre) / width + lean;
  const double rest = 1 - lean * lean;
  return centre + width * (y - lean * std::sqrt(y * y + rest)) / rest;
}

void Bend::pull_back(double& value, double& derivative) const {
  value = inverse(value);
  const Image image = at(value);
  derivative = derivative * image.slope + image.log_slope_derivative;
}

std::vector<Bend> fit_bends(std::span<const double* const> draws, std::size_t dimension) {
  if (draws.size() < kFewestDraws) return {};
  const auto count = static_cast<double>(draws.size());
  std::vector<double> means(dimension), squares(dimension), cubes(dimension);
  for (const double* draw : draws) {
    for (std::size_t i = 0; i < dimension; ++i) means[i] += draw[i] * (1 / count);
  }
  for (const double* draw : draws) {
    for (std::size_t i = 0; i < dimension; ++i) {
      const double offset = draw[i] - means[i];
      squares[i] += offset * offset;
      cubes[i] += offset * offset * offset;
    }
  }
  std::vector<std::pair<double, Bend>> found;
  std::vector<Sample> samples(draws.size());
  for (std::size_t i = 0; i < dimension; ++i) {
    const double deviation = std::sqrt(squares[i] / count);
    const double skew = cubes[i] / (squares[i] * deviation);
    if (!(std::isfinite(skew) && std::abs(skew) > kLeastSkew)) continue;
    std::ranges::transform(draws, samples.begin(), [&](const double* draw) {
      return Sample{draw[i], draw[dimension + i]};
    });
    const double plain = misfit(samples, {i, means[i], deviation, 0});
    Bend best{};
    double least = std::min(kWorthBending * plain, kMostMisfit);
    for (const double width : {0.7, 1.4}) {
      for (const double lean : {0.35, 0.55, 0.7}) {
        const Bend bend{i, means[i], width * deviation, std::copysign(lean, skew)};
        if (const double left = misfit(samples, bend); left < least) {
          least = left;
          best = bend;
        }
      }
    }
    if (best.lean != 0) found.emplace_back(least / plain, best);
  }
  std::ranges::stable_sort(found, {}, &std::pair<double, Bend>::first);
  std::vector<Bend> bends(std::min(found.size(), kMostBends));
  for (std::size_t k = 0; k < bends.size(); ++k) bends[k] = found[k].second;
  return bends;
}

BentDensity::BentDensity(Density plain, std::size_t dimension, std::size_t padded_inputs)
    : plain_(plain), dimension_(dimension), inputs_(1, padded_inputs) {}

void BentDensity::set(std::vector<Bend> bends) {
  bends_ = std::move(bends);
  images_.resize(bends_.size());
}

Density BentDensity::density() {
  return is_plain() ? plain_ : Density{evaluate, this, plain_.inputs};
}

void BentDensity::place(std::span<const double> inputs, double* position) {
  std::ranges::copy(inputs, inputs_[0]);
  for (const Bend& bend : bends_) {
    const double before = position[bend.coordinate];
    double& value = inputs_[0][bend.coordinate];
    value = bend.at(before).x == value ? before : bend.inverse(value);
  }
  std::copy_n(inputs_[0], inputs.size(), position);
}

double BentDensity::follow(const double* position) {
  double* point = inputs_[0];
  std::copy_n(position, dimension_, point);
  double volume = 1;
  for (std::size_t k = 0; k < bends_.size(); ++k) {
    images_[k] = bends_[k].at(position[bends_[k].coordinate]);
    point[bends_[k].coordinate] = images_[k].x;
    volume *= images_[k].slope;
  }
  return std::log(volume);
}

std::int64_t BentDensity::evaluate(std::uint64_t inputs, const double* position, double* gradient,
                                   double* log_density, void* self) {
  auto& bent = *static_cast<BentDensity*>(self);
  const double log_volume = bent.follow(position);
  const Density& plain = bent.plain_;
  const std::int64_t status =
      plain.function(inputs, bent.inputs_[0], gradient, log_density, plain.user_data);
  *log_density += log_volume;
  for (std::size_t k = 0; k < bent.bends_.size(); ++k) {
    double& derivative = gradient[bent.bends_[k].coordinate];
    derivative = derivative * bent.images_[k].slope + bent.images_[k].log_slope_derivative;
  }
  return status;
}

void BentDensity::transfer(Archive& archive, double* position) {
  std::size_t count = bends_.size();
  archive.count(count, kMostBends);
  bends_.resize(count);
  images_.resize(count);
  for (Bend& bend : bends_) {
    archive.count(bend.coordinate, static_cast<double>(dimension_ - 1));
    for (double* field : {&bend.centre, &bend.width, &bend.lean}) archive(*field);
    archive(position[bend.coordinate]);
    Archive::require(bend.width > 0 && std::abs(bend.lean) < 1);
  }
}

}  // namespace logjoint::samplers
