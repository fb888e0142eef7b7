// As much of CUDA as csrc/cuda uses, for a host compiler: with this folder on the include path, the
// kernels and their launchers build and run unchanged. runtime.cpp runs a block's threads as
// fibers.
#pragma once

#include <math.h>

#include <algorithm>
#include <cstddef>
#include <functional>

#define __global__ static
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __syncthreads() ::host::barrier(__LINE__)
#define __expf expf
#define __logf logf
#define CUDART_VERSION 13000

using std::min;
inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }

struct alignas(8) float2 {
  float x, y;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

void* shared_memory();
// A real read, so that the address sanitizer sees where it points.
inline void prefetch(const void* address) { (void)*static_cast<const volatile char*>(address); }

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorInvalidConfiguration,
  cudaErrorLaunchFailure,
  cudaErrorNoDevice,
  cudaErrorInsufficientDriver,
};
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = struct CUstream_st*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);

namespace host {

// The imagined device, for the tests to change and read.
struct Device {
  int count = 1;
  int driver = CUDART_VERSION;
  int multiprocessors = 2;
  int shared_bytes = 64 << 10;
  int launches = 0;
  int failing_launch = -1;
  size_t stream = 0;  // on which every launch must come
};
extern Device device;

void barrier(int line);
cudaError_t allow_shared(const void* kernel, int bytes);
cudaError_t run(const cudaLaunchConfig_t& config, const void* kernel,
                const std::function<void()>& thread);

}  // namespace host

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  return host::allow_shared(reinterpret_cast<const void*>(kernel), bytes);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return host::run(*config, reinterpret_cast<const void*>(kernel), [&] { kernel(arguments...); });
}
