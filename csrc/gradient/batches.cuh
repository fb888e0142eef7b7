// The information of batches with relaxed masks, and its gradients. The first three kernels give
// the value, and the last two go back through them. Every sum has one order, and nothing is atomic.
#pragma once

#include "common/philox.h"
#include "cuda/arguments.h"
#include "gradient/batches.h"
#include "gradient/slopes.cuh"

namespace mfcd::cuda::batches {

constexpr int kCostWarps = 8;
// Particles are dropped that together add at most e⁻¹⁷ of the mixture, below float32's resolution.
constexpr float kNegligibleNats = 17;

using Quad = Values<kVector>;
static_assert(kBatchTile == kLanes * kVector);

__device__ __forceinline__ float margin_of(const Model& model) {
  return kNegligibleNats + __logf(model.particles);
}

// A particle's term in one column. Every particle's is of the same variable.
__device__ __forceinline__ Term term_at(const Model& model, int particle, int column) {
  const int64_t at = int64_t{particle} * model.width + column;
  return model.terms[model.method == kDirect ? at : model.rows[at]];
}

// Calls visit(i, term(i)) for i up to `count`, until that returns false. Records are fetched ahead.
template <class Find, class Visit>
__device__ __forceinline__ bool for_terms(const Model& model, int count, Find find, Visit visit) {
  if (count == 0) return true;
  Term term = find(0), next = find(min(1, count - 1));
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const Term later = find(min(i + 2, count - 1));
    prefetch(model.lines + next.record + lane() % (kPrefetchLines / 4));
    if (!visit(i, term)) return false;
    term = next, next = later;
  }
  return true;
}

// A thread's outcome, in a grid of (tiles, ·). Padding repeats the last one.
struct Outcome {
  int column, particle, sample;

  __device__ __forceinline__ explicit Outcome(const Batches& job)
      : column(blockIdx.x * kBatchTile + threadIdx.x) {
    const int64_t number = job.first_outcome + min(column, job.outcomes - 1);
    particle = number / job.samples, sample = number % job.samples;
  }

  // In experiment blockIdx.y.
  __device__ __forceinline__ float noise(const Batches& job, int variable) const {
    const uint32_t stream = noise_stream(blockIdx.y % job.experiments, 0);
    return draw_noise(job.seed, stream, particle, sample, variable).structural;
  }

  // Calls visit(record, variable) for its particle's families, from step `first` by `direction`.
  template <class Visit>
  __device__ __forceinline__ void for_steps(const Model& model, int first, int direction,
                                            Visit visit) const {
    const Step* steps = model.steps + int64_t{particle} * model.variables + first;
    Step next = steps[0];
#pragma unroll 1
    for (int i = 0; i < model.variables; ++i) {
      const Step step = next;
      next = steps[direction * min(i + 1, model.variables - 1)];
      const Record record(model.lines, step.record);
      prefetch(model.lines + next.record + lane() % (kPrefetchLines / 4));
      visit(record, step.variable);
    }
  }
};

// Grid: (tiles, C · B), a thread for each outcome.
__global__ void __launch_bounds__(kBatchTile, 4) draw(const Model model, const Batches job) {
  const Outcome outcome(job);
  const int64_t row = int64_t{blockIdx.y} * model.variables, stride = job.padded;
  float* const x = job.x + row * stride + outcome.column;
  float bound = 0.0f;
  outcome.for_steps(model, 0, 1, [&](const Record& record, int variable) {
    const float mask = job.mask[row + variable], set = mask * job.values[row + variable];
    const float deviation = record.head.noise_std * outcome.noise(job, variable);
    const float mean = mean_of(record, Rows<1>{x, stride}).at[0];
    const float value = set + (1.0f - mask) * (mean + deviation);
    const float white = (value - mean) * record.head.scale;
    x[variable * stride] = value;
    bound += (1.0f - mask) * white * white;
  });
  for (int i = 0; i < model.width; ++i) {
    const Term term = term_at(model, outcome.particle, i);
    bound += (1.0f - job.mask[row + term.variable]) * term.log_std;
  }
  if (blockIdx.y % job.experiments == 0) bound -= model.log_weights[outcome.particle];
  job.bounds[blockIdx.y * stride + outcome.column] = bound;
}

// A cost only grows, so a particle is left once it is negligible beside the one that drew.
// Grid: (tiles, C, ·), a warp for each particle.
__global__ void __launch_bounds__(kCostWarps* kLanes, 3)
    weigh(const Model model, const Batches job) {
  const int64_t first = int64_t{blockIdx.y} * job.experiments, stride = job.padded;
  const int column = Quad::first_outcome();
  Quad limit = Quad::all(margin_of(model));
  for (int b = 0; b < job.experiments; ++b) {
    limit.add(Quad::load(job.bounds + (first + b) * stride + column));
  }
  for (int particle = share(); particle < model.particles; particle += share_count()) {
    Quad cost = Quad::all(-model.log_weights[particle]);
    for (int b = 0; b < job.experiments; ++b) {
      const int64_t row = (first + b) * model.variables;
      const Rows<kVector> x{job.x + row * stride + column, stride};
      const auto find = [&](int i) { return term_at(model, particle, i); };
      const auto add = [&](int, const Term& term) {
        const Record record(model.lines, term.record);
        const float free = 1.0f - job.mask[row + term.variable];
        const Quad residual = residual_of(record, term.variable, x);
        bool matters = false;
#pragma unroll
        for (int r = 0; r < kVector; ++r) {
          const float white = residual.at[r] * record.head.scale;
          cost.at[r] += free * white * white + free * term.log_std;
          matters |= !(cost.at[r] > limit.at[r]);  // an overflow must reach the result
        }
        return matters;
      };
      if (!for_terms(model, model.width, find, add)) break;
    }
    cost.store(job.costs + (int64_t{blockIdx.y} * model.particles + particle) * stride + column);
  }
}

// Grid: (tiles, C), a thread for each outcome.
__global__ void __launch_bounds__(kBatchTile) mix(const Model model, const Batches job) {
  const Outcome outcome(job);
  const int64_t stride = job.padded;
  float* const costs = job.costs + blockIdx.y * stride * model.particles + outcome.column;
  const float own = costs[outcome.particle * stride], margin = margin_of(model);
  float least = own, rivals = 0.0f;
#pragma unroll 8
  for (int q = 0; q < model.particles; ++q) least = fminf(costs[q * stride], least);
  const auto rival = [&](int q) {
    const float excess = costs[q * stride] - least;
    return q != outcome.particle && excess < margin ? expf(-excess) : 0.0f;
  };
#pragma unroll 8
  for (int q = 0; q < model.particles; ++q) rivals += rival(q);
  const float total = rivals + expf(least - own);
  const double weight =
      outcome.column < job.outcomes ? model.weights[outcome.particle] / job.samples : 0.0;
  const float gain = least - own - model.log_weights[outcome.particle] - logf(total);
  job.gains[blockIdx.y * stride + outcome.column] = weight * gain;
  if (!job.by_x) return;
  const float scale = float(weight) / total;
#pragma unroll 8
  for (int q = 0; q < model.particles; ++q) costs[q * stride] = scale * rival(q);
  costs[outcome.particle * stride] = -scale * rivals;
}

// The derivatives in the outcomes and in the mask, through all particles' costs. Warps divide the
// variables, and each adds to sums of its own. Grid: (tiles, C · B).
template <bool kShared>
__global__ void __launch_bounds__(kMostSlabWarps* kLanes, 2)
    differentiate(const Model model, const Batches job) {
  const int d = model.variables, size = d * kBatchTile, mine = lane() * kVector;
  const int64_t block = int64_t{blockIdx.y} * gridDim.x + blockIdx.x, stride = job.padded;
  const int64_t row = int64_t{blockIdx.y} * d, column = Quad::first_outcome();
  float* const tile =
      kShared ? static_cast<float*>(shared_memory()) : job.slabs + block * d * kSlabFloats;
  float *const all_sums = tile + size, *const direct = all_sums + warp_count() * size;
  const Rows<kVector, int> x{tile + mine, kBatchTile};
  const RowSums<kVector, int> sums{all_sums + warp() * size + mine, kBatchTile};
  for (int j = 0; j < d; ++j) Quad::all(0.0f).store(sums.first + j * kBatchTile);
  for (int j = warp(); j < d; j += warp_count()) {
    Quad::load(job.x + (row + j) * stride + column).store(tile + j * kBatchTile + mine);
    direct[j * kLanes + lane()] = 0.0f;
  }
  __syncthreads();

  const float* factors = job.costs + blockIdx.y / job.experiments * stride * model.particles;
  const Rows<kVector> by_cost{factors + column, stride};
  for (int i = warp(); i < model.width; i += warp_count()) {
    const int variable = term_at(model, 0, i).variable;
    const float free = 1.0f - job.mask[row + variable];
    const Quad own = x[variable];
    Quad by_own = Quad::all(0.0f), by_free = Quad::all(0.0f), next = by_cost[0];
    const auto find = [&](int particle) { return term_at(model, particle, i); };
    for_terms(model, model.particles, find, [&](int particle, const Term& term) {
      const Quad factor = next;
      next = by_cost[min(particle + 1, model.particles - 1)];
      if (!(factor.at[0] || factor.at[1] || factor.at[2] || factor.at[3])) return true;
      const Record record(model.lines, term.record);
      pull_back(record, x, sums, [&](const Quad& mean) {
        Quad by_mean;
#pragma unroll
        for (int r = 0; r < kVector; ++r) {
          const float white = (own.at[r] - mean.at[r]) * record.head.scale;
          const float pull = factor.at[r] * white;
          by_free.at[r] += pull * white + factor.at[r] * term.log_std;
          by_mean.at[r] = pull * (-2.0f * free * record.head.scale);
          by_own.at[r] -= by_mean.at[r];
        }
        return by_mean;
      });
      return true;
    });
    sums.add(variable, by_own, Quad::all(1.0f));
    direct[variable * kLanes + lane()] =
        -(by_free.at[0] + by_free.at[1] + by_free.at[2] + by_free.at[3]);
  }
  __syncthreads();

  for (int j = warp(); j < d; j += warp_count()) {
    Quad total = Quad::all(0.0f);
    for (int w = 0; w < warp_count(); ++w) {
      total.add(Quad::load(all_sums + w * size + j * kBatchTile + mine));
    }
    total.store(job.by_x + (row + j) * stride + column);
  }
  for (int j = threadIdx.x; j < d; j += blockDim.x) {
    float total = 0.0f;
    // Each thread starts at its own lane, and so in a bank of its own.
    for (int i = 0; i < kLanes; ++i) total += direct[j * kLanes + (i + j) % kLanes];
    job.direct[block * d + j] = total;
  }
}

// Follows each variable back to its parents in the particle that drew it, children first. Its rows
// are then free to hold its shares of the gradients. Grid: (tiles, C · B), a thread for each
// outcome.
__global__ void __launch_bounds__(kBatchTile, 4) retrace(const Model model, const Batches job) {
  const Outcome outcome(job);
  const int64_t row = int64_t{blockIdx.y} * model.variables, stride = job.padded;
  float *const x = job.x + row * stride + outcome.column, *const by_x = job.by_x + (x - job.x);
  const float* direct = job.direct + row * gridDim.x + int64_t{blockIdx.x} * model.variables;
  outcome.for_steps(model, model.variables - 1, -1, [&](const Record& record, int variable) {
    const float mask = job.mask[row + variable], value = job.values[row + variable];
    const float by_own = by_x[variable * stride], fixed = threadIdx.x ? 0.0f : direct[variable];
    const float deviation = record.head.noise_std * outcome.noise(job, variable);
    by_x[variable * stride] = by_own * mask;
    pull_back(record, Rows<1>{x, stride}, RowSums<1, int64_t>{by_x, stride}, [&](Values<1> mean) {
      x[variable * stride] = fixed + by_own * (value - (mean.at[0] + deviation));
      return Values<1>::all(by_own * (1.0f - mask));
    });
  });
}

}  // namespace mfcd::cuda::batches
