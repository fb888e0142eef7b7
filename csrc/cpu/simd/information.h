// The nested Monte Carlo estimate on one tile of outcomes: simulate, evaluate and log-sum-exp.
#pragma once

#include "cpu/simd/batch.h"
#include "cpu/simd/deviance.h"

namespace mfcd::cpu {
namespace {

// A particle is dropped from a tile once all such particles together could add at most e⁻¹⁷ to any
// lane's mean likelihood, which is below float32's resolution.
constexpr float kNegligibleNats = 17;
// With several outcomes per experiment, this many tiles of running totals are held at once.
constexpr int64_t kMostTotals = 1 << 13;

class TileEstimate {
 public:
  TileEstimate(const Estimate& estimate, const Program& any, int32_t slots, int32_t widest,
               int64_t tile, Workspace& workspace)
      : estimate_(estimate),
        workspace_(workspace),
        particles_(any.particles),
        first_sum_(tile * particles_ * kTile),
        margin_(2 * (kNegligibleNats + __builtin_logf(particles_))),
        outcomes_(any, widest, estimate.draws, tile, workspace),
        deviances_(any.variables, slots, widest, workspace),
        batch_(any.variables, widest, workspace),
        first_drawer_(group_of(0) * estimate.group_size),
        drawers_((group_of(kTile - 1) + 1) * estimate.group_size - first_drawer_),
        given_(take<Tile>(workspace, particles_)),
        survivors_(take<Tile>(workspace, particles_)),
        drawn_(take<Tile>(workspace, int64_t{kBatch} * drawers_)) {}

  void sum_given() {
    add_given();
    __builtin_memcpy(estimate_.sums.deviances + first_sum_, given_, particles_ * sizeof(Tile));
  }

  int64_t run(const Experiment* candidates, int64_t count, double* shares) {
    add_given();
    const int32_t repeats = estimate_.repeats;
    const int64_t together = repeats == 1 ? count : clamp(kMostTotals / particles_, 1, count);
    Tile* const totals = take<Tile>(workspace_, repeats == 1 ? 0 : together * particles_);
    for (int64_t first = 0; first < count; first += together) {
      for (int32_t repeat = 0; repeat < repeats; ++repeat) {
        outcomes_.draw(noise_stream(estimate_.given_count, repeat));
        for (int64_t i = first; i < clamp(first + together, 0, count); ++i) {
          if (stopping(workspace_)) return 0;
          const Program& program = *candidates[i].program;
          if (i == first || &program != candidates[i - 1].program) {
            outcomes_.observe(program);
            deviances_.forget(program);
          }
          if (program.by_shape && repeats == 1) {
            i += run_batch(candidates + i, count - i, shares + i) - 1;
            continue;
          }
          outcomes_.rerun(candidates[i]);
          deviances_.begin(candidates[i], outcomes_);
          Tile* const running = repeats == 1 ? nullptr : totals + (i - first) * particles_;
          const Tile* const before = repeat == 0 ? given_ : running;
          if (repeat + 1 < repeats) {
            add(program, before, running);
          } else {
            const int32_t kept = program.reading_std ? finish<true>(before) : finish<false>(before);
            shares[i] = share(mixture_of(survivors_, kept), survivors_);
          }
        }
      }
    }
    return deviances_.multiply_adds * kTile + batch_.multiply_adds * kWidth;
  }

 private:
  // Scores the leading candidates of one level, as many as a batch holds, and returns how many.
  int run_batch(const Experiment* candidates, int64_t count, double* shares) {
    batch_.clear(outcomes_);
    int size = 0;
    for (; size < clamp(count, 0, kBatch) && candidates[size].program == candidates->program;
         ++size) {
      outcomes_.rerun(candidates[size]);
      batch_.push(candidates[size], outcomes_);
    }
    for (int32_t i = 0; i < particles_ && !stopping(workspace_); ++i) {
      batch_.add(in_turn(i), given_[in_turn(i)], i < drawers_ ? __builtin_inff() : margin_);
      for (int c = 0; c < size && i < drawers_; ++c) drawn_[c * drawers_ + i] = batch_.deviance(c);
    }
    for (int c = 0; c < size; ++c) shares[c] = share(batch_.mixture(c), drawn_ + c * drawers_);
    return size;
  }

  void add_given() {
    const GivenSums& sums = estimate_.sums;
    if (sums.count) {
      __builtin_memcpy(static_cast<void*>(given_), sums.deviances + first_sum_,
                       particles_ * sizeof(Tile));
    } else {
      for (int32_t q = 0; q < particles_; ++q) given_[q] = estimate_.prior_deviance[q];
    }
    for (int32_t slot = sums.count; slot < estimate_.given_count; ++slot) {
      const Experiment& experiment = estimate_.given[slot];
      for (int32_t repeat = 0; repeat < estimate_.repeats && !stopping(workspace_); ++repeat) {
        outcomes_.draw(noise_stream(slot, repeat));
        outcomes_.run(experiment);
        deviances_.begin(experiment, outcomes_);
        add(*experiment.program, given_, given_);
      }
    }
  }

  void add(const Program& program, const Tile* before, Tile* after) {
    program.reading_std ? add<true>(before, after) : add<false>(before, after);
  }

  template <bool kNoisy>
  __attribute__((noinline)) void add(const Tile* before, Tile* after) {
    const Tile no_limit = __builtin_inff();
    for (int32_t q = 0; q < particles_; ++q) {
      Tile total = before[q];
      deviances_.add<kNoisy>(q, total, no_limit);
      after[q] = total;
    }
  }

  int32_t group_of(int lane) const { return outcomes_.owner(lane) / estimate_.group_size; }

  int32_t in_turn(int32_t i) const {
    return first_drawer_ + i - (i < particles_ - first_drawer_ ? 0 : particles_);
  }

  // Adds the last outcome. Returns the number of survivors, of which the drawers are the first.
  template <bool kNoisy>
  __attribute__((noinline)) int32_t finish(const Tile* before) {
    Tile limit = __builtin_inff();
    int32_t count = 0;
    for (int32_t i = 0; i < particles_; ++i) {
      if (i == drawers_) limit = least_of(survivors_, drawers_) + margin_;
      const int32_t q = in_turn(i);
      Tile total = before[q];
      const bool survives = deviances_.add<kNoisy>(q, total, limit);
      if (survives || i < drawers_) survivors_[count++] = total;
    }
    return count;
  }

  // `members` are the deviances of the particles that drew this tile.
  double share(const Mixture& all, const Tile* members) const {
    const int32_t size = estimate_.group_size;
    Mixture own = all;
    Tile log_weight = 0.0f;
    for (int32_t group = group_of(0); group <= group_of(kTile - 1); ++group, members += size) {
      const int first = outcomes_.first_lane(group * size);
      const Mixture part = mixture_of(members, size);
      own.least = splice(first, kTile, part.least, own.least);
      own.sum = splice(first, kTile, part.sum, own.sum);
      log_weight = splice(first, kTile, Tile(estimate_.log_group_weight[group]), log_weight);
    }
    const Tile gain =
        (all.least - own.least) * 0.5f + each<logarithm>(own.sum / all.sum) - log_weight;
    double total = 0;
    for (int lane = 0; lane < kTile && outcomes_.is_real(lane); ++lane) {
      total += estimate_.weights[outcomes_.owner(lane)] * gain.lane(lane);
    }
    return total / estimate_.draws.samples;
  }

  const Estimate& estimate_;
  Workspace& workspace_;
  const int32_t particles_;
  const int64_t first_sum_;
  const float margin_;
  Outcomes outcomes_;
  Deviances deviances_;
  Batch batch_;
  // The whole groups that drew this tile. They go first, because they set the limit for the rest.
  const int32_t first_drawer_, drawers_;
  Tile *const given_, *const survivors_, *const drawn_;  // total deviances, the prior's included
};

}  // namespace
}  // namespace mfcd::cpu
