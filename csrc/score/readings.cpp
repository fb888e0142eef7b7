#include "score/readings.h"

#include <algorithm>

#include "score/columns.h"

namespace mfcd::sampler {
namespace {

// Σ weight × log x, with one logarithm for each run of equal weights.
class LogSum {
 public:
  void add(double weight, double x) {
    if (weight != weight_ || !(product_ > 1e-100 && product_ < 1e100))
      sum_ = total(), weight_ = weight, product_ = 1;
    product_ *= x;
  }
  double total() const { return sum_ + weight_ * std::log(product_); }

 private:
  double sum_ = 0, weight_ = 0, product_ = 1;
};

void fill_units(const Matrix& units, int parents, Vector& phi) {
  for (int h = 0; h < units.rows; ++h)
    phi[1 + parents + h] = ramp(dot(units[h], phi.data(), parents + 1));
}

// What moving one parent by `step` adds to the units' share of the mean.
double moved(const Matrix& units, const Vector& phi, const Vector& theta, int p, double step) {
  double change = 0;
  for (int h = 0; h < units.rows; ++h) {
    const double z = dot(units[h], phi.data(), units.cols) + step * units[h][p];
    change += theta[units.cols + h] * (ramp(z) - phi[units.cols + h]);
  }
  return change;
}

}  // namespace

Terms terms_of(const Data& data, const Cascade& cascade, const Readings& readings, int child,
               const Parents& parents, const Matrix& units, bool filled) {
  const Table& table = readings.table;
  const int k = int(parents.size());
  const auto moments = moments_of(data, cascade, data.measured_groups(child, parents, filled),
                                  child, parents, units);
  const Regression fit = regress(data, cascade, moments, child, parents, units, {true, false});
  const bool unsupported = fit.weights.empty() && k > 0 && !data.groups(child).empty();
  Terms terms{unsupported ? kUnsupported : fit.evidence,
              Matrix(Terms::kLoadings + k + 1, readings.padded_rows())};
  Matrix& out = terms.rows;
  std::fill_n(out[Terms::kNoise], out.cols, 1.0);

  const int size = int(fit.coefficients.size());
  const Matrix whitening = invert_lower(fit.factor, size);
  Vector phi(fit.features + 1), theta, joint;
  LogSum log_noise, log_variance;
  size_t g = 0;
  for (int row = 0, last_level = -1, last_soft = -1; row < table.n; ++row) {
    if (table.flag(child, row) & kHard) continue;
    bool uncertain = false, measured = true;
    phi[0] = 1;
    for (int p = 0; p <= k; ++p) {
      const int v = p < k ? parents[p] : child;
      phi[p < k ? p + 1 : fit.features] = p < k ? table.x[v][row] : table.regressand(v)[row];
      uncertain |= readings.variance(cascade, v, row) > 0;
      measured &= !is_left_out(table.flag(v, row), filled);
    }
    if (!uncertain) continue;
    const int level = table.level[row];
    const bool soft = table.flag(child, row) & kSoft;
    if (level != last_level || soft != last_soft) {
      theta = fit.at(last_level = level, last_soft = soft);
      for (g = 0; g < fit.weights.size(); ++g) {
        if (moments[g].group->level == level && moments[g].group->soft == soft) break;
      }
    }
    fill_units(units, k, phi);

    // A curved mechanism is linearised over the range that a parent may really have, and what is
    // left over counts as noise.
    double curvature = 0;
    out[Terms::kLoadings][row] = 1;
    for (int p = 1; p <= k; ++p) {
      double& loading = out[Terms::kLoadings + p][row] = -theta[p];
      if (units.empty()) continue;
      const int v = parents[p - 1];
      const double std = table.flag(v, row) & kMissing
                             ? readings.imputation_std[v]
                             : std::sqrt(readings.variance(cascade, v, row));
      if (std == 0) continue;
      const double step = std::sqrt(3.0) * std;  // matches a Gaussian's fourth moment
      const double up = moved(units, phi, theta, p, step),
                   down = moved(units, phi, theta, p, -step);
      loading -= (up - down) / (2 * step);
      curvature += (up + down) * (up + down) / 12;
    }

    const bool grouped = g < fit.weights.size();
    if (grouped && !moments[g].scatter.shift.empty()) {
      const std::vector<int>& batches = moments[g].group->batches;
      const int b =
          int(std::find(batches.begin(), batches.end(), table.batch[row]) - batches.begin());
      for (int f = 0; f <= fit.features && b < int(batches.size()); ++f)
        phi[f] -= moments[g].scatter.shift[b][f];
    }
    if (!fit.links.empty()) joint = fit.expand(phi, level, soft);
    const double* features = fit.links.empty() ? phi.data() : joint.data();
    double doubt = 0;
    for (int f = 0; f < size; ++f) {
      double whitened = 0;
      for (int c = 0; c <= f; ++c) whitened += whitening[f][c] * features[c];
      doubt += fit.scale * whitened * whitened;
    }
    double residual = phi[fit.features] - dot(phi.data(), theta.data(), fit.features);
    const double weight = readings.weight[row];
    if (grouped && measured) {
      // The evidence holds this sample as if its residual were independent. Take that share back.
      const double variance = fit.scale / fit.weights[g];
      const double kept = std::max(1 - doubt / variance, 1e-9);  // one minus the leverage
      // The leverage belongs to the plain fit, so that fit says how far the sample pulled its mean.
      const double plain =
          phi[fit.features] - dot(features, fit.plain.data(), int(fit.plain.size()));
      const double pull = plain * (1 - kept) / kept;
      terms.score += weight / 2 * (residual * residual + plain * pull) / variance;
      log_variance.add(weight, 2 * M_PI * variance / kept);
      residual += pull, doubt /= kept;
    }
    const double noise =
        fit.noise_var * (grouped ? fit.ratios[g] : cascade.noise_ratio[level]) + doubt + curvature;
    out[Terms::kResidual][row] = residual, out[Terms::kNoise][row] = noise;
    terms.count += weight, log_noise.add(weight, noise);
  }
  terms.score += log_variance.total() / 2, terms.log_noise = log_noise.total();
  return terms;
}

}  // namespace mfcd::sampler
