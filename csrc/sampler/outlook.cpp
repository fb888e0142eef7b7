#include "sampler/outlook.h"

#include "sampler/columns.h"

namespace mfcd::sampler {
namespace {

constexpr double kKnots[] = {0, -1, 1};
constexpr int kBends = 1 + int(std::size(kKnots));

// The child and every other variable, each regressed on the parents, all fidelities pooled.
struct Partials {
  double count = 0;
  Matrix factor;      // of the Gram matrix of (1, parents, child)
  Vector variance;    // per variable, its residual sum of squares
  Vector covariance;  // per variable, the sum of its residual times the child's
};

Partials partials_of(const Scorer& scorer, const Family& family, const Vector& weights) {
  const int d = scorer.d(), k = int(family.parents.size());
  std::vector<int> index(k + 2);
  for (int p = 0; p <= k; ++p) index[p + 1] = 1 + (p < k ? family.parents[p] : family.child);

  Partials out{0, Matrix(k + 2, k + 2), Vector(d), {}};
  Matrix cross(k + 2, d);
  const Groups& groups = scorer.data().groups(family.child);
  for (size_t g = 0; g < weights.size(); ++g) {
    if (g > 0 && groups[g]->soft) continue;
    const Matrix& all = groups[g]->all.gram;
    out.count += groups[g]->count / scorer.cascade().temperature;
    out.factor.add(submatrix(all, index), weights[g]);
    for (int f = 0; f < k + 2; ++f) {
      const double* from = all[index[f]] + 1;
      for (int v = 0; v < d; ++v) cross[f][v] += weights[g] * from[v];
    }
    for (int v = 0; v < d; ++v) out.variance[v] += weights[g] * all[v + 1][v + 1];
  }
  cholesky(out.factor);
  for (int f = 0; f < k + 2; ++f) {
    Vector minus(out.factor[f], out.factor[f] + f);
    for (double& entry : minus) entry = -entry;
    add_combination(minus.data(), f, cross, cross[f]);
    const double inverse = 1 / out.factor[f][f];
    for (int v = 0; v < d && f <= k; ++v) {
      cross[f][v] *= inverse;
      out.variance[v] -= cross[f][v] * cross[f][v];
    }
  }
  out.covariance.assign(cross[k + 1], cross[k + 1] + d);
  for (double& variance : out.variance) variance = std::max(variance, 1e-9);
  return out;
}

// What one more coefficient costs in evidence.
double occam(double count, int parents) { return 0.5 * std::log(count * (parents + 1)); }

float barred_or(const Scorer& scorer, const Family& family, int v, double gain) {
  const double odds = scorer.log_odds(family.child, v);
  return std::isfinite(odds) ? float(gain + odds) : -INFINITY;
}

Vector residuals(const Scorer& scorer, const Family& family, const Regression& fit) {
  const Data& data = scorer.data();
  const Groups& groups = data.groups(family.child);
  const int k = int(family.parents.size());
  Vector out(data.table().x.cols);
  for (size_t g = 0; g < fit.weights.size(); ++g) {
    Matrix z = data.gather(*groups[g], family.child, family.parents, fit.features + 1);
    for (int h = 0; h < family.units.rows; ++h) {
      ridge_unit(family.units[h], k + 1, z, z[1 + k + h], nullptr);
    }
    Vector minus = fit.at(groups[g]->level, groups[g]->soft);
    for (double& entry : minus) entry = -entry;
    double* residual = z[fit.features];
    add_combination(minus.data(), fit.features, z, residual);
    remove_offsets(*groups[g], residual);
    const double precision = std::sqrt(fit.weights[g] / fit.scale);
    for (size_t s = 0; s < groups[g]->rows.size(); ++s)
      out[groups[g]->rows[s]] = residual[s] * precision;
  }
  return out;
}

}  // namespace

Outlook linear_outlook(const Scorer& scorer, const Family& family) {
  const int d = scorer.d(), k = int(family.parents.size());
  const size_t groups = scorer.data().groups(family.child).size();
  const Partials partials = partials_of(
      scorer, family, groups > 1 ? scorer.regression(family).weights : Vector(groups, 1));
  const double count = std::max(partials.count, 3.0), cost = occam(count, k);
  const double squares = partials.factor[k + 1][k + 1] * partials.factor[k + 1][k + 1];

  Outlook outlook{std::vector<float>(d), {}};
  for (int v = 0; v < d; ++v) {
    const double covariance = partials.covariance[v];
    const double share = std::min(covariance * covariance / (partials.variance[v] * squares), 1.0);
    // share / (1 − share/2) is close to −log(1 − share) wherever the exact value matters.
    outlook.gain[v] = barred_or(scorer, family, v, count * share / (2 - share) - cost);
  }
  const Vector slopes = coefficients_of(partials.factor);
  const Matrix inverse = invert_lower(partials.factor, k + 1);
  for (int p = 1; p <= k; ++p) {
    double variance = 0;
    for (int f = p; f <= k; ++f) variance += inverse[f][p] * inverse[f][p];
    const double loss = count / 2 * std::log1p(slopes[p] * slopes[p] / (variance * squares));
    const int parent = family.parents[p - 1];
    outlook.gain[parent] = float(cost - loss - scorer.log_odds(family.child, parent));
  }
  return outlook;
}

Outlook curved_outlook(const Scorer& scorer, const Family& family, const Matrix& bends) {
  const Table& table = scorer.data().table();
  const int d = scorer.d(), k = int(family.parents.size());
  const Regression fit = scorer.regression(family);
  const Partials partials = partials_of(scorer, family, Vector(fit.weights.size(), 1));
  const double temperature = scorer.cascade().temperature;
  const double cost = occam(std::max(partials.count, 3.0), k);

  // The residual, its size, and its product with each parent.
  Matrix probes(k + 2, bends.cols);
  const Vector residual = residuals(scorer, family, fit);
  std::copy(residual.begin(), residual.end(), probes[0]);
  double size = 0, shown = 1e-9;
  for (const double r : residual) size += std::abs(r), shown += r != 0;
  for (int s = 0; s < table.n; ++s)
    probes[1][s] = residual[s] == 0 ? 0 : std::abs(residual[s]) - size / shown;
  for (int p = 0; p < k; ++p)
    multiply(probes[0], table.x[family.parents[p]], bends.cols, probes[p + 2]);
  const Matrix tests = products(probes, bends);
  const Matrix straight = products(probes, table.x);
  Vector power(k + 2);
  for (int t = 0; t < k + 2; ++t) power[t] = dot(probes[t], probes[t], table.n) / table.n + 1e-12;

  Outlook outlook{std::vector<float>(d), std::vector<float>(d)};
  for (int v = 0; v < d; ++v) {
    const double linear = straight[0][v] * straight[0][v] / partials.variance[v];
    double curved = 0, hint = 0;
    for (int b = 0; b < kBends; ++b) {
      if (b > 0) curved += tests[0][v * kBends + b] * tests[0][v * kBends + b] / power[0];
      hint += tests[1][v * kBends + b] * tests[1][v * kBends + b] / power[1];
    }
    for (int t = 2; t < k + 2; ++t)
      curved += tests[t][v * kBends] * tests[t][v * kBends] / power[t];
    // Only what exceeds twice its expectation under no effect counts as curvature.
    const double chi_square =
        linear / temperature + std::max(curved / temperature - 2 * (kBends - 1 + k), 0.0);
    outlook.gain[v] = barred_or(scorer, family, v, chi_square / 2 - cost);
    outlook.hint[v] = std::isfinite(outlook.gain[v]) ? float(hint / temperature) : 0;
  }
  for (const int parent : family.parents) {  // no test foretells a removal: each must be tried
    outlook.gain[parent] = scorer.required(family.child, parent) ? -INFINITY : 0;
    outlook.hint[parent] = 0;
  }
  return outlook;
}

Matrix bends_of(const Table& table) {
  Matrix bends(table.d * kBends, table.x.cols);
  const int n = table.n;
  for (int v = 0; v < table.d; ++v) {
    for (int b = 0; b < kBends; ++b) {
      double* feature = bends[v * kBends + b];
      double mean = 0;
      for (int s = 0; s < n; ++s) {
        feature[s] = b == 0 ? table.x[v][s] : ramp(3 * (table.x[v][s] - kKnots[b - 1]));
        mean += feature[s] / n;
      }
      for (int s = 0; s < n; ++s) feature[s] -= mean;
      for (int earlier = 0; earlier < b; ++earlier) {
        const double* other = bends[v * kBends + earlier];
        const double overlap = dot(feature, other, n);
        for (int s = 0; s < n; ++s) feature[s] -= overlap * other[s];
      }
      const double norm = std::sqrt(dot(feature, feature, n) + 1e-9);
      for (int s = 0; s < n; ++s) feature[s] /= norm;
    }
  }
  return bends;
}

Vector residuals_of(const Scorer& scorer, const Family& family) {
  return residuals(scorer, family, scorer.regression(family));
}

}  // namespace mfcd::sampler
