#include "score/design.h"

#include "score/columns.h"

namespace mfcd::sampler {
namespace {

// Prior standard deviations, as multiples of a slope's.
constexpr double kUnit = 0.1, kBatch = 1, kDeparture = 1.5;

int width_of(const Variable& parent) {
  return parent.kind == Kind::kCategorical && parent.bins() > 2 ? parent.bins() : 1;
}

}  // namespace

Design::Design(const Problem& problem, const Matrix& units) : units_(units) {
  for (const int parent : problem.parents)
    linear_ += width_of(parents_.emplace_back(problem.data.variable(parent)));

  const Cascade& cascade = problem.cascade;
  int lowest = cascade.levels();
  bool soft = false;
  for (const auto& group : problem.data.groups(problem.child)) {
    lowest = std::min(lowest, group->level);
    soft |= group->soft;
    batches_.insert(batches_.end(), group->batches.begin(), group->batches.end());
  }
  std::sort(batches_.begin(), batches_.end());
  batches_.erase(std::unique(batches_.begin(), batches_.end()), batches_.end());
  if (batches_.size() == 1) batches_.clear();
  links_ = links_of(cascade, problem.child, lowest, soft, linear_ + units.rows, linear_);
}

Matrix Design::features(const Cases& cases) const {
  const int own = links_.empty() ? linear_ + units_.rows : links_.back().start + links_.back().size;
  Matrix out(own + int(batches_.size()), cases.z.cols);
  std::copy_n(cases.z[0], cases.n, out[0]);
  int f = 1;
  for (size_t p = 0; p < parents_.size(); f += width_of(parents_[p++])) {
    const double* input = cases.z[int(p) + 1];
    if (width_of(parents_[p]) == 1) {
      std::copy_n(input, cases.n, out[f]);
    } else {
      for (int s = 0; s < cases.n; ++s) out[f + parents_[p].nearest(input[s])][s] = 1;
    }
  }
  for (int h = 0; h < units_.rows; ++h)
    ridge_unit(units_[h], units_.cols, cases.z, out[f++], nullptr);
  for (const Regression::Link& link : links_) {
    for (int s = 0; s < cases.n; ++s) {
      if (!link.applies(cases.level[s], cases.soft[s])) continue;
      for (int j = 0; j < link.size; ++j) out[link.start + j][s] = out[j][s];
    }
  }
  for (int s = 0; s < cases.n && !batches_.empty(); ++s) {
    const auto place = std::lower_bound(batches_.begin(), batches_.end(), cases.batch[s]);
    if (place != batches_.end() && *place == cases.batch[s])
      out[own + int(place - batches_.begin())][s] = 1;
  }
  return out;
}

void Design::add_prior(Prior& prior, double intercept, double slope) const {
  prior.add(1, intercept, true);
  prior.add(linear_ - 1, slope, true);
  prior.add(units_.rows, kUnit * slope, true);
  for (const Regression::Link& link : links_) {
    prior.add(1, kDeparture * slope * link.offset, true);
    prior.add(link.size - 1, kDeparture * slope * link.departure, true);
  }
  prior.add(int(batches_.size()), kBatch * slope, false);
}

Vector predictor(const Matrix& features, const double* coefficients) {
  Vector out(features.cols);
  add_combination(coefficients, features.rows, features, out.data());
  return out;
}

Matrix weighted_gram(const Matrix& z, const double* weights) {
  Matrix weighted(z.rows, z.cols);
  for (int f = 0; f < z.rows; ++f) multiply(z[f], weights, z.cols, weighted[f]);
  return symmetric_products(weighted, z);
}

}  // namespace mfcd::sampler
