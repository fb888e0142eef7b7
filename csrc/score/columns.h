// The loops over samples. Each row of a matrix here is one feature of all samples, padded with
// zeros to a multiple of kPad.
#pragma once

#include "score/matrix.h"

namespace mfcd::sampler {

constexpr int kPad = 8;

inline int padded(size_t samples) { return int((samples + kPad - 1) / kPad * kPad); }

// The smooth ramp from which nonlinear mechanisms are built; the kernels use the same one.
inline double ramp(double z) { return 0.5 * (z + std::sqrt(z * z + 1)); }

// A Bᵀ
Matrix products(const Matrix& a, const Matrix& b);

// A Bᵀ, where that is known to be symmetric.
Matrix symmetric_products(const Matrix& a, const Matrix& b);

// Z Zᵀ
Matrix gram(const Matrix& z);

// out = ramp(weights · z[0..count)), and its derivative into `slope` unless that is null. z[0] is
// the constant feature, whose zeros mark the padding.
void ridge_unit(const double* weights, int count, const Matrix& z, double* out, double* slope);

// The first `inputs` rows of z, followed by each unit of them.
Matrix with_units(const Matrix& z, int inputs, const Matrix& units);

// out += factor x
void add_scaled(double factor, const double* x, int n, double* out);

// out += weights · z[0..count)
void add_combination(const double* weights, int count, const Matrix& z, double* out);

// out = a ⊙ b
void multiply(const double* a, const double* b, int samples, double* out);

}  // namespace mfcd::sampler
