// The prior over graphs.
//
// An edge with stated odds multiplies a graph's probability by them. The E other edges share one
// unknown density π ~ Beta(2, d) over their M pairs, and a joined pair points either way, so
// together they contribute B(E + 2, M − E + d) / 2^E. That does not split by family. Each such edge
// therefore carries reference odds in its family's score, and `density` makes up the difference.
#pragma once

#include <cmath>
#include <vector>

namespace mfcd::sampler {

using Parents = std::vector<int>;    // sorted
using Graph = std::vector<Parents>;  // per child

class EdgePrior {
 public:
  // `log_odds` is (child, parent): −∞ forbids an edge, +∞ requires it, and NaN leaves it open.
  EdgePrior(int d, std::vector<double> log_odds, double reference)
      : d_(d), reference_(reference), log_odds_(std::move(log_odds)), open_(log_odds_.size()) {
    for (size_t edge = 0; edge < open_.size(); ++edge) {
      if ((open_[edge] = std::isnan(log_odds_[edge]))) log_odds_[edge] = reference;
    }
    for (int a = 0; a < d; ++a) {
      for (int b = 0; b < a; ++b) pairs_ += open_[at(a, b)] || open_[at(b, a)];
    }
  }

  int d() const { return d_; }
  double log_odds(int child, int parent) const { return log_odds_[at(child, parent)]; }
  const double* log_odds(int child) const { return &log_odds_[at(child, 0)]; }
  bool required(int child, int parent) const { return log_odds(child, parent) == INFINITY; }
  bool open(int child, int parent) const { return open_[at(child, parent)]; }
  bool forbidden(int child, int parent) const { return log_odds(child, parent) == -INFINITY; }

  // A family's share of the log prior.
  double of(int child, const Parents& parents) const {
    double sum = 0;
    for (const int parent : parents) sum += required(child, parent) ? 0 : log_odds(child, parent);
    return sum;
  }

  int open_edges(int child, const Parents& parents) const {
    int count = 0;
    for (const int parent : parents) count += open_[at(child, parent)];
    return count;
  }

  // What the log prior gains, beyond the families' shares, as the open edges go `from` → `to`.
  double density(int from, int to) const {
    if (to < from) return -density(to, from);
    double sum = 0;
    for (int edges = from; edges < to; ++edges)
      sum += std::log((edges + 2.0) / (pairs_ - edges - 1 + d_) / 2) - reference_;
    return sum;
  }

 private:
  size_t at(int child, int parent) const { return size_t(child) * d_ + parent; }

  int d_;
  double reference_;
  double pairs_ = 0;
  std::vector<double> log_odds_;
  std::vector<char> open_;
};

}  // namespace mfcd::sampler
