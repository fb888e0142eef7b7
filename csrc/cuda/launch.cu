// Plain C++ on the runtime's API, so that the tests can compile this file for the host too.
#include <algorithm>
#include <stdexcept>
#include <string>

#include "cuda/information.cuh"
#include "cuda/launch.h"
#include "cuda/linearise.cuh"

namespace mfcd::cuda {
namespace {

constexpr int64_t kMaxGridDepth = 65535;
constexpr size_t kDefaultSharedBytes = 48 << 10;  // More must be asked for, kernel by kernel.
constexpr int kQuadTile = kLanes * kVector;
// Enough that a warp's work outweighs starting it.
constexpr int kFamiliesPerWarp = 4;

void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA failed in ") + what + ": " +
                           cudaGetErrorString(status));
}

unsigned blocks(int64_t count, int64_t size, int64_t most = INT32_MAX) {
  return std::clamp<int64_t>((count + size - 1) / size, 1, most);
}

template <class... Parameters>
void launch(const Queue& queue, const char* name, void (*kernel)(Parameters...), dim3 grid,
            int threads, size_t shared_bytes, const Parameters&... arguments) {
  // This module's runtime is not torch's, and has its own idea of the current device.
  check(cudaSetDevice(queue.device), name);
  if (shared_bytes > kDefaultSharedBytes) {
    // Always the device's limit, so that threads with different needs cannot undercut each other.
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               queue.shared_bytes),
          name);
  }
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = static_cast<cudaStream_t>(queue.stream);
  check(cudaLaunchKernelEx(&config, kernel, arguments...), name);
}

// Returns the number of shares into which it divided the particles.
int launch_pass(const Queue& queue, const Model& model, const Batch& batch, const Pass& pass) {
  const size_t tile_bytes = sizeof(float) * kOutcomeMultiple * model.variables;
  const bool tiled =
      pass.designs == 1 && batch.table_rows == 0 && tile_bytes <= size_t(queue.shared_bytes);
  const int threads = tiled ? kTileThreads : kEvaluateThreads, warps = threads / kLanes;
  dim3 grid(batch.padded / (tiled ? kOutcomeMultiple : kQuadTile), batch.designs / pass.designs);
  // Few outcomes and designs leave multiprocessors idle, unless the particles are divided further.
  grid.z = std::min(blocks(queue.multiprocessors, int64_t{grid.x} * grid.y),
                    blocks(model.particles, warps, kMaxShares / warps));
  launch(queue, "evaluate", tiled ? evaluate_tile : evaluate, grid, threads, tiled ? tile_bytes : 0,
         model, batch, pass);
  return grid.z * warps;
}

}  // namespace

int device_count() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "counting devices");
  return count;
}

int toolkit_version() { return CUDART_VERSION; }

Queue open_queue(int device, void* stream) {
  Queue queue{device, 0, 0, stream};
  check(cudaDeviceGetAttribute(&queue.multiprocessors, cudaDevAttrMultiProcessorCount, device),
        "reading the device's limits");
  check(
      cudaDeviceGetAttribute(&queue.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
      "reading the device's limits");
  return queue;
}

void prepare_reading_noise(const Queue& queue, const Model& model, const Batch& batch) {
  const int64_t particles = model.particles;
  launch(queue, "probe", probe, dim3(blocks(particles * kProbes, kSimulateThreads), batch.designs),
         kSimulateThreads, 0, model, batch);
  launch(queue, "linearise", linearise,
         dim3(blocks(particles * model.variables, kLineariseThreads), batch.designs),
         kLineariseThreads, 0, model, batch);
  launch(queue, "factor", factor, blocks(particles * batch.designs, 1, batch.factor_blocks),
         kFactorThreads, batch.factor_space ? 0 : sizeof(double) * factor_size(model.variables),
         model, batch);
}

void observe(const Queue& queue, const Model& model, const Batch& batch, int repeat, int repeats) {
  launch(queue, "simulate", simulate, dim3(batch.padded / kSimulateThreads, batch.designs),
         kSimulateThreads, 0, model, batch, repeat);
  if (batch.table_rows) {
    const int rows_per_block = kDensityThreads / kLanes * kFamiliesPerWarp;
    const dim3 grid(batch.padded / kQuadTile, batch.designs,
                    blocks(batch.table_rows, rows_per_block, kMaxGridDepth));
    launch(queue, "tabulate", tabulate, grid, kDensityThreads, 0, model, batch);
  }
  if (batch.first_design < batch.given) {
    launch_pass(queue, model, batch, {batch.prior, 0, batch.prior, batch.designs});
    return;
  }
  const bool first = repeat == 0, last = repeat + 1 == repeats;
  const Pass pass{first ? batch.prior : batch.joint,
                  first ? 0 : int64_t{model.particles} * batch.padded, last ? nullptr : batch.joint,
                  1};
  const int shares = launch_pass(queue, model, batch, pass);
  if (last) {
    launch(queue, "finish", finish, batch.designs, kFinishThreads, sizeof(double) * kFinishThreads,
           model, batch, shares);
  }
}

void log_likelihood(const Queue& queue, const Model& model, const Data& data) {
  const dim3 grid(data.padded / kQuadTile, 1,
                  blocks(model.particles, kDensityThreads / kLanes, kMaxGridDepth));
  launch(queue, "likelihood", likelihood, grid, kDensityThreads, 0, model, data);
}

}  // namespace mfcd::cuda
