#include "cuda/patterns.h"

namespace mfcd::cuda {

void append_pattern(const Sparsity& sparsity, const int32_t* records, std::vector<Pivot>& pivots,
                    std::vector<Cell>& cells) {
  const int32_t d = sparsity.variable.size();
  std::vector<int32_t> heights(d, 1), next(d);
  for (const int32_t column : sparsity.columns) ++heights[column];
  int32_t count = 0;
  for (int32_t row = 0; row < d; count += heights[row++]) {
    const int32_t variable = sparsity.variable[row];
    pivots.push_back({records[variable], variable, sparsity.start[row] + row, count});
    next[row] = count;
  }
  pivots.push_back({0, 0, count, count});

  cells.resize(cells.size() + count);
  Cell* own = &cells[cells.size() - count];
  for (int32_t row = 0, at = 0; row < d; ++row) {
    for (int32_t entry = sparsity.start[row]; entry <= sparsity.start[row + 1]; ++entry, ++at) {
      const int32_t column = entry < sparsity.start[row + 1] ? sparsity.columns[entry] : row;
      own[at].row = row, own[at].column = column;
      own[next[column]++].by_column = at;
    }
  }
}

}  // namespace mfcd::cuda
