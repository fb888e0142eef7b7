// How work is laid on a warp. Lanes hold different outcomes and all follow the same family, so
// control flow and parameter loads are uniform, and each parameter serves 32 · R outcomes.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace mfcd::cuda {

constexpr int kLanes = 32;
constexpr int kVector = 4;  // floats in the widest load

#ifdef __CUDACC__
__device__ __forceinline__ void* shared_memory() {
  extern __shared__ float4 memory[];
  return memory;
}

__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(__cvta_generic_to_global(address)));
}
#endif  // On the host, tests/kernels/cuda/host supplies these.

__device__ __forceinline__ int lane() { return threadIdx.x % kLanes; }
__device__ __forceinline__ int warp() { return threadIdx.x / kLanes; }
__device__ __forceinline__ int warp_count() { return blockDim.x / kLanes; }

// The warps along a grid's z axis divide a list between them; this warp's share, and their number.
__device__ __forceinline__ int share() { return (blockIdx.z * blockDim.x + threadIdx.x) / kLanes; }
__device__ __forceinline__ int share_count() { return gridDim.z * blockDim.x / kLanes; }

// One number for each of a thread's R outcomes. Index it only in unrolled loops, which keeps it in
// registers. In memory, a thread's runs of kRun lie a warp's width apart.
template <int R>
struct Values {
  static constexpr int kRun = R < kVector ? R : kVector;
  float at[R];

  __device__ __forceinline__ static Values all(float value) {
    Values values;
#pragma unroll
    for (int r = 0; r < R; ++r) values.at[r] = value;
    return values;
  }

  __device__ __forceinline__ static int offset(int r) {
    return r / kRun * kRun * kLanes + r % kRun;
  }

  // The first outcome of this thread, when a grid's x axis runs over tiles of 32 · R.
  __device__ __forceinline__ static int first_outcome() {
    return blockIdx.x * kLanes * R + lane() * kRun;
  }

  __device__ __forceinline__ static Values load(const float* from) {
    Values values;
    if constexpr (R == 1) {
      values.at[0] = *from;
    } else if constexpr (R == 2) {
      const float2 run = *reinterpret_cast<const float2*>(from);
      values.at[0] = run.x, values.at[1] = run.y;
    } else {
#pragma unroll
      for (int r = 0; r < R; r += kVector) {
        const float4 run = *reinterpret_cast<const float4*>(from + offset(r));
        values.at[r] = run.x, values.at[r + 1] = run.y;
        values.at[r + 2] = run.z, values.at[r + 3] = run.w;
      }
    }
    return values;
  }

  __device__ __forceinline__ void store(float* to) const {
    if constexpr (R == 2) {
      *reinterpret_cast<float2*>(to) = {at[0], at[1]};
    } else {
#pragma unroll
      for (int r = 0; r < R; r += kVector) {
        *reinterpret_cast<float4*>(to + offset(r)) = {at[r], at[r + 1], at[r + 2], at[r + 3]};
      }
    }
  }

  __device__ __forceinline__ bool all_below(float bound) const {
    float most = at[0];
#pragma unroll
    for (int r = 1; r < R; ++r) most = fmaxf(most, at[r]);
    return most < bound;
  }

  __device__ __forceinline__ void add(const Values& values, float factor = 1.0f) {
#pragma unroll
    for (int r = 0; r < R; ++r) at[r] += factor * values.at[r];
  }
};

// A thread's view of a (rows, outcomes) array. Shared memory takes `int` strides.
template <int R, class Stride = int64_t>
struct Rows {
  static constexpr int kOutcomes = R;
  const float* first;
  Stride stride;

  __device__ __forceinline__ Values<R> operator[](int row) const {
    return Values<R>::load(first + row * stride);
  }
};

}  // namespace mfcd::cuda
