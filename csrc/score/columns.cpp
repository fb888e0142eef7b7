#include "score/columns.h"

#include <algorithm>
#include <cstring>

#include "score/lanes.h"

namespace mfcd::sampler {
namespace {

using lanes::Eight;
using lanes::Four;
constexpr int kChunk = 1024;  // samples per pass, so that all rows stay in L2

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
  if (MFCD_HAS_AVX512 && a.rows <= 2) {
    tiled<Eight, 2, 4>(a, b, lower_only, out);
  } else if (MFCD_HAS_AVX512) {
    tiled<Eight, 4, 4>(a, b, lower_only, out);
  } else {
    tiled<Four, 4, 3>(a, b, lower_only, out);
  }
}

MFCD_CLONED void add_lanes(double factor, const double* x, int n, double* __restrict out) {
  for (int s = 0; s < n; ++s) out[s] += factor * x[s];
}

// The root is taken in single precision, as in the kernels: that is several times quicker.
template <int kInputs, bool kSlope>
[[gnu::always_inline]] inline void ramps(double bias, const double* weights,
                                         const double* const* inputs, const double* live, int n,
                                         double* out, double* slope) {
  double w[kInputs];
  const double* x[kInputs];
  std::copy_n(weights, kInputs, w), std::copy_n(inputs, kInputs, x);
#pragma GCC ivdep
  for (int s = 0; s < n; ++s) {
    double z = bias * live[s];
    for (int i = 0; i < kInputs; ++i) z += w[i] * x[i][s];
    const float root = std::sqrt(float(z * z + (kSlope ? 1 : live[s])));
    out[s] = (kSlope ? live[s] : 1) * 0.5 * (z + root);
    if (kSlope) slope[s] = float(out[s]) / root;
  }
}

// Up to kAtOnce inputs take one pass over the samples. More are first summed into `out`.
MFCD_CLONED void apply_unit(const double* weights, int count, const Matrix& z, double* out,
                            double* slope) {
  constexpr int kAtOnce = 4;
  double w[kAtOnce] = {};
  const double* x[kAtOnce] = {z[0], z[0], z[0], z[0]};
  const int n = z.cols;
  int used = 0;
  for (int f = 1; f < count; ++f) {
    if (weights[f] == 0) continue;
    if (used == kAtOnce) {
      const double a = w[0], b = w[1], c = w[2], d = w[3];
#pragma GCC ivdep
      for (int s = 0; s < n; ++s) out[s] = a * x[0][s] + b * x[1][s] + c * x[2][s] + d * x[3][s];
      w[0] = 1, x[0] = out, w[2] = w[3] = 0, used = 1;
    }
    w[used] = weights[f], x[used++] = z[f];
  }
  if (slope != nullptr) {
    ramps<kAtOnce, true>(weights[0], w, x, z[0], n, out, slope);
  } else if (used > 1) {
    ramps<kAtOnce, false>(weights[0], w, x, z[0], n, out, slope);
  } else {
    ramps<1, false>(weights[0], w, x, z[0], n, out, slope);
  }
}

MFCD_CLONED void invert(const Matrix& l, Matrix& inverse) {
  for (int i = 0; i < inverse.rows; ++i) {
    const double scale = 1 / l[i][i];
    inverse[i][i] = 1;
    for (int start = 0; start <= i; start += kPad) {
      Four low, high, x;
      std::memcpy(&low, inverse[i] + start, sizeof x);
      std::memcpy(&high, inverse[i] + start + 4, sizeof x);
      for (int j = start; j < i; ++j) {
        std::memcpy(&x, inverse[j] + start, sizeof x);
        low -= l[i][j] * x;
        std::memcpy(&x, inverse[j] + start + 4, sizeof x);
        high -= l[i][j] * x;
      }
      low *= scale, high *= scale;
      std::memcpy(inverse[i] + start, &low, sizeof x);
      std::memcpy(inverse[i] + start + 4, &high, sizeof x);
    }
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
  thread_local Matrix room;
  Matrix& upper = room;
  upper.rows = a.rows, upper.cols = padded(a.rows);
  upper.values.assign(size_t(upper.rows) * upper.cols, 0.0);
  for (int i = 0; i < a.rows; ++i) {
    for (int j = 0; j <= i; ++j) upper[j][i] = a[i][j];
  }
  return eliminate(a, upper);
}

Matrix invert_lower(const Matrix& l, int n) {
  Matrix inverse(n, padded(n));
  invert(l, inverse);
  return inverse;
}

Matrix with_units(const Matrix& z, int inputs, const Matrix& units) {
  Matrix out = Matrix::unset(inputs + units.rows, z.cols);
  std::copy_n(z[0], size_t(inputs) * z.cols, out[0]);
  for (int h = 0; h < units.rows; ++h) ridge_unit(units[h], inputs, z, out[inputs + h], nullptr);
  return out;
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
