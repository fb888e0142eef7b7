// Running fitted mechanisms forwards.
#pragma once

#include "graph/graphs.h"
#include "score/likelihood.h"

namespace mfcd::sampler {

// A graph with a mechanism for each variable.
struct System {
  Graph graph;
  std::vector<std::shared_ptr<Mechanism>> mechanisms;
};

// New samples at one level, as (d, settings × samples) outcomes. `settings` has a row of inputs for
// each, NaN where the variable is not set. They all meet the same noise. A set variable's outcome
// is left at zero.
Matrix simulate(const System& system, const std::vector<Variable>& variables, int level,
                const Matrix& settings, int samples, Random random);

}  // namespace mfcd::sampler
