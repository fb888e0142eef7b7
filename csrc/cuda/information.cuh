// The nested Monte Carlo estimate: every outcome under every particle, reduced in registers.
#pragma once

#include <cfloat>

#include "cuda/density.cuh"

namespace mfcd::cuda {

// A particle is dropped once all such particles together could add at most e⁻¹⁷ to the mean
// likelihood, which is below float32's resolution.
constexpr float kNegligibleNats = 17;

// (P, stride) log densities.
struct Sums {
  float* first;
  int64_t stride;
};

// What one launch does with the log densities that it finds, for each block row y of its grid.
struct Pass {
  Sums before;    // to add them to; null for the log weights
  Sums after;     // for the totals; null to reduce them into the batch's result
  int32_t draws;  // consecutive draws whose densities are added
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

// The shared memory in which `add_gains` reduces a tile.
constexpr size_t reduction_bytes(int tile, int warps) {
  return tile * (sizeof(double) + warps * sizeof(float));
}

// Adds the block's outcomes to its candidate's estimate, in a fixed order. `evidence` is each
// warp's log-sum-exp over its particles. All threads take part, and shared memory is overwritten.
template <int R>
__device__ __forceinline__ void add_gains(const Model& model, const Batch& batch,
                                          const Values<R>& evidence) {
  constexpr int kTile = kLanes * R;
  double* gains = static_cast<double*>(shared_memory());
  float* shares = reinterpret_cast<float*>(gains + kTile);
  __syncthreads();  // The method is done with shared memory.
  evidence.store(shares + warp() * kTile + lane() * Values<R>::kRun);
  __syncthreads();  // The shares are written.
  for (int at = threadIdx.x; at < kTile; at += blockDim.x) {
    const int column = blockIdx.x * kTile + at;
    gains[at] = 0.0;
    if (column >= batch.outcomes) continue;
    LogSumExp all, own;
    for (int each = 0; each < warp_count(); ++each) all.add(shares[each * kTile + at]);
    for (int member = 0; member < model.group_size; ++member) {
      own.add(batch.own[(int64_t{blockIdx.y} * model.group_size + member) * batch.padded + column]);
    }
    const int particle = (batch.first_outcome + column) / batch.samples;
    const float log_weight = model.log_group_weights[particle / model.group_size];
    gains[at] = model.weights[particle] * (own.value() - all.value() - log_weight);
  }
  __syncthreads();  // The gains are written.
  if (threadIdx.x >= kTile / kSmallestTile) return;
  double sum = 0.0;
  for (int at = 0; at < kSmallestTile; ++at) sum += gains[threadIdx.x * kSmallestTile + at];
  const int64_t first = (batch.first_design + blockIdx.y - batch.given) * batch.padded;
  batch.result[(first + blockIdx.x * kTile) / kSmallestTile + threadIdx.x] += sum / batch.samples;
}

// Takes a tile of outcomes through a pass. The groups that drew the tile come first, because they
// set the floor below which the other particles are dropped.
// Grid: (tiles, runs of draws, shares of the particles). A pass that reduces has one share.
template <class Method>
__global__ void __launch_bounds__(Method::kThreads, 1)
    evaluate(const Model model, const Batch batch, const Pass pass) {
  constexpr int R = Method::kOutcomes;
  const int first = Values<R>::first_outcome(), start = blockIdx.x * kLanes * R;
  if (start >= batch.outcomes) return;
  const Method method{model, batch};
  method.begin();

  const int64_t group_outcomes = int64_t{model.group_size} * batch.samples;
  const auto group_at = [&](int column) {
    return int((batch.first_outcome + min(column, batch.outcomes - 1)) / group_outcomes);
  };
  const int first_drawer = group_at(start) * model.group_size;
  const int drawers = (group_at(start + kLanes * R - 1) + 1) * model.group_size - first_drawer;

  LogSumExp evidence[R];
  float floor = -INFINITY;
#pragma unroll 1
  for (int done = 0; done < model.particles; done += share_count()) {
    if (const int turn = done + share(); turn < model.particles) {
      const int particle = (first_drawer + turn) % model.particles;
      Values<R> joint =
          pass.before.first
              ? Values<R>::load(pass.before.first + particle * pass.before.stride + first)
              : Values<R>::all(model.log_weights[particle]);
#pragma unroll 1
      for (int left = pass.draws; left > 0; --left) {
        method.add(particle, (blockIdx.y + 1) * pass.draws - left, joint,
                   left > 1 ? -INFINITY : floor);
      }
      if (pass.after.first) {
        joint.store(pass.after.first + particle * pass.after.stride + first);
        continue;
      }
#pragma unroll
      for (int r = 0; r < R; ++r) evidence[r].add(joint.at[r]);
      if (turn < drawers) {
        // A group's outcomes are consecutive; this is where the thread's first stands among them.
        const int member = particle % model.group_size;
        const int64_t place =
            batch.first_outcome + first - int64_t{particle - member} * batch.samples;
        float* own = outcomes_in<R>(batch.own, batch, blockIdx.y * model.group_size + member, 1);
#pragma unroll
        for (int r = 0; r < R; ++r) {
          const int offset = Values<R>::offset(r);
          if (uint64_t(place + offset) < uint64_t(group_outcomes)) own[offset] = joint.at[r];
        }
      }
    }
    if (!pass.after.first && done < drawers && done + share_count() >= drawers) {
      __syncthreads();  // `own` is whole.
      const float* own = outcomes_in<R>(batch.own, batch, blockIdx.y, model.group_size);
      floor = INFINITY;
#pragma unroll
      for (int r = 0; r < R; ++r) {
        const int offset = Values<R>::offset(r);
        if (first + offset < batch.outcomes) floor = fminf(floor, own[offset]);
      }
      floor -= kNegligibleNats + __logf(model.particles);
    }
  }
  if (pass.after.first) return;
  Values<R> total;
#pragma unroll
  for (int r = 0; r < R; ++r) total.at[r] = evidence[r].value();
  add_gains(model, batch, total);
}

}  // namespace mfcd::cuda
