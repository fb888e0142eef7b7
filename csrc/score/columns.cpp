#include "score/columns.h"

#include <algorithm>
#include <cstring>

#include "score/lanes.h"

namespace mfcd::sampler {
namespace {

using lanes::Eight;
using lanes::Four;
constexpr int kChunk = 512;  // samples per pass, so that a tile's rows stay in L1

// out += A Bᵀ, in tiles whose sums and operands fit the registers.
template <class Lanes, int kTall, int kWide>
[[gnu::always_inline]] inline void tiled(const Matrix& a, const Matrix& b, bool lower_only,
                                         Matrix& out) {
  constexpr int kLanes = sizeof(Lanes) / sizeof(double);
  for (int start = 0; start < a.cols; start += kChunk) {
    const int end = std::min(start + kChunk, a.cols);
    for (int i0 = 0; i0 < a.rows; i0 += kTall) {
      const int width = lower_only ? std::min(i0 + kTall, b.rows) : b.rows;
      for (int j0 = 0; j0 < width; j0 += kWide) {
        const double *left[kTall], *right[kWide];
        for (int i = 0; i < kTall; ++i) left[i] = a[std::min(i0 + i, a.rows - 1)];
        for (int j = 0; j < kWide; ++j) right[j] = b[std::min(j0 + j, b.rows - 1)];
        Lanes sum[kTall][kWide] = {};
        for (int s = start; s < end; s += kLanes) {
          Lanes x, y[kWide];
#pragma GCC unroll 4
          for (int j = 0; j < kWide; ++j) std::memcpy(&y[j], right[j] + s, sizeof x);
#pragma GCC unroll 4
          for (int i = 0; i < kTall; ++i) {
            std::memcpy(&x, left[i] + s, sizeof x);
#pragma GCC unroll 4
            for (int j = 0; j < kWide; ++j) sum[i][j] += x * y[j];
          }
        }
#pragma GCC unroll 4
        for (int i = 0; i < kTall; ++i) {
#pragma GCC unroll 4
          for (int j = 0; j < kWide; ++j) {
            Four halves[kLanes / 4];
            std::memcpy(halves, &sum[i][j], sizeof halves);
            const Four t = kLanes == 4 ? halves[0] : halves[0] + halves[kLanes / 4 - 1];
            if (i0 + i < a.rows && j0 + j < b.rows)
              out[i0 + i][j0 + j] += (t[0] + t[2]) + (t[1] + t[3]);
          }
        }
      }
    }
  }
}

MFCD_CLONED void accumulate(const Matrix& a, const Matrix& b, bool lower_only, Matrix& out) {
  if (MFCD_HAS_AVX512) {
    tiled<Eight, 4, 4>(a, b, lower_only, out);
  } else {
    tiled<Four, 4, 3>(a, b, lower_only, out);
  }
}

MFCD_CLONED void add_lanes(double factor, const double* x, int n, double* __restrict out) {
  for (int s = 0; s < n; ++s) out[s] += factor * x[s];
}

// The root is taken in single precision, as in the kernels: that is several times quicker.
MFCD_CLONED void apply_unit(const double* weights, int count, const Matrix& z,
                            double* __restrict out, double* __restrict slope) {
  const double* live = z[0];
  const int n = z.cols;
  for (int s = 0; s < n; ++s) out[s] = weights[0] * live[s];
  for (int f = 1; f < count; ++f) {
    const double weight = weights[f], *x = z[f];
    if (weight == 0) continue;
    for (int s = 0; s < n; ++s) out[s] += weight * x[s];
  }
  if (slope == nullptr) {
    for (int s = 0; s < n; ++s)
      out[s] = 0.5 * (out[s] + std::sqrt(float(out[s] * out[s] + live[s])));
    return;
  }
  for (int s = 0; s < n; ++s) {
    const float root = std::sqrt(float(out[s] * out[s] + 1));
    out[s] = live[s] * 0.5 * (out[s] + root);
    slope[s] = float(out[s]) / root;
  }
}

// Row j of `upper` becomes column j of the factor, so that every inner loop runs along a row.
MFCD_CLONED bool eliminate(Matrix& a, Matrix& upper) {
  bool definite = true;
  for (int j = 0; j < a.rows; ++j) {
    double* row = upper[j];
    for (int start = j / 8 * 8; start < upper.cols; start += 8) {
      Four low, high, x;
      std::memcpy(&low, row + start, sizeof x);
      std::memcpy(&high, row + start + 4, sizeof x);
      for (int c = 0; c < j; ++c) {
        std::memcpy(&x, upper[c] + start, sizeof x);
        low -= upper[c][j] * x;
        std::memcpy(&x, upper[c] + start + 4, sizeof x);
        high -= upper[c][j] * x;
      }
      std::memcpy(row + start, &low, sizeof x);
      std::memcpy(row + start + 4, &high, sizeof x);
    }
    const double least = least_pivot(a[j][j]);
    definite &= row[j] > least;
    a[j][j] = std::sqrt(row[j] > least ? row[j] : least);
    const double inverse = 1 / a[j][j];
    for (int i = j + 1; i < a.rows; ++i) a[i][j] = row[i] *= inverse;
  }
  return definite;
}

MFCD_CLONED void multiply_lanes(const double* a, const double* b, int n, double* __restrict out) {
  for (int s = 0; s < n; ++s) out[s] = a[s] * b[s];
}

}  // namespace

bool cholesky(Matrix& a) {
  Matrix upper(a.rows, padded(a.rows));
  for (int i = 0; i < a.rows; ++i) {
    for (int j = 0; j <= i; ++j) upper[j][i] = a[i][j];
  }
  return eliminate(a, upper);
}

Matrix products(const Matrix& a, const Matrix& b) {
  Matrix out(a.rows, b.rows);
  accumulate(a, b, false, out);
  return out;
}

Matrix gram(const Matrix& z) { return symmetric_products(z, z); }

Matrix symmetric_products(const Matrix& a, const Matrix& b) {
  Matrix out(a.rows, a.rows);
  accumulate(a, b, true, out);
  for (int i = 0; i < a.rows; ++i) {
    for (int j = 0; j < i; ++j) out[j][i] = out[i][j];
  }
  return out;
}

void ridge_unit(const double* weights, int count, const Matrix& z, double* out, double* slope) {
  apply_unit(weights, count, z, out, slope);
}

void add_scaled(double factor, const double* x, int n, double* out) {
  add_lanes(factor, x, n, out);
}

void add_combination(const double* weights, int count, const Matrix& z, double* out) {
  for (int f = 0; f < count; ++f) {
    if (weights[f] != 0) add_scaled(weights[f], z[f], z.cols, out);
  }
}

void multiply(const double* a, const double* b, int samples, double* out) {
  multiply_lanes(a, b, samples, out);
}

}  // namespace mfcd::sampler
