#include "score/readings.h"

#include <algorithm>

#include "score/columns.h"

namespace mfcd::sampler {
namespace {

// Flat on the scale of a standardised variable, yet small enough for downdates in double precision.
constexpr double kMissingVariance = 400;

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

double Readings::variance(const Cascade& cascade, int variable, int row) const {
  const uint8_t flag = table.flag(variable, row);
  if (flag & kHard) return 0;
  return flag & kMissing ? kMissingVariance : cascade.reading_var[table.level[row]][variable];
}

Terms terms_of(const Data& data, const Cascade& cascade, const Readings& readings, int child,
               const Parents& parents, const Matrix& units) {
  const Table& table = readings.table;
  const int k = int(parents.size());
  const auto moments =
      moments_of(data, cascade, data.measured_groups(child, parents), child, parents, units);
  const Regression fit = regress(data, cascade, moments, child, parents, units, {true, false});
  const bool unsupported = fit.weights.empty() && k > 0 && !data.groups(child).empty();
  Terms terms{unsupported ? kUnsupported : fit.evidence, Matrix(table.n, k + 2)};

  Vector phi(fit.features + 1), theta;
  for (int row = 0, last_level = -1, last_soft = -1; row < table.n; ++row) {
    if (table.flag(child, row) & kHard) continue;
    bool uncertain = false, measured = true;
    phi[0] = 1;
    for (int p = 0; p <= k; ++p) {
      const int v = p < k ? parents[p] : child;
      phi[p < k ? p + 1 : fit.features] = p < k ? table.x[v][row] : table.regressand(v)[row];
      uncertain |= readings.variance(cascade, v, row) > 0;
      measured &= !(table.flag(v, row) & kMissing);
    }
    if (!uncertain) continue;
    const int level = table.level[row];
    const bool soft = table.flag(child, row) & kSoft;
    if (level != last_level || soft != last_soft)
      theta = fit.at(last_level = level, last_soft = soft);
    fill_units(units, k, phi);

    // A curved mechanism is linearised over the range that a parent may really have, and what is
    // left over counts as noise.
    double* out = terms.rows[row];
    double curvature = 0;
    for (int p = 1; p <= k; ++p) {
      const int v = parents[p - 1];
      const double std = table.flag(v, row) & kMissing
                             ? readings.imputation_std[v]
                             : std::sqrt(readings.variance(cascade, v, row));
      out[p + 1] = theta[p];
      if (units.empty() || std == 0) continue;
      const double step = std::sqrt(3.0) * std;  // matches a Gaussian's fourth moment
      const double up = moved(units, phi, theta, p, step),
                   down = moved(units, phi, theta, p, -step);
      out[p + 1] += (up - down) / (2 * step);
      curvature += (up + down) * (up + down) / 12;
    }

    size_t g = 0;
    while (g < fit.weights.size() &&
           (moments[g].group->level != level || moments[g].group->soft != soft))
      ++g;
    const bool grouped = g < fit.weights.size();
    if (grouped && !moments[g].scatter.shift.empty()) {
      const std::vector<int>& batches = moments[g].group->batches;
      const int b =
          int(std::find(batches.begin(), batches.end(), table.batch[row]) - batches.begin());
      for (int f = 0; f <= fit.features && b < int(batches.size()); ++f)
        phi[f] -= moments[g].scatter.shift[b][f];
    }
    Vector whitened = fit.expand(phi, level, soft);
    const double plain_mean = dot(whitened.data(), fit.plain.data(), int(fit.plain.size()));
    solve_lower(fit.factor, whitened.data(), int(whitened.size()));
    double doubt = fit.scale * dot(whitened.data(), whitened.data(), int(whitened.size()));
    double residual = phi[fit.features] - dot(phi.data(), theta.data(), fit.features);
    if (grouped && measured) {
      // The evidence holds this sample as if its residual were independent. Take that share back.
      const double variance = fit.scale / fit.weights[g];
      const double kept = std::max(1 - doubt / variance, 1e-9);  // one minus the leverage
      // The leverage belongs to the plain fit, so that fit says how far the sample pulled its mean.
      const double plain = phi[fit.features] - plain_mean, pull = plain * (1 - kept) / kept;
      const double squares = residual * residual + plain * pull;
      terms.score +=
          readings.weight[row] / 2 * (std::log(2 * M_PI * variance / kept) + squares / variance);
      residual += pull, doubt /= kept;
    }
    out[0] = residual;
    out[1] =
        fit.noise_var * (grouped ? fit.ratios[g] : cascade.noise_ratio[level]) + doubt + curvature;
  }
  return terms;
}

ReadingErrors::ReadingErrors(const Readings& readings, const Cascade& cascade)
    : readings_(&readings), samples_(readings.table.n) {
  for (int row = 0; row < readings.table.n; ++row) {
    Sample& sample = samples_[row];
    int size = 0;
    for (int v = 0; v < readings.table.d; ++v) {
      sample.slot.push_back(readings.variance(cascade, v, row) > 0 ? size++ : -1);
    }
    sample.mean.resize(size);
    sample.covariance = Matrix(size, size);
    for (int v = 0; v < readings.table.d; ++v) {
      const int slot = sample.slot[v];
      if (slot >= 0) sample.covariance[slot][slot] = readings.variance(cascade, v, row);
    }
  }
}

double ReadingErrors::load(const Exchange& exchange, int row, Loadings& loadings) const {
  const Sample& sample = samples_[row];
  const double* term = exchange.terms->rows[row];
  loadings.clear();
  if (sample.slot[exchange.child] >= 0) loadings.emplace_back(sample.slot[exchange.child], 1.0);
  for (size_t p = 0; p < exchange.parents->size(); ++p) {
    const int slot = sample.slot[(*exchange.parents)[p]];
    if (slot >= 0) loadings.emplace_back(slot, -term[p + 2]);
  }
  double surprise = term[0];
  for (const auto& [slot, loading] : loadings) surprise -= loading * sample.mean[slot];
  return surprise;
}

// Removing an observation is adding it with its variance negated, but for a constant factor.
double ReadingErrors::evaluate(const std::vector<Exchange>& exchanges) {
  const int most = int(exchanges.size());
  if (int(loadings_.size()) < most) loadings_.resize(most);
  Matrix lower(most, most);  // of an LDLᵀ factorisation, with D on the diagonal
  Vector surprise(most);
  double total = 0;
  for (int row = 0; row < int(samples_.size()); ++row) {
    const Matrix& covariance = samples_[row].covariance;
    double volume = 1, deviance = 0;
    int i = 0;
    for (const Exchange& exchange : exchanges) {
      const double noise = exchange.terms->rows[row][1];
      if (noise == 0) continue;
      surprise[i] = load(exchange, row, loadings_[i]);
      for (int j = 0; j <= i; ++j) {
        double entry = j < i ? 0 : exchange.enters ? noise : -noise;
        for (const auto& [a, left] : loadings_[i]) {
          double sum = 0;
          for (const auto& [b, right] : loadings_[j]) sum += covariance[a][b] * right;
          entry += left * sum;
        }
        for (int c = 0; c < j; ++c) entry -= lower[i][c] * lower[j][c] * lower[c][c];
        lower[i][j] = j < i ? entry / lower[j][j] : entry;
        if (j < i) surprise[i] -= lower[i][j] * surprise[j];
      }
      const double pivot = lower[i][i];
      if ((pivot > 0) != exchange.enters) return -INFINITY;  // lost to rounding: refuse the move
      volume *= exchange.enters ? 2 * M_PI * pivot : -pivot / (2 * M_PI * noise * noise);
      deviance += surprise[i] * surprise[i] / pivot;
      if (++i % 16 == 0) deviance += std::log(volume), volume = 1;
    }
    if (i > 0) total -= readings_->weight[row] * (deviance + std::log(volume)) / 2;
  }
  return total;
}

double ReadingErrors::apply(const Exchange& exchange) {
  const double change = evaluate({exchange});
  Vector gain;
  for (int row = 0; row < int(samples_.size()); ++row) {
    const double noise = exchange.terms->rows[row][1];
    if (noise == 0) continue;
    Sample& sample = samples_[row];
    const int size = sample.covariance.rows;
    const double surprise = load(exchange, row, loadings_[0]);
    gain.assign(size, 0);
    for (const auto& [slot, loading] : loadings_[0]) {
      for (int a = 0; a < size; ++a) gain[a] += loading * sample.covariance[slot][a];
    }
    double variance = exchange.enters ? noise : -noise;
    for (const auto& [slot, loading] : loadings_[0]) variance += loading * gain[slot];
    for (int a = 0; a < size; ++a) {
      const double step = gain[a] / variance;
      if (step == 0) continue;
      sample.mean[a] += step * surprise;
      double* __restrict line = sample.covariance[a];
      for (int b = 0; b < size; ++b) line[b] -= step * gain[b];
    }
  }
  return change;
}

void ReadingErrors::summarise(const Cascade& cascade, Matrix& squares, Matrix& determined) const {
  const Table& table = readings_->table;
  for (int row = 0; row < table.n; ++row) {
    const Sample& sample = samples_[row];
    for (int v = 0; v < table.d; ++v) {
      const int slot = sample.slot[v], level = table.level[row];
      if (slot < 0 || (table.flag(v, row) & kMissing)) continue;
      const double weight = readings_->weight[row];
      squares[level][v] += weight * sample.mean[slot] * sample.mean[slot];
      determined[level][v] +=
          weight * (1 - sample.covariance[slot][slot] / cascade.reading_var[level][v]);
    }
  }
}

}  // namespace mfcd::sampler
