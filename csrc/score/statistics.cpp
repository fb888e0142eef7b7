#include "score/statistics.h"

#include "score/columns.h"

namespace mfcd::sampler {
namespace {

// Up to this many variables a matrix of its own is small, and quicker to read than any terms.
constexpr size_t kAlwaysDense = 128;
// Rows are gathered so many at a time. A power of two would crowd a few sets of the cache.
constexpr size_t kGathered = 504;

// What taking out its offset removes of the outer product of a batch's gap from the mean.
double offset_weight(const Vector& sums) { return (1 - surviving(sums[0])) * sums[0]; }

Vector gap_of(const Vector& sums, const Vector& centre) {
  Vector gap(sums.size());
  for (size_t f = 0; f < gap.size(); ++f) gap[f] = sums[f] / sums[0] - centre[f];
  return gap;
}

void add_to(Vector& sum, const Vector& other, double factor) {
  for (size_t f = 0; f < sum.size(); ++f) sum[f] += factor * other[f];
}

Vector sums_over(const Table& table, const int* first, const int* last) {
  Vector sums(table.d + 1);
  sums[0] = double(last - first);
  for (int v = 0; v < table.d; ++v) {
    for (const int* row = first; row != last; ++row) sums[v + 1] += table.x[v][*row];
  }
  return sums;
}

Vector mean_of(const std::vector<std::shared_ptr<const Vector>>& batches) {
  Vector total(batches[0]->size());
  for (const auto& sums : batches) add_to(total, *sums, 1);
  return gap_of(total, Vector(total.size()));
}

bool is_dense(const Table& table, size_t terms) {
  return size_t(table.d) <= std::max(kAlwaysDense, terms);
}

}  // namespace

std::vector<int> indices_of(int child, const Parents& parents) {
  std::vector<int> features(parents.size() + 2);
  for (size_t p = 0; p < parents.size(); ++p) features[p + 1] = parents[p] + 1;
  features.back() = child + 1;
  return features;
}

Statistics::Statistics(const Table& table, const Group& group, bool shared)
    : terms_(0, table.d + 1) {
  const int* rows = group.rows.data();
  for (size_t b = 0; b < group.ends.size(); ++b)
    sums_.push_back(
        std::make_shared<Vector>(sums_over(table, rows + group.start(b), rows + group.ends[b])));
  mean_ = mean_of(sums_);
  for (size_t b = 0; b < sums_.size() && sums_.size() > 1; ++b) add_batch(*sums_[b], mean_, -1);
  add_rows(table, group.rows, 1, shared || is_dense(table, group.rows.size() + terms_.rows));
}

Statistics::Statistics(const Table& table, const Group& whole, const std::vector<int>& absent)
    : gram_(whole.all->gram_), terms_(0, table.d + 1) {
  const Statistics& all = *whole.all;
  const bool batched = all.sums_.size() > 1;
  const int *first = absent.data(), *end = first + absent.size();
  for (size_t b = 0; b < whole.batches.size(); ++b) {
    const int* last =
        std::find_if(first, end, [&](int row) { return table.batch[row] != whole.batches[b]; });
    if (last == first) {
      sums_.push_back(all.sums_[b]);
      continue;
    }
    Vector sums = *all.sums_[b];
    if (batched) add_batch(sums, all.mean_, 1);
    add_to(sums, sums_over(table, first, last), -1);
    first = last;
    if (sums[0] == 0) continue;
    if (batched) add_batch(sums, all.mean_, -1);
    sums_.push_back(std::make_shared<Vector>(std::move(sums)));
  }
  mean_ = mean_of(sums_);
  if (batched) {
    // So far the batches' gaps are from the whole's mean. Two terms move them to this group's.
    Vector weighted(mean_.size());
    for (const Sums& sums : sums_) add_to(weighted, *sums, 1 - surviving((*sums)[0]));
    add_term(weighted[0], gap_of(weighted, all.mean_));
    add_term(-weighted[0], gap_of(weighted, mean_));
  }
  add_rows(table, absent, -1, is_dense(table, absent.size() + terms_.rows));
}

void Statistics::add_term(double weight, const Vector& term) {
  terms_.values.insert(terms_.values.end(), term.begin(), term.end());
  ++terms_.rows;
  weights_.push_back(weight);
}

void Statistics::add_batch(const Vector& sums, const Vector& centre, double sign) {
  add_term(sign * offset_weight(sums), gap_of(sums, centre));
}

// The last step. If `dense`, it leaves a matrix of its own and no terms.
void Statistics::add_rows(const Table& table, const std::vector<int>& rows, double sign,
                          bool dense) {
  const int size = table.d + 1;
  if (dense) {
    Matrix own(size, size);
    Vector room(size);
    for (int f = 0; f < size; ++f) std::copy_n(row(f, room.data()), size, own[f]);
    for (size_t start = 0; start < rows.size(); start += kGathered) {
      const size_t count = std::min(kGathered, rows.size() - start);
      Matrix z(size, padded(count));
      std::fill_n(z[0], count, 1.0);
      for (int v = 0; v < table.d; ++v) {
        for (size_t s = 0; s < count; ++s) z[v + 1][s] = table.x[v][rows[start + s]];
      }
      own.add(gram(z), sign);
    }
    gram_ = std::make_shared<Matrix>(std::move(own));
    terms_ = Matrix(0, size), weights_ = {}, stored_ = true;
  } else {
    for (const int& each : rows) add_term(sign, sums_over(table, &each, &each + 1));
    terms_.values.shrink_to_fit();
  }
  for (int f = 0; f < size; ++f) diagonal_.push_back(at(f, f));
}

const double* Statistics::summed(int f, double* room) const {
  gram_ ? std::copy_n((*gram_)[f], terms_.cols, room) : std::fill_n(room, terms_.cols, 0.0);
  for (int t = 0; t < terms_.rows; ++t)
    add_scaled(weights_[t] * terms_[t][f], terms_[t], terms_.cols, room);
  return room;
}

Scatter Statistics::part(const std::vector<int>& features) const {
  const int size = int(features.size());
  Scatter part{Matrix(size, size), Matrix(sums_.size() > 1 ? int(sums_.size()) : 0, size)};
  for (int f = 0; f < size; ++f) {
    for (int g = 0; g <= f; ++g) part.gram[f][g] = part.gram[g][f] = at(features[f], features[g]);
  }
  for (int b = 0; b < part.shift.rows; ++b) {
    const Vector& sums = *sums_[b];
    const double share = 1 - std::sqrt(surviving(sums[0]));
    for (int f = 0; f < size; ++f)
      part.shift[b][f] = share * (sums[features[f]] / sums[0] - mean_[features[f]]);
  }
  return part;
}

}  // namespace mfcd::sampler
