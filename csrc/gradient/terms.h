// A term's deviance on a tile of a batch's outcomes, and its derivatives.
//
// With r the residual in units of the noise, a term adds free · (r² + log variance) to the
// deviance, where free = 1 − mask.
#pragma once

#include "cpu/simd/mechanisms.h"

namespace mfcd::cpu {
namespace {

// One pack of each variable, from an array of tiles (d, B).
template <class P>
struct Rows {
  P* first;
  int64_t stride;

  MFCD_INLINE Rows(Tile* tiles, int32_t experiments, int64_t pack)
      : first(reinterpret_cast<P*>(tiles) + pack),
        stride(int64_t{experiments} * (Tile::kCount / P::kCount)) {}
  MFCD_INLINE P& operator[](int64_t variable) const { return first[variable * stride]; }
};

// Adds to each parent's row of `sums` the mean's derivative in that parent, times `factor`.
template <class P>
MFCD_INLINE void pull_back(const Term& term, Rows<P> x, const P& factor, Rows<P> sums) {
  const int k = term.parent_count;
  const bool relu = term.form == Form::kRelu;
  for (int i = 0; i < k && !relu; ++i) sums[term.parents[i]] += factor * term.numbers[1 + i];
  const float* unit = term.numbers + 1 + (relu ? 0 : k);
  for (int h = 0; h < term.unit_count; ++h, unit += k + 2) {
    const P z = affine<P>(term, unit, x), outer = factor * unit[1 + k];
    const P gain =
        relu ? where_positive(z, outer) : (z / each<root>(z * z + 1.0f) + 1.0f) * 0.5f * outer;
    for (int i = 0; i < k; ++i) sums[term.parents[i]] += gain * unit[1 + i];
  }
}

// A tile of a batch's outcomes, and the derivatives of one particle's deviance there.
struct Evaluation {
  int32_t experiments;
  Tile* x;         // (d, B)
  float* free;     // (d, B)
  Tile* slopes;    // (d, B) half the derivative in x; added to
  Tile* unmasked;  // (d, B) the derivative in `free`

  // Adds free · r² to `total`.
  template <bool kDifferentiate>
  MFCD_INLINE void add(const Term& term, float log_variance, Tile& total) const {
    if constexpr (kDifferentiate) {
      if (term.form == Form::kRelu) return add_relu<1>(term, log_variance, total);
    }
    add_any<kDifferentiate>(term, log_variance, total);
  }

 private:
  // The means and slopes of two vectors are as much as the registers hold.
  using Half = Pack<2>;
  static constexpr int kHalves = Tile::kCount / Half::kCount, kMostInRegisters = 6;

  template <bool kDifferentiate>
  __attribute__((noinline)) void add_any(const Term& term, float log_variance, Tile& total) const {
    for (int32_t b = 0; b < experiments; ++b) {
      const Rows<Tile> rows(x, experiments, b);
      const int64_t at = int64_t{term.variable} * experiments + b;
      const Tile mean = mean_of<Tile>(term, rows);
      const Tile residual = x[at] * term.inverse_std - mean, pull = residual * free[at];
      total += pull * residual;
      if constexpr (kDifferentiate) {
        unmasked[at] = residual * residual + log_variance;
        slopes[at] += pull * term.inverse_std;
        pull_back(term, rows, 0.0f - pull, Rows<Tile>(slopes, experiments, b));
      }
    }
  }

  template <int K>
  MFCD_INLINE void add_relu(const Term& term, float log_variance, Tile& total) const {
    if constexpr (K > kMostInRegisters) {
      add_any<true>(term, log_variance, total);
    } else {
      term.parent_count == K ? add_network<K>(term, log_variance, total)
                             : add_relu<K + 1>(term, log_variance, total);
    }
  }

  // One pass over the ReLUs of K parents gives both the mean and its slopes.
  template <int K>
  __attribute__((noinline)) void add_network(const Term& term, float log_variance,
                                             Tile& total) const {
    const int64_t packs = int64_t{experiments} * kHalves, own = term.variable * packs;
    int64_t parents[K];
    MFCD_UNROLL for (int i = 0; i < K; ++i) parents[i] = term.parents[i] * packs;
    const float *const numbers = term.numbers, *const end = numbers + 1 + term.unit_count * (K + 2);
    const float *const weights = free + term.variable * experiments, inverse_std = term.inverse_std;
    const Half* rows = reinterpret_cast<const Half*>(x);
    Half* sums = reinterpret_cast<Half*>(slopes);
    Half* const squares = reinterpret_cast<Half*>(unmasked) + own;
    for (int64_t pack = 0; pack < packs; ++pack, ++rows, ++sums) {
      Half mean = numbers[0], rises[K];
      MFCD_UNROLL for (int i = 0; i < K; ++i) rises[i] = 0.0f;
      const float* unit = numbers + 1;
      do {
        Half z = unit[0];
        MFCD_UNROLL for (int i = 0; i < K; ++i) z += rows[parents[i]] * unit[1 + i];
        Half gate = unit[1 + K];
        // Comparing as integers leaves the multipliers free.
        MFCD_UNROLL for (int i = 0; i < Half::kCount; ++i) {
          gate.part[i] = Vector((Integers(z.part[i]) > 0) & Integers(gate.part[i]));
        }
        mean += gate * z;
        MFCD_UNROLL for (int i = 0; i < K; ++i) rises[i] += gate * unit[1 + i];
      } while ((unit += K + 2) < end);
      const Half residual = rows[own] * inverse_std - mean;
      const Half pull = residual * weights[uint64_t(pack) / kHalves];
      reinterpret_cast<Half*>(&total)[uint64_t(pack) % kHalves] += pull * residual;
      squares[pack] = residual * residual + log_variance;
      sums[own] += pull * inverse_std;
      MFCD_UNROLL for (int i = 0; i < K; ++i) sums[parents[i]] -= pull * rises[i];
    }
  }
};

}  // namespace
}  // namespace mfcd::cpu
