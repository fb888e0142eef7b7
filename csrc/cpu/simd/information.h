// The nested Monte Carlo estimate on one tile of outcomes: simulate, evaluate and log-sum-exp.
#pragma once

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
        margin_(2 * (kNegligibleNats + __builtin_logf(particles_))),
        outcomes_(any, widest, estimate.draws, tile, workspace),
        deviances_(any.variables, slots, widest, workspace),
        given_(take<Tile>(workspace, particles_)),
        survivors_(take<Tile>(workspace, particles_)) {}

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
          outcomes_.rerun(candidates[i]);
          deviances_.begin(candidates[i], outcomes_);
          Tile* const running = repeats == 1 ? nullptr : totals + (i - first) * particles_;
          const Tile* const before = repeat == 0 ? given_ : running;
          if (repeat + 1 < repeats) {
            add(program, before, running);
          } else {
            shares[i] = share(program.reading_std ? finish<true>(before) : finish<false>(before));
          }
        }
      }
    }
    return deviances_.multiply_adds * kTile;
  }

 private:
  // -2 log Σ weight · likelihood = least - 2 log sum
  struct Mixture {
    Tile least, sum;
  };

  void add_given() {
    for (int32_t q = 0; q < particles_; ++q) given_[q] = estimate_.prior_deviance[q];
    for (int32_t slot = 0; slot < estimate_.given_count; ++slot) {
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

  // Adds the last outcome. Returns the number of survivors, the first of which are the whole groups
  // that drew this tile: they go first because they set the limit for the rest.
  template <bool kNoisy>
  __attribute__((noinline)) int32_t finish(const Tile* before) {
    const int32_t first = group_of(0) * estimate_.group_size;
    const int32_t own = (group_of(kTile - 1) + 1) * estimate_.group_size - first;
    Tile limit = __builtin_inff();
    int32_t count = 0;
    for (int32_t i = 0, q = first; i < particles_; ++i, q = q + 1 < particles_ ? q + 1 : 0) {
      if (i == own) limit = least(survivors_, own) + margin_;
      Tile total = before[q];
      const bool survives = deviances_.add<kNoisy>(q, total, limit);
      if (survives || i < own) survivors_[count++] = total;
    }
    return count;
  }

  static Tile least(const Tile* deviances, int32_t count) {
    Tile result = deviances[0];
    for (int32_t i = 1; i < count; ++i) result = min(deviances[i], result);
    return result;
  }

  static Mixture mixture(const Tile* deviances, int32_t count) {
    if (count == 1) return {deviances[0], 1.0f};
    const Tile shift = least(deviances, count);
    Tile sum = 0.0f;
    for (int32_t i = 0; i < count; ++i) sum += each<exponential>((shift - deviances[i]) * 0.5f);
    return {shift, sum};
  }

  double share(int32_t survivors) const {
    const int32_t size = estimate_.group_size;
    const Mixture all = mixture(survivors_, survivors);
    Mixture own = all;
    Tile log_weight = 0.0f;
    const Tile* members = survivors_;
    for (int32_t group = group_of(0); group <= group_of(kTile - 1); ++group, members += size) {
      const int first = outcomes_.first_lane(group * size);
      const Mixture part = mixture(members, size);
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
  const float margin_;
  Outcomes outcomes_;
  Deviances deviances_;
  Tile *const given_, *const survivors_;  // total deviances, the prior's included
};

}  // namespace
}  // namespace mfcd::cpu
