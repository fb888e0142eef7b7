// The sparse Cholesky factors' patterns, indexed by column as well as by row, so that a block's
// threads can work on one column together.
#pragma once

#include <vector>

#include "common/sparsity.h"

namespace mfcd::cuda {

// A row and its column. A particle has one more of these, for the ends of its last row and column.
struct alignas(16) Pivot {
  int32_t record, variable;
  int32_t row_start;     // among the particle's cells
  int32_t column_start;  // among their `by_column`
};

// Cells run row by row, and each row ends with its diagonal.
struct Cell {
  int32_t row, column;
  int32_t by_column;  // the cell that has this place when they run column by column
};

// Appends one particle's pivots and cells. `records` (d) are those of its variables.
void append_pattern(const Sparsity& sparsity, const int32_t* records, std::vector<Pivot>& pivots,
                    std::vector<Cell>& cells);

}  // namespace mfcd::cuda
