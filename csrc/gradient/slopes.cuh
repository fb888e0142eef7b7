// A family's mean at a thread's outcomes, and its derivatives in the parents.
#pragma once

#include "cuda/mechanism.cuh"

namespace mfcd::cuda {

// A thread's view of a (rows, outcomes) array of sums that it alone adds to.
template <int R, class Stride>
struct RowSums {
  float* first;
  Stride stride;

  // Adds the products a · b.
  __device__ __forceinline__ void add(int row, const Values<R>& a, const Values<R>& b) const {
    float* at = first + row * stride;
    Values<R> sum = Values<R>::load(at);
#pragma unroll
    for (int r = 0; r < R; ++r) sum.at[r] += a.at[r] * b.at[r];
    if constexpr (R == 1) {
      *at = sum.at[0];
    } else {
      sum.store(at);
    }
  }
};

// The mean's derivatives in the inputs of a block's units. Finding them adds the units to the mean.
template <int R>
struct Gates {
  Values<R> gates[kBlockUnits];

  template <class X>
  __device__ __forceinline__ Gates(const Head& head, const UnitLine* block, const X& x,
                                   Values<R>& mean) {
    const UnitLine outputs = unit_inputs(block, head.parents, x, gates);
    const auto finish = [&](auto gate) {
#pragma unroll
      for (int h = 0; h < kBlockUnits; ++h) {
#pragma unroll
        for (int r = 0; r < R; ++r) gate(outputs.weight[h], gates[h].at[r], mean.at[r]);
      }
    };
    if (head.activation == kRelu) {
      finish([](float output, float& z, float& sum) {
        const float gate = z > 0.0f ? output : 0.0f;
        sum += gate * z;
        z = gate;
      });
    } else {
      finish([](float output, float& z, float& sum) {
        const float square = z * z + 1.0f, inverse = rsqrtf(square), half = 0.5f * output;
        sum += half * (z + square * inverse);
        z = half * (1.0f + z * inverse);
      });
    }
  }

  template <class Sums>
  __device__ __forceinline__ void pull_back(const Head& head, const UnitLine* block,
                                            const Values<R>& factor, const Sums& sums) const {
    UnitLine line = block[1];
#pragma unroll 1
    for (int i = 0; i < head.parents; ++i) {
      const UnitLine next = block[2 + i];
      Values<R> slope = Values<R>::all(0.0f);
#pragma unroll
      for (int h = 0; h < kBlockUnits; ++h) slope.add(gates[h], line.weight[h]);
      sums.add(line.parent, factor, slope);
      line = next;
    }
  }
};

// Adds to each parent's row of `sums` the mean's derivative in it, times `factor_of(mean)`.
template <class X, class Sums, class Factor, int R = X::kOutcomes>
__device__ __forceinline__ void pull_back(const Record& record, const X& x, const Sums& sums,
                                          Factor factor_of) {
  const Head& head = record.head;
  const UnitLine* block = record.unit_lines();
  Values<R> mean = Values<R>::all(head.intercept);
  if (head.activation == kRelu && head.units > 0 && head.units <= kBlockUnits) {
    const Gates<R> gates(head, block, x, mean);  // the commonest network is evaluated only once
    return gates.pull_back(head, block, factor_of(mean), sums);
  }
  const Values<R> factor = factor_of(mean_of(record, x));
#pragma unroll 1
  for (int i = 0; i < head.parents && head.activation != kRelu; ++i) {
    const Link link = record.links()[i];
    sums.add(link.parent, factor, Values<R>::all(link.coefficient));
  }
#pragma unroll 1
  for (int unit = 0; unit < head.units; unit += kBlockUnits, block += head.parents + 2) {
    Gates<R>(head, block, x, mean).pull_back(head, block, factor, sums);
  }
}

}  // namespace mfcd::cuda
