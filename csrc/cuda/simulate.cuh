// Drawing outcomes from the particles.
#pragma once

#include "common/philox.h"
#include "cuda/arguments.h"
#include "cuda/mechanism.cuh"

namespace mfcd::cuda {

constexpr int kSimulateThreads = 128;

// The batch's design `position`, with its level.
struct Design {
  int position, level;
  const float* settings;
  const float* level_std;

  __device__ __forceinline__ Design(const Model& model, const Batch& batch, int position)
      : position(position),
        level(batch.level[batch.first_design + position]),
        settings(batch.settings + (batch.first_design + position) * model.variables),
        level_std(model.reading_std + int64_t{level} * model.variables) {}

  __device__ __forceinline__ bool sets(int variable) const { return !isnan(settings[variable]); }

  __device__ __forceinline__ float reading_std(int variable) const {
    return sets(variable) ? 0.0f : level_std[variable];
  }

  // Where a particle's d numbers start in the model's (M, P, d) arrays.
  __device__ __forceinline__ int64_t start(const Model& model, int particle) const {
    return (int64_t{level} * model.particles + particle) * model.variables;
  }
};

// Fills one column of the design's (d, stride) arrays. No other thread touches that column.
template <class Draw>
__device__ __forceinline__ void simulate_outcome(const Model& model, const Design& design,
                                                 int particle, const Outcomes& outcomes,
                                                 int64_t stride, int64_t column, Draw draw) {
  const int64_t first = int64_t{design.position} * model.variables * stride + column;
  const int64_t start = design.start(model, particle);
  const Rows<1> x{outcomes.truth + first, stride};
  for (int step = 0; step < model.variables; ++step) {
    const int variable = model.order[start + step];
    float value = design.settings[variable], seen = value;
    if (!design.sets(variable)) {
      const Record record(model.lines, model.records[start + variable]);
      const Noise noise = draw(variable);
      const float noise_std =
          record.head.spread ? sqrtf(variance_of(record, x).at[0]) : record.head.noise_std;
      value = mean_of(record, x).at[0] + noise_std * noise.structural;
      const float reading_std = design.level_std[variable];
      seen = isinf(reading_std) ? 0.0f : value + reading_std * noise.reading;
    }
    outcomes.truth[first + variable * stride] = value;
    if (outcomes.seen != outcomes.truth) outcomes.seen[first + variable * stride] = seen;
  }
}

// Grid: (outcomes, designs). Padding repeats the last outcome.
__global__ void __launch_bounds__(kSimulateThreads, 4)
    simulate(const Model model, const Batch batch, const int repeat) {
  const Design design(model, batch, blockIdx.y);
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int64_t outcome = batch.first_outcome + min(column, batch.outcomes - 1);
  const int particle = outcome / batch.samples, sample = outcome % batch.samples;
  const int64_t slot = batch.first_design + design.position;
  const uint32_t stream = noise_stream(slot < batch.given ? slot : batch.given, repeat);
  simulate_outcome(model, design, particle, batch.drawn, batch.padded, column, [&](int variable) {
    return draw_noise(batch.seed, stream, particle, sample, variable);
  });
}

// The outcomes at which particles are linearised. Grid: (particles · kProbes, designs).
__global__ void __launch_bounds__(kSimulateThreads, 4) probe(const Model model, const Batch batch) {
  const Design design(model, batch, blockIdx.y);
  const int64_t column = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t stride = int64_t{model.particles} * kProbes;
  if (column >= stride || model.levels[design.level].method != kWhitened) return;
  const float* noise = model.probes + column % kProbes;
  simulate_outcome(
      model, design, column / kProbes, batch.probed, stride, column, [&](int variable) {
        return Noise{noise[variable * kProbes], noise[(model.variables + variable) * kProbes]};
      });
}

}  // namespace mfcd::cuda
