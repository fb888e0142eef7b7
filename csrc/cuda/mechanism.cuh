// A family's mean and variance at a thread's outcomes. `X` is a Rows of the variables' values.
#pragma once

#include "cuda/records.h"
#include "cuda/warp.cuh"

namespace mfcd::cuda {

struct Record {
  const Line* lines;
  Head head;

  __device__ __forceinline__ Record(const Line* all, int32_t first)
      : lines(all + first), head(*reinterpret_cast<const Head*>(lines)) {}

  __device__ __forceinline__ const Link* links() const {
    return reinterpret_cast<const Link*>(lines + 1);
  }
  __device__ __forceinline__ const UnitLine* unit_lines() const {
    return reinterpret_cast<const UnitLine*>(lines + 1 + link_lines(head.parents));
  }
};

// The inputs `z` of a block's first U units. Returns the block's line of outputs.
template <int U, int R, class X>
__device__ __forceinline__ UnitLine unit_inputs(const UnitLine* block, int parents, const X& x,
                                                Values<R> (&z)[U]) {
  // Each line is loaded a step before its use. The first multiply-adds read the biases in place.
  const UnitLine biases = block[0], first = block[1];
  UnitLine line = block[2];
  const Values<R> values = x[first.parent];
#pragma unroll
  for (int h = 0; h < U; ++h) {
    z[h] = Values<R>::all(biases.weight[h]);
    z[h].add(values, first.weight[h]);
  }
#pragma unroll 1
  for (int i = 1; i < parents; ++i) {
    const Values<R> parent = x[line.parent];
    const UnitLine next = block[2 + i];
#pragma unroll
    for (int h = 0; h < U; ++h) z[h].add(parent, line.weight[h]);
    line = next;
  }
  return line;
}

template <int U, class X, class Visit>
__device__ __forceinline__ void visit_units(const Head& head, const UnitLine* block, int feature,
                                            const X& x, Visit& visit) {
  constexpr int R = X::kOutcomes;
  Values<R> z[U];
  const UnitLine outputs = unit_inputs(block, head.parents, x, z);
  const auto finish = [&](auto activation) {
#pragma unroll
    for (int h = 0; h < U; ++h) {
#pragma unroll
      for (int r = 0; r < R; ++r) z[h].at[r] = activation(z[h].at[r]);
      visit(feature + h, outputs.weight[h], z[h]);
    }
  };
  if (head.activation == kRelu) {
    finish([](float input) { return fmaxf(input, 0.0f); });
  } else {
    finish([](float input) {
      const float square = input * input + 1.0f;
      return 0.5f * (input + square * rsqrtf(square));
    });
  }
}

// Calls visit(feature, coefficient, values) for the features from 1 up to, and without, `end`.
template <class X, class Visit>
__device__ __forceinline__ void visit_features(const Record& record, int end, const X& x,
                                               Visit visit) {
  const Head& head = record.head;
  if (head.activation != kRelu) {
#pragma unroll 1
    for (int i = 0; i < min(head.parents, end - 1); ++i) {
      const Link link = record.links()[i];
      visit(1 + i, link.coefficient, x[link.parent]);
    }
  }
  const UnitLine* block = record.unit_lines();
#pragma unroll 1
  for (int feature = 1 + head.parents; feature < end; feature += kBlockUnits) {
    static_assert(kBlockUnits == 5);
    const int left = end - feature;
    if (left >= 5) {
      visit_units<5>(head, block, feature, x, visit);
    } else if (left == 4) {
      visit_units<4>(head, block, feature, x, visit);
    } else if (left == 3) {
      visit_units<3>(head, block, feature, x, visit);
    } else if (left == 2) {
      visit_units<2>(head, block, feature, x, visit);
    } else {
      visit_units<1>(head, block, feature, x, visit);
    }
    block += head.parents + 2;
  }
}

// |A · [1, features]|², for a lower triangular A of `size` rows in panels. `features(end, visit)`
// calls visit(feature, values) for features 1 to end − 1. It is asked again for every panel, so
// nothing needs storing however large A is.
template <int R, class Features>
__device__ __forceinline__ Values<R> squared_norm(const Column* panel, int size,
                                                  Features features) {
  Values<R> total = Values<R>::all(0.0f);
#pragma unroll 1
  for (int first = 0; first < size; first += kPanelRows) {
    const int end = min(size, first + kPanelRows);
    const Column constant = panel[0];
    Values<R> rows[kPanelRows];
#pragma unroll
    for (int i = 0; i < kPanelRows; ++i) rows[i] = Values<R>::all(constant.row[i]);
    features(end, [&](int feature, const Values<R>& values) {
      const Column column = panel[feature];
#pragma unroll
      for (int i = 0; i < kPanelRows; ++i) rows[i].add(values, column.row[i]);
    });
#pragma unroll
    for (int i = 0; i < kPanelRows; ++i) {
#pragma unroll
      for (int r = 0; r < R; ++r) total.at[r] += rows[i].at[r] * rows[i].at[r];
    }
    panel += end;
  }
  return total;
}

template <class X, int R = X::kOutcomes>
__device__ __forceinline__ Values<R> mean_of(const Record& record, const X& x) {
  Values<R> mean = Values<R>::all(record.head.intercept);
  visit_features(
      record, 1 + record.head.parents + record.head.units, x,
      [&](int, float coefficient, const Values<R>& values) { mean.add(values, coefficient); });
  return mean;
}

template <class X, int R = X::kOutcomes>
__device__ __forceinline__ Values<R> variance_of(const Record& record, const X& x) {
  const Head& head = record.head;
  Values<R> variance = Values<R>::all(head.noise_std * head.noise_std);
  if (head.spread) {
    const auto features = [&](int end, auto visit) {
      visit_features(record, end, x,
                     [&](int feature, float, const Values<R>& values) { visit(feature, values); });
    };
    variance.add(squared_norm<R>(reinterpret_cast<const Column*>(record.lines + head.spread),
                                 1 + head.parents + head.units, features));
  }
  return variance;
}

template <class X, int R = X::kOutcomes>
__device__ __forceinline__ Values<R> residual_of(const Record& record, int variable, const X& x) {
  const Values<R> mean = mean_of(record, x);
  Values<R> residual = x[variable];
  residual.add(mean, -1.0f);
  return residual;
}

// The same for a family that is one block of ReLUs, as most networks are. Nothing waits for its
// head.
template <class X, int R = X::kOutcomes>
__device__ __forceinline__ Values<R> relu_residual(const Record& record, int parents, int variable,
                                                   const X& x) {
  Values<R> z[kBlockUnits];
  const auto* block = reinterpret_cast<const UnitLine*>(record.lines + 1 + link_lines(parents));
  const UnitLine outputs = unit_inputs(block, parents, x, z);
  Values<R> residual = x[variable];
#pragma unroll
  for (int r = 0; r < R; ++r) {
    residual.at[r] -= record.head.intercept;
#pragma unroll
    for (int h = 0; h < kBlockUnits; ++h)
      residual.at[r] -= outputs.weight[h] * fmaxf(z[h].at[r], 0.0f);
  }
  return residual;
}

// A variable's log density given its parents, without the constant −log(2π) / 2.
template <class X, int R = X::kOutcomes>
__device__ __forceinline__ Values<R> log_density_of(const Record& record, int variable,
                                                    const X& x) {
  const Values<R> variance = variance_of(record, x);
  Values<R> term = residual_of(record, variable, x);
#pragma unroll
  for (int r = 0; r < R; ++r) {
    const float white = term.at[r] * rsqrtf(variance.at[r]);
    term.at[r] = -0.5f * (white * white + __logf(variance.at[r]));
  }
  return term;
}

}  // namespace mfcd::cuda
