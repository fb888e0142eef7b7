// Reading noise. For each design and particle, the residuals y − f(y) of the readings have the
// covariance D + (I − J) S (I − J)ᵀ; Experiment.linearise in mfcd/kernels/reference.py is the twin.
#pragma once

#include "cuda/simulate.cuh"

namespace mfcd::cuda {

constexpr int kLineariseThreads = 128;
constexpr int kFactorThreads = 128;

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
  if (term >= terms || model.levels[design.level].method != kWhitened) return;
  // Neighbouring threads take one variable of neighbouring particles, whose families often agree.
  const int particle = term % model.particles, variable = term / model.particles;
  const int64_t at = design.position * terms + int64_t{particle} * model.variables + variable;
  const Record record(model.lines, model.records[design.start(model, particle) + variable]);
  float* slopes = batch.slopes + at * model.max_parents;
  if (design.sets(variable)) {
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

// A packed lower triangle.
struct Triangle {
  double* numbers;

  __device__ __forceinline__ double* operator[](int row) const {
    return numbers + int64_t{row} * (row + 1) / 2;
  }
};

// Calls visit(row) for this warp's rows from `first` on; its lanes then divide the row.
template <class Visit>
__device__ __forceinline__ void for_each_row(int first, int end, Visit visit) {
  for (int row = first + threadIdx.x / kLanes; row < end; row += blockDim.x / kLanes) visit(row);
}

// `at` is the particle's start in the batch's (E, P, d) arrays.
__device__ __forceinline__ void fill_covariance(const Model& model, const Batch& batch,
                                                const Design& design, int particle, int64_t at,
                                                Triangle matrix) {
  const int32_t* records = model.records + design.start(model, particle);
  // Calls visit(column, value) for the entries of a row of I − J.
  const auto for_each_entry = [&](int row, auto visit) {
    const Record record(model.lines, records[row]);
    const float* slopes = batch.slopes + (at + row) * model.max_parents;
    visit(row, 1.0f);
    for (int i = 0; i < record.head.parents; ++i) visit(record.links()[i].parent, -slopes[i]);
  };
  for_each_row(0, model.variables, [&](int i) {
    for (int j = lane(); j <= i; j += kLanes) {
      double sum = i == j ? batch.variances[at + i] : 0.0f;
      for_each_entry(i, [&](int source, float left) {
        for_each_entry(j, [&](int column, float right) {
          if (column != source) return;
          const float reading_std = design.reading_std(source);
          const double scale = isinf(reading_std) ? kUnmeasuredStd : reading_std;
          sum += (left * scale) * (right * scale);
        });
      });
      matrix[i][j] = sum;
    }
  });
}

// For matrix = L · pivots · Lᵀ with unit L, leaves the pivots on the diagonal and L⁻¹ below it. The
// whole block takes part; the matrix must be complete on entry, and is on return.
__device__ __forceinline__ void invert_factor(Triangle matrix, int d, double* pivot_line) {
  for (int k = 0; k + 1 < d; ++k) {
    // Row k of the inverse, then column k of what remains to be factored.
    for (int j = threadIdx.x; j < d; j += blockDim.x) {
      pivot_line[j] = j < k ? matrix[k][j] : j == k ? 1.0 / matrix[k][k] : matrix[j][k];
    }
    __syncthreads();  // The pivot line is whole.
    for_each_row(k + 1, d, [&](int i) {
      if (pivot_line[i] == 0.0) return;  // Common in sparse graphs, and doubles are slow on RTX.
      const double multiplier = pivot_line[i] * pivot_line[k];
      for (int j = lane(); j <= i; j += kLanes) {
        matrix[i][j] = j == k ? -multiplier : matrix[i][j] - multiplier * pivot_line[j];
      }
    });
    __syncthreads();  // Every row is updated, and the pivot line is free.
  }
}

// Writes the matrix A of 1 + d rows for which |A · [1, residuals]|² is half the Mahalanobis form.
// Its first row is zero, and its first column takes the residuals' means off.
__device__ __forceinline__ void write_whitener(Triangle matrix, int d, const float* centers,
                                               Column* whitener) {
  for (int row = threadIdx.x; row < ceil_div(1 + d, kPanelRows) * kPanelRows; row += blockDim.x) {
    const int panel = row / kPanelRows, i = row - 1;
    const int end = min(1 + d, (panel + 1) * kPanelRows);
    const bool used = i >= 0 && i < d;
    const float scale = used ? rsqrtf(float(2.0 * matrix[i][i])) : 0.0f;
    Column* columns = whitener + panel_start(panel);
    float offset = 0.0f;
    for (int j = 0; j + 1 < end; ++j) {
      const float value = !used || j > i ? 0.0f : j == i ? scale : scale * float(matrix[i][j]);
      columns[1 + j].row[row % kPanelRows] = value;
      offset -= value * centers[j];
    }
    columns[0].row[row % kPanelRows] = offset;
  }
}

// One block factors one covariance after another. Grid: (factor_blocks).
__global__ void __launch_bounds__(kFactorThreads, 4) factor(const Model model, const Batch batch) {
  const int d = model.variables;
  double* space = batch.factor_space ? batch.factor_space + blockIdx.x * factor_size(d)
                                     : static_cast<double*>(shared_memory());
  const Triangle matrix{space + d};
  const int64_t tasks = int64_t{batch.designs} * model.particles;
  for (int64_t task = blockIdx.x; task < tasks; task += gridDim.x) {
    const Design design(model, batch, task / model.particles);
    if (model.levels[design.level].method != kWhitened) continue;
    fill_covariance(model, batch, design, task % model.particles, task * d, matrix);
    __syncthreads();
    invert_factor(matrix, d, space);
    write_whitener(matrix, d, batch.centers + task * d,
                   batch.whiteners + task * panel_columns(1 + d));
    if (threadIdx.x == blockDim.x - 1) {
      float log_determinant = 0.0f;
      for (int i = 0; i < d; ++i) log_determinant += logf(float(matrix[i][i]));
      batch.log_scales[task] = 0.5f * log_determinant;
    }
    __syncthreads();  // The matrix is free for the next task.
  }
}

}  // namespace mfcd::cuda
