// How plainly an experiment shows that a mechanism is wrong. docs/planning.md has the formulas.
//
// A test pits one variable's mechanism in a rival particle against the outcomes of a true particle.
// An experiment shifts and scales the rival's residuals from what they are under observation, and
// the test's score is the Bhattacharyya distance between that and what the rival expects.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/samples.h"

namespace mfcd::cpu {

struct TestList {
  int32_t truths;
  const int32_t* particle;  // (truths)
  const int64_t* first;     // (truths + 1) where each one's tests begin
  const int32_t* variable;  // (tests)
  const int32_t* rival;     // (tests) a particle
  const float* noise;       // (truths, d, kProbes) of mean 0 and variance 1
  const float* certainty;   // (d, d) how far a child's reading counts as one of its parent
};

// A row for each design, and a column for each test that it moves.
struct Distances {
  std::vector<int64_t> first;
  std::vector<int32_t> test;
  std::vector<float> distance;
  int64_t multiply_adds = 0;  // in the mechanisms that had to be evaluated
};

// The arrays of the layout and the list must outlive it.
class ResidualTests {
 public:
  ResidualTests(const Layout& layout, const TestList& list, int threads);

  // All designs share their first `shared` targets and values. What the others change in the
  // distances of those is returned. Call it with the GIL held.
  Distances distances(const Designs& designs, int32_t shared, int32_t repeats, int threads) const;

 private:
  struct Test {
    Mechanism rival;
    float mean, variance;  // of its residuals under observation
  };
  // One true particle at one level, under observation.
  struct World {
    const float* noise;
    int64_t first_test;
    std::vector<Mechanism> mechanisms;           // (d) parents before children
    std::vector<Node> nodes;                     // (d)
    std::vector<float> own_error, parent_error;  // (d) variances that reading noise leaves
    bool noisy;
    std::vector<Test> tests;
  };

  class Trial;

  World observe(int level, int truth) const;
  void add_reading_errors(World& world, int level) const;

  Layout layout_;
  TestList list_;
  std::vector<World> worlds_;  // (levels, truths)
};

}  // namespace mfcd::cpu
