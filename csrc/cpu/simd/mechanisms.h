// A term on a pack of outcomes, in units of its noise. `rows[v]` holds variable v's values.
#pragma once

#include "cpu/simd/vector.h"

namespace mfcd::cpu {
namespace {

// One block of each row of a tile.
struct BlockRows {
  Block* first;
  MFCD_INLINE Block& operator[](int64_t variable) const { return first[variable * kBlocksPerTile]; }
};

MFCD_INLINE BlockRows block_of(Tile* rows, int block) {
  return {reinterpret_cast<Block*>(rows) + block};
}

// weights · [1, parents]
template <class P, class Rows>
MFCD_INLINE P affine(const Term& term, const float* weights, Rows rows) {
  P sum = weights[0];
  for (int i = 0; i < term.parent_count; ++i) sum += rows[term.parents[i]] * weights[1 + i];
  return sum;
}

// With the parents held in registers, the loop does nothing but arithmetic.
template <int K, class P, class Index, class Rows>
MFCD_INLINE P relu_mean(const Term& term, const Index* variables, const Rows& rows) {
  P parents[K];
  MFCD_UNROLL for (int i = 0; i < K; ++i) parents[i] = rows[variables[i]];
  P mean = term.numbers[0];
  const float* unit = term.numbers + 1;
  int left = term.unit_count;
  do {
    P z = unit[0];
    MFCD_UNROLL for (int i = 0; i < K; ++i) z += parents[i] * unit[1 + i];
    mean += max(z, 0.0f) * unit[1 + K];
    unit += K + 2;
  } while (--left);
  return mean;
}

// Writes the units to `units`, if it is not null.
template <class P, class Rows>
MFCD_INLINE P mean_of(const Term& term, Rows rows, P* units = nullptr) {
  const int k = term.parent_count;
  if (term.form == Form::kRelu) {
    if (k == 1) return relu_mean<1, P>(term, term.parents, rows);
    if (k == 2) return relu_mean<2, P>(term, term.parents, rows);
    if (k == 3) return relu_mean<3, P>(term, term.parents, rows);
    if (k == 4) return relu_mean<4, P>(term, term.parents, rows);
    P mean = term.numbers[0];
    const float* unit = term.numbers + 1;
    for (int h = 0; h < term.unit_count; ++h, unit += k + 2) {
      mean += max(affine<P>(term, unit, rows), 0.0f) * unit[1 + k];
    }
    return mean;
  }
  P mean = affine<P>(term, term.numbers, rows);
  const float* unit = term.numbers + 1 + k;
  for (int h = 0; h < term.unit_count; ++h, unit += k + 2) {
    const P z = affine<P>(term, unit, rows);
    const P value = (z + each<root>(z * z + 1.0f)) * 0.5f;
    if (units) units[h] = value;
    mean += value * unit[1 + k];
  }
  return mean;
}

template <class P>
struct Moments {
  P mean, variance;
};

// For a term with spread. `features` has room for the widest term's.
template <class P, class Rows>
MFCD_INLINE Moments<P> uncertain_moments(const Term& term, Rows rows, P* features) {
  const int k = term.parent_count, n = 1 + k + term.unit_count;
  for (int i = 0; i < k; ++i) features[1 + i] = rows[term.parents[i]];
  Moments<P> moments{mean_of<P>(term, rows, features + 1 + k), 1.0f};
  const float* spread = term.numbers + 1 + k + term.unit_count * (k + 2);
  for (int row = n % 2; row < n; row += 2) {
    P upper = spread[0], lower = spread[1];
    for (int column = 1; column <= row + 1; ++column) {
      const P feature = features[column];
      upper += feature * spread[2 * column];
      lower += feature * spread[2 * column + 1];
    }
    spread += 2 * (row + 2);
    moments.variance += upper * upper;
    moments.variance += lower * lower;
  }
  return moments;
}

MFCD_INLINE Tile residual_of(const Term& term, const Tile* rows) {
  const Tile mean = mean_of<Tile>(term, rows);
  return rows[term.variable] * term.inverse_std - mean;
}

__attribute__((noinline)) Tile uncertain_deviance(const Term& term, const Tile* rows,
                                                  Tile* features) {
  const auto [mean, variance] = uncertain_moments(term, rows, features);
  const Tile residual = rows[term.variable] * term.inverse_std - mean;
  return residual * residual / variance + each<logarithm>(variance);
}

// Leaves out the constant log noise_std², and so is never negative.
MFCD_INLINE Tile deviance_of(const Term& term, const Tile* rows, Tile* features) {
  if (term.has_spread) return uncertain_deviance(term, rows, features);
  return square(residual_of(term, rows));
}

MFCD_INLINE int64_t deviance_multiply_adds(const Term& term) {
  if (!term.has_spread) return term.multiply_adds + 1;
  const int64_t n = 1 + term.parent_count + term.unit_count;
  return term.multiply_adds + n * (n + 1) / 2;
}

// What `deviance_of` leaves out, over the variables that an experiment leaves free.
MFCD_INLINE float constant_of(const Experiment& experiment, int32_t particle) {
  const Program& program = *experiment.program;
  float constant = program.constant[particle];
  for (int32_t i = 0; i < experiment.width; ++i) {
    const int64_t variable = experiment.targets[i];
    if (variable >= 0) constant -= program.log_variance[variable * program.particles + particle];
  }
  return constant;
}

// The mean's derivative in each parent, averaged over a block. `sums` has room for the parents.
inline void average_slopes(const Term& term, BlockRows rows, Block* sums, float* slopes) {
  const int k = term.parent_count;
  const bool relu = term.form == Form::kRelu;
  for (int i = 0; i < k; ++i) sums[i] = relu ? 0.0f : term.numbers[1 + i];
  const float* unit = term.numbers + 1 + (relu ? 0 : k);
  for (int h = 0; h < term.unit_count; ++h, unit += k + 2) {
    const Block z = affine<Block>(term, unit, rows);
    const Block gain = relu ? where_positive(z, Block(unit[1 + k]))
                            : (z / each<root>(z * z + 1.0f) + 1.0f) * (0.5f * unit[1 + k]);
    for (int i = 0; i < k; ++i) sums[i] += gain * unit[1 + i];
  }
  for (int i = 0; i < k; ++i) slopes[i] = average(sums[i]);
}

}  // namespace
}  // namespace mfcd::cpu
