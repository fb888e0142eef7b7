// The nested Monte Carlo estimate: every outcome under every particle, reduced in registers.
#pragma once

#include <cfloat>

#include "cuda/density.cuh"

namespace mfcd::cuda {

// Sixteen warps of 128 registers fill a multiprocessor, and share one tile of outcomes.
constexpr int kTileThreads = 512;
// The general kernel needs more registers than that, and twelve warps leave it 168.
constexpr int kEvaluateThreads = 384;
constexpr int kTileValues = kOutcomeMultiple / kLanes;
constexpr int kFinishThreads = 256;

// What one launch does with the log densities that it finds, for each block row y of its grid.
struct Pass {
  const float* before;    // (P, N) to add them to; null for the log weights
  int64_t before_stride;  // from one y to the next
  float* after;           // (y, P, N) for the sums; null to reduce them into `shares` and `own`
  int32_t designs;        // consecutive designs whose densities are added
};

// Terms may be −∞. A NaN shows in the result.
struct LogSumExp {
  float peak = -FLT_MAX, sum = 0.0f;

  __device__ __forceinline__ void add(float term) {
    const float ratio = __expf(-fabsf(term - peak));
    sum = term > peak ? sum * ratio + 1.0f : sum + ratio;
    peak = fmaxf(peak, term);
  }
  __device__ __forceinline__ float value() const { return peak + logf(sum); }
};

// Takes this warp's share of the particles through a pass.
template <int R, class Density>
__device__ __forceinline__ void run_pass(const Model& model, const Batch& batch, const Pass& pass,
                                         Density density) {
  const int first = Values<R>::first_outcome(), y = blockIdx.y;
  LogSumExp evidence[R];
#pragma unroll 1
  for (int particle = share(); particle < model.particles; particle += share_count()) {
    Values<R> joint = density(particle);
    const int64_t row = int64_t{particle} * batch.padded;
    joint.add(pass.before ? Values<R>::load(pass.before + y * pass.before_stride + row + first)
                          : Values<R>::all(model.log_weights[particle]));
    if (pass.after) {
      joint.store(outcomes_in<R>(pass.after, batch, y, model.particles) + row);
      continue;
    }
    // A group's outcomes are consecutive; this is where the thread's first one stands among them.
    const int member = particle % model.group_size;
    const int64_t place = batch.first_outcome + first - int64_t{particle - member} * batch.samples;
    const uint64_t group_outcomes = int64_t{model.group_size} * batch.samples;
    float* own =
        outcomes_in<R>(batch.own, batch, y, model.group_size) + int64_t{member} * batch.padded;
#pragma unroll
    for (int r = 0; r < R; ++r) {
      evidence[r].add(joint.at[r]);
      const int offset = Values<R>::offset(r);
      if (uint64_t(place + offset) < group_outcomes) own[offset] = joint.at[r];
    }
  }
  if (pass.after) return;
  Values<R> total;
#pragma unroll
  for (int r = 0; r < R; ++r) total.at[r] = evidence[r].value();
  total.store(outcomes_in<R>(batch.shares, batch, y, kMaxShares) + int64_t{share()} * batch.padded);
}

// For any pass. Grid: (tiles of 128 outcomes, runs of designs, shares of the particles).
__global__ void __launch_bounds__(kEvaluateThreads, 1)
    evaluate(const Model model, const Batch batch, const Pass pass) {
  run_pass<kVector>(model, batch, pass, [&](int particle) {
    Quad density = Quad::all(0.0f);
#pragma unroll 1
    for (int i = 0; i < pass.designs; ++i) {
      const Design design(model, batch, blockIdx.y * pass.designs + i);
      density.add(any_density(model, batch, design, particle));
    }
    return density;
  });
}

// For single designs at direct levels, with twice the outcomes per thread, and those in shared
// memory. Grid: (tiles of 256 outcomes, designs, shares of the particles).
__global__ void __launch_bounds__(kTileThreads, 1)
    evaluate_tile(const Model model, const Batch batch, const Pass pass) {
  using Tile = Values<kTileValues>;
  const Design design(model, batch, blockIdx.y);
  const Rows<kTileValues> seen{
      outcomes_in<kTileValues>(batch.drawn.seen, batch, design.position, model.variables),
      batch.padded};
  float* tile = static_cast<float*>(shared_memory()) + lane() * kVector;
  for (int j = threadIdx.x / kLanes; j < model.variables; j += kTileThreads / kLanes) {
    const Tile values = seen[j];
    values.store(tile + j * kOutcomeMultiple);
  }
  __syncthreads();  // The tile is whole.
  const Rows<kTileValues, int> x{tile, kOutcomeMultiple};
  run_pass<kTileValues>(model, batch, pass,
                        [&](int particle) { return direct_density(model, design, particle, x); });
}

// Adds the batch's outcomes to each candidate's estimate, in a fixed order. Grid: (designs).
__global__ void __launch_bounds__(kFinishThreads)
    finish(const Model model, const Batch batch, const int shares) {
  const auto log_sum_exp = [&](const float* array, int rows, int used, int column) {
    const float* terms = array + int64_t{blockIdx.x} * rows * batch.padded + column;
    LogSumExp total;
#pragma unroll 8
    for (int row = 0; row < used; ++row) total.add(terms[int64_t{row} * batch.padded]);
    return total.value();
  };
  double sum = 0.0;
  for (int column = threadIdx.x; column < batch.outcomes; column += kFinishThreads) {
    const int particle = (batch.first_outcome + column) / batch.samples;
    const float own = log_sum_exp(batch.own, model.group_size, model.group_size, column);
    const float all = log_sum_exp(batch.shares, kMaxShares, shares, column);
    const float gain = own - all - model.log_group_weights[particle / model.group_size];
    sum += model.weights[particle] * gain;
  }
  double* sums = static_cast<double*>(shared_memory());
  sums[threadIdx.x] = sum;
  for (unsigned half = kFinishThreads / 2; half; half /= 2) {
    __syncthreads();  // The sums of the last step are written.
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) batch.result[batch.first_design + blockIdx.x] += sums[0] / batch.samples;
}

}  // namespace mfcd::cuda
