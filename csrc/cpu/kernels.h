// The boundary between ordinary code and the vector code in simd/, which is compiled once for each
// instruction set. The latter must use no inline function with external linkage, as the standard
// library's are: the linker would keep one copy, perhaps in instructions that this CPU lacks.
#pragma once

#include <cstddef>

#include "cpu/program.h"

namespace mfcd::cpu {

// One thread's memory, reused from task to task.
class Workspace;
void* take_bytes(Workspace& workspace, size_t bytes);  // aligned for vectors, not cleared
bool stopping(const Workspace& workspace);             // whether to abandon the task

struct Experiment {
  const Program* program;
  int32_t width;
  const int32_t* targets;  // (width), padded with -1
  const float* values;     // (width)
  // Written by `linearise`, at a level with reading noise.
  float* factors;           // (program->factor_size)
  double* log_determinant;  // (P)
};

// Outcomes are numbered particle · samples + sample, and are handled a tile at a time.
struct Draws {
  int32_t samples;
  uint64_t seed;
};

// Each particle's deviance on the outcomes of the first `count` given experiments, with its
// prior's.
struct GivenSums {
  float* deviances = nullptr;  // (tiles, P, tile)
  int32_t count = 0;
};

struct Estimate {
  Draws draws;
  int32_t repeats, group_size;
  const double* weights;          // (P)
  const float* prior_deviance;    // (P) -2 log weight
  const float* log_group_weight;  // (P / group_size)
  const Experiment* given;
  int32_t given_count;
  GivenSums sums;
};

struct Kernels {
  const char* name;
  int32_t tile;                 // outcomes
  int32_t linearised_together;  // experiments

  // Rows [first, first + tile) of x (n, d) into their columns of `result` (P, n).
  void (*log_likelihood)(const Program&, const float* x, const bool* intervened, int64_t n,
                         int64_t first, float* result, Workspace&);

  // One tile's rows of `result` (P · samples, d).
  void (*simulate)(const Experiment&, Draws, int64_t tile, float* result, Workspace&);

  // One particle's factors for experiments of one level.
  void (*linearise)(const Experiment*, int32_t count, int32_t particle, const float* probes,
                    Workspace&);

  // Adds the rest of the given experiments to one tile of `sums`.
  void (*sum_given)(const Estimate&, int64_t tile, Workspace&);

  // One tile's share of each candidate's information. Returns the multiply-adds that it did on
  // mechanisms and factors. Candidates of a level should be adjacent.
  int64_t (*information)(const Estimate&, const Experiment* candidates, int64_t count, int64_t tile,
                         double* shares, Workspace&);

  // Does nothing but multiply-adds in registers, and returns how many.
  int64_t (*multiply_add)(int64_t rounds);
};

extern const Kernels avx512, avx2, neon, baseline;

}  // namespace mfcd::cpu
