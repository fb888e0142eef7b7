// The features, beyond the parents themselves, from which mechanisms are built. Each is a ramp
// unit: a row (bias, weight per parent).
#pragma once

#include "score/data.h"

namespace mfcd::sampler {

// One way to model a mechanism's mean.
struct Basis {
  Matrix units;  // empty if it is linear
  double log_prior = 0;
  std::vector<int> leads;  // for each standing unit, the place of the parent that it belongs to
};

// Each parent gets units along it alone; fewer of those and some across all parents; or twice as
// many along it, which bend twice as sharply.
enum class Grid { kAdditive, kCrossed, kFine };

// Units that need no fitting.
Basis standing_basis(const Data& data, int child, const Parents& parents, Grid grid);

// A categorical parent with L levels needs L − 2 features more for each to have its own mean.
int count_contrasts(const Data& data, const Parents& parents);

// Those features, followed by `units`.
Matrix with_contrasts(const Data& data, const Parents& parents, const Matrix& units);

// Units over `from`, rewritten over `to`: a new parent gets weight zero, a lost one drops out.
Matrix transfer(const Matrix& units, const Parents& from, const Parents& to);

}  // namespace mfcd::sampler
