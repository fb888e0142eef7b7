// Ordered probit regression: an ordinal or count child tells between which two thresholds a
// Gaussian fell. The thresholds' prior is that of sorted Gaussian draws.
#include "score/binned.h"
#include "score/columns.h"
#include "score/design.h"
#include "score/lanes.h"
#include "score/likelihoods/discrete.h"

namespace mfcd::sampler {
namespace {

constexpr double kThreshold = 1.5, kSlope = 1;
constexpr double kIntercept = 1e-3;  // the thresholds do its work
constexpr double kFar = 1e3;         // stands for the outer end of an outer bin

enum Term { kLog, kUpper, kLower, kUpperUpper, kLowerLower, kUpperLower, kTerms };

// Φ(upper) − Φ(lower), from the side on which nothing cancels.
[[gnu::always_inline]] inline float between(float lower, float upper) {
  const bool above = lower + upper > 0;
  const float p =
      lanes::normal_tail(above ? lower : -upper) - lanes::normal_tail(above ? upper : -lower);
  return p > 1e-30f ? p : 1e-30f;
}

// Per case: the log probability, its slopes in the two ends, and minus its second derivatives.
MFCD_CLONED void fill_terms(const double* __restrict lower, const double* __restrict upper,
                            const double* __restrict weight, int n, double* __restrict out) {
#pragma GCC ivdep
  for (int s = 0; s < n; ++s) {
    const float low = lanes::within(float(lower[s]), 12), high = lanes::within(float(upper[s]), 12);
    const float p = between(low, high), w = float(weight[s]), inverse = 1 / p;
    const float up = lanes::normal_density(high) * inverse,
                down = -lanes::normal_density(low) * inverse;
    out[kLog * n + s] = w * lanes::log(p);
    out[kUpper * n + s] = w * up;
    out[kLower * n + s] = w * down;
    out[kUpperUpper * n + s] = w * up * (high + up);
    out[kLowerLower * n + s] = w * down * (low + down);
    out[kUpperLower * n + s] = w * up * down;
  }
}

MFCD_CLONED void fill_chances(const Vector& mean, double lower, double upper,
                              double* __restrict out) {
  const int n = int(mean.size());
  for (int s = 0; s < n; ++s) out[s] = between(float(lower - mean[s]), float(upper - mean[s]));
}

// The ends of all bins, from a point whose last entries are the thresholds.
Vector ends_of(const Vector& point, int bins) {
  Vector ends{-kFar};
  ends.insert(ends.end(), point.end() - (bins - 1), point.end());
  ends.push_back(kFar);
  return ends;
}

// Laplace's method is applied to the logarithms of the gaps, which have a mode even for an empty
// bin. That multiplies the integrand by the gaps, and divides the result by them.
double log_gaps(const Vector& ends) {
  double sum = 0;
  for (size_t b = 1; b + 2 < ends.size(); ++b)
    sum += ends[b + 1] > ends[b] ? std::log(ends[b + 1] - ends[b]) : -INFINITY;
  return sum;
}

Expansion expand(const Matrix& features, const Cases& cases, const std::vector<int>& bin, int bins,
                 const Vector& point) {
  const Vector ends = ends_of(point, bins);
  const double gaps = log_gaps(ends);
  if (!std::isfinite(gaps)) return {};
  const int each = features.rows, n = features.cols, size = int(point.size());
  const Vector mean = predictor(features, point.data());
  Vector lower(n), upper(n, 1.0);
  for (int s = 0; s < cases.n; ++s)
    lower[s] = ends[bin[s]] - mean[s], upper[s] = ends[bin[s] + 1] - mean[s];
  Matrix terms(kTerms, n);
  fill_terms(lower.data(), upper.data(), cases.weight.data(), n, terms[0]);

  // Per bin: the sums of the terms, then each end's curvature with each coefficient.
  Matrix sums(bins, kTerms + 2 * each);
  Vector slope(n), curvature(n);
  for (int s = 0; s < cases.n; ++s) {
    double* sum = sums[bin[s]];
    for (int t = 0; t < kTerms; ++t) sum[t] += terms[t][s];
    const double high = terms[kUpperUpper][s] + terms[kUpperLower][s];
    const double low = terms[kLowerLower][s] + terms[kUpperLower][s];
    for (int f = 0; f < each; ++f)
      sum[kTerms + 2 * f] -= high * features[f][s], sum[kTerms + 2 * f + 1] -= low * features[f][s];
    slope[s] = -terms[kUpper][s] - terms[kLower][s];
    curvature[s] = std::max(high + low, 0.0);
  }

  Expansion out{gaps, Vector(size), Matrix(size, size)};
  const Matrix block = weighted_gram(features, curvature.data());
  for (int f = 0; f < each; ++f) {
    out.gradient[f] = dot(features[f], slope.data(), cases.n);
    std::copy_n(block[f], each, out.information[f]);
  }
  for (int b = 0; b < bins; ++b) {
    const double* sum = sums[b];
    const int high = each + b, low = high - 1;
    const bool has_low = b > 0, has_high = b + 1 < bins;
    const double pull = has_low && has_high ? 1 / (ends[b + 1] - ends[b]) : 0;
    out.value += sum[kLog];
    if (has_high) {
      out.gradient[high] += sum[kUpper] + pull;
      out.information[high][high] += sum[kUpperUpper] + pull * pull;
      for (int f = 0; f < each; ++f) out.information[high][f] += sum[kTerms + 2 * f];
    }
    if (has_low) {
      out.gradient[low] += sum[kLower] - pull;
      out.information[low][low] += sum[kLowerLower] + pull * pull;
      for (int f = 0; f < each; ++f) out.information[low][f] += sum[kTerms + 2 * f + 1];
    }
    if (has_low && has_high) out.information[high][low] += sum[kUpperLower] - pull * pull;
  }
  return out;
}

class Ordered : public BinnedMechanism {
 public:
  Ordered(const Variable& child, Design design, Laplace posterior)
      : BinnedMechanism(child), design_(std::move(design)), posterior_(std::move(posterior)) {}

  std::shared_ptr<Mechanism> drawn(Random& random) const override {
    Vector point = posterior_.drawn(random);
    std::sort(point.end() - (child_.bins() - 1), point.end());
    return std::make_shared<Ordered>(child_, design_, Laplace{0, std::move(point)});
  }

 private:
  Matrix chances(const Cases& cases) const override {
    const Vector mean = predictor(design_.features(cases), posterior_.mode.data());
    Vector ends = ends_of(posterior_.mode, child_.bins());
    ends.front() = -1e30, ends.back() = 1e30;
    Matrix p(child_.bins(), cases.z.cols);
    for (int b = 0; b < p.rows; ++b) fill_chances(mean, ends[b], ends[b + 1], p[b]);
    return p;
  }

  Design design_;
  Laplace posterior_;
};

Fitted fit(const Problem& problem) {
  return fit_ordered(problem, problem.data.variable(problem.child),
                     distinct_cases(problem.data, problem.child, problem.parents));
}

bool applies(const Problem& problem) {
  const Variable& variable = problem.data.variable(problem.child);
  return variable.kind == Kind::kCount || (variable.kind == Kind::kOrdinal && variable.bins() > 2);
}

const bool added = add_likelihood({"ordered", applies, fit});

}  // namespace

Fitted fit_ordered(const Problem& problem, const Variable& child, const Cases& cases) {
  const int bins = child.bins();
  std::vector<int> bin(cases.n);
  Vector counts(bins), thresholds;
  for (int s = 0; s < cases.n; ++s) counts[bin[s] = child.bin(cases.y[s])] += cases.weight[s];
  const double total = std::accumulate(counts.begin(), counts.end(), double(bins));
  double constant = log_gamma(bins), below = 0;
  for (int b = 0; b < bins; ++b) {
    constant -= counts[b] * std::log(child.cuts[b + 1] - child.cuts[b]);
    const double share = (below += counts[b] + 1) / total;
    // Tukey's approximation to the Gaussian quantile is close enough to start from.
    if (b + 1 < bins)
      thresholds.push_back(4.91 * (std::pow(share, 0.14) - std::pow(1 - share, 0.14)));
  }
  return over_bases(problem, [&](const Matrix& units) {
    Design design(problem, units);
    const Matrix features = design.features(cases);
    Prior prior;
    design.add_prior(prior, kIntercept, kSlope);
    Vector start = prior.mean;
    start.insert(start.end(), thresholds.begin(), thresholds.end());
    prior.add(bins - 1, kThreshold, true);
    Laplace posterior = laplace(prior, std::move(start), [&](const Vector& point) {
      return expand(features, cases, bin, bins, point);
    });
    const double evidence = posterior.evidence + constant - log_gaps(ends_of(posterior.mode, bins));
    return Fitted{evidence, 0, 0,
                  std::make_shared<Ordered>(child, std::move(design), std::move(posterior))};
  });
}

}  // namespace mfcd::sampler
