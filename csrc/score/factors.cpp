#include "score/factors.h"

#include "score/lanes.h"
#include "score/matrix.h"

namespace mfcd::sampler {
namespace {

constexpr int kWidestBlock = 32;

// L D Lᵀ. Row j of `upper` is row j of D Lᵀ, so that every inner loop runs along a row.
struct Factor {
  int size, stride;
  double* upper;
  double* lower;    // L below the diagonal, and 1 / D on it
  double* scratch;  // a block of columns for each row

  explicit Factor(int rows) : size(rows), stride((rows + 7) / 8 * 8) {
    thread_local Matrix numbers;
    Matrix& room = numbers;
    if (room.rows < size) room = Matrix(size, 2 * stride + kWidestBlock);
    upper = room[0];
    lower = upper + size * stride, scratch = lower + size * stride;
  }
};

// `kVectors` vectors side by side, which stay in registers.
template <class Lanes, int kVectors>
struct Block {
  static constexpr int kLanes = sizeof(Lanes) / sizeof(double), kWidth = kLanes * kVectors;
  Lanes part[kVectors];

  [[gnu::always_inline]] explicit Block(const double* from) {
#pragma GCC unroll 8
    for (int b = 0; b < kVectors; ++b) std::memcpy(&part[b], from + b * kLanes, sizeof(Lanes));
  }

  [[gnu::always_inline]] void store(double* to) const {
#pragma GCC unroll 8
    for (int b = 0; b < kVectors; ++b) {
      const Lanes each = part[b];
      std::memcpy(to + b * kLanes, &each, sizeof each);
    }
  }

  [[gnu::always_inline]] void subtract(double factor, const Block& other) {
#pragma GCC unroll 8
    for (int b = 0; b < kVectors; ++b) part[b] -= factor * other.part[b];
  }

  [[gnu::always_inline]] void subtract_squares(double factor, const Block& other) {
#pragma GCC unroll 8
    for (int b = 0; b < kVectors; ++b) part[b] -= factor * other.part[b] * other.part[b];
  }
};

// Returns the last of D.
template <class Part>
[[gnu::always_inline]] inline double factorise(const FamilyGram& gram, const Factor& factor) {
  const int size = factor.size, stride = factor.stride;
  std::fill_n(factor.upper, size * stride, 0.0);
  for (int j = 0; j < size; ++j) {
    double* row = factor.upper + j * stride;
    for (int i = j; i < size; ++i) row[i] = gram.rows[j][gram.columns[i]];
    row[j] += j > 0 ? gram.stabiliser : 0;
  }
  double pivot = 0;
  for (int j = 0; j < size; ++j) {
    double *row = factor.upper + j * stride, *lower = factor.lower + j * stride;
    const double least = least_pivot(row[j]);
    for (int start = j / Part::kWidth * Part::kWidth; start < size; start += Part::kWidth) {
      Part sum(row + start);
      for (int c = 0; c < j; ++c) {
        const double* above = factor.upper + c * stride;
        sum.subtract(lower[c] = above[j] * factor.lower[c * stride + c], Part(above + start));
      }
      sum.store(row + start);
    }
    lower[j] = 1 / (pivot = std::max(row[j], least));
  }
  return pivot;
}

// Each lane adds one column to the factor. The last block overlaps the one before it.
template <class Part>
[[gnu::always_inline]] inline void extend(const Factor& factor, const double* const* rows,
                                          const Neighbours& out) {
  const int width = out.width;
  for (int next = 0; next < width; next += Part::kWidth) {
    const int start = std::min(next, width - Part::kWidth);
    Part left(out.diagonal + start);
    for (int i = 0;; ++i) {
      const double* lower = factor.lower + i * factor.stride;
      Part sum(rows[i] + start);
      for (int j = 0; j < i; ++j) sum.subtract(lower[j], Part(factor.scratch + j * Part::kWidth));
      if (i + 1 == factor.size) {
        left.store(out.variance + start), sum.store(out.covariance + start);
        break;
      }
      sum.store(factor.scratch + i * Part::kWidth);
      left.subtract_squares(lower[i], sum);
    }
  }
}

// Column p of L⁻¹ gives the variance of a parent's slope, and ends with minus that slope.
template <class Part>
[[gnu::always_inline]] inline void remove_each(const Factor& factor, double* losses) {
  constexpr int kWidth = Part::kWidth;
  static constexpr struct Unit {
    double at[2 * kWidth + 1] = {};  // every row of the identity, and the zeros beside it
    constexpr Unit() { at[kWidth] = 1; }
  } unit;
  for (int first = 1; first < factor.size - 1; first += kWidth) {
    Part left(unit.at);
    double variance[kWidth], slope[kWidth];
    for (int i = first; i < factor.size; ++i) {
      const double* lower = factor.lower + i * factor.stride;
      Part sum(unit.at + std::max(kWidth - (i - first), 0));
      for (int j = first; j < i; ++j) sum.subtract(lower[j], Part(factor.scratch + j * kWidth));
      sum.store(i + 1 < factor.size ? factor.scratch + i * kWidth : slope);
      if (i + 1 < factor.size) left.subtract_squares(-lower[i], sum);
    }
    left.store(variance);
    for (int p = 0; p < std::min(kWidth, factor.size - 1 - first); ++p)
      losses[first - 1 + p] = slope[p] * slope[p] / variance[p];
  }
}

template <class Lanes>
[[gnu::always_inline]] inline double solve_with(const FamilyGram& gram, const Neighbours* out) {
  using Narrow = Block<Lanes, 64 / sizeof(Lanes)>;
  using Wide = Block<Lanes, 4>;
  const Factor factor(gram.size);
  const double squares = factorise<Narrow>(gram, factor);
  if (out == nullptr) return squares;
  remove_each<Narrow>(factor, out->losses);
  if (out->width >= Wide::kWidth) {
    extend<Wide>(factor, gram.rows, *out);
  } else if (out->width >= Narrow::kWidth) {
    extend<Narrow>(factor, gram.rows, *out);
  } else {
    extend<Block<double, 1>>(factor, gram.rows, *out);
  }
  return squares;
}

MFCD_CLONED double solve(const FamilyGram& gram, const Neighbours* neighbours) {
  return MFCD_HAS_AVX512 ? solve_with<lanes::Eight>(gram, neighbours)
                         : solve_with<lanes::Four>(gram, neighbours);
}

}  // namespace

double residual_squares(const FamilyGram& gram) { return solve(gram, nullptr); }

double residual_squares(const FamilyGram& gram, const Neighbours& neighbours) {
  return solve(gram, &neighbours);
}

}  // namespace mfcd::sampler
