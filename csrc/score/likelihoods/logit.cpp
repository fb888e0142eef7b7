// Logistic regression of a binary child, and multinomial logistic regression of a categorical one.
#include "score/binned.h"
#include "score/columns.h"
#include "score/design.h"
#include "score/lanes.h"
#include "score/likelihoods/discrete.h"

namespace mfcd::sampler {
namespace {

constexpr double kIntercept = 2, kSlope = 1.5;

// Turns (bins, cases) of log odds into probabilities, and returns each case's log normaliser.
MFCD_CLONED Vector normalise(Matrix& odds) {
  const int n = odds.cols;
  Vector top(odds[0], odds[0] + n), total(n);
  for (int b = 1; b < odds.rows; ++b) {
    const double* line = odds[b];
    for (int s = 0; s < n; ++s) top[s] = line[s] > top[s] ? line[s] : top[s];
  }
  for (int b = 0; b < odds.rows; ++b) {
    double* line = odds[b];
    for (int s = 0; s < n; ++s) total[s] += line[s] = lanes::exp(float(line[s] - top[s]));
  }
  for (int s = 0; s < n; ++s) top[s] += lanes::log(float(total[s])), total[s] = 1 / total[s];
  for (int b = 0; b < odds.rows; ++b) {
    double* line = odds[b];
    for (int s = 0; s < n; ++s) line[s] *= total[s];
  }
  return top;
}

// Every category has a predictor, so that their order does not matter. Of two, one needs none.
int first_predicted(int bins) { return bins == 2; }

Matrix log_odds(const Matrix& features, const Vector& point, int bins) {
  Matrix odds(bins, features.cols);
  const double* coefficients = point.data();
  for (int b = first_predicted(bins); b < bins; ++b, coefficients += features.rows)
    add_combination(coefficients, features.rows, features, odds[b]);
  return odds;
}

Expansion expand(const Matrix& features, const Cases& cases, int bins, const Vector& point) {
  const int size = int(point.size()), each = features.rows, first = first_predicted(bins);
  Expansion out{0, Vector(size), Matrix(size, size)};
  Matrix p = log_odds(features, point, bins);
  for (int s = 0; s < cases.n; ++s) out.value += cases.weight[s] * p[int(cases.y[s])][s];
  out.value -= dot(normalise(p).data(), cases.weight.data(), cases.n);

  Vector line(features.cols);
  for (int a = first; a < bins; ++a) {
    for (int s = 0; s < cases.n; ++s) line[s] = cases.weight[s] * ((cases.y[s] == a) - p[a][s]);
    const int row = (a - first) * each;
    for (int f = 0; f < each; ++f) out.gradient[row + f] = dot(features[f], line.data(), cases.n);
    for (int b = first; b <= a; ++b) {
      for (int s = 0; s < cases.n; ++s) line[s] = cases.weight[s] * p[a][s] * ((a == b) - p[b][s]);
      const Matrix block = weighted_gram(features, line.data());
      for (int f = 0; f < each; ++f)
        std::copy_n(block[f], each, out.information[row + f] + (b - first) * each);
    }
  }
  return out;
}

class Logit : public BinnedMechanism {
 public:
  Logit(const Variable& child, Design design, Laplace posterior)
      : BinnedMechanism(child), design_(std::move(design)), posterior_(std::move(posterior)) {}

  std::shared_ptr<Mechanism> drawn(Random& random) const override {
    return std::make_shared<Logit>(child_, design_, Laplace{0, posterior_.drawn(random)});
  }

 private:
  Matrix chances(const Cases& cases) const override {
    Matrix p = log_odds(design_.features(cases), posterior_.mode, child_.bins());
    normalise(p);
    return p;
  }

  Design design_;
  Laplace posterior_;
};

Fitted fit(const Problem& problem) {
  return fit_logit(problem, problem.data.variable(problem.child),
                   distinct_cases(problem.data, problem.child, problem.parents));
}

bool applies(const Problem& problem) {
  const Variable& variable = problem.data.variable(problem.child);
  return variable.kind == Kind::kCategorical || (variable.tabular() && variable.bins() == 2);
}

const bool added = add_likelihood({"logit", applies, fit});

}  // namespace

Fitted fit_logit(const Problem& problem, const Variable& child, const Cases& cases) {
  const int bins = child.bins();
  const double share = bins == 2 ? 1 : std::sqrt(0.5);  // log odds are differences of predictors
  return over_bases(problem, [&](const Matrix& units) {
    Design design(problem, units);
    const Matrix features = design.features(cases);
    Prior prior;
    for (int b = first_predicted(bins); b < bins; ++b)
      design.add_prior(prior, share * kIntercept, share * kSlope);
    Laplace posterior = laplace(prior, prior.mean, [&](const Vector& point) {
      return expand(features, cases, bins, point);
    });
    const double evidence = posterior.evidence;
    return Fitted{evidence, 0, 0,
                  std::make_shared<Logit>(child, std::move(design), std::move(posterior))};
  });
}

}  // namespace mfcd::sampler
