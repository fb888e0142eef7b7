#include "score/binned.h"

namespace mfcd::sampler {

Vector BinnedMechanism::log_density(const Cases& cases) const {
  const Matrix p = chances(cases);
  Vector out(cases.n);
  for (int s = 0; s < cases.n; ++s) {
    const int bin = child_.bin(cases.y[s]);
    out[s] = std::log(std::max(p[bin][s], 1e-30) / width(bin));
  }
  return out;
}

Vector BinnedMechanism::cdf(const Cases& cases, const Vector& tie) const {
  const Matrix p = chances(cases);
  Vector out(cases.n);
  for (int s = 0; s < cases.n; ++s) {
    const int bin = child_.bin(cases.y[s]);
    for (int b = 0; b < bin; ++b) out[s] += p[b][s];
    out[s] += p[bin][s] * std::min((cases.y[s] - child_.cuts[bin] + tie[s]) / width(bin), 1.0);
  }
  return out;
}

Vector BinnedMechanism::quantile(const Cases& cases, const Vector& normal) const {
  const Matrix p = chances(cases);
  Vector out(cases.n);
  for (int s = 0; s < cases.n; ++s) {
    double left = normal_cdf(normal[s]);
    int bin = 0;
    while (bin + 1 < p.rows && left >= p[bin][s]) left -= p[bin++][s];
    const double within = std::floor(width(bin) * left / (p[bin][s] + 1e-300));
    out[s] = child_.cuts[bin] + std::min(within, width(bin) - 1);
  }
  return out;
}

// Ordered bins have one residual, of the bin's number. Categories have one each.
Matrix BinnedMechanism::residuals(const Cases& cases) const {
  const Matrix p = chances(cases);
  const bool ordered = child_.kind != Kind::kCategorical || p.rows == 2;
  Matrix out(ordered ? 1 : p.rows, cases.z.cols);
  for (int b = 0; b < p.rows; ++b) {
    double* line = out[ordered ? 0 : b];
    for (int s = 0; s < cases.n; ++s) line[s] -= (ordered ? b : 1) * p[b][s];
  }
  for (int s = 0; s < cases.n; ++s) {
    const int bin = child_.bin(cases.y[s]);
    out[ordered ? 0 : bin][s] += ordered ? bin : 1;
  }
  return out;
}

}  // namespace mfcd::sampler
