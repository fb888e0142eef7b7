// Plain C++ on the runtime's API, so that the tests can compile this file for the host too.
#include <algorithm>
#include <stdexcept>
#include <string>

#include "cuda/information.cuh"
#include "cuda/launch.h"
#include "cuda/reading_noise.cuh"
#include "gradient/batches.cuh"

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

// `shared_bytes` is what the method needs. With `divide`, blocks may divide the particles.
template <class Method>
void launch_pass(const Queue& queue, const Model& model, const Batch& batch, const Pass& pass,
                 int warps, size_t shared_bytes, bool divide = true) {
  constexpr int kTile = kLanes * Method::kOutcomes;
  // As few warps as need no more turns to get through the particles.
  warps = ceil_div(model.particles, ceil_div(model.particles, warps));
  dim3 grid(batch.padded / kTile, batch.designs * batch.repeats / pass.draws);
  if (pass.after.first && divide) {
    // Few outcomes would leave multiprocessors idle.
    grid.z = std::min(blocks(queue.multiprocessors, grid.x), blocks(model.particles, warps));
  }
  launch(queue, "evaluate", evaluate<Method>, grid, warps * kLanes,
         std::max(shared_bytes, reduction_bytes(kTile, warps)), model, batch, pass);
}

void launch_pass(const Queue& queue, const Model& model, const Batch& batch, const Pass& pass) {
  const size_t row_bytes = sizeof(float) * model.variables, room = queue.shared_bytes;
  if (model.method == kSummed) {
    launch_pass<Summed>(queue, model, batch, pass, Summed::kThreads / kLanes, 0);
  } else if (model.method == kWhitened && batch.white) {
    launch_pass<Whitened<false>>(queue, model, batch, pass, kWhiteningWarps, 0, false);
  } else if (model.method == kWhitened) {
    const size_t warp_bytes = row_bytes * kSmallestTile;
    const int warps = std::min<size_t>(room / warp_bytes, Whitened<true>::kThreads / kLanes);
    launch_pass<Whitened<true>>(queue, model, batch, pass, warps, warps * warp_bytes);
  } else if (const size_t bytes = row_bytes * kOutcomeMultiple; pass.draws == 1 && bytes <= room) {
    launch_pass<Direct<true>>(queue, model, batch, pass, Direct<true>::kThreads / kLanes, bytes);
  } else {
    launch_pass<Direct<false>>(queue, model, batch, pass, Direct<false>::kThreads / kLanes, 0);
  }
}

void factor_covariances(const Queue& queue, const Model& model, const Batch& batch) {
  const int64_t terms = int64_t{model.particles} * model.variables;
  launch(queue, "linearise", linearise, dim3(blocks(terms, kLineariseThreads), batch.designs),
         kLineariseThreads, 0, model, batch);
  // The tallest columns have a few times the average's cells.
  const int warps =
      blocks(2 * model.most_cells / model.variables, kLanes, kMostFactorThreads / kLanes);
  launch(queue, "factor", factor, dim3(model.particles, batch.designs), warps * kLanes,
         batch.factor_space ? 0 : sizeof(double) * (model.variables + model.most_cells), model,
         batch);
}

}  // namespace

int device_count() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "counting devices");
  return count;
}

int toolkit_version() { return CUDART_VERSION; }

int driver_version() {
  int version = 0;
  check(cudaDriverGetVersion(&version), "reading the driver's version");
  return version;
}

Queue open_queue(int device, void* stream) {
  Queue queue{device, 0, 0, stream};
  check(cudaDeviceGetAttribute(&queue.multiprocessors, cudaDevAttrMultiProcessorCount, device),
        "reading the device's limits");
  check(
      cudaDeviceGetAttribute(&queue.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
      "reading the device's limits");
  return queue;
}

void observe(const Queue& queue, const Model& model, const Batch& batch) {
  const int draws = batch.designs * batch.repeats;
  const bool first = batch.first_repeat == 0, probing = first && model.method == kWhitened;
  const int64_t columns = batch.padded + int64_t{probing} * model.particles * kProbes;
  launch(queue, "simulate", simulate, dim3(blocks(columns, kSimulateThreads), draws),
         kSimulateThreads, 0, model, batch);
  if (probing) factor_covariances(queue, model, batch);
  if (model.table_rows) {
    const int rows_per_block = kDensityThreads / kLanes * kFamiliesPerWarp;
    const dim3 grid(batch.padded / kQuadTile, draws,
                    blocks(model.table_rows, rows_per_block, kMaxGridDepth));
    launch(queue, "tabulate", tabulate, grid, kDensityThreads, 0, model, batch);
  }
  const Sums prior{batch.prior + batch.prior_offset, batch.prior_stride};
  const Sums joint{batch.joint, batch.padded}, known = batch.conditioned ? prior : Sums{};
  const bool last = batch.first_repeat + batch.repeats == batch.all_repeats;
  launch_pass(queue, model, batch,
              batch.first_design < batch.given
                  ? Pass{known, prior, draws}
                  : Pass{first ? known : joint, last ? Sums{} : joint, batch.repeats});
}

void log_likelihood(const Queue& queue, const Model& model, const Data& data) {
  const dim3 grid(data.padded / kQuadTile, 1,
                  blocks(model.particles, kDensityThreads / kLanes, kMaxGridDepth));
  launch(queue, "likelihood", likelihood, grid, kDensityThreads, 0, model, data);
}

void score_batches(const Queue& queue, const Model& model, const Batches& job) {
  const dim3 experiments(job.padded / kBatchTile, job.candidates * job.experiments);
  const dim3 candidates(experiments.x, job.candidates);
  const dim3 particles(candidates.x, candidates.y,
                       blocks(model.particles, batches::kCostWarps, kMaxGridDepth));
  launch(queue, "draw", batches::draw, experiments, kBatchTile, 0, model, job);
  launch(queue, "weigh", batches::weigh, particles, batches::kCostWarps * kLanes, 0, model, job);
  launch(queue, "mix", batches::mix, candidates, kBatchTile, 0, model, job);
  if (!job.by_x) return;
  const auto bytes = [&](int warps) {
    return sizeof(float) * model.variables * slab_floats(warps);
  };
  int warps = job.slabs ? kFewestSlabWarps : kMostSlabWarps;
  while (!job.slabs && bytes(warps) > size_t(queue.shared_bytes)) --warps;
  warps = blocks(model.width, blocks(model.width, warps));  // as few as need no more turns
  launch(queue, "differentiate",
         job.slabs ? batches::differentiate<false> : batches::differentiate<true>, experiments,
         warps * kLanes, job.slabs ? 0 : bytes(warps), model, job);
  launch(queue, "retrace", batches::retrace, experiments, kBatchTile, 0, model, job);
}

}  // namespace mfcd::cuda
