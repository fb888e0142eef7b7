// Fitting the directions of a few ramp units to one family.
//
// A standing basis only approximates a mechanism, and where noise is small, other variables can
// explain what it leaves over: false edges. A small fitted network removes most of that error. It
// is too slow to fit for every family that the search meets, so it is fitted around the best
// graphs.
#pragma once

#include <atomic>

#include "graph/graphs.h"
#include "score/scorer.h"

namespace mfcd::sampler {

// Networks for `child`: for its family in `graph`, for the families that greedy changes of parents
// lead to, and for those it would have if one of its edges were turned round.
std::vector<Network> fit_networks(const Scorer& scorer, const Graph& graph, int child,
                                  uint64_t seed, const std::atomic<bool>& stop);

}  // namespace mfcd::sampler
