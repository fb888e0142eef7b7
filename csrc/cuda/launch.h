// The launchers. They queue kernels on the caller's stream and return; they never allocate, copy or
// wait. Every CUDA error becomes a std::runtime_error.
#pragma once

#include "cuda/arguments.h"
#include "gradient/batches.h"

namespace mfcd::cuda {

struct Queue {
  int32_t device, multiprocessors;
  int32_t shared_bytes;  // the most that one block may have
  void* stream;
};

// Throws where there is no card or no driver, or a driver too old for the toolkit.
int device_count();
// Both as 1000 · major + 10 · minor. That of the driver is the newest CUDA that it runs, or 0.
int toolkit_version();
int driver_version();
// A queue on `device`, with its limits filled in.
Queue open_queue(int device, void* stream);

// Draws the batch's outcomes, and evaluates them under every particle. Given designs add to
// `prior`. Candidates add to `result` with their last repeat.
void observe(const Queue& queue, const Model& model, const Batch& batch);

void log_likelihood(const Queue& queue, const Model& model, const Data& data);

// Writes the outcomes' shares of the information, and of its gradients if they are asked for.
void score_batches(const Queue& queue, const Model& model, const Batches& job);

}  // namespace mfcd::cuda
