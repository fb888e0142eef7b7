// Simulating experiments. All candidates share their noise, so an intervention changes only its
// descendants, and everything else is copied from the outcome under no intervention.
#pragma once

#include "common/philox.h"
#include "cpu/simd/mechanisms.h"

namespace mfcd::cpu {
namespace {

constexpr VariableSet kAllVariables{~uint64_t{0}, ~uint64_t{0}};

// The variables that an experiment sets.
class Targets {
 public:
  Targets(int32_t variables, Workspace& workspace) : is_set_(take<bool>(workspace, variables)) {
    fill(is_set_, variables, false);
  }

  void assign(const Experiment& experiment) {
    for_each([&](int32_t variable, float) { is_set_[variable] = false; });
    experiment_ = experiment;
    all_ = {};
    for_each([&](int32_t variable, float) {
      is_set_[variable] = true;
      all_ = all_ | only(variable);
    });
  }

  template <class Visit>
  MFCD_INLINE void for_each(Visit visit) const {
    for (int32_t i = 0; i < experiment_.width; ++i) {
      if (experiment_.targets[i] >= 0) visit(experiment_.targets[i], experiment_.values[i]);
    }
  }

  bool has(int32_t variable) const { return is_set_[variable]; }
  VariableSet all() const { return all_; }

 private:
  Experiment experiment_{};
  bool* is_set_;
  VariableSet all_{};
};

// Draws one particle's free variables that depend on those in `changed`, parents first, and hands
// each to visit(term, value, moments), which must store the value. Returns all that changed.
template <class Visit>
MFCD_INLINE VariableSet descend(const Program& program, int64_t particle, const Targets& targets,
                                VariableSet changed, BlockRows x, BlockRows noise, Block* features,
                                Visit visit) {
  const int32_t* order = program.order + particle * program.variables;
  for (int32_t i = 0; i < program.variables; ++i) {
    const Term& term = program.terms[order[i]];
    if (!overlap(term.reads, changed) || targets.has(term.variable)) continue;
    changed = changed | only(term.variable);
    const Moments<Block> moments = term.has_spread ? uncertain_moments(term, x, features)
                                                   : Moments<Block>{mean_of<Block>(term, x), 1.0f};
    Block deviation = noise[term.variable];
    if (term.has_spread) deviation = deviation * each<root>(moments.variance);
    visit(term, (moments.mean + deviation) * term.noise_std, moments);
  }
  return changed;
}

template <class P>
MFCD_INLINE P reading_of(const P& x, float reading_std, const P& noise) {
  return __builtin_isinf(reading_std) ? P(0.0f) : x + noise * reading_std;
}

// One tile of outcomes. Lanes beyond the last outcome count as more samples of the last particle.
class Outcomes {
 public:
  Outcomes(const Program& any, int32_t widest, Draws draws, int64_t tile, Workspace& workspace)
      : targets(any.variables, workspace),
        variables_(any.variables),
        last_particle_(any.particles - 1),
        draws_(draws),
        first_(tile * kTile),
        structural_(take<Tile>(workspace, variables_)),
        reading_(take<Tile>(workspace, variables_)),
        untouched_(take<Tile>(workspace, variables_)),
        x_(take<Tile>(workspace, variables_)),
        y_(take<Tile>(workspace, variables_)),
        features_(take<Block>(workspace, widest)) {
    for (int lane = 0; lane < kTile; ++lane) {
      owner_[lane] = clamp((first_ + lane) / draws.samples, 0, last_particle_);
      sample_[lane] = first_ + lane - int64_t{owner_[lane]} * draws.samples;
    }
    fill(x_, variables_, Tile(0.0f));  // other particles' lanes are read before they are drawn
  }

  int32_t owner(int lane) const { return owner_[lane]; }
  bool is_real(int lane) const { return sample_[lane] < uint32_t(draws_.samples); }
  int first_lane(int64_t particle) const {
    return particle > last_particle_ ? kTile : clamp(particle * draws_.samples - first_, 0, kTile);
  }

  void draw(uint32_t stream) {
    for (int32_t variable = 0; variable < variables_; ++variable) {
      Tile first, second;
      for (int lane = 0; lane < kTile; ++lane) {
        const Uniforms uniforms =
            draw_uniforms(draws_.seed, stream, owner_[lane], sample_[lane], variable);
        first.lane(lane) = uniforms.first;
        second.lane(lane) = uniforms.second;
      }
      const Tile radius = each<root>(each<logarithm>(first) * -2.0f);
      Tile cosine, sine;
      for (int i = 0; i < Tile::kCount; ++i) {
        cosine_and_sine(second.part[i], cosine.part[i], sine.part[i]);
      }
      structural_[variable] = radius * cosine;
      reading_[variable] = radius * sine;
    }
  }

  // Simulates every variable.
  void run(const Experiment& experiment) {
    targets.assign(experiment);
    propagate(*experiment.program, kAllVariables);
  }

  // Simulates a level under no intervention, for `rerun` to start from.
  void observe(const Program& program) {
    run({&program, 0, nullptr, nullptr, nullptr, nullptr});
    copy(x_, variables_, untouched_);
    changed = {};
  }

  // Simulates what the experiment changes.
  void rerun(const Experiment& experiment) {
    for (int32_t variable = 0; variable < variables_; ++variable) {
      if (overlap(only(variable), changed)) x_[variable] = untouched_[variable];
    }
    targets.assign(experiment);
    propagate(*experiment.program, targets.all());
  }

  const Tile* noise() const { return structural_; }
  const Tile* values() const { return x_; }
  const Tile* untouched() const { return untouched_; }

  const Tile* readings(const float* reading_std) {
    for (int32_t variable = 0; variable < variables_; ++variable) {
      y_[variable] = reading_of(x_[variable], reading_std[variable], reading_[variable]);
    }
    targets.for_each([&](int32_t variable, float value) { y_[variable] = value; });
    return y_;
  }

  Targets targets;
  VariableSet changed{};  // by the last experiment, in any lane

 private:
  void propagate(const Program& program, VariableSet sources) {
    targets.for_each([&](int32_t variable, float value) { x_[variable] = value; });
    changed = sources;
    for (int block = 0; block < kBlocksPerTile; ++block) {
      const int start = block * kProbes;
      const BlockRows x = block_of(x_, block), noise = block_of(structural_, block);
      for (int32_t particle = owner_[start]; particle <= owner_[start + kProbes - 1]; ++particle) {
        const int first = first_lane(particle) - start, last = first_lane(particle + 1) - start;
        const auto store = [&](const Term& term, const Block& value, const Moments<Block>&) {
          x[term.variable] = splice(first, last, value, x[term.variable]);
        };
        changed =
            changed | descend(program, particle, targets, sources, x, noise, features_, store);
      }
    }
  }

  const int32_t variables_, last_particle_;
  const Draws draws_;
  const int64_t first_;
  Tile *const structural_, *const reading_, *const untouched_, *const x_, *const y_;
  Block* const features_;
  int32_t owner_[kTile];
  uint32_t sample_[kTile];
};

}  // namespace
}  // namespace mfcd::cpu
