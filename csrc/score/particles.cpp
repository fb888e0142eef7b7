#include "score/particles.h"

#include <numeric>

#include "common/random.h"
#include "score/columns.h"

namespace mfcd::sampler {
namespace {

Regression fit_of(const Scorer& scorer, const ScoredFamily& family) {
  const Data& data = scorer.data();
  const auto moments =
      moments_of(data, scorer.cascade(),
                 data.measured_groups(family.child, family.parents, !scorer.switches().curves),
                 family.child, family.parents, family.units);
  return regress(data, scorer.cascade(), moments, family.child, family.parents, family.units,
                 {true, true});
}

// The posterior covariance of the linear functions of the coefficients given by `rows`.
Matrix covariance_of(const Regression& fit, const std::vector<Vector>& rows) {
  const int size = int(fit.coefficients.size());
  Matrix whitened(int(rows.size()), padded(size));
  for (int i = 0; i < whitened.rows; ++i) {
    for (int j = 0; j < size; ++j) whitened[i][j] = rows[i][j] * std::sqrt(fit.scale);
    solve_lower(fit.factor, whitened[i], size);
  }
  return gram(whitened);
}

Vector basis_vector(int size, int index) {
  Vector vector(size);
  vector[index] = 1;
  return vector;
}

// Parents from `shown` on are taken at their mean, and their straight effects add to the noise.
void add(Particles& out, const Scorer& scorer, const ScoredFamily& family, const Regression& fit,
         int level, int shown) {
  const Parents& all = family.parents;
  const Parents parents(all.begin(), std::lower_bound(all.begin(), all.end(), shown));
  Vector theta = fit.at(level, false), units;
  const auto first = theta.begin() + 1 + parents.size(), last = theta.begin() + 1 + all.size();
  const double variance =
      std::inner_product(first, last, first, fit.noise_var * scorer.cascade().noise_ratio[level]);
  theta.erase(first, last);
  for (int h = 0; h < family.units.rows; ++h)
    units.insert(units.end(), family.units[h], family.units[h] + 1 + parents.size());
  out.append({{int(parents.size())},
              parents,
              {family.units.rows},
              units,
              theta,
              {std::sqrt(variance)},
              {}});
}

}  // namespace

void Particles::append(const Particles& more) {
  const auto extend = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  extend(parent_count, more.parent_count);
  extend(parents, more.parents);
  extend(unit_count, more.unit_count);
  extend(units, more.units);
  extend(coefficients, more.coefficients);
  extend(noise_std, more.noise_std);
  extend(spread, more.spread);
}

Particles predictive(const Scorer& scorer, const ScoredFamily& family, int lowest) {
  const Regression fit = fit_of(scorer, family);
  const int features = fit.features;
  Particles out;
  for (int level = lowest; level < scorer.cascade().levels(); ++level) {
    add(out, scorer, family, fit, level, scorer.d());
    // Factoring with the features reversed gives Σ = RᵀR for a lower triangular R.
    std::vector<Vector> reversed;
    for (int f = features - 1; f >= 0; --f)
      reversed.push_back(fit.expand(basis_vector(features, f), level, false));
    Matrix factor = covariance_of(fit, reversed);
    cholesky(factor);
    for (int i = 0; i < features; ++i) {
      for (int j = 0; j < features; ++j)
        out.spread.push_back(j <= i ? factor[features - 1 - j][features - 1 - i] : 0);
    }
  }
  return out;
}

Particles drawn(const Scorer& scorer, const ScoredFamily& family, int lowest, int count,
                int group_size, int shown, uint64_t seed) {
  Regression fit = fit_of(scorer, family);
  const Vector mean = fit.coefficients;
  const int size = int(mean.size());
  std::vector<Vector> identity;
  for (int j = 0; j < size; ++j) identity.push_back(basis_vector(size, j));
  Matrix factor = covariance_of(fit, identity);
  cholesky(factor);

  Random random{seed, family.key};
  Particles out;
  Vector noise(size);
  for (int member = 0; member < count * group_size; ++member) {
    // θ comes first in the factor, so keeping its noise draws the δs conditionally on it.
    for (int j = member % group_size ? fit.features : 0; j < size; ++j) noise[j] = random.normal();
    for (int j = 0; j < size; ++j)
      fit.coefficients[j] = mean[j] + dot(factor[j], noise.data(), j + 1);
    for (int level = lowest; level < scorer.cascade().levels(); ++level)
      add(out, scorer, family, fit, level, shown);
  }
  return out;
}

}  // namespace mfcd::sampler
