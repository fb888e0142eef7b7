// Standardised measurements, arranged so that a family's sufficient statistics come quickly.
#pragma once

#include "score/statistics.h"

namespace mfcd::sampler {

class Data {
 public:
  // Samples with missing cells guide the search only if `use_imputed`.
  Data(Table table, bool use_imputed);

  const Table& table() const { return table_; }
  int d() const { return table_.d; }
  const Variable& variable(int v) const { return table_.variables[v]; }
  bool has_categories() const { return has_categories_; }
  bool use_imputed() const { return use_imputed_; }

  // Each sample's level, if the variable is tabular.
  const std::vector<uint8_t>& codes(int v) const { return codes_[v]; }

  // Highest fidelity first. Variables that were never set share their groups.
  const Groups& groups(int child) const { return groups_[child]; }

  // The groups of just those samples in which the whole family was measured, or else `filled`.
  Groups measured_groups(int child, const Parents& parents, bool filled) const;

  // A matrix of `features` rows: the constant, the parents, unset rows, and the child last.
  Matrix gather(const Group& group, int child, const Parents& parents, int features) const;

 private:
  template <class Keep>
  std::vector<Group> split(int child, Keep keep) const;
  std::shared_ptr<const Group> described(Group group, const Group* whole) const;

  Table table_;
  bool use_imputed_;
  bool incomplete_[2] = {};  // without the filled cells, and with them
  bool has_categories_ = false;
  std::vector<std::vector<uint8_t>> codes_;
  std::vector<int> sorted_;  // the rows by falling level, then by batch
  std::vector<Groups> groups_;
};

}  // namespace mfcd::sampler
