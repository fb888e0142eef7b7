// A Metropolis chain over graphs.
#pragma once

#include <atomic>

#include "graph/search.h"

namespace mfcd::sampler {

struct Schedule {
  int warmup = 0;  // sweeps
  int draws = 0;
  int spacing = 1;  // sweeps per draw
};

struct Draws {
  std::vector<Graph> graphs;
  std::vector<double> scores;  // log posterior, up to a constant
};

// Samples from `scorer`. The `guide` may be the same one, or a similar one whose scores are known.
Draws run_chain(const Score& scorer, const Score& guide, const Graph& start,
                const std::vector<Jump>& jumps, Schedule schedule, uint64_t seed,
                const std::atomic<bool>& stop);

// The jumps that the searches met, and those between their modes.
std::vector<Jump> jumps_among(const std::vector<Mode>& modes);

// A graph's log prior and log evidence, up to a constant.
double log_posterior(const Score& scorer, const Graph& graph);

// Keeps each edge into `children` as far as this score's data support it, at even prior odds.
Graph thin(const Score& scorer, Graph graph, const std::vector<int>& children, Random random);

}  // namespace mfcd::sampler
