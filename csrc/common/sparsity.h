// Where the Cholesky factor of D + (I - J) S (I - J)ᵀ is nonzero. That depends on a particle's
// graph alone, so it is worked out once and serves every design, on either backend.
#pragma once

#include <vector>

#include "common/layout.h"

namespace mfcd {

// The factor's rows, in the order of elimination.
struct Sparsity {
  std::vector<int32_t> variable;  // (d) each row's
  std::vector<int32_t> start;     // (d + 1) into `columns`
  std::vector<int32_t> columns;   // earlier rows, increasing
};

// For the graph of these d families.
Sparsity eliminate(const Family* families, const int32_t* parents, const int32_t* index, int32_t d);

}  // namespace mfcd
