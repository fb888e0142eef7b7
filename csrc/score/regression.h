// One family's Bayesian regression across fidelities, with the coefficients integrated out.
//
// The features are φ = (1, parents, ramp units). The real system has coefficients θ, and each step
// down the cascade adds a Gaussian δ, as does a soft intervention. The linear part of θ has the
// fractional prior of Consonni and La Rocca, which needs no scale and gives Markov-equivalent
// graphs the same evidence; the units have a ridge prior whose strength is averaged over.
#pragma once

#include "score/data.h"

namespace mfcd::sampler {

// The score of a family that too few samples show in full.
constexpr double kUnsupported = -1e9;

// δ of a mechanism that was disturbed or replaced, on standardised variables.
constexpr double kLooseDeparture = 0.7, kLooseOffset = 2;

// Whether so many samples can show a mechanism with so many slopes.
inline bool is_supported(double count, int slopes) {
  return count >= 3 && slopes <= std::max(count - 3, 3.0);
}

inline double beyond_intercept(double count) { return std::max(count - 1, 2.0); }

// Added to each variable's sum of squares, so that a handful of samples cannot be fitted exactly.
inline double stabiliser(double count) { return 4 * std::exp2(-count / 2); }

// The terms of the fractional marginal likelihood that depend on counts alone.
inline double log_normaliser(double n, int k) {
  return log_gamma((n + k) / 2) - log_gamma((k + 1) / 2.0) - (k + 0.5) * std::log(n);
}

// How each fidelity differs from the one above it. The last level is the real system.
struct Cascade {
  Vector departure;    // standard deviation of δ's slopes
  Vector offset;       // standard deviation of δ's intercept
  Vector noise_ratio;  // structural noise variance, relative to the real system's
  Matrix reading_var;  // (levels, d)
  Matrix loose;        // (levels, d): non-zero where a mechanism is not the real system's at all

  int levels() const { return reading_var.rows; }
};

// One group's statistics for the features of one family, followed by the child.
struct Moments {
  std::shared_ptr<const Group> group;
  Scatter scatter;
  Matrix reading;   // the part of the Gram matrix expected from reading noise; empty without any
  Matrix features;  // per sample, if they had to be computed
};

// `units` has a row (bias, weight per parent) for each ramp unit.
std::vector<Moments> moments_of(const Data& data, const Cascade& cascade, const Groups& groups,
                                int child, const Parents& parents, const Matrix& units);

struct Regression {
  // Where one δ lies among the coefficients.
  struct Link {
    int level;  // it applies at this level and below; -1 for the soft intervention's
    int start;
    int size;
    double departure;
    double offset;

    bool applies(int to_level, bool soft) const { return level < 0 ? soft : to_level <= level; }
  };

  int features = 0;
  std::vector<Link> links;
  double evidence = 0;
  Vector coefficients;   // θ, then each δ
  Vector plain;          // the same with no correction for reading noise
  Matrix factor;         // Cholesky factor of their precision times `scale`, then the child
  double scale = 1;      // the residual variance of a group with weight 1
  double noise_var = 1;  // the real system's structural noise
  Vector weights;        // per group: scale / residual variance
  Vector ratios;         // per group: structural noise variance / noise_var

  // The coefficients in force at a level.
  Vector at(int level, bool soft) const;

  // The vector whose product with `coefficients` is the mean at a level.
  Vector expand(const Vector& phi, int level, bool soft) const;
};

// The δs of a child's mechanism down to the level `lowest`, and that of a soft intervention. They
// lie from `start` on, with `features` coefficients each, or one if only the intercept departs.
std::vector<Regression::Link> links_of(const Cascade& cascade, int child, int lowest, bool soft,
                                       int start, int features);

struct RegressionOptions {
  bool unbiased = false;  // undo the shrinkage of slopes that noise in the parents' readings causes
  bool all_levels = false;  // keep a δ even for levels with no data
};

// `units` starts with the contrasts of the categorical parents, which count as linear features.
Regression regress(const Data& data, const Cascade& cascade, const std::vector<Moments>& moments,
                   int child, const Parents& parents, const Matrix& units,
                   RegressionOptions options = {});

}  // namespace mfcd::sampler
