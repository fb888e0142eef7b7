// Negative binomial regression of a count, with mean μ = exp(predictor) and variance μ + μ² / size.
#include <map>

#include "score/columns.h"
#include "score/design.h"
#include "score/lanes.h"
#include "score/likelihoods/discrete.h"

namespace mfcd::sampler {
namespace {

constexpr double kIntercept = 3, kSlope = 0.5;
constexpr double kLogSize = 2, kLogSizeStd = 2, kMostLogSize = 9;
// Above this mean, quantiles come from Wilson and Hilferty's cube root, not from a sum of terms.
constexpr double kLargeMean = 200;

using Histogram = std::map<double, double>;

enum Term { kLog, kSlopeOf, kCurvature, kSoftplus, kShare, kTerms };

// With t = log(μ / size), a case's log probability is y t − (y + size) log(1 + eᵗ) and a constant.
MFCD_CLONED void fill_terms(const double* __restrict mean, const double* __restrict count,
                            const double* __restrict weight, double log_size, int n,
                            double* __restrict out) {
  const float size = float(std::exp(log_size));
#pragma GCC ivdep
  for (int s = 0; s < n; ++s) {
    const float t = float(mean[s] - log_size), y = float(count[s]), w = float(weight[s]);
    const float small = lanes::exp(-std::fabs(t)), sum = 1 + small;
    const float rest = lanes::log(sum) + (small - (sum - 1)) / sum;  // log1p
    const float share = (t > 0 ? 1 : small) / sum, other = (t > 0 ? small : 1) / sum;
    const float softplus = (t > 0 ? t : 0) + rest;
    out[kLog * n + s] = -w * (y * ((t > 0 ? 0 : -t) + rest) + size * softplus);
    out[kSlopeOf * n + s] = w * (y * other - size * share);
    out[kCurvature * n + s] = w * (y + size) * share * other;
    out[kSoftplus * n + s] = w * size * softplus;
    out[kShare * n + s] = w * size * share;
  }
}

double log_binomial(double y, double size) {
  return log_gamma(y + size) - log_gamma(size) - log_gamma(y + 1);
}

// Divides each case's probability by 1 − e^−q, that of a count above zero. The cases have weight 1.
// Returns what that adds to the gradient and the information of the size.
std::pair<double, double> condition_on_positive(Matrix& terms, int n, double size) {
  double gradient = 0, information = 0;
  for (int s = 0; s < n; ++s) {
    const double q = std::max(terms[kSoftplus][s], 1e-30), slope = terms[kShare][s];
    if (q > 20) continue;
    const double above = -std::expm1(-q), odds = 1 / above - 1;
    const double bend = slope * (1 - slope / size), by_size = q - slope;
    terms[kLog][s] -= std::log(above);
    terms[kSlopeOf][s] -= odds * slope;
    terms[kCurvature][s] =
        std::max(terms[kCurvature][s] + odds * (bend - slope * slope / above), 0.0);
    gradient -= odds * by_size;
    information += odds * (by_size - slope + bend - by_size * by_size / above);
  }
  return {gradient, information};
}

Expansion expand(const Matrix& features, const Cases& cases, const Histogram& histogram,
                 bool positive, const Vector& point) {
  const int each = features.rows, n = features.cols;
  const double log_size = point[each];
  if (std::abs(log_size) > kMostLogSize) return {};
  Matrix terms(kTerms, n);
  fill_terms(predictor(features, point.data()).data(), cases.y.data(), cases.weight.data(),
             log_size, n, terms[0]);
  const auto total = [&](Term term) { return dot(terms[term], features[0], cases.n); };
  constexpr double kStep = 0.01;
  double constant[3] = {};
  for (int i = 0; i < 3; ++i) {
    const double size = std::exp(log_size + (i - 1) * kStep);
    for (const auto& [y, weight] : histogram) constant[i] += weight * log_binomial(y, size);
  }

  const double bend = (constant[2] - 2 * constant[1] + constant[0]) / (kStep * kStep);
  double size_gradient =
      (constant[2] - constant[0]) / (2 * kStep) - total(kSlopeOf) - total(kSoftplus);
  double size_information = total(kCurvature) + total(kSoftplus) - 2 * total(kShare) - bend;
  if (positive) {
    const auto [gradient, information] = condition_on_positive(terms, cases.n, std::exp(log_size));
    size_gradient += gradient, size_information += information;
  }

  Expansion out{total(kLog) + constant[1], Vector(each + 1), Matrix(each + 1, each + 1)};
  const Matrix block = weighted_gram(features, terms[kCurvature]);
  for (int f = 0; f < each; ++f) {
    out.gradient[f] = dot(features[f], terms[kSlopeOf], cases.n);
    std::copy_n(block[f], each, out.information[f]);
  }
  // The size and the mean are orthogonal in expectation, or nearly so without the zeros.
  out.gradient[each] = size_gradient;
  out.information[each][each] = std::abs(size_information);
  return out;
}

class NegativeBinomial : public Mechanism {
 public:
  NegativeBinomial(Design design, Laplace posterior)
      : design_(std::move(design)),
        posterior_(std::move(posterior)),
        size_(std::exp(posterior_.mode.back())) {}

  Vector log_density(const Cases& cases) const override {
    Vector out = means(cases);
    for (int s = 0; s < cases.n; ++s) out[s] = log_chance(cases.y[s], out[s]);
    return out;
  }

  Vector cdf(const Cases& cases, const Vector& tie) const override {
    Vector out = means(cases);
    for (int s = 0; s < cases.n; ++s) {
      const double mean = out[s], y = cases.y[s];
      if (mean > kLargeMean) {
        const double spread = cube_spread(mean);
        out[s] = normal_cdf((std::cbrt((y + tie[s]) / mean) - 1 + spread * spread) / spread);
        continue;
      }
      double p = std::exp(log_chance(0, mean)), below = 0;
      for (double count = 0; count < y && p > 0 && below < 1 - 1e-13; p *= ratio(count++, mean))
        below += p;
      out[s] = below + tie[s] * p;
    }
    return out;
  }

  Vector quantile(const Cases& cases, const Vector& normal) const override {
    Vector out = means(cases);
    for (int s = 0; s < cases.n; ++s) {
      const double mean = out[s];
      if (mean > kLargeMean) {
        const double spread = cube_spread(mean);
        out[s] = std::floor(mean * std::pow(std::max(1 + spread * (normal[s] - spread), 0.0), 3));
        continue;
      }
      double left = std::min(normal_cdf(normal[s]), 1 - 1e-9), count = 0;
      for (double p = std::exp(log_chance(0, mean)); left >= p && p > 0; p *= ratio(count++, mean))
        left -= p;
      out[s] = count;
    }
    return out;
  }

  Matrix residuals(const Cases& cases) const override {
    const Vector mean = means(cases);
    Matrix out(1, cases.z.cols);
    for (int s = 0; s < cases.n; ++s) out[0][s] = (cases.y[s] - mean[s]) / (size_ + mean[s]);
    return out;
  }

  std::shared_ptr<Mechanism> drawn(Random& random) const override {
    return std::make_shared<NegativeBinomial>(design_, Laplace{0, posterior_.drawn(random)});
  }

 private:
  Vector means(const Cases& cases) const {
    Vector out = predictor(design_.features(cases), posterior_.mode.data());
    out.resize(cases.n);
    for (double& entry : out) entry = std::exp(std::clamp(entry, -30.0, 30.0));
    return out;
  }

  double log_chance(double y, double mean) const {
    return log_binomial(y, size_) - y * std::log1p(size_ / mean) - size_ * std::log1p(mean / size_);
  }

  // P(count + 1) / P(count)
  double ratio(double count, double mean) const {
    return (count + size_) / (count + 1) * mean / (mean + size_);
  }

  // The standard deviation of the cube root of count / mean.
  double cube_spread(double mean) const { return std::sqrt(1 / mean + 1 / size_) / 3; }

  Design design_;
  Laplace posterior_;
  double size_;
};

Fitted fit(const Problem& problem) {
  return fit_negative_binomial(problem,
                               distinct_cases(problem.data, problem.child, problem.parents), false);
}

bool applies(const Problem& problem) {
  return problem.data.variable(problem.child).kind == Kind::kCount;
}

const bool added = add_likelihood({"negative binomial", applies, fit});

}  // namespace

Fitted fit_negative_binomial(const Problem& problem, const Cases& cases, bool positive) {
  Histogram histogram;
  for (int s = 0; s < cases.n; ++s) histogram[cases.y[s]] += cases.weight[s];
  const double mean = (dot(cases.y.data(), cases.weight.data(), cases.n) + 1) / (cases.n + 1);
  return over_bases(problem, [&](const Matrix& units) {
    Design design(problem, units);
    const Matrix features = design.features(cases);
    Prior prior;
    design.add_prior(prior, kIntercept, kSlope);
    prior.add(1, kLogSizeStd, false, kLogSize);
    Vector start = prior.mean;
    start.front() = std::log(mean), start.back() = 1;
    Laplace posterior = laplace(prior, std::move(start), [&](const Vector& point) {
      return expand(features, cases, histogram, positive, point);
    });
    const double evidence = posterior.evidence;
    return Fitted{evidence, 0, 0,
                  std::make_shared<NegativeBinomial>(std::move(design), std::move(posterior))};
  });
}

}  // namespace mfcd::sampler
