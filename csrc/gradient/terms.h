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

// Five units of two vectors each are as much as 16 registers hold.
using Half = Pack<2>;
constexpr int kHalves = Tile::kCount / Half::kCount, kBlockUnits = 5;

// Each of U ReLUs' coefficient where it is on, and zero elsewhere. Making them adds to the mean.
template <int U>
class Gates {
 public:
  MFCD_INLINE Gates(const Term& term, const float* units, Rows<Half> x, Half& mean)
      : term_(term), units_(units) {
    MFCD_UNROLL for (int h = 0; h < U; ++h) gates_[h] = number(h, 0);
    int64_t i = 0;
    do {
      const Half parent = x[term.parents[i]];
      MFCD_UNROLL for (int h = 0; h < U; ++h) gates_[h] += parent * number(h, 1 + i);
    } while (++i < term.parent_count);
    MFCD_UNROLL for (int h = 0; h < U; ++h) {
      const Half z = gates_[h], outer = number(h, 1 + term.parent_count);
      // Comparing as integers leaves the multipliers free.
      MFCD_UNROLL for (int part = 0; part < Half::kCount; ++part) {
        gates_[h].part[part] = Vector((Integers(z.part[part]) > 0) & Integers(outer.part[part]));
      }
      mean += gates_[h] * z;
    }
  }

  // Takes from each parent's row of `sums` these units' slope in it, times `factor`.
  MFCD_INLINE void subtract(const Half& factor, Rows<Half> sums) const {
    int64_t i = 0;
    do {
      Half slope = gates_[0] * number(0, 1 + i);
      MFCD_UNROLL for (int h = 1; h < U; ++h) slope += gates_[h] * number(h, 1 + i);
      sums[term_.parents[i]] -= factor * slope;
    } while (++i < term_.parent_count);
  }

 private:
  MFCD_INLINE float number(int64_t unit, int64_t column) const {
    return units_[unit * (term_.parent_count + 2) + column];
  }

  const Term& term_;
  const float* units_;
  Half gates_[U];
};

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
      if (term.form == Form::kRelu) return add_relu<kBlockUnits>(term, log_variance, total);
    }
    add_any<kDifferentiate>(term, log_variance, total);
  }

 private:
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

  template <int U>
  MFCD_INLINE void add_relu(const Term& term, float log_variance, Tile& total) const {
    if constexpr (U > 1) {
      if (term.unit_count % kBlockUnits != U % kBlockUnits) {
        return add_relu<U - 1>(term, log_variance, total);
      }
    }
    add_network<U>(term, log_variance, total);
  }

  // For whole blocks of ReLUs and then U more, whose gates need not be found twice.
  template <int U>
  __attribute__((noinline)) void add_network(const Term term, float log_variance,
                                             Tile& total) const {
    const int32_t count = experiments;
    const int64_t width = term.parent_count + 2, block = kBlockUnits * width;
    const float *const first = term.numbers + 1, *const last =
                                                     first + (term.unit_count - U) * width;
    const float* const weights = free + term.variable * count;
    Rows<Half> rows(x, count, 0), sums(slopes, count, 0), squares(unmasked, count, 0);
    for (uint32_t pack = 0; pack < count * kHalves; ++pack) {
      Half mean = term.numbers[0];
      for (const float* units = first; units < last; units += block) {
        Gates<kBlockUnits>(term, units, rows, mean);
      }
      const Gates<U> gates(term, last, rows, mean);
      const Half residual = rows[term.variable] * term.inverse_std - mean;
      const Half pull = residual * weights[pack / kHalves];
      gates.subtract(pull, sums);
      reinterpret_cast<Half*>(&total)[pack % kHalves] += pull * residual;
      squares[term.variable] = residual * residual + log_variance;
      sums[term.variable] += pull * term.inverse_std;
      for (const float* units = first; units < last; units += block) {
        Gates<kBlockUnits>(term, units, rows, mean).subtract(pull, sums);
      }
      ++rows.first, ++sums.first, ++squares.first;
    }
  }
};

}  // namespace
}  // namespace mfcd::cpu
