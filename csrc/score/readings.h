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

// Samples are updated in blocks: a whole number of vectors, and long enough to be read ahead.
constexpr int kReadingLanes = 8, kWidestBlock = 128;

// Flat on the scale of a standardised variable, yet small enough for downdates in double precision.
constexpr double kMissingVariance = 400;

// The samples to treat exactly, or weighted stand-ins with the same mean and covariance.
struct Readings {
  Table table;
  Vector weight;
  Vector imputation_std;  // per variable

  // The prior variance of η.
  double variance(const Cascade& cascade, int variable, int row) const {
    const uint8_t flag = table.flag(variable, row);
    if (flag & kHard) return 0;
    return flag & kMissing ? kMissingVariance : cascade.reading_var[table.level[row]][variable];
  }

  int blocks() const { return (table.n + kWidestBlock - 1) / kWidestBlock; }
  int block_width() const {
    return (table.n - 1) / std::max(blocks(), 1) / kReadingLanes * kReadingLanes + kReadingLanes;
  }
  int padded_rows() const { return blocks() * block_width(); }
};

// One family's share of the likelihood.
struct Terms {
  double score = 0;  // from all else than these residuals
  // A column per sample: the residual from a fit without that sample, its variance apart from η,
  // and a. Where η does not enter it, they are 0, 1 and 0. Empty if that is so in all samples.
  enum Row { kResidual, kNoise, kLoadings };
  Matrix rows;
  double count = 0, log_noise = 0;  // Σ weight and Σ weight × log variance, where η enters
};

// With `filled`, the family is also fitted to the values that stand in filled cells. Those then
// serve its parameters alone: each sample's likelihood is still that of the cells that were read.
Terms terms_of(const Data& data, const Cascade& cascade, const Readings& readings, int child,
               const Parents& parents, const Matrix& units, bool filled);

}  // namespace mfcd::sampler
