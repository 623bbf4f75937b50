// The symmetric eigenproblem and the matrix exponential.
#include "executor/routines/dense.hpp"

namespace logjoint {
namespace dense {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

double dot(const double* a, const double* b, Index count) {
  double result = 0;
  multiply({&result, 1}, {a, count}, {b, 1}, 1, 1, count, Update::assign);
  return result;
}

// row -= a * x + b * y, over whole lanes.
void subtract_two(double* row, double a, const double* x, double b, const double* y, Index width) {
  for (Index k = 0; k < width; k += kWidth) {
    fma(Lanes(-a), Lanes::load(x + k), fma(Lanes(-b), Lanes::load(y + k), Lanes::load(row + k)))
        .store(row + k);
  }
}

// Rotations of neighbouring rows, kept until several sweeps can pass over one strip of columns
// while it is in the cache.
class Rotations {
 public:
  static constexpr Index kMostSweeps = 16;

  // `angles` has a row for the cosines, and one for the sines, of each sweep.
  Rotations(Rows rows, Index columns, Rows angles)
      : rows_(rows), columns_(round_up(columns)), angles_(angles) {}

  void start_sweep(Index first, Index last) {
    if (count_ == kMostSweeps) apply();
    spans_[count_++] = {first, last};
  }

  void add(Index row, double cosine, double sine) const {
    angles_[2 * count_ - 2][row] = cosine;
    angles_[2 * count_ - 1][row] = sine;
  }

  void apply() {
    Index column = 0;
    for (; column + Index{4} * kWidth <= columns_; column += Index{4} * kWidth) on_strip<4>(column);
    for (; column + Index{2} * kWidth <= columns_; column += Index{2} * kWidth) on_strip<2>(column);
    if (column < columns_) on_strip<1>(column);
    count_ = 0;
  }

 private:
  // The second row of one rotation is the first of the next, and stays in registers.
  template <Index kChunks>
  void on_strip(Index column) const {
    const Rows strip = rows_.from(0, column);
    for (Index sweep = 0; sweep < count_; ++sweep) {
      const auto [first, last] = spans_[sweep];
      std::array<Lanes, kChunks> carried;
#pragma GCC unroll 4
      for (Index k = 0; k < kChunks; ++k) carried[k] = Lanes::load(strip[first] + k * kWidth);
      for (Index row = first; row < last; ++row) {
        const Lanes cosine(angles_[2 * sweep][row]), sine(angles_[2 * sweep + 1][row]);
#pragma GCC unroll 4
        for (Index k = 0; k < kChunks; ++k) {
          const Lanes next = Lanes::load(strip[row + 1] + k * kWidth);
          fma(cosine, carried[k], next * sine).store(strip[row] + k * kWidth);
          carried[k] = fma(-sine, carried[k], next * cosine);
        }
      }
#pragma GCC unroll 4
      for (Index k = 0; k < kChunks; ++k) carried[k].store(strip[last] + k * kWidth);
    }
  }

  Rows rows_;
  Index columns_;
  Rows angles_;
  std::array<std::array<Index, 2>, kMostSweeps> spans_{};
  Index count_ = 0;
};

struct Eigensystem {
  Index n;
  Rows matrix, vectors, angles;
  double *diagonal, *coupling, *work;  // coupling[k] joins k and k + 1

  // Householder reflections I - v v' clear each row from the last up. Each row then holds its v.
  void tridiagonalise() const {
    for (Index row = n - 1; row >= 0; --row) {
      double* v = matrix[row];
      diagonal[row] = v[row];
      std::fill(v + row, v + round_up(n), 0.0);
      if (row == 0) break;
      const double length = std::copysign(std::sqrt(dot(v, v, row)), v[row - 1]);
      coupling[row - 1] = -length;
      v[row - 1] += length;
      const double factor = std::abs(length) < 1e-140 ? 0 : 1 / std::sqrt(length * v[row - 1]);
      for (Index k = 0; k < row; ++k) v[k] *= factor;
      std::fill_n(work, round_up(row), 0.0);
      multiply({work, 1}, matrix.source(), {v, 1}, row, 1, row, Update::assign);
      const double half = 0.5 * dot(v, work, row);
      for (Index k = 0; k < row; ++k) work[k] -= half * v[k];
      // The rows that the product read last are still in the cache.
      for (Index k = row - 1; k >= 0; --k)
        subtract_two(matrix[k], v[k], work, work[k], v, round_up(row));
    }
  }

  // The product of the reflections, from the smallest up, for a few rows at a time.
  void start_vectors() const {
    constexpr Index kRowsInCache = 8;
    for (Index top = 0; top < n; top += kRowsInCache) {
      const Rows block = vectors.from(top, 0);
      const Index height = std::min(kRowsInCache, n - top);
      for (Index k = 0; k < height; ++k) {
        std::fill_n(block[k], round_up(n), 0.0);
        block[k][top + k] = 1;
      }
      for (Index row = top + 1; row < n; ++row) {
        const double* v = matrix[row];
        const Index reached = std::min(height, row - top);
        multiply({work, 1}, block.source(), {v, 1}, reached, 1, row, Update::assign);
        for (Index k = 0; k < reached; ++k)
          eliminate(block[k], round_up(row), {v, 0}, 1, [&](Index) { return work[k]; });
      }
    }
  }

  // One implicit QR step with Wilkinson's shift, chasing the bulge from `first` to `last`.
  void sweep(Index first, Index last, Rotations& rotations) const {
    rotations.start_sweep(first, last);
    const double gap = 0.5 * (diagonal[last - 1] - diagonal[last]);
    const double squared = coupling[last - 1] * coupling[last - 1];
    const double root = std::copysign(std::sqrt(gap * gap + squared), gap);
    double x = diagonal[first] - (diagonal[last] - squared / (gap + root)), y = coupling[first];
    for (Index k = first; k < last; ++k) {
      const double length = std::sqrt(x * x + y * y);
      const double cosine = length > 0 ? x / length : 1, sine = length > 0 ? y / length : 0;
      if (k > first) coupling[k - 1] = length;
      const double turn = sine * (diagonal[k + 1] - diagonal[k]) + 2 * cosine * coupling[k];
      diagonal[k] += sine * turn;
      diagonal[k + 1] -= sine * turn;
      x = coupling[k] = cosine * turn - coupling[k];
      if (k + 1 < last) {
        y = sine * coupling[k + 1];
        coupling[k + 1] *= cosine;
      }
      rotations.add(k, cosine, sine);
    }
  }

  // The matrix has been scaled so that its largest element is about 1.
  bool diagonalise() const {
    const auto is_negligible = [&](Index k) {
      const double beside = std::abs(diagonal[k]) + std::abs(diagonal[k + 1]);
      return std::abs(coupling[k]) <= kEpsilon * (0.5 * beside + kEpsilon);
    };
    Index sweeps_left = 30 * n;
    Rotations rotations(vectors, n, angles);
    for (Index last = n - 1; last > 0;) {
      Index first = last;
      while (first > 0 && !is_negligible(first - 1)) --first;
      if (first == last) {
        --last;
      } else if (sweeps_left-- > 0) {
        sweep(first, last, rotations);
      } else {
        return false;
      }
    }
    rotations.apply();
    return true;
  }

  // In ascending order, each vector with a first element that is not negative.
  void write(Rows result, double size) const {
    for (Index row = 0; row < n; ++row) {
      const Index least = std::min_element(diagonal, diagonal + n) - diagonal;
      const double sign = vectors[least][0] < 0 ? -1 : 1;
      for (Index k = 0; k < n; ++k) result[row][k] = sign * vectors[least][k];
      result[n][row] = diagonal[least] * size;
      diagonal[least] = kInfinity;
    }
  }
};

Index plan_eigh(const Signature& signature) {
  const Index n = square_size(signature, 1, 1);
  return n < 0 ? kDoesNotFit : (2 * n + 3 + 2 * Rotations::kMostSweeps) * padded_step(n);
}

// Writes the eigenvectors as rows, over one more row of eigenvalues.
void run_eigh(const Signature& signature, const double* const* inputs, double* output,
              double* scratch) {
  const Stack stack(signature.output);
  const Index n = stack.columns;
  const Rows space{scratch, padded_step(n)};
  const Eigensystem system{n,
                           space,
                           space.from(n, 0),
                           space.from(2 * n + 3, 0),
                           space[2 * n],
                           space[2 * n + 1],
                           space[2 * n + 2]};
  for (Index item = 0; item < stack.count; ++item) {
    const Source a{inputs[0] + item * n * n, n};
    const Rows result{output + item * stack.each(), n};
    double size = std::numeric_limits<double>::min();
    bool finite = true;
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j <= i; ++j) {
        size = std::max(size, std::abs(a(i, j)));
        finite &= std::isfinite(a(i, j));
      }
    }
    padded(scratch, n, n);
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j <= i; ++j) space[i][j] = space[j][i] = a(i, j) / size;
    }
    system.tridiagonalise();
    system.start_vectors();
    if (finite && system.diagonalise()) {
      system.write(result, size);
    } else {
      std::fill_n(result.data, stack.each(), kNaN);
    }
  }
}

// Taylor's series to degree 16 is exact to rounding for a norm up to this.
constexpr double kSeriesNorm = 0.75;
constexpr Index kPowersKept = 4;
constexpr std::array<double, 17> kSeries = [] {
  std::array<double, 17> terms{1};
  for (int k = 1; k < 17; ++k) terms[k] = terms[k - 1] / k;
  return terms;
}();

double row_norm(const Source& a, Index n) {
  double largest = 0;
  for (Index row = 0; row < n; ++row) {
    double sum = 0;
    for (Index k = 0; k < n; ++k) sum += std::abs(a(row, k));
    if (!std::isfinite(sum)) return kInfinity;
    largest = std::max(largest, sum);
  }
  return largest;
}

// Halves the matrix until the series serves, sums that by Horner's rule in the fourth power
// (Paterson and Stockmeyer), and squares the result back.
Rows exponential(const Source& a, Index n, double norm, double* scratch) {
  const Index width = round_up(n), each = n * width;
  const auto power = [&](Index k) { return Rows{scratch + (k - 1) * each, width}; };
  const auto product = [&](Rows to, Rows left, Rows right, Update update) {
    multiply(to, left.source(), right.source(), n, width, n, update);
  };
  double factor = 1;
  int squarings = 0;
  for (; norm * factor > kSeriesNorm; ++squarings) factor *= 0.5;
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < width; ++j) power(1)[i][j] = j < n ? a(i, j) * factor : 0;
  }
  for (Index k = 2; k <= kPowersKept; ++k)
    product(power(k), power(k - 1), power(1), Update::assign);
  Rows sum = power(kPowersKept + 1), next = power(kPowersKept + 2);
  for (Index degree = 12; degree >= 0; degree -= kPowersKept) {
    std::fill_n(next.data, each, 0.0);
    eliminate(next.data, each, {scratch, each}, degree == 12 ? kPowersKept : kPowersKept - 1,
              [&](Index k) { return -kSeries[degree + k + 1]; });
    for (Index k = 0; k < n; ++k) next[k][k] += kSeries[degree];
    if (degree < 12) product(next, sum, power(kPowersKept), Update::add);
    std::swap(sum, next);
  }
  for (; squarings > 0; --squarings) {
    product(next, sum, sum, Update::assign);
    std::swap(sum, next);
  }
  return sum;
}

Index plan_expm(const Signature& signature) {
  const Index n = square_size(signature, 1, 0);
  return n < 0 ? kDoesNotFit : (kPowersKept + 2) * n * round_up(n);
}

void run_expm(const Signature& signature, const double* const* inputs, double* output,
              double* scratch) {
  const Stack stack(signature.output);
  const Index n = stack.rows;
  for (Index offset = 0; offset < stack.count * n * n; offset += n * n) {
    const Source a{inputs[0] + offset, n};
    if (const double norm = row_norm(a, n); norm < kInfinity) {
      copy({output + offset, n}, exponential(a, n, norm, scratch).source(), n, n);
    } else {
      std::fill_n(output + offset, n * n, kNaN);
    }
  }
}

}  // namespace
}  // namespace dense

extern constinit const Routine kEigh{"eigh", dense::plan_eigh, dense::run_eigh};
extern constinit const Routine kExpm{"expm", dense::plan_expm, dense::run_expm};

}  // namespace logjoint
