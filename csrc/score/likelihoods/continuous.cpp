// A continuous child: the Gaussian regression of regression.h, with the noise of noise.h in place
// of Gaussian noise as far as the evidence favours it.
#include "score/likelihoods/continuous.h"

#include "score/columns.h"
#include "score/noise.h"

namespace mfcd::sampler {
namespace {

constexpr double kShapedPrior = 0.5;
// Without a parent, the evidence saves at most so many nats for each of its coefficients and for
// two of the noise's. Other curves and shapes may win back some of its fit, but not this share.
constexpr double kMostSaved = 3, kSurelyLost = 0.5;
constexpr double kBeyondDoubt = 15;  // nats
constexpr int kFewestShaped = 30;    // samples; Laplace's method needs about this many

// Noise has a shape only where it is the mechanism's own: not disturbed, and not that of a reading.
bool shows_noise(const Moments& moments, const Problem& problem) {
  return moments.reading.empty() && !moments.group->soft &&
         problem.cascade.loose[moments.group->level][problem.child] == 0;
}

class Continuous : public Mechanism {
 public:
  Continuous(const Problem& problem, const Groups& groups, const Matrix& curves)
      : k_(int(problem.parents.size())),
        units_(with_contrasts(problem.data, problem.parents, curves)),
        moments_(moments_of(problem.data, problem.cascade, groups, problem.child, problem.parents,
                            units_)),
        fit_(regress(problem.data, problem.cascade, moments_, problem.child, problem.parents,
                     units_)),
        shaped_(moments_.size()),
        linear_(fit_.features - curves.rows) {}

  double evidence() const {
    double count = 0;
    for (const Moments& each : moments_) count += each.group->count;
    return fit_.weights.empty() && count >= 3 ? kUnsupported : fit_.evidence;
  }

  // Whether the curves fit what the noise's shape explains better.
  bool curves_shrank() const { return curve_factor_ < 0.5; }

  // Lets the noise have a shape, and returns what that adds to the evidence.
  double fit_shape(const Problem& problem) {
    int n = 0;
    for (size_t g = 0; g < fit_.weights.size(); ++g)
      n += shows_noise(moments_[g], problem) * int(moments_[g].group->rows.size());
    if (n < kFewestShaped + 3 * fit_.features - 2 * (fit_.features - linear_)) return 0;

    const bool curved = fit_.features > linear_;
    Matrix location(linear_ + curved, padded(n)), inputs(k_ + 1, location.cols);
    Vector residuals(location.cols), means(location.cols);
    const Vector real = fit_.at(problem.cascade.levels(), false);
    int start = 0;
    for (size_t g = 0; g < moments_.size(); ++g) {
      if (!shows_noise(moments_[g], problem)) continue;
      const Group& group = *moments_[g].group;
      const int count = int(group.rows.size());
      const Matrix z =
          moments_[g].features.empty()
              ? problem.data.gather(group, problem.child, problem.parents, fit_.features + 1)
              : std::move(moments_[g].features);
      const auto place = [&](Vector line, double* out) {
        remove_offsets(group, line.data());
        const double precision = std::sqrt(fit_.weights[g] / fit_.scale);
        for (int s = 0; s < count; ++s) out[start + s] = precision * line[s];
      };
      Vector contrast = fit_.at(group.level, false), curves = real;
      for (double& entry : contrast) entry = -entry;
      contrast.push_back(1);
      place(blurred(combination(contrast, z), group, problem), residuals.data());
      for (int f = 1; f < linear_; ++f) place(Vector(z[f], z[f] + count), location[f]);
      std::fill_n(curves.begin(), linear_, 0.0);
      if (curved) place(combination(curves, z), location[linear_]);
      for (int f = 0; f <= k_; ++f) std::copy_n(z[f], count, inputs[f] + start);
      std::copy_n(combination(real, z).begin(), count, means.begin() + start);
      start += count;
    }
    std::fill_n(location[0], n, 1.0);
    NoiseFit found = fit_noise(residuals, n, location, size_features(inputs, k_, means.data()));
    if (!std::isfinite(found.gain)) return 0;
    const double plain = std::log(1 - kShapedPrior), shaped = std::log(kShapedPrior) + found.gain;
    if (shaped > plain) adopt(problem, std::move(found), real);
    return log_sum({plain, shaped});
  }

  Vector log_density(const Cases& cases) const override {
    return each(cases, [&](int s, double mean, double size, const Noise& noise) {
      return noise.log_density((cases.y[s] - mean) / size) - std::log(size);
    });
  }

  Vector cdf(const Cases& cases, const Vector&) const override {
    return each(cases, [&](int s, double mean, double size, const Noise& noise) {
      return normal_cdf(noise.normal((cases.y[s] - mean) / size));
    });
  }

  Vector quantile(const Cases& cases, const Vector& normal) const override {
    return each(cases, [&](int s, double mean, double size, const Noise& noise) {
      return mean + size * noise.residual(normal[s]);
    });
  }

  Matrix residuals(const Cases& cases) const override {
    Matrix out(1, cases.z.cols);
    const Vector pulls = each(cases, [&](int s, double mean, double size, const Noise& noise) {
      return noise.pull((cases.y[s] - mean) / size) / size;
    });
    std::copy(pulls.begin(), pulls.end(), out[0]);
    return out;
  }

  std::shared_ptr<Mechanism> drawn(Random& random) const override {
    auto draw = std::make_shared<Continuous>(*this);
    Vector change(fit_.coefficients.size());
    for (double& entry : change) entry = typical_ * std::sqrt(fit_.scale) * random.normal();
    solve_upper(fit_.factor, change.data(), int(change.size()));
    for (size_t j = 0; j < change.size(); ++j) draw->fit_.coefficients[j] += change[j];
    draw->fit_.factor = {};
    return draw;
  }

  // For each parent, about the most that the evidence can gain without it. A parent's features
  // cost some evidence, which is saved, and explain some squares, which by Wald's test is lost.
  Vector most_gained(const std::vector<int>& leads) const {
    if (fit_.weights.empty()) return Vector(k_, INFINITY);
    const int size = int(fit_.plain.size());
    const Matrix inverse = invert_lower(fit_.factor, size);
    const double squares = fit_.factor[size][size] * fit_.factor[size][size];
    Vector gains;
    for (int p = 0; p < k_; ++p) {
      // Fitted units belong to no one parent, and another family may have its own.
      if (leads.empty() && linear_ < fit_.features && units_[units_.rows - 1][1 + p] != 0) {
        gains.push_back(INFINITY);
        continue;
      }
      std::vector<int> own{1 + p};
      for (size_t h = 0; h < leads.size(); ++h) {
        if (leads[h] == p) own.push_back(linear_ + int(h));
      }
      Matrix columns(int(own.size()), inverse.cols);
      Vector slopes;
      for (int f = 0; f < columns.rows; ++f) {
        for (int i = own[f]; i < size; ++i) columns[f][i] = inverse[i][own[f]];
        slopes.push_back(fit_.plain[own[f]]);
      }
      Matrix covariance = gram(columns);
      cholesky(covariance);
      solve_lower(covariance, slopes.data(), columns.rows);
      const double loss = squares / fit_.scale / 2 *
                          std::log1p(dot(slopes.data(), slopes.data(), columns.rows) / squares);
      gains.push_back(kMostSaved * (columns.rows + 2) - kSurelyLost * loss);
    }
    return gains;
  }

  std::shared_ptr<const Mechanism> light() const override {
    auto copy = std::make_shared<Continuous>(*this);
    copy->fit_.factor = {};
    return copy;
  }

  size_t bytes() const override {
    size_t numbers = units_.values.size() + 4 * fit_.coefficients.size();
    for (const Moments& each : moments_)
      numbers += sizeof(Moments) + each.scatter.shift.values.size() + each.reading.values.size();
    return 2 * sizeof(Continuous) + sizeof(double) * numbers;
  }

  // Frees what only fitting needs.
  void settle() {
    for (Moments& moments : moments_) moments.features = moments.scatter.gram = {};
  }

 private:
  static Vector combination(const Vector& weights, const Matrix& z) {
    Vector out(z.cols);
    add_combination(weights.data(), int(weights.size()), z, out.data());
    return out;
  }

  // Tied values are spread over the width that they stand for, or a spike would fit them.
  static Vector blurred(Vector residuals, const Group& group, const Problem& problem) {
    const double blur = problem.data.variable(problem.child).blur;
    for (size_t s = 0; s < group.rows.size() && blur > 0; ++s)
      residuals[s] += blur * (double(scramble(group.rows[s] + 1) >> 11) * 0x1p-53 - 0.5);
    return residuals;
  }

  void adopt(const Problem& problem, NoiseFit found, const Vector& real) {
    for (size_t g = 0; g < moments_.size(); ++g) shaped_[g] = shows_noise(moments_[g], problem);
    noise_ = std::move(found.noise), pilot_ = real, center_ = found.shift[0];
    typical_ =
        std::min(std::exp(noise_.size[0]) * (noise_.residual(1) - noise_.residual(-1)) / 2, 1.0);
    for (int f = 1; f < linear_; ++f) fit_.coefficients[f] += found.shift[f];
    if (fit_.features > linear_) curve_factor_ = 1 + found.shift[linear_];
    for (int f = linear_; f < fit_.features; ++f) fit_.coefficients[f] *= curve_factor_;
  }

  // result(case, mean, size of the noise, its shape) for every case.
  template <class Result>
  Vector each(const Cases& cases, Result result) const {
    static const Noise gaussian;
    const Matrix features = with_units(cases.z, k_ + 1, units_);
    Vector log_size, out(cases.n);
    if (!pilot_.empty())
      log_size = combination(noise_.size,
                             size_features(cases.z, k_, combination(pilot_, features).data()));
    for (int start = 0, end; start < cases.n; start = end) {
      const int level = cases.level[start], batch = cases.batch[start];
      const bool soft = cases.soft[start];
      for (end = start + 1; end < cases.n; ++end) {
        if (cases.level[end] != level || cases.batch[end] != batch || bool(cases.soft[end]) != soft)
          break;
      }
      size_t g = 0;
      while (g < fit_.weights.size() &&
             (moments_[g].group->level != level || moments_[g].group->soft != soft))
        ++g;
      const bool grouped = g < fit_.weights.size();
      const Vector theta = fit_.at(level, soft);
      const double size =
          std::sqrt(grouped && batch >= 0 ? fit_.scale / fit_.weights[g] : fit_.noise_var);
      const bool shaped = grouped ? shaped_[g] : !pilot_.empty() && !soft;
      const double offset =
          (grouped ? batch_offset(moments_[g], batch, theta) : 0) + shaped * center_ * size;
      std::fill(out.begin() + start, out.begin() + end, offset);
      for (int f = 0; f < fit_.features; ++f)
        add_scaled(theta[f], features[f] + start, end - start, out.data() + start);
      for (int s = start; s < end; ++s)
        out[s] = shaped ? result(s, out[s], size * std::exp(log_size[s]), noise_)
                        : result(s, out[s], size, gaussian);
    }
    return out;
  }

  double batch_offset(const Moments& moments, int batch, const Vector& theta) const {
    const std::vector<int>& batches = moments.group->batches;
    const auto place = std::lower_bound(batches.begin(), batches.end(), batch);
    if (moments.scatter.shift.empty() || place == batches.end() || *place != batch) return 0;
    const double* shift = moments.scatter.shift[int(place - batches.begin())];
    return shift[fit_.features] - dot(shift, theta.data(), fit_.features);
  }

  int k_;
  Matrix units_;
  std::vector<Moments> moments_;
  Regression fit_;
  std::vector<bool> shaped_;  // per group
  int linear_;                // the features that are not curves
  Noise noise_;
  Vector pilot_;  // the Gaussian fit's coefficients, whose mean sizes the noise; empty if no shape
  double center_ = 0, curve_factor_ = 1;
  double typical_ = 1;  // the shaped noise's central spread, over the Gaussian fit's
};

Fitted fit(const Problem& problem) {
  return fit_continuous(problem, problem.data.groups(problem.child));
}

bool applies(const Problem& problem) { return !problem.data.variable(problem.child).discrete(); }

const bool added = add_likelihood({"continuous", applies, fit});

}  // namespace

Fitted fit_continuous(const Problem& problem, const Groups& groups) {
  std::vector<std::shared_ptr<Continuous>> fits;
  Vector evidences;
  for (const Basis& basis : problem.bases) {
    fits.push_back(std::make_shared<Continuous>(problem, groups, basis.units));
    evidences.push_back(fits.back()->evidence() + basis.log_prior);
  }
  const auto likeliest = [&] {
    return int(std::max_element(evidences.begin(), evidences.end()) - evidences.begin());
  };
  int best = likeliest();
  if (problem.shapes) {
    // The shape that is fitted on the likeliest basis stands for that on any which cannot catch up.
    const double gain = fits[best]->fit_shape(problem), to_beat = evidences[best];
    for (int b = 0; b < int(fits.size()); ++b) {
      const bool rival =
          b == 0 ? fits[best]->curves_shrank() : best > 0 && evidences[b] + gain / 2 > to_beat;
      evidences[b] += b != best && rival ? fits[b]->fit_shape(problem) : gain;
    }
    best = likeliest();
  }
  const double evidence = log_sum(evidences);
  fits[best]->settle();
  Fitted fitted{evidence, best, evidence - fits[best]->evidence(), fits[best]};
  if (!problem.foretells) return fitted;
  // A basis that is behind may lead once a parent has gone, but only by what that saves.
  fitted.removals.assign(problem.parents.size(), -INFINITY);
  for (size_t b = 0; b < fits.size(); ++b) {
    const std::vector<int>& leads = problem.bases[b].leads;
    const double behind = evidence - evidences[b];
    if (behind > kMostSaved * (3 + std::count(leads.begin(), leads.end(), 0)) + kBeyondDoubt)
      continue;
    const Vector gains = fits[b]->most_gained(leads);
    for (size_t p = 0; p < gains.size(); ++p)
      fitted.removals[p] = std::max(fitted.removals[p], float(gains[p] - behind));
  }
  return fitted;
}

Fitted fit_gaussian(const Problem& problem, int basis) {
  const std::vector<Basis> only{{problem.bases[basis].units}};
  return fit({problem.data, problem.cascade, problem.child, problem.parents, only, false});
}

}  // namespace mfcd::sampler
