// The exact likelihood of samples that were read with noise or have missing cells.
//
// A reading is y = x + η. A family's residual is then r = ε + aᵀη, with a = (1, −slopes), so
// residuals that share a variable are correlated and the likelihood no longer splits by family.
// But each residual is one linear observation of η. Keeping η's Gaussian posterior for each sample
// therefore makes exchanging a few families a small Kalman update. A missing cell is a reading with
// enormous noise.
#pragma once

#include "score/regression.h"

namespace mfcd::sampler {

// The samples to treat exactly, or weighted stand-ins with the same mean and covariance.
struct Readings {
  Table table;
  Vector weight;
  Vector imputation_std;  // per variable

  // The prior variance of η.
  double variance(const Cascade& cascade, int variable, int row) const;
};

// One family's share of the likelihood.
struct Terms {
  double score = 0;  // from all else than these residuals
  // Per sample: the residual from a fit without that sample, its variance apart from η (zero if η
  // does not enter it), and the slope on each parent.
  Matrix rows;
};

Terms terms_of(const Data& data, const Cascade& cascade, const Readings& readings, int child,
               const Parents& parents, const Matrix& units);

// A family entering or leaving the graph.
struct Exchange {
  int child;
  const Parents* parents;
  const Terms* terms;
  bool enters;
};

// The posterior of η in every sample, given the residuals of the families that have entered.
class ReadingErrors {
 public:
  ReadingErrors(const Readings& readings, const Cascade& cascade);

  // The change in log likelihood. List entering families first: that order is the stable one.
  double evaluate(const std::vector<Exchange>& exchanges);

  // Makes one exchange, and returns the change in log likelihood.
  double apply(const Exchange& exchange);

  // Adds to each level's and variable's sums the squared posterior mean of η, and the share of its
  // prior variance that the data removed. Their ratio estimates the reading variance.
  void summarise(const Cascade& cascade, Matrix& squares, Matrix& determined) const;

 private:
  struct Sample {
    std::vector<int> slot;  // per variable, its place in `mean`; -1 if it is known exactly
    Vector mean;
    Matrix covariance;
  };
  // The non-zero entries of a, by slot.
  using Loadings = std::vector<std::pair<int, double>>;

  // Fills in `loadings`, and returns the residual less its posterior mean.
  double load(const Exchange& exchange, int row, Loadings& loadings) const;

  const Readings* readings_;
  std::vector<Sample> samples_;
  std::vector<Loadings> loadings_;  // scratch
};

}  // namespace mfcd::sampler
