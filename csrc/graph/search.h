// Finding the posterior's modes, by iterated local search over the order of the variables.
//
// The local move, as in BOSS (Andrews et al., 2023), takes one variable out of the order and puts
// it back where the score is best, with parents chosen greedily. A kick forces an edge the other
// way.
#pragma once

#include <atomic>

#include "graph/graphs.h"

namespace mfcd::sampler {

struct Mode {
  Graph graph;
  double score = 0;
  std::vector<Jump> jumps;  // to graphs met on the way that were nearly as good
};

// Starts from `start`, which obeys the prior knowledge, or afresh if that is empty. It ends
// after `patience` kicks in a row that find nothing better. With a patience of 0 there are no
// kicks, and no variable is carried past a place that costs an extra edge.
Mode search(const Score& scorer, const Graph& start, int patience, uint64_t seed,
            const std::atomic<bool>& stop);

// The child's score after greedy changes of its parents that keep the graph acyclic.
double climbed_score(const Score& scorer, const Graph& graph, const Graph& children, int child);

// The graph `base` after taking each part of the `others` that improves it.
Graph recombine(const Score& scorer, Graph base, const std::vector<Graph>& others);

}  // namespace mfcd::sampler
