// Cheap estimates of the score of every family that differs from a given one by one parent.
#pragma once

#include "sampler/scorer.h"

namespace mfcd::sampler {

// From partial correlations: nearly exact for linear mechanisms at one fidelity.
Outlook linear_outlook(const Scorer& scorer, const Family& family);

// From score tests of the residuals against each variable, its bends and its products with parents.
Outlook curved_outlook(const Scorer& scorer, const Family& family, const Matrix& bends);

// Per variable, consecutive orthonormal features: a straight one, then the bent ones.
Matrix bends_of(const Table& table);

// The real system's residuals in every sample of the table, in units of their standard deviation;
// zero where the child was set.
Vector residuals_of(const Scorer& scorer, const Family& family);

}  // namespace mfcd::sampler
