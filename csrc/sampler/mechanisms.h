// Families as the kernels take them: a mechanism per fidelity, in flat arrays.
#pragma once

#include "sampler/scorer.h"

namespace mfcd::sampler {

struct Mechanisms {
  std::vector<int> parent_count, parents, unit_count;
  Vector units, coefficients, noise_std;
  Vector spread;  // per mechanism, lower triangular R with |Rφ|² the variance of its mean; or empty

  void append(const Mechanisms& more);
};

// A mechanism per level from `lowest` up, with the coefficients integrated out.
Mechanisms predictive(const Scorer& scorer, const Family& family, int lowest);

// Mechanisms with drawn coefficients: `count` groups of `group_size`, each with one per level from
// `lowest` up. A group shares the real system's coefficients.
Mechanisms drawn(const Scorer& scorer, const Family& family, int lowest, int count, int group_size,
                 uint64_t seed);

}  // namespace mfcd::sampler
