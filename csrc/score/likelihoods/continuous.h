#pragma once

#include "score/likelihood.h"

namespace mfcd::sampler {

// The continuous likelihood of just some groups of the child's samples.
Fitted fit_continuous(const Problem& problem, const Groups& groups);

// That of all its samples, with Gaussian noise and on one of the bases.
Fitted fit_gaussian(const Problem& problem, int basis);

}  // namespace mfcd::sampler
