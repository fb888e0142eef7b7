// The law of one particle's residuals under reading noise, for several experiments at once.
// `Experiment.linearise` in mfcd/kernels/reference.py has the mathematics.
#pragma once

#include "cpu/simd/outcomes.h"

namespace mfcd::cpu {
namespace {

// A lane for each experiment: they share the particle's sparsity, and so all the indexing.
using Lanes = Pack<2, Doubles, double>;
constexpr int kLanes = Lanes::kCount * Lanes::kPerPart;

class Lineariser {
 public:
  Lineariser(const Program& program, int32_t particle, const float* probes, Workspace& workspace)
      : program_(program),
        particle_(particle),
        d_(program.variables),
        pattern_(program.patterns[particle]),
        targets_(d_, workspace),
        structural_(block_of(take<Tile>(workspace, d_), 0)),
        reading_(block_of(take<Tile>(workspace, d_), 0)),
        x_(block_of(take<Tile>(workspace, d_), 0)),
        y_(block_of(take<Tile>(workspace, d_), 0)),
        untouched_(take<Block>(workspace, d_)),
        features_(take<Block>(workspace, program.widest)),
        slopes_(take<float>(workspace, program.widest)),
        first_edge_(take<int32_t>(workspace, d_)),
        jacobian_(take<Lanes>(workspace, program.most_edges)),
        variance_(take<Lanes>(workspace, d_)),
        center_(take<Lanes>(workspace, d_)),
        error_variance_(take<Lanes>(workspace, d_)),
        inverse_(take<Lanes>(workspace, d_)),
        by_variable_(take<Lanes>(workspace, d_)),
        by_row_(take<Lanes>(workspace, d_)),
        factor_(take<Lanes>(workspace, program.largest_factor)) {
    for (int32_t variable = 0, edges = 0; variable < d_; ++variable) {
      __builtin_memcpy(structural_[variable].part, probes + variable * kProbes, sizeof(Block));
      __builtin_memcpy(reading_[variable].part, probes + (d_ + variable) * kProbes, sizeof(Block));
      first_edge_[variable] = edges;
      edges += term_of(variable).parent_count;
      const double std = program.reading_std[variable];
      error_variance_[variable] =
          __builtin_isinf(std) ? kUnmeasuredStd * kUnmeasuredStd : std * std;
      by_variable_[variable] = by_row_[variable] = 0.0;
    }
  }

  void run(const Experiment* experiments, int count) {
    // Every lane starts as no intervention, and an experiment then changes its descendants.
    probe(kAllVariables, [](Lanes& to, double value) { to = value; });
    for (int32_t variable = 0; variable < d_; ++variable) untouched_[variable] = x_[variable];
    for (int lane = 0; lane < count; ++lane) intervene(experiments[lane], lane);
    factorise();
    for (int lane = 0; lane < count; ++lane) write(experiments[lane], lane);
  }

 private:
  const Term& term_of(int32_t variable) const {
    return program_.terms[program_.index[int64_t{particle_} * d_ + variable]];
  }

  void put(int32_t variable, const Block& value) {
    x_[variable] = value;
    y_[variable] = reading_of(value, program_.reading_std[variable], reading_[variable]);
  }

  template <class Assign>
  VariableSet probe(VariableSet sources, Assign assign) {
    const auto visit = [&](const Term& term, const Block& value, const Moments<Block>& moments) {
      put(term.variable, value);
      float variance = term.has_spread ? average(moments.variance) : 1, center = 0;
      const float* slopes = term.numbers + 1;
      if (term.form != Form::kLinear) {
        average_slopes(term, y_, features_, slopes_);
        slopes = slopes_;
        Block remainder = mean_of<Block>(term, y_) - moments.mean;
        for (int i = 0; i < term.parent_count; ++i) {
          remainder -= (y_[term.parents[i]] - x_[term.parents[i]]) * slopes[i];
        }
        center = -average(remainder);
        variance += average((remainder + center) * (remainder + center));
      }
      const double scale = term.noise_std;
      assign(variance_[term.variable], variance * scale * scale);
      assign(center_[term.variable], center * scale);
      for (int i = 0; i < term.parent_count; ++i) {
        assign(jacobian_[first_edge_[term.variable] + i], slopes[i] * scale);
      }
    };
    return descend(program_, particle_, targets_, sources, x_, structural_, features_, visit);
  }

  void intervene(const Experiment& experiment, int lane) {
    targets_.assign(experiment);
    targets_.for_each([&](int32_t variable, float value) {
      x_[variable] = y_[variable] = value;
      variance_[variable].lane(lane) = 1;
      center_[variable].lane(lane) = error_variance_[variable].lane(lane) = 0;
      for (int i = 0; i < term_of(variable).parent_count; ++i) {
        jacobian_[first_edge_[variable] + i].lane(lane) = 0;
      }
    });
    const VariableSet changed =
        probe(targets_.all(), [lane](Lanes& to, double value) { to.lane(lane) = value; });
    for (int32_t variable = 0; variable < d_; ++variable) {
      if (overlap(only(variable), changed)) put(variable, untouched_[variable]);
    }
  }

  // A term's row of I - J, times `by_variable_`.
  MFCD_INLINE Lanes mix(const Term& term) const {
    const Lanes* slopes = jacobian_ + first_edge_[term.variable];
    Lanes sum = by_variable_[term.variable];
    for (int i = 0; i < term.parent_count; ++i) sum -= slopes[i] * by_variable_[term.parents[i]];
    return sum;
  }

  // Cholesky's method, a row at a time. The two dense vectors are zero between rows.
  void factorise() {
    const int32_t *start = pattern_.start, *columns = pattern_.columns;
    for (int32_t row = 0; row < d_; ++row) {
      const Term& term = program_.terms[pattern_.term[row]];
      const Lanes* slopes = jacobian_ + first_edge_[term.variable];
      by_variable_[term.variable] = error_variance_[term.variable];
      for (int i = 0; i < term.parent_count; ++i) {
        by_variable_[term.parents[i]] -= slopes[i] * error_variance_[term.parents[i]];
      }
      Lanes pivot = variance_[term.variable] + mix(term);
      for (int32_t entry = start[row]; entry < start[row + 1]; ++entry) {
        const int32_t column = columns[entry];
        Lanes value = mix(program_.terms[pattern_.term[column]]);
        for (int32_t other = start[column]; other < start[column + 1]; ++other) {
          value -= factor_[other] * by_row_[columns[other]];
        }
        factor_[entry] = by_row_[column] = value = value * inverse_[column];
        pivot -= value * value;
      }
      for (int lane = 0; lane < kLanes; ++lane) {
        // No pivot is below the row's own variance, but for rounding.
        const double floor = variance_[term.variable].lane(lane), value = pivot.lane(lane);
        inverse_[row].lane(lane) = 1 / __builtin_sqrt(value > floor ? value : floor);
      }
      for (int32_t entry = start[row]; entry < start[row + 1]; ++entry)
        by_row_[columns[entry]] = 0.0;
      for (int i = 0; i < term.parent_count; ++i) by_variable_[term.parents[i]] = 0.0;
      by_variable_[term.variable] = 0.0;
    }
  }

  // white[row] = scale · residual + shift + Σ number · white[column]
  void write(const Experiment& experiment, int lane) const {
    constexpr double kNegligible = 1e-20;  // and subnormal numbers are slow
    float* numbers = experiment.factors + pattern_.offset;
    double product = 1, log_product = 0;
    for (int32_t row = 0; row < d_; ++row) {
      const Term& term = program_.terms[pattern_.term[row]];
      const double inverse = inverse_[row].lane(lane);
      *numbers++ = term.noise_std * inverse;
      *numbers++ = -center_[term.variable].lane(lane) * inverse;
      for (int32_t entry = pattern_.start[row]; entry < pattern_.start[row + 1]; ++entry) {
        const double number = -factor_[entry].lane(lane) * inverse;
        *numbers++ = __builtin_fabs(number) < kNegligible ? 0 : number;
      }
      product *= inverse;
      if (product > 1e100 || product < 1e-100 || row == d_ - 1) {
        log_product += __builtin_log(product);
        product = 1;
      }
    }
    experiment.log_determinant[particle_] = -2 * log_product;
  }

  const Program& program_;
  const int32_t particle_, d_;
  const Pattern& pattern_;
  Targets targets_;
  const BlockRows structural_, reading_, x_, y_;
  Block *const untouched_, *const features_;
  float* const slopes_;
  int32_t* const first_edge_;
  Lanes *const jacobian_, *const variance_, *const center_, *const error_variance_;
  Lanes *const inverse_, *const by_variable_, *const by_row_, *const factor_;
};

}  // namespace
}  // namespace mfcd::cpu
