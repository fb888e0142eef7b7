#include "score/table.h"

#include "score/columns.h"

namespace mfcd::sampler {
namespace {

// The piece between two knots that holds `value`. The first and the last have no outer end.
int piece(const Vector& knots, double value) {
  return int(std::upper_bound(knots.begin() + 1, knots.end() - 1, value) - knots.begin()) - 1;
}

}  // namespace

int Variable::bin(double y) const { return piece(cuts, y); }

int Variable::nearest(double x) const {
  const int low = piece(inputs, x);
  return low + (x - inputs[low] > inputs[low + 1] - x);
}

double Variable::input(double y) const {
  if (!discrete()) return passes_cut ? std::clamp(y, floor, ceiling) : y;
  const int low = piece(outcomes, y);
  const double share = (y - outcomes[low]) / (outcomes[low + 1] - outcomes[low]);
  return inputs[low] + share * (inputs[low + 1] - inputs[low]);
}

std::vector<int> Table::rows_sparing(const std::vector<int>& some) const {
  std::vector<int> rows;
  for (int row = 0; row < n; ++row) {
    const auto touched = [&](int v) { return flag(v, row) & (kHard | kSoft); };
    if (std::none_of(some.begin(), some.end(), touched)) rows.push_back(row);
  }
  return rows;
}

Table Table::take(const std::vector<int>& rows) const {
  Table part{d, int(rows.size()), variables, Matrix(d, padded(rows.size())),
             std::vector<Vector>(d)};
  for (int v = 0; v < d; ++v) {
    for (int s = 0; s < part.n; ++s) {
      part.x[v][s] = x[v][rows[s]];
      if (!y[v].empty()) part.y[v].push_back(y[v][rows[s]]);
      part.flags.push_back(flag(v, rows[s]));
    }
  }
  for (const int row : rows) part.level.push_back(level[row]), part.batch.push_back(batch[row]);
  return part;
}

}  // namespace mfcd::sampler
