#include "sampler/shape.h"

#include <algorithm>
#include <array>

#include "sampler/columns.h"

namespace mfcd::sampler {
namespace {

// A residual is shared between its two nearest bins, so that similar families gain alike.
constexpr int kBins = 49;
constexpr double kReach = 3.5;  // standard deviations; the outer bins take all beyond
constexpr double kPrice = 28;   // nats; Gaussian residuals gain about 12 by chance
// Beyond the reach, an exponential tail stands against the Gaussian's: log (1 − Φ) / φ there.
constexpr double kLogMillsRatio = -1.322;
// Bins blur a sharp edge: they keep only about four fifths of what exponential noise has to give.
constexpr double kSharpening = 1.25;
constexpr int kFewestSamples = 50;

using Histogram = std::array<double, kBins + 1>;

void deposit(Histogram& bins, double z, double mass) {
  const double place =
      (std::min(std::max(-kReach, z), kReach) + kReach) * ((kBins - 1) / (2 * kReach));
  const int bin = int(place);
  bins[bin] += mass * (bin + 1 - place);
  bins[bin + 1] += mass * (place - bin);
}

Histogram gaussian_bins() {
  constexpr double kStep = 1e-3;
  Histogram bins{};
  for (double z = -8; z < 8; z += kStep)
    deposit(bins, z, kStep * std::exp(-z * z / 2) / std::sqrt(2 * M_PI));
  return bins;
}

}  // namespace

double shape_gain(const Group& group, const Matrix& features, const Regression& fit,
                  double temperature) {
  static const Histogram gaussian = gaussian_bins();
  const int n = int(group.rows.size());
  if (group.count < kFewestSamples) return 0;
  Vector contrast = fit.at(group.level, group.soft), residuals(features.cols);
  contrast.push_back(-1);
  add_combination(contrast.data(), features.rows, features, residuals.data());
  remove_offsets(group, residuals.data());

  const double mean = dot(residuals.data(), features[0], n) / n;
  const double variance = dot(residuals.data(), residuals.data(), n) / n - mean * mean;
  const double precision = 1 / std::sqrt(std::max(variance, 1e-300));
  Histogram bins{};
  double gain = 0;
  for (int s = 0; s < n; ++s) {
    const double z = (residuals[s] - mean) * precision, beyond = std::abs(z) - kReach;
    deposit(bins, z, 1);
    if (beyond > 0) gain += beyond * (kReach - 1 + beyond / 2) + kLogMillsRatio;
  }
  for (int bin = 0; bin < kBins; ++bin) {
    if (bins[bin] > 0) gain += bins[bin] * std::log(bins[bin] / (n * gaussian[bin]));
  }
  return kSharpening * std::max(gain / temperature - kPrice, 0.0);
}

}  // namespace mfcd::sampler
