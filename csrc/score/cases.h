// Samples of one family, real or imagined, as likelihoods and mechanisms take them.
#pragma once

#include "score/data.h"

namespace mfcd::sampler {

struct Cases {
  int n = 0;
  Matrix z;          // the constant and each parent's input, padded
  Vector y, weight;  // padded; a case stands for `weight` samples
  std::vector<int> level;
  std::vector<int> batch;  // −1 for a new sample, which is read without noise
  std::vector<uint8_t> soft;

  Cases(int count, int parents);

  Cases take(const std::vector<int>& some) const;
};

Cases cases_of(const Table& table, const std::vector<int>& rows, int child, const Parents& parents);

// The rows of the groups, one group after another.
std::vector<int> rows_of(const Groups& groups);

// The cases that show the child's mechanism. Equal ones are merged if the family is tabular.
Cases distinct_cases(const Data& data, int child, const Parents& parents);

bool all_tabular(const Data& data, const Parents& parents);

// Numbers some rows from 0 by the combination of values that they have in common.
struct Cells {
  std::vector<int> of;  // per row
  int count = 1;

  // Tells rows apart by one more value, `value(s)` in [0, levels).
  template <class Value>
  void split(int levels, Value value) {
    std::vector<int> number(size_t(count) * levels, -1);
    count = 0;
    for (size_t s = 0; s < of.size(); ++s) {
      int& known = number[size_t(of[s]) * levels + value(s)];
      if (known < 0) known = count++;
      of[s] = known;
    }
  }
};

}  // namespace mfcd::sampler
