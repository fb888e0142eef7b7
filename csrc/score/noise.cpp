#include "score/noise.h"

#include "score/columns.h"
#include "score/lanes.h"
#include "score/laplace.h"

namespace mfcd::sampler {
namespace {

constexpr double kLogTailStd = 0.7, kSkewStd = 0.5, kSizeStd = 0.3;
// Beyond this, `fill_terms` would cap an exponent whose square is not yet a crushing penalty.
constexpr double kMostLogTail = 4;
constexpr double kFlat = 1e3;  // the mean's and the overall size's priors are the regression's own

enum Term { kLog, kMean, kSize, kTail, kSkew, kTerms };

// Per sample: the log density less its constant, and its slopes in the mean, log σ, log λ and ε.
MFCD_CLONED void fill_terms(const double* __restrict residual, const double* __restrict log_size,
                            const double* __restrict live, float tail, float skew, int n,
                            double* __restrict out) {
#pragma GCC ivdep
  for (int s = 0; s < n; ++s) {
    const float w = float(live[s]), size = float(log_size[s]), inverse = lanes::exp(-size);
    const float e = lanes::within(float(residual[s]) * inverse, 1e12f), root = std::sqrt(1 + e * e);
    const float arc = std::copysign(lanes::log(std::fabs(e) + root), e) - skew, over = 1 / root;
    const float up = lanes::exp(lanes::within(tail * arc, 15)), down = 1 / up;
    const float sinh = 0.5f * (up - down), cosh = 0.5f * (up + down), z = sinh * (1 / tail);
    const float inner = tail * sinh / cosh - z * cosh, slope = (inner - e * over) * over;
    out[kLog * n + s] = w * (lanes::log(cosh * over) - 0.5f * z * z - size);
    out[kMean * n + s] = -w * slope * inverse;
    out[kSize * n + s] = -w * (slope * e + 1);
    out[kTail * n + s] = w * (inner * arc + z * z);
    out[kSkew * n + s] = -w * inner;
  }
}

// A variable held within ±2, and its distance from the centre.
MFCD_CLONED void bounded(const double* __restrict x, const double* __restrict live, int n,
                         double* __restrict signed_part, double* __restrict distance) {
  for (int s = 0; s < n; ++s) {
    const float value = lanes::within(float(x[s]), 1e6f);
    const float held = value / std::sqrt(1 + 0.25f * value * value);
    signed_part[s] = held;
    distance[s] = live[s] * 2 * (std::sqrt(held * held + 0.1f) - 0.8f);
  }
}

}  // namespace

double Noise::log_density(double e) const {
  if (plain()) return -(e * e + std::log(2 * M_PI)) / 2;
  const double z = normal(e);
  return std::log((1 + tail * tail * z * z) / (2 * M_PI * (1 + e * e))) / 2 - z * z / 2;
}

double Noise::pull(double e) const {
  if (plain()) return e;
  const float root = float(std::sqrt(1 + e * e));
  const float arc = std::copysign(lanes::log(float(std::abs(e)) + root), float(e));
  const float up = lanes::exp(lanes::within(float(tail * (arc - skew)), 15));
  const float sinh = (up - 1 / up) / 2, cosh = up - sinh;
  return (sinh * (cosh / tail - tail / cosh) + e / root) / root;
}

Matrix size_features(const Matrix& z, int parents, const double* mean) {
  Matrix out(1 + 2 * parents + (parents > 1), z.cols);
  std::copy_n(z[0], z.cols, out[0]);
  for (int p = 1; p <= parents; ++p) bounded(z[p], z[0], z.cols, out[2 * p - 1], out[2 * p]);
  if (parents > 1) bounded(mean, z[0], z.cols, Vector(z.cols).data(), out[out.rows - 1]);
  return out;
}

NoiseFit fit_noise(const Vector& residuals, int n, const Matrix& location, const Matrix& size) {
  // The parameters: the mean's shift and the constant of log σ; log λ and ε; the rest of log σ.
  const int base = location.rows, shared = base + 1, even = shared + 2, cols = location.cols;
  Prior prior;
  prior.add(shared, kFlat, false);
  prior.add(1, kLogTailStd, false);
  prior.add(1, kSkewStd, false);
  prior.add(size.rows - 1, kSizeStd, false);
  const auto noise_at = [&](const Vector& point) {
    Noise noise{std::exp(point[shared]), point[shared + 1], {point[base]}};
    noise.size.insert(noise.size.end(), point.begin() + even, point.end());
    return noise;
  };

  // The information is the sum of the outer products of the samples' gradients.
  Matrix terms(kTerms, cols), slopes(prior.size() + 1, cols);
  std::copy_n(location[0], cols, slopes[prior.size()]);
  const auto expand = [&](const Vector& point) {
    if (std::abs(point[shared]) > kMostLogTail) return Expansion{};
    const Noise noise = noise_at(point);
    Vector residual = residuals, log_size(cols), minus(point.begin(), point.begin() + base);
    for (double& entry : minus) entry = -entry;
    add_combination(minus.data(), base, location, residual.data());
    add_combination(noise.size.data(), size.rows, size, log_size.data());
    fill_terms(residual.data(), log_size.data(), location[0], float(noise.tail), float(noise.skew),
               cols, terms[0]);
    for (int f = 0; f < base; ++f) multiply(location[f], terms[kMean], cols, slopes[f]);
    std::copy_n(terms[kSize], 3 * cols, slopes[base]);
    for (int f = 1; f < size.rows; ++f) multiply(size[f], terms[kSize], cols, slopes[even + f - 1]);
    const Matrix all = gram(slopes);
    Expansion out{dot(terms[kLog], location[0], n),
                  Vector(all[prior.size()], all[prior.size()] + prior.size()),
                  Matrix(prior.size(), prior.size())};
    for (int j = 0; j < prior.size(); ++j) std::copy_n(all[j], j + 1, out.information[j]);
    return out;
  };

  // Heavy tails inflate the root mean square more than the mean size, which tells where to start.
  const double root = std::sqrt(dot(residuals.data(), residuals.data(), n) / n + 1e-300);
  double typical = 1e-300;
  for (int s = 0; s < n; ++s) typical += std::abs(residuals[s]) / n;
  const double heavy = std::max(std::log(root * std::sqrt(2 / M_PI) / typical), 0.0);
  Vector start = prior.mean;
  start[shared] = -std::min(6 * heavy, 1.5);
  start[base] = std::log(root) - heavy + 0.3 * start[shared];
  const Laplace fit = laplace(prior, std::move(start), expand);

  double uneven = fit.evidence + n * (std::log(root) + 0.5);
  for (int j = 0; j < shared; ++j) uneven += std::log(fit.factor[j][j] * kFlat);
  // Even noise is nested in uneven: its evidence follows from the density at zero (Savage–Dickey).
  double level = uneven;
  for (int j = even; j < prior.size(); ++j) {
    double whitened = 0;
    for (int i = j; i < prior.size(); ++i) whitened += fit.factor[i][j] * fit.mode[i];
    level += std::log(fit.factor[j][j] * kSizeStd) - whitened * whitened / 2;
  }
  return {noise_at(fit.mode), Vector(fit.mode.begin(), fit.mode.begin() + base),
          log_sum({uneven, level}) - std::log(2.0)};
}

}  // namespace mfcd::sampler
