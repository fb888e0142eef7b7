// The second moments of the constant and of every variable in one group, with the batches' offsets
// taken out. Feature 0 is the constant, and feature v + 1 is variable v.
//
// Setting a variable removes a few rows from its group. So groups share their level's Gram matrix,
// and each keeps only the vectors whose outer products make up the difference.
#pragma once

#include "score/group.h"
#include "score/table.h"

namespace mfcd::sampler {

// The constant, the parents, and the child last.
std::vector<int> indices_of(int child, const Parents& parents);

class Statistics {
 public:
  // Of the group's own rows. Only `shared` ones can serve as a whole.
  Statistics(const Table& table, const Group& group, bool shared);

  // Of a whole without some of its rows.
  Statistics(const Table& table, const Group& whole, const std::vector<int>& absent);

  double at(int f, int g) const {
    double sum = gram_ ? (*gram_)[f][g] : 0;
    for (int t = 0; t < terms_.rows; ++t) sum += weights_[t] * terms_[t][f] * terms_[t][g];
    return sum;
  }

  const Vector& diagonal() const { return diagonal_; }

  // One row of the matrix. It is written to `room` unless it is stored.
  const double* row(int f, double* room) const { return stored_ ? (*gram_)[f] : summed(f, room); }

  // The same, of which only some columns are wanted.
  const double* row(int f, const int* columns, int count, double* room) const {
    if (stored_) return (*gram_)[f];
    for (int c = 0; c < count; ++c) room[columns[c]] = at(f, columns[c]);
    return room;
  }

  Scatter part(const std::vector<int>& features) const;

 private:
  using Sums = std::shared_ptr<const Vector>;  // of each feature over a batch; the first counts

  const double* summed(int f, double* room) const;
  void add_term(double weight, const Vector& term);
  void add_batch(const Vector& sums, const Vector& centre, double sign);
  void add_rows(const Table& table, const std::vector<int>& rows, double sign, bool dense);

  std::vector<Sums> sums_;
  Vector mean_, diagonal_;
  // The matrix is `gram_`, if there is one, plus each term's outer product times its weight.
  std::shared_ptr<const Matrix> gram_;
  Matrix terms_;
  Vector weights_;
  bool stored_ = false;  // there is `gram_`, and no term
};

}  // namespace mfcd::sampler
