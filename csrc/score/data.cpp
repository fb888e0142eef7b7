#include "score/data.h"

#include <algorithm>
#include <numeric>

#include "score/columns.h"

namespace mfcd::sampler {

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
    has_categories_ |= variable(v).kind == Kind::kCategorical;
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
    if (table_.flags[cell] & kMissing) complete[cell % table_.n] = false;
    for (const bool filled : {false, true})
      incomplete_[filled] |= is_left_out(table_.flags[cell], filled);
  }
  const auto guides = [&](int row) { return use_imputed || complete[row]; };

  Groups wholes;
  for (Group& group : split(-1, guides)) wholes.push_back(described(std::move(group), nullptr));
  groups_.assign(d(), wholes);
  for (int child = 0; child < d(); ++child) {
    const uint8_t* flags = table_.flags.data() + size_t(child) * table_.n;
    if (std::none_of(flags, flags + table_.n, [](uint8_t flag) { return flag & (kHard | kSoft); }))
      continue;
    groups_[child].clear();
    for (Group& group : split(child, guides)) {
      const auto& whole = *std::find_if(wholes.begin(), wholes.end(),
                                        [&](auto& each) { return each->level == group.level; });
      const bool same = !group.soft && group.rows.size() == whole->rows.size();
      groups_[child].push_back(same ? whole : described(std::move(group), whole.get()));
    }
  }
}

// Fills in `read` and `all`, by taking the absent rows from the whole level where that is quicker.
std::shared_ptr<const Group> Data::described(Group group, const Group* whole) const {
  const bool from_whole = whole != nullptr && 2 * group.rows.size() > whole->rows.size();
  std::vector<int> absent;
  for (size_t s = 0, next = 0; from_whole && s < whole->rows.size(); ++s) {
    if (next < group.rows.size() && group.rows[next] == whole->rows[s]) {
      ++next;
    } else {
      absent.push_back(whole->rows[s]);
    }
  }
  group.all = from_whole ? std::make_shared<Statistics>(table_, *whole, absent)
                         : std::make_shared<Statistics>(table_, group, whole == nullptr);
  for (int v = 0; v < d(); ++v) {
    double read = 0;
    for (const int row : from_whole ? absent : group.rows) read += !(table_.flag(v, row) & kHard);
    if (from_whole) read = whole->read[v] * double(whole->rows.size()) - read;
    group.read[v] = read / double(group.rows.size());
  }
  return std::make_shared<const Group>(std::move(group));
}

Groups Data::measured_groups(int child, const Parents& parents, bool filled) const {
  if (!incomplete_[filled]) return groups_[child];
  Groups groups;
  for (Group& group : split(child, [&](int row) {
         const auto missing = [&](int v) { return is_left_out(table_.flag(v, row), filled); };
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
  Matrix z = Matrix::unset(features, padded(n));
  std::fill(std::fill_n(z[0], n, 1.0), z[1], 0.0);
  const bool consecutive =
      group.batches.size() == 1 && group.rows.back() - group.rows[0] + 1 == int(n);
  for (size_t p = 0; p <= parents.size(); ++p) {
    const double* from = p < parents.size() ? table_.x[parents[p]] : table_.regressand(child);
    double* to = z[p < parents.size() ? int(p) + 1 : features - 1];
    if (consecutive) std::copy_n(from + group.rows[0], n, to);
    for (size_t s = 0; s < n && !consecutive; ++s) to[s] = from[group.rows[s]];
    std::fill(to + n, to + z.cols, 0.0);
  }
  return z;
}

}  // namespace mfcd::sampler
