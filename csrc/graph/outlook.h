// Estimates of what changing one parent would do, to guide the search and the proposals.
#pragma once

#include <vector>

namespace mfcd::sampler {

struct Outlook {
  static constexpr float kListed = -6;  // nats; most additions lose more, and are left out
  static constexpr float kRough = 2;    // the slack of estimates from tests

  struct Change {
    int variable;
    float gain;
  };

  std::vector<float> removals;    // per parent, the change in score; +∞ if it is not known
  std::vector<Change> additions;  // by variable
  std::vector<int> hinted;        // variables that bear on the residuals' size, strongest first
  float slack = kRough;           // by how much an estimate may be too low

  bool worth_scoring(float gain) const { return gain > -slack; }

  // Lists the additions, from a gain for each of `d` variables.
  void list(const float* gains, int d) {
    int count = 0;
    for (int v = 0; v < d; ++v) count += gains[v] > kListed;
    additions.resize(count);
    for (int v = 0, next = 0; next < count; ++v) {
      additions[next] = {v, gains[v]};
      next += gains[v] > kListed;
    }
  }
};

}  // namespace mfcd::sampler
