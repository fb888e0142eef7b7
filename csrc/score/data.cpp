#include "score/data.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>

#include "score/columns.h"

namespace mfcd::sampler {
namespace {

// Prior variance of a batch's offset, in units of the noise's. It is wide enough to absorb any
// offset of a batch with a few samples, yet a lone sample far from the rest still counts.
constexpr double kOffsetVariance = 100;

// The share of a batch mean's weight that survives integrating the offset out.
double surviving(double size) { return 1 / (1 + size * kOffsetVariance); }

Matrix batch_sums(const Group& group, const Matrix& z) {
  Matrix sums(int(group.ends.size()), z.rows);
  for (int f = 0; f < z.rows; ++f) {
    for (int b = 0, start = 0; b < sums.rows; start = group.ends[b++]) {
      sums[b][f] = std::accumulate(z[f] + start, z[f] + group.ends[b], 0.0);
    }
  }
  return sums;
}

// Shrinks each batch's mean towards the overall mean. Column 0 of `sums` counts the samples.
Scatter centred(Matrix raw, Matrix sums) {
  const Vector total(raw[0], raw[0] + raw.cols);
  for (int b = 0; b < sums.rows; ++b) {
    const double size = sums[b][0], kept = surviving(size);
    double* gap = sums[b];
    for (int f = 0; f < raw.cols; ++f) gap[f] = gap[f] / size - total[f] / total[0];
    for (int f = 0; f < raw.cols; ++f) {
      for (int g = 0; g < raw.cols; ++g) raw[f][g] -= (1 - kept) * size * gap[f] * gap[g];
    }
    for (int f = 0; f < raw.cols; ++f) gap[f] *= 1 - std::sqrt(kept);
  }
  return {std::move(raw), std::move(sums)};
}

double free_count(const Group& group) {
  return double(group.rows.size()) - (double(group.batches.size()) - 1) * (1 - surviving(1));
}

}  // namespace

std::shared_ptr<const Group> part_of(const Group& whole,
                                     const std::function<bool(int, size_t)>& keep) {
  Group part{whole.level, whole.soft};
  for (size_t b = 0, s = 0; b < whole.ends.size(); ++b) {
    const size_t before = part.rows.size();
    for (; int(s) < whole.ends[b]; ++s) {
      if (keep(whole.rows[s], b)) part.rows.push_back(whole.rows[s]);
    }
    if (part.rows.size() == before) continue;
    part.batches.push_back(whole.batches[b]);
    part.ends.push_back(int(part.rows.size()));
  }
  part.count = free_count(part);
  part.read = whole.read;
  return std::make_shared<const Group>(std::move(part));
}

Scatter scatter_of(const Group& group, const Matrix& z) {
  return centred(gram(z), group.batches.size() > 1 ? batch_sums(group, z) : Matrix());
}

void remove_offsets(const Group& group, double* feature) {
  if (group.batches.size() < 2) return;
  const double mean =
      std::accumulate(feature, feature + group.rows.size(), 0.0) / group.rows.size();
  for (size_t b = 0, start = 0; b < group.ends.size(); start = group.ends[b++]) {
    const double size = double(group.ends[b] - start);
    const double gap = std::accumulate(feature + start, feature + group.ends[b], 0.0) / size - mean;
    for (int s = int(start); s < group.ends[b]; ++s) feature[s] -= (1 - surviving(size)) * gap;
  }
}

// The groups of the kept rows in which `child` was not set; of all kept rows if `child` is -1.
template <class Keep>
std::vector<Group> Data::split(int child, Keep keep) const {
  std::vector<Group> groups;
  for (const bool soft : {false, true}) {
    const size_t first = groups.size();
    for (const int row : sorted_) {
      const uint8_t flag = child < 0 ? 0 : table_.flag(child, row);
      if ((flag & kHard) || bool(flag & kSoft) != soft || !keep(row)) continue;
      if (groups.size() == first || groups.back().level != table_.level[row]) {
        groups.emplace_back().level = table_.level[row];
        groups.back().soft = soft;
      }
      Group& group = groups.back();
      if (group.batches.empty() || group.batches.back() != table_.batch[row]) {
        group.batches.push_back(table_.batch[row]);
        group.ends.push_back(0);
      }
      group.rows.push_back(row);
      group.ends.back() = int(group.rows.size());
    }
  }
  for (Group& group : groups) {
    group.count = free_count(group);
    group.read.assign(d(), 1.0);
  }
  return groups;
}

Data::Data(Table table, bool use_imputed)
    : table_(std::move(table)), use_imputed_(use_imputed), codes_(d()), sorted_(table_.n) {
  for (int v = 0; v < d(); ++v) {
    for (int row = 0; row < table_.n && variable(v).tabular(); ++row)
      codes_[v].push_back(uint8_t(variable(v).nearest(table_.x[v][row])));
  }
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::stable_sort(sorted_.begin(), sorted_.end(), [&](int a, int b) {
    return std::pair(-table_.level[a], table_.batch[a]) <
           std::pair(-table_.level[b], table_.batch[b]);
  });
  std::vector<bool> complete(table_.n, true);
  for (size_t cell = 0; cell < table_.flags.size(); ++cell) {
    if (table_.flags[cell] & kMissing) complete[cell % table_.n] = false, incomplete_ = true;
  }
  const auto guides = [&](int row) { return use_imputed || complete[row]; };

  std::map<int, std::pair<std::shared_ptr<const Group>, Matrix>> wholes;  // by level
  for (Group& group : split(-1, guides)) {
    Matrix raw = gram(gather_all(group.rows));
    describe(group, nullptr, raw);
    const int level = group.level;
    wholes[level] = {std::make_shared<const Group>(std::move(group)), std::move(raw)};
  }
  groups_.resize(d());
  for (int child = 0; child < d(); ++child) {
    for (Group& group : split(child, guides)) {
      const auto& [whole, raw] = wholes.at(group.level);
      const bool same = !group.soft && group.rows.size() == whole->rows.size();
      if (!same) describe(group, whole.get(), raw);
      groups_[child].push_back(same ? whole : std::make_shared<const Group>(std::move(group)));
    }
  }
}

// Fills in `read` and `all`, by taking the absent rows from the whole level where that is quicker.
void Data::describe(Group& group, const Group* whole, const Matrix& whole_gram) const {
  std::vector<int> absent;
  const bool subtract = whole == nullptr || 2 * group.rows.size() > whole->rows.size();
  if (subtract && whole != nullptr) {
    size_t next = 0;
    for (const int row : whole->rows) {
      if (next < group.rows.size() && group.rows[next] == row) {
        ++next;
      } else {
        absent.push_back(row);
      }
    }
  }
  Matrix raw = subtract ? whole_gram : gram(gather_all(group.rows));
  if (!absent.empty()) raw.add(gram(gather_all(absent)), -1);
  const bool batched = group.batches.size() > 1;
  group.all =
      centred(std::move(raw), batched ? batch_sums(group, gather_all(group.rows)) : Matrix());

  const bool from_whole = subtract && whole != nullptr;
  for (int v = 0; v < d(); ++v) {
    double read = 0;
    for (const int row : from_whole ? absent : group.rows) read += !(table_.flag(v, row) & kHard);
    if (from_whole) read = whole->read[v] * double(whole->rows.size()) - read;
    group.read[v] = read / double(group.rows.size());
  }
}

Groups Data::measured_groups(int child, const Parents& parents) const {
  if (!incomplete_) return groups_[child];
  Groups groups;
  for (Group& group : split(child, [&](int row) {
         const auto missing = [&](int v) { return table_.flag(v, row) & kMissing; };
         return !missing(child) && std::none_of(parents.begin(), parents.end(), missing);
       })) {
    for (const int v : parents) {
      for (const int row : group.rows) {
        if (table_.flag(v, row) & kHard) group.read[v] -= 1 / double(group.rows.size());
      }
    }
    groups.push_back(std::make_shared<const Group>(std::move(group)));
  }
  return groups;
}

Matrix Data::gather(const Group& group, int child, const Parents& parents, int features) const {
  const size_t n = group.rows.size();
  Matrix z(features, padded(n));
  std::fill_n(z[0], n, 1.0);
  for (size_t p = 0; p <= parents.size(); ++p) {
    const double* from = p < parents.size() ? table_.x[parents[p]] : table_.regressand(child);
    double* to = z[p < parents.size() ? int(p) + 1 : features - 1];
    for (size_t s = 0; s < n; ++s) to[s] = from[group.rows[s]];
  }
  return z;
}

Matrix Data::gather_all(const std::vector<int>& rows) const {
  Matrix z(d() + 1, padded(rows.size()));
  std::fill_n(z[0], rows.size(), 1.0);
  for (int v = 0; v < d(); ++v) {
    for (size_t s = 0; s < rows.size(); ++s) z[v + 1][s] = table_.x[v][rows[s]];
  }
  return z;
}

}  // namespace mfcd::sampler
