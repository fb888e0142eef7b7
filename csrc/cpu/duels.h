// How the graphs of pairs of particles differ, at the last level. mfcd/design/contrasts.py has the
// terms. A site is duel · d + variable.
#pragma once

#include <cstdint>
#include <vector>

#include "common/layout.h"

namespace mfcd::cpu {

enum PairState : int8_t { kForward, kBackward, kAbsent };  // i → j, j → i, or neither

// Variables i < j that the two graphs of a duel join differently.
struct Difference {
  int32_t duel, i, j;
  PairState truth, rival;
};

struct Comparison {
  std::vector<Difference> differences;  // by duel
  std::vector<int64_t> component;       // (sites) one site of its strongly connected component
  std::vector<uint8_t> only_turned;     // (sites) by component: see Duels.only_turned
};

// Call it with the GIL held.
Comparison compare(const Layout& layout, const int32_t* truth, const int32_t* rival, int64_t duels,
                   int threads);

// Adds each particle's weight to its edges in `probability` (d, d).
void add_edge_weights(const Layout& layout, double* probability);

}  // namespace mfcd::cpu
