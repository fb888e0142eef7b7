// Walks over directed graphs, and the differences between two of them.
#pragma once

#include <tuple>

#include "graph/score.h"

namespace mfcd::sampler {

// The edges (child, parent) that one of two good graphs has and the other lacks. Exchanging them is
// its own inverse, so it is a valid Metropolis move between the two modes.
struct Jump {
  std::vector<std::pair<int, int>> one, other;

  bool operator<(const Jump& that) const {
    return std::tie(one, other) < std::tie(that.one, that.other);
  }
};

// All that differs between two graphs.
Jump difference(const Graph& a, const Graph& b);
Jump difference(const Families& a, const Families& b);

// The same, split into parts that share no variable.
std::vector<Jump> connected_parts(const Jump& jump, int d);

// The variables, each after its parents and otherwise as early as in `preferred`. It has fewer than
// all of them if there is a cycle.
std::vector<int> topological_order(const Graph& graph, const std::vector<int>& preferred);

// `parents` with one added or removed.
Parents toggle(const Parents& parents, int parent);

Families families_of(const Score& score, const Graph& graph);
Graph graph_of(const Families& families);
Graph children_of(const Graph& graph);

// Sets `reached` to whether a directed path, perhaps an empty one, leads from `start`.
void descend(const Graph& children, int start, std::vector<char>& reached);

}  // namespace mfcd::sampler
