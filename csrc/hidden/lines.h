// Straight mechanisms with Gaussian noise, some of whose parents are hidden.
//
// The hidden causes h are independent standard Gaussians, and are integrated out row by row. Given
// all other variables' residuals they are N(m, S), so one mechanism is a regression on its measured
// parents and on m, whose noise has λᵀSλ added. Fitting the mechanisms in turn that way reaches the
// joint maximum, as in residual iterative conditional fitting (Drton, Eichler and Richardson,
// 2009).
#pragma once

#include "common/random.h"
#include "graph/prior.h"
#include "score/matrix.h"

namespace mfcd::sampler {

// Samples, or weighted stand-ins with the same mean and covariance, sorted by condition.
struct Conditions {
  Matrix x;                // (d, rows padded)
  Vector weight;           // per row
  std::vector<int> ends;   // per condition
  std::vector<int> group;  // (d, conditions): which intercept applies; -1 if no mechanism shows
  Matrix reading_var;      // (conditions, d)
  Vector noise_ratio;      // per condition

  int d() const { return x.rows; }
  int size() const { return int(ends.size()); }
  int start(int c) const { return c ? ends[c - 1] : 0; }
  int group_of(int v, int c) const { return group[size_t(v) * size() + c]; }
};

// One variable's mechanism. Hidden causes are numbered from d, so they are the last parents.
struct Line {
  Parents parents;
  Vector slopes;
  double noise_var = 1;
  Vector residuals;  // per row, with the hidden causes' share left in
  Vector precision;  // per condition, of the noise; zero where the mechanism does not show
};

class Lines {
 public:
  Lines(const Conditions& data, int slots);

  const Line& operator[](int v) const { return lines_[v]; }
  const Graph& children() const { return children_; }  // of the variables, then of the slots
  double log_likelihood() const { return log_likelihood_; }
  double samples(int v) const { return samples_[v]; }

  // Gives a variable these parents, and the best parameters given all other mechanisms; or, with
  // `random`, slopes drawn around those.
  void refit(int v, const Parents& parents, Random* random = nullptr);

  // Turns two hidden causes into each other by an angle. That changes no likelihood.
  void rotate(int a, int b, double angle);

  // Per variable and slot, about the change in log likelihood from removing that parent, or from
  // adding it. Without `additions`, theirs are −∞.
  Vector gains(int v, bool additions);

  // Per parent, the χ² of a score test for a correlation between its noise and the variable's. No
  // parent may be hidden.
  Vector correlations(int v) const;

  // Changes can be undone until they are committed.
  struct Mark {
    size_t changes;
    double log_likelihood;
  };
  Mark mark() const { return {undo_.size(), log_likelihood_}; }
  void roll_back(Mark mark);
  void commit() { undo_.clear(); }

 private:
  // The distribution of some hidden causes, given the mechanisms that are counted.
  struct Belief {
    std::vector<int> causes;
    Matrix mean;        // (causes, rows padded)
    Matrix covariance;  // (conditions, causes²)

    int place(int cause) const;
  };

  void count(int v, double sign);
  void replace(int v, Line& line);
  Belief belief(std::vector<int> causes) const;
  const double* column(int parent, const Belief& belief) const;
  Vector variances(int v, const Line& line, const Belief& belief, bool with_hidden) const;
  Vector squares(const Line& line, const Belief& belief) const;
  double log_density(int v, const Line& line, const Belief& belief) const;
  Matrix centred(int v, const Parents& parents, const Belief& belief, const Vector& variance,
                 Vector& weights) const;
  void fit(int v, Line& line, const Belief& belief, Vector variance, Random* random) const;

  const Conditions* data_;
  int d_, slots_;
  Vector counts_;              // per condition
  Vector samples_;             // per variable
  std::vector<int> groups_;    // per variable, its intercepts
  Matrix sums_, sum_squares_;  // (d, conditions)
  std::vector<Line> lines_;
  Graph children_;
  Matrix pull_;       // (slots, rows padded): the hidden causes' precision times their mean
  Matrix precision_;  // (conditions, slots²), less the prior's
  double log_likelihood_ = 0;
  std::vector<std::pair<int, Line>> undo_;
};

}  // namespace mfcd::sampler
