#include "sampler/columns.h"

#include <algorithm>
#include <cstring>

// GCC compiles these loops once per instruction set and picks one when the module loads.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define MFCD_CLONED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define MFCD_CLONED
#endif

namespace mfcd::sampler {
namespace {

using Lanes = double __attribute__((vector_size(32)));
constexpr int kLanes = 4;
constexpr int kTall = 4, kWide = 3;  // 12 sums and 4 operands fill AVX2's 16 registers
constexpr int kChunk = 512;          // samples per pass, so that a tile's rows stay in L1

MFCD_CLONED void accumulate(const Matrix& a, const Matrix& b, bool lower_only, Matrix& out) {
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
            const Lanes t = sum[i][j];
            if (i0 + i < a.rows && j0 + j < b.rows)
              out[i0 + i][j0 + j] += t[0] + t[1] + t[2] + t[3];
          }
        }
      }
    }
  }
}

MFCD_CLONED void add_scaled(double factor, const double* x, int n, double* __restrict out) {
  for (int s = 0; s < n; ++s) out[s] += factor * x[s];
}

MFCD_CLONED void apply_ramp(const double* live, int n, double* __restrict z,
                            double* __restrict slope) {
  if (slope == nullptr) {
    for (int s = 0; s < n; ++s) z[s] = live[s] * ramp(z[s]);
    return;
  }
  for (int s = 0; s < n; ++s) {
    const double root = std::sqrt(z[s] * z[s] + 1);
    z[s] = live[s] * 0.5 * (z[s] + root);
    slope[s] = z[s] / root;
  }
}

}  // namespace

Matrix products(const Matrix& a, const Matrix& b) {
  Matrix out(a.rows, b.rows);
  accumulate(a, b, false, out);
  return out;
}

Matrix gram(const Matrix& z) {
  Matrix out(z.rows, z.rows);
  accumulate(z, z, true, out);
  for (int i = 0; i < z.rows; ++i) {
    for (int j = 0; j < i; ++j) out[j][i] = out[i][j];
  }
  return out;
}

void ridge_unit(const double* weights, int count, const Matrix& z, double* out, double* slope) {
  std::fill_n(out, z.cols, 0.0);
  add_combination(weights, count, z, out);
  apply_ramp(z[0], z.cols, out, slope);
}

void add_combination(const double* weights, int count, const Matrix& z, double* out) {
  for (int f = 0; f < count; ++f) {
    if (weights[f] != 0) add_scaled(weights[f], z[f], z.cols, out);
  }
}

void multiply(const double* a, const double* b, int samples, double* out) {
  for (int s = 0; s < samples; ++s) out[s] = a[s] * b[s];
}

}  // namespace mfcd::sampler
