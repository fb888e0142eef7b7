// Discrete likelihoods of some cases, as if they were all that a variable like `child` showed.
#pragma once

#include "score/likelihood.h"

namespace mfcd::sampler {

Fitted fit_logit(const Problem& problem, const Variable& child, const Cases& cases);
Fitted fit_ordered(const Problem& problem, const Variable& child, const Cases& cases);

// If `positive`, the cases are known to be above zero. The mechanism still gives zero its chance.
Fitted fit_negative_binomial(const Problem& problem, const Cases& cases, bool positive);

}  // namespace mfcd::sampler
