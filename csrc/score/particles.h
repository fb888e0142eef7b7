// Families as the kernels take them: a mechanism per fidelity, in flat arrays. The kernels' noise
// is Gaussian, so every family is stood in for by the regression of its child's input on its basis.
#pragma once

#include "score/scorer.h"

namespace mfcd::sampler {

struct Particles {
  std::vector<int> parent_count, parents, unit_count;
  Vector units, coefficients, noise_std;
  Vector spread;  // per mechanism, lower triangular R with |Rφ|² the variance of its mean; or empty

  void append(const Particles& more);
};

// A mechanism per level from `lowest` up, with the coefficients integrated out.
Particles predictive(const Scorer& scorer, const ScoredFamily& family, int lowest);

// Mechanisms with drawn coefficients: `count` groups of `group_size`, each with one per level from
// `lowest` up. A group shares the real system's coefficients.
Particles drawn(const Scorer& scorer, const ScoredFamily& family, int lowest, int count,
                int group_size, int shown, uint64_t seed);

}  // namespace mfcd::sampler
