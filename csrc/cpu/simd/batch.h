// Several candidates at once, for particles that share little, at an exact level.
//
// An intervention changes other variables in each generating particle, so nearly every term is
// changed somewhere in a tile, but in few of its vectors. Here each term is therefore evaluated on
// just the vectors that need it, gathered from all the candidates into full tiles.
#pragma once

#include "cpu/simd/mixture.h"
#include "cpu/simd/outcomes.h"

namespace mfcd::cpu {
namespace {

// An item is one vector of one candidate's tile: candidate · kParts + part.
using Items = uint64_t;
constexpr int kParts = Tile::kCount, kItems = 64, kBatch = kItems / kParts;
constexpr int kMostInRegisters = kWidth == 16 ? 6 : 4;  // parents

// Removes the lowest item. An empty set yields kItems, a spare that nothing reads.
MFCD_INLINE int64_t pop(Items& items) {
#ifdef __BMI__
  const int64_t item = _tzcnt_u64(items);
#else
  const int64_t item = items ? __builtin_ctzll(items) : kItems;
#endif
  items &= items - 1;
  return item;
}

class Batch {
 public:
  Batch(int32_t variables, int32_t widest, Workspace& workspace)
      : variables_(variables),
        pool_(take<Tile>(workspace, int64_t{variables} * (1 + kBatch) + 1)),
        places_(take<Places>(workspace, variables)),
        changed_(take<Items>(workspace, variables)),
        set_(take<Items>(workspace, variables)),
        rows_(take<Tile>(workspace, variables)),
        features_(take<Tile>(workspace, widest)) {}

  void clear(const Outcomes& outcomes) {
    copy(outcomes.untouched(), variables_, pool_);
    for (int32_t variable = 0; variable < variables_; ++variable) {
      for (int item = 0; item <= kItems; ++item) {
        places_[variable][item] = (variable * kParts + item % kParts) * kWidth;
      }
      changed_[variable] = set_[variable] = 0;
    }
    pooled_ = variables_ * kParts;
    size_ = 0;
  }

  // Keeps what the experiment that `outcomes` last ran has changed.
  void push(const Experiment& experiment, const Outcomes& outcomes) {
    const int first = size_ * kParts;
    outcomes.targets.for_each(
        [&](int32_t variable, float) { set_[variable] |= Items{(1 << kParts) - 1} << first; });
    for (int32_t variable = 0; variable < variables_; ++variable) {
      if (!overlap(only(variable), outcomes.changed)) continue;
      for (int part = 0; part < kParts; ++part) {
        const Vector value = outcomes.values()[variable].part[part];
        const bool differs = any_differs(value, pool_[variable].part[part]);
        reinterpret_cast<Vector*>(pool_)[pooled_] = value;
        places_[variable][first + part] = (differs ? pooled_ : variable * kParts + part) * kWidth;
        changed_[variable] |= Items{differs} << (first + part);
        pooled_ += differs;
      }
    }
    experiments_[size_] = &experiment;
    mixtures_[size_++] = Mixture::empty();
  }

  // Adds a particle to every candidate's mixture. Deviances only grow, so an item is given up once
  // no lane is within `margin` of the least so far. Without a margin, `deviance` is then valid.
  __attribute__((noinline)) void add(int32_t particle, const Tile& before, float margin) {
    const Program& program = *experiments_[0]->program;
    for (int i = 0; i < size_; ++i) totals_[i] = constant_of(*experiments_[i], particle);
    totals_[kBatch] = 0.0f;
    Tile common = before;  // an item's deviance is this plus its total
    const Items all = ~Items{0} >> (kItems - size_ * kParts);
    Items live = all;
    const int32_t* terms = program.by_shape + int64_t{particle} * program.varied_variables;
    for (int32_t i = 0, check = first_check_; live; ++i) {
      const bool finished = i == program.varied_variables;
      if (i == check || finished) {
        if (margin < __builtin_inff()) live &= within(margin, common);
        check += 2 + check / 2;
      }
      if (finished) break;
      add_term(program.terms[terms[i]], live, common);
    }
    // Checks cost time too, so they begin later while particles keep surviving them.
    first_check_ = live == all && margin < __builtin_inff() ? kLateCheck : 0;
    while (live) {
      const int64_t item = pop(live), part = item % kParts;
      Mixture& mixture = mixtures_[item / kParts];
      include(total(item) += common.part[part], mixture.least.part[part], mixture.sum.part[part]);
    }
  }

  const Tile& deviance(int candidate) const { return totals_[candidate]; }
  const Mixture& mixture(int candidate) const { return mixtures_[candidate]; }

  int64_t multiply_adds = 0;  // per lane of a vector

 private:
  static constexpr int32_t kLateCheck = 24;  // terms

  // Where each item's values of one variable are in the pool, counted in floats.
  using Places = uint32_t[kItems + 1];

  static MFCD_INLINE Vector pooled(const Tile* pool, uint32_t place) {
    return *reinterpret_cast<const Vector*>(reinterpret_cast<const float*>(pool) + place);
  }

  // Takes a tile's worth of items from a set, and reads their values as rows.
  struct Gather {
    const Tile* pool;
    const Places* places;
    int64_t items[kParts];

    MFCD_INLINE Gather(const Tile* pool, const Places* places, Items& from)
        : pool(pool), places(places) {
      MFCD_UNROLL for (int i = 0; i < kParts; ++i) items[i] = pop(from);
    }

    MFCD_INLINE Tile operator[](int64_t variable) const {
      Tile row;
      MFCD_UNROLL for (int i = 0; i < kParts; ++i) {
        row.part[i] = pooled(pool, places[variable][items[i]]);
      }
      return row;
    }
  };

  MFCD_INLINE Vector& total(int64_t item) { return reinterpret_cast<Vector*>(totals_)[item]; }

  MFCD_INLINE Items within(float margin, const Tile& common) const {
    const Tile excess = common - margin;
    Items result = 0;
    for (int i = size_ - 1; i >= 0; --i) {
      const Tile deviance = totals_[i] + excess;
      MFCD_UNROLL for (int part = kParts - 1; part >= 0; --part) {
        result = 2 * result + any_less(deviance.part[part], mixtures_[i].least.part[part]);
      }
    }
    return result;
  }

  MFCD_INLINE void add_term(const Term& term, Items live, Tile& common) {
    if (term.form == Form::kLinear && !term.has_spread) return add_plain<0>(term, live, common);
    if (term.form == Form::kRelu) return add_relu<1>(term, live, common);
    add_any(term, live, common);
  }

  template <int K>
  MFCD_INLINE void add_relu(const Term& term, Items live, Tile& common) {
    if constexpr (K > kMostInRegisters) {
      add_any(term, live, common);
    } else {
      term.parent_count == K ? add_plain<K>(term, live, common)
                             : add_relu<K + 1>(term, live, common);
    }
  }

  // A term of constant variance: kRelu with K parents, or with K = 0 kLinear with any number.
  template <int K>
  __attribute__((noinline)) void add_plain(const Term& term, Items live, Tile& common) {
    const int64_t variable = term.variable;
    const float inverse_std = term.inverse_std;
    const Items set = set_[variable] & live, free = live & ~set;
    Items new_mean = 0;
    int64_t parents[1 + K];
    MFCD_UNROLL for (int i = 0; i < K; ++i) parents[i] = term.parents[i];
    for (int i = 0; i < (K ? K : term.parent_count); ++i) new_mean |= changed_[term.parents[i]];
    new_mean &= free;
    Items new_value = changed_[variable] & free & ~new_mean;
    multiply_adds += (kParts + __builtin_popcountll(new_mean)) * (term.multiply_adds + 1) +
                     2 * __builtin_popcountll(new_value);

    const auto mean_at = [&](auto rows) __attribute__((always_inline)) {
      if constexpr (K > 0) return relu_mean<K, Tile>(term, parents, rows);
      if constexpr (K == 0) return affine<Tile>(term, term.numbers, rows);
    };
    const Tile mean = mean_at(pool_);
    Tile usual = square(pool_[variable] * inverse_std - mean);
    add_usual(usual, free & ~new_mean & ~new_value, set, common);
    while (new_value) {
      const int64_t item = pop(new_value), part = item & (kParts - 1);
      const Vector residual =
          pooled(pool_, places_[variable][item]) * inverse_std - mean.part[part];
      total(item) += residual * residual - usual.part[part];
    }
    while (new_mean) {
      const Gather rows(pool_, places_, new_mean);
      const Tile fresh_mean = mean_at(rows);
      replace(rows, usual, square(rows[variable] * inverse_std - fresh_mean));
    }
  }

  __attribute__((noinline)) void add_any(const Term& term, Items live, Tile& common) {
    const Items set = set_[term.variable] & live, free = live & ~set;
    Items changed = changed_[term.variable] & free;
    for (int i = 0; i < term.parent_count; ++i) changed |= changed_[term.parents[i]] & free;
    multiply_adds += (kParts + __builtin_popcountll(changed)) * deviance_multiply_adds(term);

    Tile usual = evaluate(term, pool_);
    add_usual(usual, free & ~changed, set, common);
    while (changed) {
      const Gather rows(pool_, places_, changed);
      rows_[term.variable] = rows[term.variable];
      for (int i = 0; i < term.parent_count; ++i) rows_[term.parents[i]] = rows[term.parents[i]];
      replace(rows, usual, evaluate(term, rows_));
    }
  }

  __attribute__((noinline)) Tile evaluate(const Term& term, const Tile* rows) {
    return deviance_of(term, rows, features_);
  }

  MFCD_INLINE void replace(const Gather& rows, const Tile& usual, const Tile& fresh) {
    MFCD_UNROLL for (int i = 0; i < kParts; ++i) {
      total(rows.items[i]) += fresh.part[i] - usual.part[rows.items[i] & (kParts - 1)];
    }
  }

  // Adds a term's value under no intervention, and leaves in `usual` what changed items owe back.
  MFCD_INLINE void add_usual(Tile& usual, Items unchanged, Items set, Tile& common) {
    // Adding a larger value to all items and taking it from some would cost those their precision.
    constexpr float kLargestCommon = 256;
    Vector largest = usual.part[0];
    MFCD_UNROLL for (int i = 1; i < kParts; ++i) largest = larger(usual.part[i], largest);
    if (any_less(Vector{} + kLargestCommon, largest)) {
      while (unchanged) {
        const int64_t item = pop(unchanged);
        total(item) += usual.part[item & (kParts - 1)];
      }
      usual = 0.0f;
      return;
    }
    common += usual;
    while (set) {
      const int64_t item = pop(set);
      total(item) -= usual.part[item & (kParts - 1)];
    }
  }

  const int32_t variables_;
  Tile* const pool_;  // the outcomes under no intervention, then the vectors that differ from them
  Places* const places_;
  Items *const changed_, *const set_;  // by variable
  Tile *const rows_, *const features_;
  int32_t pooled_ = 0, size_ = 0, first_check_ = 0;
  const Experiment* experiments_[kBatch];
  Tile totals_[kBatch + 1];
  Mixture mixtures_[kBatch];
};

}  // namespace
}  // namespace mfcd::cpu
