// Doubt about the directions that only the shapes of mechanisms and noise decide.
//
// Markov-equivalent graphs differ within components of reversible edges. With probability
// `distrust`, the samples that intervene on no variable of a component say nothing about its
// directions. The samples that do intervene there count in full either way.
#pragma once

#include <atomic>

#include "graph/graphs.h"

namespace mfcd::sampler {

// Turns draws from the posterior that trusts shapes into draws from that mixture.
std::vector<Graph> doubt_directions(const Score& score, std::vector<Graph> draws, double distrust,
                                    uint64_t seed, const std::atomic<bool>& stop);

}  // namespace mfcd::sampler
