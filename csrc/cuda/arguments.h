// What the kernels are given. Every pointer is to device memory that mfcd/kernels/cuda*.py owns.
//
// Shapes: M levels, P particles, d variables, E designs, N outcomes, L particles in a group. An
// outcome's number is particle · samples + sample. Outcomes are always the last axis, padded to a
// multiple of kOutcomeMultiple, so that no kernel that evaluates them has a ragged edge.
#pragma once

#include "cuda/records.h"

namespace mfcd::cuda {

constexpr int kOutcomeMultiple = 256;
// Most shares into which the particles that evaluate one outcome are divided.
constexpr int kMaxShares = 64;

// How a level finds an outcome's log density under each particle.
enum Method : int64_t {
  kDirect = 0,    // evaluate the particle's families; none has a spread
  kSummed = 1,    // evaluate each distinct family once, into a table, and add the particle's rows
  kWhitened = 2,  // reading noise: tabulate residuals, and multiply by an inverse Cholesky factor
};

struct alignas(8) Entry {
  int32_t record, variable;
};

struct Level {
  Method method;
  int64_t width;  // terms per particle. Those that all particles share cancel, and are left out
  int64_t first_entry, entry_count;  // (P, width) if direct; otherwise one per row of the table
};

struct Model {
  int32_t particles, variables, group_size, max_parents;
  const Line* lines;
  const int32_t* records;  // (M, P, d) the line at which each variable's record starts
  const int32_t* order;    // (M, P, d) the variables, parents before children
  const Level* levels;     // (M)
  const Entry* entries;
  const int32_t* rows;             // (M, P, d) the first `width` are rows of the level's table
  const double* weights;           // (P)
  const float* log_weights;        // (P)
  const float* log_group_weights;  // (P / L)
  const float* reading_std;        // (M, d)
  const float* probes;             // (2, d, kProbes)
};

// Outcomes of a run of designs. The two arrays may be one where no level has reading noise.
struct Outcomes {
  float* truth;  // (E, d, N)
  float* seen;   // (E, d, N)
};

// A run of designs and a run of outcomes, with their working memory.
struct Batch {
  uint64_t seed;
  int64_t first_design, first_outcome;
  int32_t designs, outcomes, padded, samples;
  int32_t given;          // designs before this one are conditioned on; the others are candidates
  const float* settings;  // (all designs, d) NaN where a variable is not set
  const int32_t* level;   // (all designs)
  Outcomes drawn;
  int32_t table_rows;  // 0 if every level of the call is direct
  float* table;        // (E, table_rows, N)
  float* prior;        // (P, N) log weights plus the given designs' log densities; or null
  float* joint;        // (E, P, N) that plus a candidate's earlier repeats; or null
  float* shares;       // (E, kMaxShares, N) the log-sum-exp over each share of the particles
  float* own;          // (E, L, N) the joint log density under each particle of the own group
  double* result;      // (all designs) added to

  // Null unless a level of the call has reading noise.
  Outcomes probed;    // N = P · kProbes
  float* slopes;      // (E, P, d, max_parents)
  float* centers;     // (E, P, d)
  float* variances;   // (E, P, d)
  Column* whiteners;  // (E, P, panel_columns(1 + d))
  float* log_scales;  // (E, P) the log determinant of the Cholesky factor
  int32_t factor_blocks;
  double* factor_space;  // (factor_blocks, factor_size(d)); null where that fits shared memory
};

// Doubles in which one covariance is factored: a vector, then a packed triangle.
MFCD_HD int64_t factor_size(int d) { return d + int64_t{d} * (d + 1) / 2; }

// Rows of data, for their likelihood at one level.
struct Data {
  int32_t level, padded;
  const float* x;     // (d, N)
  const float* free;  // (d, N) 0 where the variable was set
  float* result;      // (P, N)
};

}  // namespace mfcd::cuda
