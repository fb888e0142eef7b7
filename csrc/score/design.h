// The linear predictor of a discrete child: its features, and the prior on their coefficients.
//
// The features are the constant, the parents (an indicator per level of a categorical one) and the
// units; then the constant and the parents again for each δ; then an indicator per batch.
#pragma once

#include "score/laplace.h"
#include "score/likelihood.h"

namespace mfcd::sampler {

class Design {
 public:
  Design(const Problem& problem, const Matrix& units);

  Matrix features(const Cases& cases) const;

  // Adds the prior of one predictor's coefficients. `slope` is a typical size of a parent's.
  void add_prior(Prior& prior, double intercept, double slope) const;

 private:
  std::vector<Variable> parents_;
  Matrix units_;
  int linear_ = 1;  // the constant and the parents' features
  std::vector<Regression::Link> links_;
  std::vector<int> batches_;  // sorted; empty if there is only one
};

// coefficients · features, for each case
Vector predictor(const Matrix& features, const double* coefficients);

// Z diag(weights) Zᵀ
Matrix weighted_gram(const Matrix& z, const double* weights);

}  // namespace mfcd::sampler
