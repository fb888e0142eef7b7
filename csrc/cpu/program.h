// One level of a layout, rearranged for the CPU. Plain data, because the vector code reads it.
//
// The kernels work in deviances: -2 log density, less what all particles share.
#pragma once

#include "common/layout.h"

namespace mfcd::cpu {

// A set of variables modulo 128. Beyond that many it errs towards recomputing.
struct VariableSet {
  uint64_t low, high;
};

MFCD_HD VariableSet only(int32_t variable) {
  const uint64_t bit = uint64_t{1} << (variable & 63);
  return variable & 64 ? VariableSet{0, bit} : VariableSet{bit, 0};
}
MFCD_HD VariableSet operator|(VariableSet a, VariableSet b) {
  return {a.low | b.low, a.high | b.high};
}
MFCD_HD bool overlap(VariableSet a, VariableSet b) { return (a.low & b.low) | (a.high & b.high); }

enum class Form : uint8_t { kLinear, kRelu, kSmooth };

// A distinct family of one variable. Its `numbers` give the mean in units of noise_std:
//   the intercept; k slopes, unless kRelu; for each unit its bias, k weights and coefficient;
//   then any spread, two rows at a time with their columns interleaved.
struct Term {
  VariableSet reads;  // the variable and its parents
  const int32_t* parents;
  const float* numbers;
  int32_t variable, parent_count, unit_count;
  int32_t slot;  // where its value under no intervention is kept, or -1
  float noise_std, inverse_std, log_variance;
  int32_t multiply_adds;  // of its mean
  Form form;
  bool has_spread;
};

// A sum of two slots that several particles need.
struct Sum {
  VariableSet reads;
  int32_t left, right;
};

// The sparse Cholesky factor of one particle's residuals, row by row in elimination order.
struct Pattern {
  const int32_t* term;     // (d) each row's
  const int32_t* start;    // (d + 1) into `columns`
  const int32_t* columns;  // earlier rows, increasing
  int64_t offset;          // of its numbers in a design's factors: per row a scale, a shift, and
                           // one number per column
};

struct Program {
  int32_t particles, variables;
  int32_t widest;            // the most features of any term
  const float* reading_std;  // (d), or null at an exact level

  // Terms [0, shared_terms) serve several particles and fill the slots of the same number; the
  // sums fill the next slots. The other terms belong to one particle each.
  const Term* terms;
  const Sum* sums;
  int32_t term_count, shared_terms, sum_count, slots;
  const int32_t* index;  // (P, d) each variable's term
  const int32_t* order;  // (P, d) terms, parents before children

  // At an exact level, a particle's deviance is a constant, some slots and its own terms.
  const float* log_variance;     // (d, P) of the noise, relative to the first particle's
  const float* constant;         // (P) their sum
  const int32_t* operands;       // slots
  const int32_t* operand_start;  // (P + 1) into `operands`
  const int32_t* own_start;      // (P + 1) into `terms`

  // If particles share little, it is quicker to ignore that and take candidates in batches.
  const int32_t* by_shape;   // (P, varied_variables) terms, like shapes together; or null
  int32_t varied_variables;  // those whose term is not the same in all particles

  // At a level with reading noise, it is the squared length of its whitened residuals.
  const Pattern* patterns;  // (P)
  int64_t factor_size;      // numbers per design
  int32_t largest_factor;   // columns of any one pattern
  int32_t most_edges;       // of any one particle
};

}  // namespace mfcd::cpu
