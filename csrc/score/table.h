// Samples, and what is known of each variable in them.
#pragma once

#include <cstdint>

#include "graph/prior.h"
#include "score/matrix.h"

namespace mfcd::sampler {

enum class Kind { kContinuous, kOrdinal, kCategorical, kCount };

// A variable has an outcome y, which its mechanism draws, and an input x, which its children see.
// The outcome of a discrete one is a whole number: a count, or the place of a level.
struct Variable {
  Kind kind = Kind::kContinuous;
  Vector cuts;              // discrete: bin b holds the outcomes from cuts[b] to cuts[b + 1] − 1
  Vector outcomes, inputs;  // discrete: the knots of the increasing map from y to x
  bool set_off_levels = false;  // tabular: some sample set it to another value than a level
  double floor = -INFINITY, ceiling = INFINITY;  // continuous: the limits of a reading
  bool passes_cut = false;                       // x is y held within those limits, not y itself
  double blur = 0;                               // continuous: the width that tied values stand for

  bool discrete() const { return kind != Kind::kContinuous; }
  bool tabular() const { return kind == Kind::kOrdinal || kind == Kind::kCategorical; }
  int bins() const { return int(cuts.size()) - 1; }
  int bin(double y) const;
  int nearest(double x) const;  // the level of a tabular variable that has about this input
  double input(double y) const;
};

enum Flag : uint8_t { kHard = 1, kSoft = 2, kMissing = 4, kFilled = 8 };

// A filled cell is a missing one whose imputed value may serve to fit a straight mechanism.
inline bool is_left_out(uint8_t flag, bool filled) {
  return (flag & kMissing) && !(filled && (flag & kFilled));
}

// A missing cell holds an imputed value.
struct Table {
  int d = 0;
  int n = 0;
  std::vector<Variable> variables;
  Matrix x;                    // (d, n padded)
  std::vector<Vector> y;       // per variable; empty where y is x
  std::vector<uint8_t> flags;  // (d, n)
  std::vector<int> level;
  std::vector<int> batch;

  uint8_t flag(int variable, int row) const { return flags[size_t(variable) * n + row]; }
  const double* outcome(int v) const { return y[v].empty() ? x[v] : y[v].data(); }

  // What a Gaussian regression of the variable explains.
  const double* regressand(int v) const { return variables[v].discrete() ? x[v] : outcome(v); }

  // The rows in which none of some variables was set or disturbed.
  std::vector<int> rows_sparing(const std::vector<int>& some) const;
  Table take(const std::vector<int>& rows) const;
};

}  // namespace mfcd::sampler
