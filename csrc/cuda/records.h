// Families repacked for the GPU: one record each, in 32-byte lines that load as vectors.
//
//   Head
//   Link × parents, padded to whole lines
//   for each block of up to kBlockUnits units:  UnitLine of biases, one per parent, one of outputs
//   the spread, as panels
//
// A family without parents is a Head alone.
#pragma once

#include <cstdint>
#include <vector>

#include "common/layout.h"

namespace mfcd::cuda {

// Five units of eight outcomes each are as many accumulators as the registers have room for.
constexpr int kBlockUnits = 5;
constexpr int kPanelRows = 8;
// The most lines that are fetched ahead from a record's start. As many follow the last record.
constexpr int kPrefetchLines = 32;

struct alignas(16) Line {
  unsigned char bytes[32];
};

struct alignas(16) Head {
  int32_t parents, units, activation;
  int32_t spread;  // lines from here to the panels; 0 if there is no spread
  float intercept, noise_std;
  float scale;  // without spread, the log density is −(residual · scale)² − log(noise_std)
};

struct alignas(8) Link {
  int32_t parent;
  float coefficient;
};

struct alignas(16) UnitLine {
  float weight[kBlockUnits];
  int32_t parent;
};

// A lower triangular matrix is stored as panels of kPanelRows rows, each as its columns up to the
// diagonal. What lies above the diagonal or below the last row is zero.
struct alignas(16) Column {
  float row[kPanelRows];
};

static_assert(sizeof(Head) == sizeof(Line) && sizeof(UnitLine) == sizeof(Line) &&
              sizeof(Column) == sizeof(Line));

MFCD_HD int ceil_div(int count, int size) { return (count + size - 1) / size; }

MFCD_HD int link_lines(int parents) {
  constexpr unsigned kLinks = sizeof(Line) / sizeof(Link);
  return (parents + kLinks - 1) / kLinks;
}

// Appends the record of `family`, whose offsets refer to `parents` and `numbers`.
void append_record(const Family& family, const int32_t* parents, const float* numbers,
                   std::vector<Line>& lines);

}  // namespace mfcd::cuda
