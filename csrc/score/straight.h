// The kernels for straight mechanisms with Gaussian noise, which need no pass over the rows.
//
// One factor of a family's Gram matrix gives its evidence. The same factor, extended by each other
// variable side by side in vector lanes, gives the evidence of every family with one more parent.
#pragma once

#include "graph/score.h"
#include "score/factors.h"
#include "score/regression.h"

namespace mfcd::sampler {

// What the evidence of a regression needs beside its sums of squares.
class Counts {
 public:
  explicit Counts(double samples);

  double samples() const { return samples_; }
  double stabiliser() const { return stabiliser_; }
  double power() const { return power_; }  // the evidence falls as this power of the squares
  double normaliser(int slopes) const {
    return slopes < int(normalisers_.size()) ? normalisers_[slopes] : log_normaliser(n_, slopes);
  }

 private:
  double samples_, n_, stabiliser_, power_;
  Vector normalisers_;
};

// The evidence that `regress` gives one group with no units and no δ.
double straight_evidence(const Statistics& statistics, const Counts& counts, int child,
                         const Parents& parents);

// Estimates pool a child's groups, but for any disturbed ones after the first.
inline bool is_pooled(const Groups& groups, size_t g) { return g == 0 || !groups[g]->soft; }

// The child and every other variable, each regressed on the parents. It is valid until the thread
// makes another.
class Partials {
 public:
  // `weights` has one for each of the child's groups, or none.
  Partials(const Data& data, const Vector& weights, const Counts& counts, int child,
           const Parents& parents);

  // Per variable, its residual sum of squares.
  const double* variance() const { return columns_.variance + 1; }

  // What each change of one parent does to the score.
  Outlook outlook(const EdgePrior& prior) const;

 private:
  const Counts& counts_;
  const int child_;
  const Parents& parents_;
  Neighbours columns_;
  double squares_;
};

}  // namespace mfcd::sampler
