// Compiled once for each instruction set, which MFCD_INSTRUCTIONS names.
#include "cpu/simd/information.h"
#include "cpu/simd/linearise.h"

namespace mfcd::cpu {
namespace {

void log_likelihood(const Program& program, const float* x, const bool* intervened, int64_t n,
                    int64_t first, float* result, Workspace& workspace) {
  constexpr float kLogTwoPi = 1.83787706641f;
  const int64_t d = program.variables, lanes = clamp(n - first, 0, kTile);
  Tile* rows = take<Tile>(workspace, d);
  Tile* is_free = take<Tile>(workspace, d);
  Tile* shared = take<Tile>(workspace, program.shared_terms);
  Tile* features = take<Tile>(workspace, program.widest);
  for (int64_t lane = 0; lane < kTile; ++lane) {
    const int64_t row = (first + clamp(lane, 0, lanes - 1)) * d;
    for (int64_t variable = 0; variable < d; ++variable) {
      rows[variable].lane(lane) = x[row + variable];
      is_free[variable].lane(lane) = !intervened[row + variable];
    }
  }
  const auto evaluate = [&](const Term& term) {
    const Tile deviance = deviance_of(term, rows, features) + (kLogTwoPi + term.log_variance);
    return where_positive(is_free[term.variable], deviance);
  };
  for (int32_t i = 0; i < program.shared_terms; ++i) shared[i] = evaluate(program.terms[i]);
  for (int64_t particle = 0; particle < program.particles && !stopping(workspace); ++particle) {
    Tile total = 0.0f;
    for (int64_t variable = 0; variable < d && program.shared_terms; ++variable) {
      const int32_t term = program.index[particle * d + variable];
      if (term < program.shared_terms) total += shared[term];
    }
    for (int32_t i = program.own_start[particle]; i < program.own_start[particle + 1]; ++i) {
      total += evaluate(program.terms[i]);
    }
    total = total * -0.5f;
    __builtin_memcpy(result + particle * n + first, total.part, lanes * sizeof(float));
  }
}

void simulate(const Experiment& experiment, Draws draws, int64_t tile, float* result,
              Workspace& workspace) {
  const Program& program = *experiment.program;
  Outcomes outcomes(program, program.widest, draws, tile, workspace);
  outcomes.draw(noise_stream(0, 0));
  outcomes.run(experiment);
  result += tile * kTile * program.variables;
  for (int lane = 0; lane < kTile && outcomes.is_real(lane); ++lane) {
    for (int32_t variable = 0; variable < program.variables; ++variable) {
      *result++ = outcomes.values()[variable].lane(lane);
    }
  }
}

void linearise(const Experiment* experiments, int32_t count, int32_t particle, const float* probes,
               Workspace& workspace) {
  Lineariser(*experiments->program, particle, probes, workspace).run(experiments, count);
}

TileEstimate tile_estimate(const Estimate& estimate, const Experiment* candidates, int64_t count,
                           int64_t tile, Workspace& workspace) {
  int32_t slots = 0, widest = 0;
  for (int64_t i = -estimate.given_count; i < count; ++i) {
    const Program& program = *(i < 0 ? estimate.given[~i] : candidates[i]).program;
    if (program.slots > slots) slots = program.slots;
    if (program.widest > widest) widest = program.widest;
  }
  return TileEstimate(estimate, *candidates->program, slots, widest, tile, workspace);
}

void sum_given(const Estimate& estimate, int64_t tile, Workspace& workspace) {
  tile_estimate(estimate, estimate.given, 0, tile, workspace).sum_given();
}

int64_t information(const Estimate& estimate, const Experiment* candidates, int64_t count,
                    int64_t tile, double* shares, Workspace& workspace) {
  return tile_estimate(estimate, candidates, count, tile, workspace).run(candidates, count, shares);
}

int64_t multiply_add(int64_t rounds) {
  constexpr int kChains = 12;  // enough to fill two pipes of latency 6, in 16 registers
  volatile float opaque = 0.5f;
  const float half = opaque;
  Pack<kChains> sums;
  for (Vector& chain : sums.part) chain = opaque - Vector{};
  for (int64_t round = 0; round < rounds; ++round) sums = sums * half + half;
  opaque = average(sums);
  return rounds * kChains * kWidth;
}

}  // namespace

#define MFCD_QUOTE(name) #name
#define MFCD_NAME(name) MFCD_QUOTE(name)
const Kernels MFCD_INSTRUCTIONS{MFCD_NAME(MFCD_INSTRUCTIONS),
                                kTile,
                                kLanes,
                                log_likelihood,
                                simulate,
                                linearise,
                                sum_given,
                                information,
                                multiply_add};

}  // namespace mfcd::cpu
