// What the kernels are given. Every pointer is to device memory that mfcd/kernels/cuda*.py owns.
//
// Shapes: P particles, d variables, E designs, D draws, N outcomes, L particles in a group. A draw
// is one repeat of one design. An outcome's number is particle · samples + sample. Outcomes are
// always the last axis, padded to a multiple of kOutcomeMultiple, so that no kernel that evaluates
// them has a ragged edge.
#pragma once

#include "cuda/patterns.h"
#include "cuda/records.h"

namespace mfcd::cuda {

constexpr int kOutcomeMultiple = 256;
// The fewest outcomes that one block evaluates.
constexpr int kSmallestTile = 64;
// The warps of a block that whitens in device memory.
constexpr int kWhiteningWarps = 8;

// How an outcome's log density under each particle is found.
enum Method : int32_t {
  kDirect = 0,    // evaluate the particle's families; none has a spread
  kSummed = 1,    // evaluate each distinct family once, into a table, and add the particle's rows
  kWhitened = 2,  // reading noise: tabulate residuals, and solve by a sparse Cholesky factor
};

struct alignas(8) Step {
  int32_t record, variable;
};

struct alignas(16) Term {
  int32_t record, variable;
  // Above the least that any particle has at this variable, so that densities only fall.
  float log_std;
  int32_t relu_parents;  // its parents, if its units are one block of ReLUs; otherwise 0
};

// The particles at one level.
struct Model {
  int32_t particles, variables, group_size;
  int32_t method;
  int32_t width;  // terms per particle. Those that all particles share cancel, and are left out
  int32_t table_rows;  // 0 if direct
  const Line* lines;
  const Step* steps;      // (P, d) parents before children
  const Term* terms;      // (P, width) if direct; otherwise one per row of the table; then a spare
  const int32_t* rows;    // (P, width) of the table; if whitened, in the order of the pivots
  const double* weights;  // (P)
  const float* log_weights;        // (P)
  const float* log_group_weights;  // (P / L)
  const float* reading_std;        // (d)

  // Only if whitened.
  int32_t max_parents;
  int32_t most_cells;         // of any one particle's factor
  const float* probes;        // (2, d, kProbes)
  const Pivot* pivots;        // (P, d + 1)
  const Cell* cells;          // all particles'
  const int64_t* first_cell;  // (P + 1)
};

struct Outcomes {
  float* truth;  // (D, d, N)
  float* seen;   // (D, d, N) only if whitened
};

// A run of designs of one level, a run of their repeats and a run of outcomes.
struct Batch {
  uint64_t seed;
  int64_t first_design, first_outcome;
  int32_t designs, outcomes, padded, samples;
  int32_t first_repeat, repeats, all_repeats;
  int32_t given;          // designs before this one are conditioned on; the others are candidates
  const float* settings;  // (all designs, d) NaN where a variable is not set

  // (P, prior_stride) log weights plus the log densities of the given designs observed so far.
  float* prior;
  int64_t prior_stride, prior_offset;  // the latter is the column of `first_outcome`
  bool conditioned;                    // whether there are any such designs yet

  Outcomes drawn;
  float* table;    // (D, table_rows, N)
  float* joint;    // (P, N) the prior plus earlier repeats, if a candidate's come in several runs
  float* own;      // (E, L, N) the joint log density under each particle of the own group
  double* result;  // (candidates, N / kSmallestTile) shares of each estimate, added to

  // Only if whitened. Variables are in the order of the pivots, except in `probed`.
  Outcomes probed;    // (E, d, P · kProbes)
  float* slopes;      // (E, P, d, max_parents)
  float* centers;     // (E, P, d)
  float* variances;   // (E, P, d)
  Link* factors;      // (E, all cells) each cell's column and number
  float* log_scales;  // (E, P) the log determinant of the Cholesky factor
  // These two are null where they fit shared memory.
  double* factor_space;  // (E, P, d + most_cells)
  float* white;          // (E, kWhiteningWarps, d, N)
};

// Rows of data, for their likelihood.
struct Data {
  int32_t padded;
  const float* x;     // (d, N)
  const float* free;  // (d, N) 0 where the variable was set
  float* result;      // (P, N)
};

}  // namespace mfcd::cuda
