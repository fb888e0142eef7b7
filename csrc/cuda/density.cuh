// The log density of outcomes under one particle, by each Method. Constants that all particles
// share are left out, except by `likelihood`.
//
// A method's `add(particle, draw, total, floor)` adds one draw's density to `total`. It may stop
// once all of the thread's totals are below `floor` and can only fall.
#pragma once

#include "cuda/simulate.cuh"

namespace mfcd::cuda {

constexpr int kDensityThreads = 128;
// Terms between two looks at the floor. A look costs a twentieth of a typical term.
constexpr int kTermsPerLook = 4;

using Quad = Values<kVector>;

// The thread's outcomes in part `position` of one of the batch's (·, rows, N) arrays.
template <int R, class T>
__device__ __forceinline__ T* outcomes_in(T* array, const Batch& batch, int position, int rows) {
  return array + int64_t{position} * rows * batch.padded + Values<R>::first_outcome();
}

// With `kShared`, the block evaluates one draw, and holds its outcomes in shared memory.
template <bool kShared>
struct Direct {
  static constexpr int kOutcomes = kOutcomeMultiple / kLanes;
  // Sixteen warps of 128 registers fill a multiprocessor. Addresses in device memory need more.
  static constexpr int kThreads = kShared ? 512 : 384;
  using Tile = Values<kOutcomes>;
  const Model& model;
  const Batch& batch;

  __device__ __forceinline__ Rows<kOutcomes> in_memory(int draw) const {
    return {outcomes_in<kOutcomes>(batch.drawn.truth, batch, draw, model.variables), batch.padded};
  }

  __device__ __forceinline__ void begin() const {
    if constexpr (kShared) {
      float* tile = static_cast<float*>(shared_memory()) + lane() * kVector;
      for (int j = warp(); j < model.variables; j += warp_count()) {
        in_memory(blockIdx.y)[j].store(tile + j * kOutcomeMultiple);
      }
      __syncthreads();  // The tile is whole.
    }
  }

  __device__ __forceinline__ auto outcomes(int draw) const {
    if constexpr (kShared) {
      return Rows<kOutcomes, int>{static_cast<float*>(shared_memory()) + lane() * kVector,
                                  kOutcomeMultiple};
    } else {
      return in_memory(draw);
    }
  }

  __device__ __forceinline__ void add(int particle, int draw, Tile& total, float floor) const {
    const Design design(model, batch, draw / batch.repeats);
    const auto x = outcomes(draw);
    const Term* terms = model.terms + int64_t{particle} * model.width;
    float log_std = 0.0f;
    Term next = *terms;
#pragma unroll 1
    for (int left = model.width; left > 0; --left) {
      const Term term = next;
      next = *++terms;
      if (left % kTermsPerLook == 0) {
        if (total.all_below(floor)) break;
        // Each warp streams its own particles, so a record is seldom in the first-level cache.
        prefetch(model.lines + term.record + lane());
      }
      if (design.sets(term.variable)) continue;
      const Record record(model.lines, term.record);
      const Tile residual = term.relu_parents
                                ? relu_residual(record, term.relu_parents, term.variable, x)
                                : residual_of(record, term.variable, x);
#pragma unroll
      for (int r = 0; r < kOutcomes; ++r) {
        const float white = residual.at[r] * record.head.scale;
        total.at[r] -= white * white;
      }
      log_std += term.log_std;
    }
    total.add(Tile::all(log_std), -1.0f);
  }
};

// Each distinct family's log density, or its residual where readings are noisy; zero where its
// variable is set. Grid: (tiles of 128 outcomes, draws, shares of the families).
__global__ void __launch_bounds__(kDensityThreads, 3)
    tabulate(const Model model, const Batch batch) {
  const Design design(model, batch, blockIdx.y / batch.repeats);
  const bool noisy = model.method == kWhitened;
  const float* outcomes = noisy ? batch.drawn.seen : batch.drawn.truth;
  const Rows<kVector> y{outcomes_in<kVector>(outcomes, batch, blockIdx.y, model.variables),
                        batch.padded};
  float* table = outcomes_in<kVector>(batch.table, batch, blockIdx.y, model.table_rows);
  for (int64_t row = share(); row < model.table_rows; row += share_count()) {
    const Term term = model.terms[row];
    Quad entry = Quad::all(0.0f);
    if (!design.sets(term.variable)) {
      const Record record(model.lines, term.record);
      entry =
          noisy ? residual_of(record, term.variable, y) : log_density_of(record, term.variable, y);
    }
    entry.store(table + row * batch.padded);
  }
}

template <int R>
__device__ __forceinline__ Rows<R> table_of(const Model& model, const Batch& batch, int draw) {
  return {outcomes_in<R>(batch.table, batch, draw, model.table_rows), batch.padded};
}

struct Summed {
  static constexpr int kOutcomes = kVector, kThreads = 512;
  const Model& model;
  const Batch& batch;

  __device__ __forceinline__ void begin() const {}

  __device__ __forceinline__ void add(int particle, int draw, Quad& total, float) const {
    const Rows<kVector> table = table_of<kVector>(model, batch, draw);
    const int32_t* rows = model.rows + int64_t{particle} * model.width;
    Quad density = Quad::all(0.0f);
#pragma unroll 8
    for (int i = 0; i < model.width; ++i) density.add(table[rows[i]]);
    total.add(density);
  }
};

// Solves L · white = residuals, for a covariance L · pivots · Lᵀ with unit L. Each thread keeps its
// outcomes' `white` to itself: in shared memory with `kShared`, and otherwise in the batch's.
template <bool kShared>
struct Whitened {
  static constexpr int kOutcomes = kSmallestTile / kLanes, kThreads = 512;
  using Pair = Values<kOutcomes>;
  const Model& model;
  const Batch& batch;

  __device__ __forceinline__ void begin() const {}

  __device__ __forceinline__ float* room() const {
    const int size = model.variables * kSmallestTile, own = warp() * size + lane() * kOutcomes;
    if constexpr (kShared) return static_cast<float*>(shared_memory()) + own;
    return batch.white + (int64_t{blockIdx.y} * gridDim.x + blockIdx.x) * kWhiteningWarps * size +
           own;
  }

  __device__ __forceinline__ void add(int particle, int draw, Pair& total, float floor) const {
    const int d = model.variables, position = draw / batch.repeats;
    const int64_t task = int64_t{position} * model.particles + particle;
    const Link* factor =
        batch.factors + position * model.first_cell[model.particles] + model.first_cell[particle];
    const Pivot* pivots = model.pivots + int64_t{particle} * (d + 1);
    const int last = pivots[d].row_start - 1;
    float* const white = room();

    const Rows<kOutcomes> table = table_of<kOutcomes>(model, batch, draw);
    const int32_t* rows = model.rows + int64_t{particle} * d;
    const float* centers = batch.centers + task * d;
#pragma unroll 8
    for (int i = 0; i < d; ++i) {
      Pair residual = table[rows[i]];
      residual.add(Pair::all(centers[i]), -1.0f);
      residual.store(white + i * kSmallestTile);
    }

    total.add(Pair::all(batch.log_scales[task]), -1.0f);
    int at = 0, next_start = pivots[1].row_start;
#pragma unroll 1
    for (int i = 0; i < d && !total.all_below(floor); ++i) {
      const int diagonal = next_start - 1;
      next_start = pivots[min(i + 2, d)].row_start;
      prefetch(factor + min(diagonal + lane() * int(sizeof(Line) / sizeof(Link)), last));
      const float precision = factor[diagonal].coefficient;
      Pair value = Pair::load(white + i * kSmallestTile);
#pragma unroll 4
      for (; at < diagonal; ++at) {
        const Link link = factor[at];
        value.add(Pair::load(white + link.parent * kSmallestTile), -link.coefficient);
      }
      ++at;
      value.store(white + i * kSmallestTile);
#pragma unroll
      for (int r = 0; r < kOutcomes; ++r)
        total.at[r] -= 0.5f * precision * value.at[r] * value.at[r];
    }
  }
};

// The full log density of rows of data. Grid: (tiles of 128 rows, 1, shares of the particles).
__global__ void __launch_bounds__(kDensityThreads, 3)
    likelihood(const Model model, const Data data) {
  constexpr float kHalfLogTwoPi = 0.9189385332046727f;
  const int first = Quad::first_outcome();
  const Rows<kVector> x{data.x + first, data.padded}, free{data.free + first, data.padded};
  for (int64_t particle = share(); particle < model.particles; particle += share_count()) {
    Quad density = Quad::all(0.0f);
    for (int i = 0; i < model.variables; ++i) {
      const Step step = model.steps[particle * model.variables + i];
      const Quad term = log_density_of(Record(model.lines, step.record), step.variable, x);
      const Quad counts = free[step.variable];
#pragma unroll
      for (int r = 0; r < kVector; ++r) {
        if (counts.at[r] != 0.0f) density.at[r] += term.at[r] - kHalfLogTwoPi;
      }
    }
    density.store(data.result + particle * data.padded + first);
  }
}

}  // namespace mfcd::cuda
