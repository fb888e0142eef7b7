// A Metropolis chain over graphs, whose target includes the exact likelihood of noisy readings.
#pragma once

#include <atomic>

#include "sampler/graphs.h"

namespace mfcd::sampler {

struct Schedule {
  int warmup = 0;  // sweeps
  int draws = 0;
  int spacing = 1;  // sweeps per draw
};

struct Draws {
  std::vector<Graph> graphs;
  Vector scores;  // log posterior, up to a constant
};

Draws run_chain(const Scorer& scorer, const Graph& start, const std::vector<Jump>& jumps,
                Schedule schedule, uint64_t seed, const std::atomic<bool>& stop);

// A graph's log posterior up to a constant, leaving the posterior of the readings' errors in
// `errors`.
double exact_score(const Scorer& scorer, const std::vector<FamilyPtr>& families,
                   ReadingErrors& errors);

}  // namespace mfcd::sampler
