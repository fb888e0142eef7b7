// Mechanisms that give each bin of a discrete child a probability, shared evenly within the bin.
#pragma once

#include "score/likelihood.h"

namespace mfcd::sampler {

class BinnedMechanism : public Mechanism {
 public:
  explicit BinnedMechanism(Variable child) : child_(std::move(child)) {}

  Vector log_density(const Cases& cases) const override;
  Vector cdf(const Cases& cases, const Vector& tie) const override;
  Vector quantile(const Cases& cases, const Vector& normal) const override;
  Matrix residuals(const Cases& cases) const override;

 protected:
  // (bins, cases)
  virtual Matrix chances(const Cases& cases) const = 0;

  double width(int bin) const { return child_.cuts[bin + 1] - child_.cuts[bin]; }

  Variable child_;
};

}  // namespace mfcd::sampler
