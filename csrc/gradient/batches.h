// What the CUDA kernels for batches are given, beside a Model at an exact level with no spread or
// groups. Every pointer is to device memory that mfcd/kernels/batch_cuda.py owns.
//
// Shapes: C candidates of B experiments, P particles, d variables, and N outcomes in whole tiles.
// A cost is a negative log density, less what all particles share.
#pragma once

#include <cstdint>

namespace mfcd::cuda {

constexpr int kBatchTile = 128;  // outcomes: four for each lane of a warp

// A block that differentiates works in a slab. For each variable, that holds a tile of outcomes, a
// tile of derivatives for each warp, and a number for each lane.
constexpr int slab_floats(int warps) { return kBatchTile * (1 + warps) + kBatchTile / 4; }
constexpr int kFewestSlabWarps = 2, kMostSlabWarps = 8;
constexpr int kSlabFloats = slab_floats(kFewestSlabWarps);

// A run of candidates and a run of their outcomes.
struct Batches {
  uint64_t seed;
  int64_t first_outcome;
  int32_t candidates, experiments, outcomes, padded, samples;
  const float *mask, *values;  // (C, B, d)

  float* x;       // (C, B, d, N) the outcomes; in the end, their shares of the mask's gradient
  float* bounds;  // (C, B, N) at least an outcome's cost under the particle that drew it
  float* costs;   // (C, P, N) with the prior's; then the information's derivatives in them
  double* gains;  // (C, N) shares of the information

  // Null unless gradients are asked for.
  float* by_x;    // (C, B, d, N) derivatives; in the end, shares of the values' gradient
  float* direct;  // (C, B, tiles, d) derivatives in the mask with the outcomes held fixed
  float* slabs;   // (C, B, tiles) of the fewest warps; null too where they fit shared memory
};

}  // namespace mfcd::cuda
