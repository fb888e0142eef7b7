// Splits the kernels' work into tasks for threads. Call these with the GIL held.
#pragma once

#include <vector>

#include "cpu/kernels.h"

namespace mfcd::cpu {

// The instruction sets that this CPU runs, fastest first.
std::vector<const Kernels*> supported_kernels();

struct Machine {
  const Kernels& kernels;
  int threads;
};

// x and intervened are (n, d), and result is (P, n).
void log_likelihood(Machine machine, const Program& program, const float* x, const bool* intervened,
                    int64_t n, float* result);

// result is (C, P · samples, d).
void simulate(Machine machine, const std::vector<Experiment>& experiments, Draws draws,
              float* result);

// result is (C). Returns the multiply-adds done. `sums`, if there, is extended to all of `given`.
int64_t information(Machine machine, const Layout& layout, std::vector<Experiment> candidates,
                    std::vector<Experiment> given, Draws draws, int32_t repeats, double* result,
                    GivenSums sums = {});

}  // namespace mfcd::cpu
