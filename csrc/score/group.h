// Samples that share a mechanism, and how their batches' offsets are taken out.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "score/matrix.h"

namespace mfcd::sampler {

class Statistics;

// Second moments of some features, with the batches' offsets taken out.
struct Scatter {
  Matrix gram;
  Matrix shift;  // (batches, features): what taking out its batch's offset subtracts from a sample
};

// The samples that show one variable's mechanism at one fidelity, disturbed or not.
struct Group {
  int level = 0;
  bool soft = false;
  std::vector<int> rows;     // sorted by batch
  std::vector<int> batches;  // the distinct ones
  std::vector<int> ends;     // where each batch ends in `rows`
  double count = 0;          // the samples, less what the batches' offsets use up
  Vector read;               // per variable, the share of samples in which it was read and not set
  std::shared_ptr<const Statistics> all;  // null for a one-off group

  int start(size_t batch) const { return batch ? ends[batch - 1] : 0; }
};

using Groups = std::vector<std::shared_ptr<const Group>>;

// The share of a batch mean's weight that survives integrating the offset out.
double surviving(double size);

double free_count(const Group& group);

// A one-off group of the samples for which `keep(row, the place of its batch in whole)` holds.
std::shared_ptr<const Group> part_of(const Group& whole,
                                     const std::function<bool(int, size_t)>& keep);

// The scatter of features that were gathered for `group`; z[0] is the constant.
Scatter scatter_of(const Group& group, const Matrix& z);

// Takes the batches' offsets out of one gathered feature.
void remove_offsets(const Group& group, double* feature);

}  // namespace mfcd::sampler
