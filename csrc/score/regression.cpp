#include "score/regression.h"

#include <algorithm>
#include <utility>

#include "score/basis.h"
#include "score/columns.h"

namespace mfcd::sampler {
namespace {

// A loose mechanism's noise starts from the real one's with the weight of this many samples.
constexpr double kLoosePriorCount = 4;
// Structural noise is at least this share of a residual, however noisy the readings are said to be.
constexpr double kLeastStructural = 0.01;
// Each step leaves the share of a slope's bias that noise has of its parent's variance.
constexpr int kUnbiasingSteps = 6;
// The ridge on the units is equally likely to be kMostRidge times any of these powers of the step.
constexpr double kMostRidge = 64, kRidgeStep = 1.0 / 8;
constexpr int kRidges = 8;
// Keeps a category that a family's samples never show from making its coefficients undefined.
constexpr double kContrastRidge = 1e-6;

// Σ over samples and read variables of reading variance × ∂φ/∂x (∂φ/∂x)ᵀ.
Matrix reading_moments(const Group& group, const double* reading_var, int child,
                       const Parents& parents, const Matrix& units, const Matrix& slopes) {
  const int k = int(parents.size()), last = 1 + k + units.rows;
  const double n = double(group.rows.size());
  const Matrix overlap = units.empty() ? Matrix() : gram(slopes);  // row 0 is the constant
  Matrix out(last + 1, last + 1);
  out[last][last] = n * reading_var[child];
  for (int p = 1; p <= k; ++p) {
    const double variance = reading_var[parents[p - 1]] * group.read[parents[p - 1]];
    out[p][p] = n * variance;
    for (int h = 0; h < units.rows; ++h) {
      const double weight = variance * units[h][p];
      out[p][1 + k + h] = out[1 + k + h][p] = weight * overlap[0][1 + h];
      for (int g = 0; g < units.rows; ++g) {
        out[1 + k + h][1 + k + g] += weight * units[g][p] * overlap[1 + h][1 + g];
      }
    }
  }
  return out;
}

class Solver {
 public:
  Solver(const std::vector<Moments>& moments, const Cascade& cascade, int child, int parents,
         int contrasts, int units, double count)
      : moments_(moments),
        cascade_(cascade),
        child_(child),
        k_(parents + contrasts),
        contrasts_(contrasts),
        units_(units),
        stabiliser_(stabiliser(count)) {
    fit_.features = size_ = 1 + k_ + units;
    fit_.weights.assign(moments.size(), 1.0);
    for (const Moments& each : moments)
      fit_.ratios.push_back(cascade.noise_ratio[each.group->level]);
  }

  Regression run(RegressionOptions options) {
    // The highest fidelity alone gives the first estimate of the noise, if it has enough samples.
    const bool anchored = moments_[0].group->count >= 2 * k_ + 10;
    if (anchored) std::fill(fit_.weights.begin() + 1, fit_.weights.end(), 0.0);
    solve_best_ridge();
    add_links(options.all_levels);
    if (moments_.size() > 1 || !fit_.links.empty()) {
      const bool settled = anchored && moments_[0].reading.empty() && !any_loose();
      for (int pass = 0; pass < (settled ? 1 : 3); ++pass) {
        reweigh(pass > 0);
        factorise(joint(&Solver::plain), ridge_, fit_.factor);
        conclude(fit_.factor);
        fit_.coefficients = coefficients_of(fit_.factor);
      }
    }
    fit_.plain = fit_.coefficients;
    if (options.unbiased) unbias();
    fit_.noise_var = noise_var();
    fit_.evidence += ridge_share_;
    return std::move(fit_);
  }

 private:
  bool loose(const Group& group) const {
    return group.soft || cascade_.loose[group.level][child_] != 0;
  }

  bool any_loose() const {
    return std::any_of(moments_.begin(), moments_.end(),
                       [&](const Moments& each) { return loose(*each.group); });
  }

  void add_links(bool all_levels) {
    int lowest = all_levels ? 0 : cascade_.levels();
    for (const Moments& each : moments_) lowest = std::min(lowest, each.group->level);
    fit_.links = links_of(cascade_, child_, lowest, moments_.back().group->soft, size_, size_);
    for (const Regression::Link& link : fit_.links) size_ += link.size;
    fit_.coefficients.resize(size_);
  }

  static const Matrix& plain(const Moments& each) { return each.scatter.gram; }
  static const Matrix& reading(const Moments& each) { return each.reading; }

  // The weighted sum of one matrix per group, spread over θ, the δs that apply, and the child.
  Matrix joint(const Matrix& (*part)(const Moments&)) const {
    if (moments_.size() == 1 && fit_.links.empty()) return part(moments_[0]);
    Matrix out(size_ + 1, size_ + 1);
    std::vector<std::pair<int, int>> columns;  // (in the joint matrix, in the group's)
    for (size_t g = 0; g < moments_.size(); ++g) {
      const Matrix& from = part(moments_[g]);
      const double weight = fit_.weights[g];
      if (weight == 0 || from.empty()) continue;
      columns.clear();
      for (int f = 0; f < fit_.features; ++f) columns.emplace_back(f, f);
      for (const Regression::Link& link : fit_.links) {
        if (!link.applies(moments_[g].group->level, moments_[g].group->soft)) continue;
        for (int f = 0; f < link.size; ++f) columns.emplace_back(link.start + f, f);
      }
      columns.emplace_back(size_, fit_.features);
      for (const auto& [i, a] : columns) {
        for (const auto& [j, b] : columns) out[i][j] += weight * from[a][b];
      }
    }
    return out;
  }

  // Prior precisions times `scale`; zero on θ's linear part.
  Vector prior(double ridge) const {
    Vector precision(size_);
    std::fill_n(precision.begin() + 1 + k_, units_, ridge);
    for (const Regression::Link& link : fit_.links) {
      for (int f = 0; f < link.size; ++f) {
        // Together, the units (each about three times as steep as a parent) depart like one slope.
        const double std =
            f == 0 ? link.offset : link.departure / (f > k_ ? 3 * std::sqrt(units_) : 1);
        precision[link.start + f] = prior_scale_ / (std * std);
      }
    }
    return precision;
  }

  // Adds the prior to a copy of `gram` in `system`, and factors that.
  void factorise(const Matrix& gram, double ridge, Matrix& system) {
    system = gram;
    const Vector precision = prior(ridge);
    for (int j = 0; j < size_; ++j) system[j][j] += precision[j];
    for (int j = 1; j <= k_; ++j)
      system[j][j] += stabiliser_ + (j > k_ - contrasts_) * kContrastRidge;
    system[size_][size_] += stabiliser_;
    cholesky(system);
    occam_ = 0;
    double shrinkage = 1;
    for (int j = 1 + k_; j < size_; ++j) {
      shrinkage *= precision[j] / (system[j][j] * system[j][j]);
      if (j % 8 == 0 || j + 1 == size_) occam_ += std::log(std::exchange(shrinkage, 1)) / 2;
    }
  }

  void conclude(const Matrix& factor) { conclude(factor.values.back() * factor.values.back()); }

  void conclude(double squares) {
    double count = 0, log_weights = 0;
    for (size_t g = 0; g < moments_.size(); ++g) {
      if (fit_.weights[g] == 0) continue;
      const double n = moments_[g].group->count;
      count += n;
      if (fit_.weights[g] != 1) log_weights += n * std::log(fit_.weights[g]);
    }
    const double n = beyond_intercept(count);
    fit_.scale = squares / std::max(n - k_, 1.0);
    fit_.evidence =
        log_normaliser(n, k_) - (n - 1) / 2 * std::log(M_PI * squares) + occam_ + log_weights / 2;
  }

  // Goes down the ridges until the evidence falls. Those beyond add next to nothing to its mean.
  void solve_best_ridge() {
    const Matrix system = joint(&Solver::plain);
    factorise(system, ridge_, fit_.factor);
    conclude(fit_.factor);
    if (units_ > 0) {
      Vector evidences{fit_.evidence};
      for (Matrix next; evidences.size() < kRidges; ridge_ *= kRidgeStep) {
        const double occam = occam_, evidence = fit_.evidence;
        factorise(system, ridge_ * kRidgeStep, next);
        conclude(next);
        evidences.push_back(fit_.evidence);
        if (fit_.evidence <= evidence) {
          occam_ = occam, conclude(fit_.factor);
          break;
        }
        std::swap(fit_.factor, next);
      }
      ridge_share_ = log_sum(evidences) - std::log(kRidges) - fit_.evidence;
    }
    fit_.coefficients = coefficients_of(fit_.factor);
  }

  // The mean of (φ·θ − child)² over a group, as given by its Gram matrix or by part of it.
  double mean_square(size_t g, const Matrix& matrix) const {
    if (matrix.empty()) return 0;
    const Group& group = *moments_[g].group;
    Vector contrast = fit_.at(group.level, group.soft);
    contrast.push_back(-1);
    return quadratic(matrix, contrast) / double(group.rows.size());
  }

  double noise_var() const {
    const double structural = fit_.scale - mean_square(0, moments_[0].reading);
    return std::max(structural, kLeastStructural * fit_.scale) / fit_.ratios[0];
  }

  // Weighs each group by its residual variance: structural noise plus that of the readings.
  void reweigh(bool learn_loose) {
    const double noise = noise_var();
    double first = 0;
    for (size_t g = 0; g < moments_.size(); ++g) {
      const double from_readings = mean_square(g, moments_[g].reading);
      if (learn_loose && g > 0 && loose(*moments_[g].group)) {
        const double own =
            std::max(mean_square(g, plain(moments_[g])) - from_readings, 0.0) / noise;
        const double n = std::max(moments_[g].group->count - k_ - 1, 0.0);
        fit_.ratios[g] = (n * own + kLoosePriorCount) / (n + kLoosePriorCount);
      }
      const double variance = fit_.ratios[g] * noise + from_readings;
      if (g == 0) first = variance;
      fit_.weights[g] = first / variance;
    }
    prior_scale_ = fit_.scale;
  }

  // Takes the readings' noise out of the normal equations, by a few steps from no departure at all.
  // Solving them outright would explode wherever the noise is about as large as the signal.
  void unbias() {
    if (std::all_of(moments_.begin(), moments_.end(),
                    [](const Moments& each) { return each.reading.empty(); })) {
      return;
    }
    const Matrix noise = joint(&Solver::reading);
    Vector contrast = fit_.plain, change(size_);
    std::fill(contrast.begin() + fit_.features, contrast.end(), 0.0);
    contrast.push_back(-1);
    double squares = 0;
    for (int step = 0; step < kUnbiasingSteps; ++step) {
      for (int j = 0; j < size_; ++j) change[j] = dot(noise[j], contrast.data(), size_ + 1);
      solve_lower(fit_.factor, change.data(), size_);
      squares = dot(change.data(), change.data(), size_);
      solve_upper(fit_.factor, change.data(), size_);
      for (int j = 0; j < size_; ++j) contrast[j] = fit_.plain[j] + change[j];
    }
    fit_.coefficients.assign(contrast.begin(), contrast.end() - 1);
    conclude(squares + fit_.factor[size_][size_] * fit_.factor[size_][size_]);
  }

  const std::vector<Moments>& moments_;
  const Cascade& cascade_;
  const int child_, k_, contrasts_, units_;
  const double stabiliser_;
  int size_;
  double ridge_ = kMostRidge, ridge_share_ = 0, occam_ = 0, prior_scale_ = 1;
  Regression fit_;
};

}  // namespace

std::vector<Moments> moments_of(const Data& data, const Cascade& cascade, const Groups& groups,
                                int child, const Parents& parents, const Matrix& units) {
  const int k = int(parents.size());
  std::vector<Moments> all(groups.size());
  for (size_t g = 0; g < groups.size(); ++g) {
    const Group& group = *(all[g].group = groups[g]);
    const double* reading_var = cascade.reading_var[group.level];
    const bool noisy =
        reading_var[child] > 0 ||
        std::any_of(parents.begin(), parents.end(), [&](int v) { return reading_var[v] > 0; });
    Matrix slopes;
    if (units.empty() && group.all && !data.variable(child).passes_cut) {
      all[g].scatter = group.all->part(indices_of(child, parents));
    } else {
      Matrix z = data.gather(group, child, parents, k + units.rows + 2);
      if (noisy) std::copy_n(z[0], z.cols, (slopes = Matrix(units.rows + 1, z.cols))[0]);
      for (int h = 0; h < units.rows; ++h) {
        ridge_unit(units[h], k + 1, z, z[1 + k + h], noisy ? slopes[1 + h] : nullptr);
      }
      all[g].scatter = scatter_of(group, z);
      all[g].features = std::move(z);
    }
    if (noisy) all[g].reading = reading_moments(group, reading_var, child, parents, units, slopes);
  }
  return all;
}

std::vector<Regression::Link> links_of(const Cascade& cascade, int child, int lowest, bool soft,
                                       int start, int features) {
  std::vector<Regression::Link> links;
  const auto add = [&](int level, double departure, double offset) {
    const int size = departure > 0 ? features : offset > 0;
    if (size > 0) links.push_back({level, start, size, departure, std::max(offset, departure)});
    start += size;
  };
  for (int level = lowest; level + 1 < cascade.levels(); ++level) {
    const bool apart = cascade.loose[level][child] != 0;
    add(level, apart ? kLooseDeparture : cascade.departure[level],
        apart ? kLooseOffset : cascade.offset[level]);
  }
  if (soft) add(-1, kLooseDeparture, kLooseOffset);
  return links;
}

Vector Regression::at(int level, bool soft) const {
  Vector sum(coefficients.begin(), coefficients.begin() + features);
  for (const Link& link : links) {
    if (!link.applies(level, soft)) continue;
    for (int f = 0; f < link.size; ++f) sum[f] += coefficients[link.start + f];
  }
  return sum;
}

Vector Regression::expand(const Vector& phi, int level, bool soft) const {
  Vector joint(coefficients.size());
  std::copy_n(phi.begin(), features, joint.begin());
  for (const Link& link : links) {
    if (link.applies(level, soft)) std::copy_n(phi.begin(), link.size, joint.begin() + link.start);
  }
  return joint;
}

Regression regress(const Data& data, const Cascade& cascade, const std::vector<Moments>& moments,
                   int child, const Parents& parents, const Matrix& units,
                   RegressionOptions options) {
  const int k = int(parents.size()), contrasts = count_contrasts(data, parents);
  double count = 0;
  for (const Moments& each : moments) count += each.group->count;
  if (is_supported(count, k + contrasts)) {
    return Solver(moments, cascade, child, k, contrasts, units.rows - contrasts, count)
        .run(options);
  }

  // Too few samples show this mechanism: all that is known is the prior, and the evidence is even.
  Regression prior;
  prior.features = 1 + k + units.rows;
  prior.coefficients.resize(prior.features);
  prior.factor = Matrix(prior.features + 1, prior.features + 1);
  for (int f = 0; f <= prior.features; ++f) prior.factor[f][f] = 1;
  return prior;
}

}  // namespace mfcd::sampler
