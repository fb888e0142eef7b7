#include "score/cases.h"

#include "score/columns.h"

namespace mfcd::sampler {

Cases::Cases(int count, int parents)
    : n(count), z(parents + 1, padded(count)), y(z.cols), level(n), batch(n, -1), soft(n) {
  std::fill_n(z[0], n, 1.0);
  weight.assign(z[0], z[0] + z.cols);
}

Cases Cases::take(const std::vector<int>& some) const {
  Cases out(int(some.size()), z.rows - 1);
  for (int s = 0; s < out.n; ++s) {
    const int from = some[s];
    for (int f = 1; f < z.rows; ++f) out.z[f][s] = z[f][from];
    out.y[s] = y[from], out.weight[s] = weight[from];
    out.level[s] = level[from], out.batch[s] = batch[from], out.soft[s] = soft[from];
  }
  return out;
}

Cases cases_of(const Table& table, const std::vector<int>& rows, int child,
               const Parents& parents) {
  Cases cases(int(rows.size()), int(parents.size()));
  for (size_t p = 0; p < parents.size(); ++p) {
    const double* input = table.x[parents[p]];
    for (int s = 0; s < cases.n; ++s) cases.z[int(p) + 1][s] = input[rows[s]];
  }
  const double* outcome = table.outcome(child);
  for (int s = 0; s < cases.n; ++s) {
    cases.y[s] = outcome[rows[s]];
    cases.level[s] = table.level[rows[s]];
    cases.batch[s] = table.batch[rows[s]];
    cases.soft[s] = table.flag(child, rows[s]) & kSoft;
  }
  return cases;
}

std::vector<int> rows_of(const Groups& groups) {
  std::vector<int> rows;
  for (const auto& group : groups) rows.insert(rows.end(), group->rows.begin(), group->rows.end());
  return rows;
}

bool all_tabular(const Data& data, const Parents& parents) {
  return std::all_of(parents.begin(), parents.end(),
                     [&](int v) { return data.variable(v).tabular(); });
}

Cases distinct_cases(const Data& data, int child, const Parents& parents) {
  const Table& table = data.table();
  const std::vector<int> rows = rows_of(data.groups(child));
  if (!data.variable(child).tabular() || !all_tabular(data, parents))
    return cases_of(table, rows, child, parents);

  Cells cells{{}, 0};
  for (const auto& group : data.groups(child)) {
    const size_t start = cells.of.size();
    for (const int end : group->ends) cells.of.resize(start + end, cells.count++);
  }
  const auto split_by = [&](int v) {
    const uint8_t* codes = data.codes(v).data();
    cells.split(data.variable(v).bins(), [&](size_t s) { return codes[rows[s]]; });
  };
  split_by(child);
  for (const int parent : parents) {
    // A variable whose kind was only inferred may have been set to a value between its levels.
    if (data.variable(parent).set_off_levels) return cases_of(table, rows, child, parents);
    split_by(parent);
  }
  std::vector<int> examples(cells.count), sizes(cells.count);
  for (size_t s = 0; s < rows.size(); ++s) examples[cells.of[s]] = rows[s], ++sizes[cells.of[s]];
  Cases cases = cases_of(table, examples, child, parents);
  std::copy(sizes.begin(), sizes.end(), cases.weight.begin());
  return cases;
}

}  // namespace mfcd::sampler
