// The boundary between cpu.cpp and the vector code, under the rules of cpu/kernels.h.
//
// Shapes: C candidates, each a batch of B experiments; P particles; d variables.
// mfcd/kernels/batch_reference.py defines what is computed.
#pragma once

#include "cpu/kernels.h"

namespace mfcd::gradient {

// Whether all particles have this term.
MFCD_HD bool cancels(const cpu::Program& program, int32_t term) {
  return term < program.shared_terms && program.terms[term].slot < 0;
}

struct Job {
  const cpu::Program* program;  // of an exact level, with no spread
  cpu::Draws draws;
  int32_t experiments;  // B
  bool differentiate;
  const double* weights;        // (P)
  const float* prior_deviance;  // (P) -2 log weight
  const int32_t* varied;        // (P, varied_count) terms that do not cancel, like shapes together
  int32_t varied_count;
  const float *mask, *values;  // (C, B, d)
};

// One tile's share of some candidates' results.
struct Shares {
  double* information;   // (count)
  float *mask, *values;  // (count, B, d) the gradients, if asked for
};

struct Kernel {
  const char* name;
  int32_t tile;  // outcomes
  Shares (*run)(const Job&, int64_t first, int64_t count, int64_t tile, cpu::Workspace&);
};

extern const Kernel avx512, avx2, neon, baseline;

}  // namespace mfcd::gradient
