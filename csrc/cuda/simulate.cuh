// Drawing outcomes from the particles.
#pragma once

#include "common/philox.h"
#include "cuda/arguments.h"
#include "cuda/mechanism.cuh"

namespace mfcd::cuda {

constexpr int kSimulateThreads = 128;

// The batch's design `position`.
struct Design {
  int position;
  const float* settings;

  __device__ __forceinline__ Design(const Model& model, const Batch& batch, int position)
      : position(position),
        settings(batch.settings + (batch.first_design + position) * model.variables) {}

  __device__ __forceinline__ bool sets(int variable) const { return !isnan(settings[variable]); }
};

// Fills one column of a draw's arrays, which no other thread touches. Blocks beyond the padded
// outcomes, if the grid has any, draw those at which particles are linearised instead. Padding
// repeats the last outcome. Grid: (outcomes, draws).
__global__ void __launch_bounds__(kSimulateThreads, 4)
    simulate(const Model model, const Batch batch) {
  const int d = model.variables, repeat = batch.first_repeat + blockIdx.y % batch.repeats;
  const Design design(model, batch, blockIdx.y / batch.repeats);
  int64_t column = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const bool probing = column >= batch.padded;
  const int64_t stride = probing ? int64_t{model.particles} * kProbes : batch.padded;
  if (probing && (repeat > 0 || (column -= batch.padded) >= stride)) return;

  const int64_t outcome =
      probing ? column : batch.first_outcome + min(int(column), batch.outcomes - 1);
  const int samples = probing ? kProbes : batch.samples;
  const int particle = outcome / samples, sample = outcome % samples;
  const int64_t slot = batch.first_design + design.position;
  const uint32_t stream = noise_stream(slot < batch.given ? slot : batch.given, repeat);
  const Outcomes outcomes = probing ? batch.probed : batch.drawn;
  const int64_t first = int64_t{probing ? design.position : int(blockIdx.y)} * d * stride + column;
  const Rows<1> x{outcomes.truth + first, stride};

  const Step* steps = model.steps + int64_t{particle} * d;
  Step next = steps[0];
#pragma unroll 1
  for (int i = 0; i < d; ++i) {
    // One step waits for the last, so whatever does not is fetched ahead.
    const Step step = next;
    next = steps[min(i + 1, d - 1)];
    const Record record(model.lines, step.record);
    const int variable = step.variable;
    float value = design.settings[variable], seen = value;
    const float* probe = model.probes + variable * kProbes + sample;
    const Noise noise = probing ? Noise{probe[0], probe[d * kProbes]}
                                : draw_noise(batch.seed, stream, particle, sample, variable);
    prefetch(model.lines + next.record + lane() % (kPrefetchLines / 4));
    if (isnan(value)) {
      const float noise_std =
          record.head.spread ? sqrtf(variance_of(record, x).at[0]) : record.head.noise_std;
      value = mean_of(record, x).at[0] + noise_std * noise.structural;
      const float reading_std = model.reading_std[variable];
      seen = isinf(reading_std) ? 0.0f : value + reading_std * noise.reading;
    }
    outcomes.truth[first + variable * stride] = value;
    if (model.method == kWhitened) outcomes.seen[first + variable * stride] = seen;
  }
}

}  // namespace mfcd::cuda
