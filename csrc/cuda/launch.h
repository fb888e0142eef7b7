// The launchers. They queue kernels on the caller's stream and return; they never allocate, copy or
// wait. Every CUDA error becomes a std::runtime_error.
#pragma once

#include "cuda/arguments.h"

namespace mfcd::cuda {

struct Queue {
  int32_t device, multiprocessors;
  int32_t shared_bytes;  // the most that one block may have
  void* stream;
};

// Throws where there is no driver, or one too old for the toolkit.
int device_count();
int toolkit_version();
// A queue on `device`, with its limits filled in.
Queue open_queue(int device, void* stream);

// Fills the batch's whiteners, for its designs at levels with reading noise.
void prepare_reading_noise(const Queue& queue, const Model& model, const Batch& batch);

// Draws outcome `repeat` of each of the batch's designs, and evaluates it under every particle.
// Given designs add to `prior`. Candidates add to `result` with their last repeat.
void observe(const Queue& queue, const Model& model, const Batch& batch, int repeat, int repeats);

void log_likelihood(const Queue& queue, const Model& model, const Data& data);

}  // namespace mfcd::cuda
