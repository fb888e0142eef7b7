#pragma once

#include "score/likelihood.h"

namespace mfcd::sampler {

// The continuous likelihood of just some groups of the child's samples.
Fitted fit_continuous(const Problem& problem, const Groups& groups);

}  // namespace mfcd::sampler
