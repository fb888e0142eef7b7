// Drawing the variable that a chain proposes to add or remove.
#pragma once

#include <algorithm>

#include "common/random.h"

namespace mfcd::sampler {

// Proposals keep some weight on what the outlook dismisses, because it may be wrong.
constexpr double kDoubt = 0.15;

// A choice of one of d variables. A few have weights of their own, and all share kDoubt. What the
// weights lack of 1 is the chance of no choice, −1, since a move that is forced is mostly refused.
class Proposal {
 public:
  explicit Proposal(int d) : d_(d) {}

  void clear() { favoured_.clear(), total_ = kDoubt; }
  void favour(int v, double weight) { favoured_.emplace_back(v, weight), total_ += weight; }

  int draw(Random& random) const {
    double left = random.uniform() * std::max(total_, 1.0);
    for (const auto& [v, weight] : favoured_) {
      if ((left -= weight) < 0) return v;
    }
    return left < kDoubt ? random.below(d_) : -1;
  }

  double chance(int variable) const {
    double own = kDoubt / d_;
    for (const auto& [v, weight] : favoured_) own += v == variable ? weight : 0;
    return own / std::max(total_, 1.0);
  }

 private:
  int d_;
  std::vector<std::pair<int, double>> favoured_;
  double total_ = kDoubt;
};

}  // namespace mfcd::sampler
