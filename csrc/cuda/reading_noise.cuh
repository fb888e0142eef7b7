// Reading noise. For each design and particle, the residuals y − f(y) of the readings have the
// covariance D + (I − J) S (I − J)ᵀ; Experiment.linearise in mfcd/kernels/reference.py is the twin.
#pragma once

#include "cuda/simulate.cuh"

namespace mfcd::cuda {

constexpr int kLineariseThreads = 128;
constexpr int kMostFactorThreads = 256;

// The mean's derivative by each parent, averaged over the probes in `seen`.
__device__ __forceinline__ void average_slopes(const Record& record, const float* seen,
                                               int64_t stride, float* slopes) {
  const int k = record.head.parents;
  for (int i = 0; i < k; ++i) slopes[i] = record.links()[i].coefficient;
  for (int unit = 0; unit < record.head.units; ++unit) {
    const UnitLine* block = record.unit_lines() + unit / kBlockUnits * (k + 2);
    const int h = unit % kBlockUnits;
    float gain = 0.0f;
    for (int first = 0; first < kProbes; first += kVector) {
      const Rows<kVector> y{seen + first, stride};
      auto z = Values<kVector>::all(block[0].weight[h]);
      for (int i = 1; i <= k; ++i) z.add(y[block[i].parent], block[i].weight[h]);
#pragma unroll
      for (const float input : z.at) {
        gain += record.head.activation == kRelu
                    ? float(input > 0.0f)
                    : 0.5f * (1.0f + input * rsqrtf(input * input + 1.0f));
      }
    }
    gain *= block[k + 1].weight[h] / kProbes;
    for (int i = 0; i < k; ++i) slopes[i] += gain * block[1 + i].weight[h];
  }
}

// A variable's row of J, its entry of D, and its residual's mean. Grid: (P · d, designs).
__global__ void __launch_bounds__(kLineariseThreads, 1)
    linearise(const Model model, const Batch batch) {
  const Design design(model, batch, blockIdx.y);
  const int64_t terms = int64_t{model.particles} * model.variables;
  const int64_t term = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (term >= terms) return;
  // Neighbouring threads take one row of neighbouring particles, whose families often agree.
  const int particle = term % model.particles, row = term / model.particles;
  const int64_t at = design.position * terms + int64_t{particle} * model.variables + row;
  const Pivot pivot = model.pivots[int64_t{particle} * (model.variables + 1) + row];
  const Record record(model.lines, pivot.record);
  float* slopes = batch.slopes + at * model.max_parents;
  if (design.sets(pivot.variable)) {
    for (int i = 0; i < record.head.parents; ++i) slopes[i] = 0.0f;
    batch.centers[at] = 0.0f, batch.variances[at] = 1.0f;
    return;
  }

  const int64_t stride = int64_t{model.particles} * kProbes;
  const int64_t column = (design.position * terms + particle) * kProbes;
  average_slopes(record, batch.probed.seen + column, stride, slopes);

  float structural = 0.0f, mean = 0.0f, squares = 0.0f;
#pragma unroll 1
  for (int first = 0; first < kProbes; first += kVector) {
    const Rows<kVector> x{batch.probed.truth + column + first, stride};
    const Rows<kVector> y{batch.probed.seen + column + first, stride};
    Values<kVector> remainder = Values<kVector>::all(0.0f);
    if (record.head.units) {
      remainder = mean_of(record, y);
      remainder.add(mean_of(record, x), -1.0f);
      for (int i = 0; i < record.head.parents; ++i) {
        const int parent = record.links()[i].parent;
        Values<kVector> error = y[parent];
        error.add(x[parent], -1.0f);
        remainder.add(error, -slopes[i]);
      }
    }
    const Values<kVector> variance = variance_of(record, x);
#pragma unroll
    for (int r = 0; r < kVector; ++r) {  // Welford's update
      const float step = remainder.at[r] - mean;
      mean += step / (first + r + 1);
      squares += step * (remainder.at[r] - mean);
      structural += variance.at[r];
    }
  }
  batch.centers[at] = -mean;
  batch.variances[at] = (structural + squares) / kProbes;
}

// One entry of a covariance. `at` is the particle's start in the batch's (E, P, d) arrays.
__device__ __forceinline__ double covariance(const Model& model, const Batch& batch,
                                             const Design& design, const Pivot* pivots, int64_t at,
                                             const Cell& cell) {
  // Calls visit(variable, value) for the entries of a row of I − J.
  const auto for_each_entry = [&](int row, auto visit) {
    const Record record(model.lines, pivots[row].record);
    const float* slopes = batch.slopes + (at + row) * model.max_parents;
    visit(pivots[row].variable, 1.0f);
#pragma unroll 1
    for (int i = 0; i < record.head.parents; ++i) visit(record.links()[i].parent, -slopes[i]);
  };
  double sum = cell.row == cell.column ? batch.variances[at + cell.row] : 0.0f;
  for_each_entry(cell.row, [&](int source, float left) {
    for_each_entry(cell.column, [&](int other, float right) {
      if (other != source || design.sets(source)) return;
      const float reading_std = model.reading_std[source];
      const double scale = isinf(reading_std) ? kUnmeasuredStd : reading_std;
      sum += (left * scale) * (right * scale);
    });
  });
  return sum;
}

// Factors one covariance as L · pivots · Lᵀ with unit L, a column at a time. The result holds L
// below the diagonal and 1 / pivots on it. Grid: (particles, designs).
__global__ void __launch_bounds__(kMostFactorThreads, 4)
    factor(const Model model, const Batch batch) {
  const int d = model.variables, particle = blockIdx.x;
  const Design design(model, batch, blockIdx.y);
  const int64_t task = int64_t{design.position} * model.particles + particle;
  const Pivot* pivots = model.pivots + int64_t{particle} * (d + 1);
  const Cell* cells = model.cells + model.first_cell[particle];
  // The current row of L, dense; then the cells, which become L · pivots, and 1 / pivots.
  double* line = batch.factor_space ? batch.factor_space + task * (d + model.most_cells)
                                    : static_cast<double*>(shared_memory());
  double* numbers = line + d;
  Link* result = batch.factors + design.position * model.first_cell[model.particles] +
                 model.first_cell[particle];
  const auto each = [](int first, int end, auto visit) {
    for (int at = first + threadIdx.x; at < end; at += blockDim.x) visit(at);
  };

  each(0, d, [&](int column) { line[column] = 0.0; });
  each(0, pivots[d].row_start, [&](int at) {
    numbers[at] = covariance(model, batch, design, pivots, task * d, cells[at]);
  });
  float log_determinant = 0.0f;  // The diagonal comes first in its column, so thread 0 has this.
  for (int j = 0; j < d; ++j) {
    const Pivot pivot = pivots[j], next = pivots[j + 1];
    __syncthreads();  // The earlier columns are final, and the line is zero.
    each(pivot.row_start, next.row_start - 1, [&](int at) {
      const int column = cells[at].column;
      line[column] = numbers[at] * numbers[pivots[column + 1].row_start - 1];
      result[at] = {column, float(line[column])};
    });
    __syncthreads();  // The line is whole.
    each(pivot.column_start, next.column_start, [&](int place) {
      const int at = cells[place].by_column, row = cells[at].row;
      double value = numbers[at];
#pragma unroll 4
      for (int left = pivots[row].row_start; left < at; ++left) {
        value -= numbers[left] * line[cells[left].column];
      }
      if (row == j) {
        // No pivot is below the row's own variance, but for rounding.
        const double floor = batch.variances[task * d + j];
        value = 1.0 / (value < floor ? floor : value);
        result[at] = {j, float(value)};
        log_determinant -= logf(float(value));
      }
      numbers[at] = value;
    });
    __syncthreads();  // The line is free.
    each(pivot.row_start, next.row_start - 1, [&](int at) { line[cells[at].column] = 0.0; });
  }
  if (threadIdx.x == 0) batch.log_scales[task] = 0.5f * log_determinant;
}

}  // namespace mfcd::cuda
