// Cheap estimates that guide a search: of the families next to a given one, and of a good order.
#pragma once

#include "score/scorer.h"

namespace mfcd::sampler {

// For a straight Gaussian mechanism it comes from partial correlations, and is nearly exact.
// Otherwise, from score tests of the residuals against each variable, its bends and its products
// with the parents.
Outlook outlook_of(const Scorer& scorer, const ScoredFamily& family);

// Whether the outlooks of a child's families come from score tests.
bool is_tested(const Scorer& scorer, int child);

Bends bends_of(const Data& data, bool curved);

// Each next variable is the one that those before it explain best, which keeps families small.
std::vector<int> order_by_explanation(const Data& data, Random& random);

}  // namespace mfcd::sampler
