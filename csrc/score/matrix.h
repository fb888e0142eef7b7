// Small dense matrices and the few factorisations that family scores need.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "score/aligned.h"

namespace mfcd::sampler {

using Vector = std::vector<double>;

// Row-major; `m[i]` points to row i.
struct Matrix {
  int rows = 0;
  int cols = 0;
  std::vector<double, Aligned<double>> values;

  Matrix() = default;
  Matrix(int rows, int cols) : rows(rows), cols(cols), values(size_t(rows) * cols, 0.0) {}

  // For a caller that will write every entry.
  static Matrix unset(int rows, int cols) {
    Matrix matrix(0, cols);
    matrix.values.resize(size_t(matrix.rows = rows) * cols);
    return matrix;
  }

  double* operator[](int row) { return values.data() + size_t(row) * cols; }
  const double* operator[](int row) const { return values.data() + size_t(row) * cols; }
  bool empty() const { return values.empty(); }

  void add(const Matrix& other, double factor) {
    for (size_t i = 0; i < values.size(); ++i) values[i] += factor * other.values[i];
  }
};

inline double dot(const double* a, const double* b, int n) {
  double sum[4] = {};
  int i = 0;
  for (; i + 4 <= n; i += 4) {
    for (int lane = 0; lane < 4; ++lane) sum[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < n; ++i) sum[0] += a[i] * b[i];
  return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

// log Σ exp
inline double log_sum(const Vector& logs) {
  const double top = *std::max_element(logs.begin(), logs.end());
  if (logs.size() == 1 || !std::isfinite(top)) return top;
  double sum = 0;
  for (const double each : logs) sum += std::exp(each - top);
  return top + std::log(sum);
}

inline double log_gamma(double x) {
  int sign;  // the plain lgamma writes a global
  return lgamma_r(x, &sign);
}

// xᵀ A x
inline double quadratic(const Matrix& a, const Vector& x) {
  double sum = 0;
  for (int i = 0; i < a.rows; ++i) sum += x[i] * dot(a[i], x.data(), a.cols);
  return sum;
}

// The rows and columns `index` of A.
inline Matrix submatrix(const Matrix& a, const std::vector<int>& index) {
  const int n = int(index.size());
  Matrix part(n, n);
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) part[i][j] = a[index[i]][index[j]];
  }
  return part;
}

// A smaller pivot than this is lost in the rounding of its diagonal entry.
inline double least_pivot(double diagonal) { return 1e-13 * std::abs(diagonal) + 1e-100; }

// Overwrites the lower triangle with L, where A = L Lᵀ. Returns whether A was positive definite. A
// column that rounding has made dependent gets a tiny pivot, so the factor is usable either way.
bool cholesky(Matrix& a);

// x ← L⁻¹ x, on the leading n × n block.
inline void solve_lower(const Matrix& l, double* x, int n) {
  for (int i = 0; i < n; ++i) x[i] = (x[i] - dot(l[i], x, i)) / l[i][i];
}

// x ← L⁻ᵀ x, on the leading n × n block.
inline void solve_upper(const Matrix& l, double* x, int n) {
  for (int i = n - 1; i >= 0; --i) {
    x[i] /= l[i][i];
    for (int j = 0; j < i; ++j) x[j] -= l[i][j] * x[i];
  }
}

// Least-squares coefficients from the factor of a Gram matrix whose last column is the response.
inline Vector coefficients_of(const Matrix& l) {
  const int n = l.rows - 1;
  Vector x(l[n], l[n] + n);
  solve_upper(l, x.data(), n);
  return x;
}

// L⁻¹ of the leading n × n block. Its rows are padded with zeros.
Matrix invert_lower(const Matrix& l, int n);

}  // namespace mfcd::sampler
