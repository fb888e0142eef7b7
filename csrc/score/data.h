// Standardised measurements, arranged so that a family's sufficient statistics come quickly.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "score/table.h"

namespace mfcd::sampler {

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
  Scatter all;               // of the constant and every variable; empty for a one-off group
};

using Groups = std::vector<std::shared_ptr<const Group>>;

class Data {
 public:
  // Samples with missing cells guide the search only if `use_imputed`.
  Data(Table table, bool use_imputed);

  const Table& table() const { return table_; }
  int d() const { return table_.d; }
  const Variable& variable(int v) const { return table_.variables[v]; }
  bool use_imputed() const { return use_imputed_; }

  // Each sample's level, if the variable is tabular.
  const std::vector<uint8_t>& codes(int v) const { return codes_[v]; }

  // Highest fidelity first. Variables that were never set share their groups.
  const Groups& groups(int child) const { return groups_[child]; }

  // The groups of just those samples in which the whole family was measured.
  Groups measured_groups(int child, const Parents& parents) const;

  // A matrix of `features` rows: the constant, the parents, blank rows, and the child last.
  Matrix gather(const Group& group, int child, const Parents& parents, int features) const;

 private:
  template <class Keep>
  std::vector<Group> split(int child, Keep keep) const;
  Matrix gather_all(const std::vector<int>& rows) const;
  void describe(Group& group, const Group* whole, const Matrix& whole_gram) const;

  Table table_;
  bool use_imputed_;
  bool incomplete_ = false;
  std::vector<std::vector<uint8_t>> codes_;
  std::vector<int> sorted_;  // the rows by falling level, then by batch
  std::vector<Groups> groups_;
};

// A one-off group of the samples for which `keep(row, the place of its batch in whole)` holds.
std::shared_ptr<const Group> part_of(const Group& whole,
                                     const std::function<bool(int, size_t)>& keep);

// The scatter of features that were gathered for `group`; z[0] is the constant.
Scatter scatter_of(const Group& group, const Matrix& z);

// Takes the batches' offsets out of one gathered feature.
void remove_offsets(const Group& group, double* feature);

}  // namespace mfcd::sampler
