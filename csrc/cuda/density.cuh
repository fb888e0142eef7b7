// The log density of outcomes under one particle, by each Method. Constants that all particles
// share are left out, except by `likelihood`.
#pragma once

#include "cuda/simulate.cuh"

namespace mfcd::cuda {

constexpr int kDensityThreads = 128;

using Quad = Values<kVector>;

// The thread's outcomes in a design's part of one of the batch's (E, rows, N) arrays.
template <int R, class T>
__device__ __forceinline__ T* outcomes_in(T* array, const Batch& batch, int position, int rows) {
  return array + int64_t{position} * rows * batch.padded + Values<R>::first_outcome();
}

template <class X, int R = X::kOutcomes>
__device__ __forceinline__ Values<R> direct_density(const Model& model, const Design& design,
                                                    int particle, const X& x) {
  const Level& level = model.levels[design.level];
  const int width = level.width;
  const Entry* entries = model.entries + level.first_entry + int64_t{particle} * width;
  Values<R> density = Values<R>::all(0.0f);
  float log_std = 0.0f;
#pragma unroll 1
  for (int i = 0; i < width; ++i) {
    // Each warp streams its own particles, so a record is seldom in the first-level cache.
    prefetch(model.lines + entries[min(i + 1, width - 1)].record + lane() % kPrefetchLines);
    const Entry entry = entries[i];
    if (design.sets(entry.variable)) continue;
    const Record record(model.lines, entry.record);
    const Values<R> residual = residual_of(record, entry.variable, x);
#pragma unroll
    for (int r = 0; r < R; ++r) {
      const float white = residual.at[r] * record.head.scale;
      density.at[r] -= white * white;
    }
    log_std += record.head.log_std;
  }
  density.add(Values<R>::all(log_std), -1.0f);
  return density;
}

// Each distinct family's log density, or its residual where readings are noisy; zero where its
// variable is set. Grid: (tiles of 128 outcomes, designs, shares of the families).
__global__ void __launch_bounds__(kDensityThreads, 3)
    tabulate(const Model model, const Batch batch) {
  const Design design(model, batch, blockIdx.y);
  const Level level = model.levels[design.level];
  if (level.method == kDirect) return;
  const Rows<kVector> y{
      outcomes_in<kVector>(batch.drawn.seen, batch, design.position, model.variables),
      batch.padded};
  float* table = outcomes_in<kVector>(batch.table, batch, design.position, batch.table_rows);
  for (int64_t row = share(); row < level.entry_count; row += share_count()) {
    const Entry entry = model.entries[level.first_entry + row];
    Quad term = Quad::all(0.0f);
    if (!design.sets(entry.variable)) {
      const Record record(model.lines, entry.record);
      term = level.method == kWhitened ? residual_of(record, entry.variable, y)
                                       : log_density_of(record, entry.variable, y);
    }
    term.store(table + row * batch.padded);
  }
}

// By the level's own method, from global memory.
__device__ __forceinline__ Quad any_density(const Model& model, const Batch& batch,
                                            const Design& design, int particle) {
  const Level& level = model.levels[design.level];
  const int d = model.variables;
  if (level.method == kDirect) {
    const float* seen = outcomes_in<kVector>(batch.drawn.seen, batch, design.position, d);
    return direct_density(model, design, particle, Rows<kVector>{seen, batch.padded});
  }
  const Rows<kVector> table{
      outcomes_in<kVector>(batch.table, batch, design.position, batch.table_rows), batch.padded};
  const int32_t* rows = model.rows + design.start(model, particle);
  if (level.method == kSummed) {
    const int width = level.width;
    Quad density = Quad::all(0.0f);
#pragma unroll 8
    for (int i = 0; i < width; ++i) density.add(table[rows[i]]);
    return density;
  }
  const int64_t task = int64_t{design.position} * model.particles + particle;
  const auto residuals = [&](int end, auto visit) {
#pragma unroll 4
    for (int feature = 1; feature < end; ++feature) visit(feature, table[rows[feature - 1]]);
  };
  Quad density = Quad::all(-batch.log_scales[task]);
  density.add(
      squared_norm<kVector>(batch.whiteners + task * panel_columns(1 + d), 1 + d, residuals),
      -1.0f);
  return density;
}

// The full log density of rows of data. Grid: (tiles of 128 rows, 1, shares of the particles).
__global__ void __launch_bounds__(kDensityThreads, 3)
    likelihood(const Model model, const Data data) {
  constexpr float kHalfLogTwoPi = 0.9189385332046727f;
  const int first = Quad::first_outcome();
  const Rows<kVector> x{data.x + first, data.padded}, free{data.free + first, data.padded};
  for (int64_t particle = share(); particle < model.particles; particle += share_count()) {
    const int32_t* records =
        model.records + (int64_t{data.level} * model.particles + particle) * model.variables;
    Quad density = Quad::all(0.0f);
    for (int variable = 0; variable < model.variables; ++variable) {
      const Quad term = log_density_of(Record(model.lines, records[variable]), variable, x);
      const Quad counts = free[variable];
#pragma unroll
      for (int r = 0; r < kVector; ++r) {
        if (counts.at[r] != 0.0f) density.at[r] += term.at[r] - kHalfLogTwoPi;
      }
    }
    density.store(data.result + particle * data.padded + first);
  }
}

}  // namespace mfcd::cuda
