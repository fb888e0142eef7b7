// Every particle's deviance on one tile of outcomes. A term that reads nothing which the experiment
// changed keeps the value that it has under no intervention.
#pragma once

#include "cpu/simd/outcomes.h"

namespace mfcd::cpu {
namespace {

class Deviances {
 public:
  Deviances(int32_t variables, int32_t slots, int32_t widest, Workspace& workspace)
      : kept_(take<Tile>(workspace, slots)),
        fresh_(take<Tile>(workspace, slots)),
        value_(take<const Tile*>(workspace, slots)),
        is_kept_(take<bool>(workspace, slots)),
        features_(take<Tile>(workspace, widest)),
        white_(take<Tile>(workspace, variables)) {}

  // Call whenever the outcomes under no intervention change.
  void forget(const Program& program) { fill(is_kept_, program.slots, false); }

  // Fills the slots that particles share: residuals under reading noise, and otherwise deviances.
  void begin(const Experiment& experiment, Outcomes& outcomes) {
    experiment_ = &experiment;
    targets_ = &outcomes.targets;
    changed_ = outcomes.changed;
    const Program& program = *experiment.program;
    rows_ = program.reading_std ? outcomes.readings(program.reading_std) : outcomes.values();
    Tile* fresh = fresh_;
    const auto place = [&](int32_t slot, VariableSet reads) -> Tile* {
      const bool differs = overlap(reads, changed_);
      Tile* const value = differs ? fresh++ : kept_ + slot;
      value_[slot] = value;
      const bool known = !differs && is_kept_[slot];
      is_kept_[slot] |= !differs;
      return known ? nullptr : value;
    };
    for (int32_t slot = 0; slot < program.shared_terms; ++slot) {
      const Term& term = program.terms[slot];
      if (term.slot < 0) continue;
      if (Tile* value = place(slot, term.reads)) {
        *value = program.reading_std ? compute<true>(term) : compute<false>(term);
      }
    }
    for (int32_t i = 0; i < program.sum_count; ++i) {
      const Sum& sum = program.sums[i];
      if (Tile* value = place(program.shared_terms + i, sum.reads)) {
        *value = *value_[sum.left] + *value_[sum.right];
      }
    }
  }

  // Adds a particle's deviance to `total`. Deviances only grow, so it gives up and returns false
  // once no lane is below `limit`.
  template <bool kNoisy>
  MFCD_INLINE bool add(int32_t particle, Tile& total, const Tile& limit) {
    return kNoisy ? add_whitened(particle, total, limit) : add_exact(particle, total, limit);
  }

  int64_t multiply_adds = 0;  // per lane

 private:
  template <bool kNoisy>
  MFCD_INLINE Tile compute(const Term& term) {
    if (targets_->has(term.variable)) return 0.0f;
    multiply_adds += kNoisy ? term.multiply_adds : deviance_multiply_adds(term);
    return kNoisy ? residual_of(term, rows_) : deviance_of(term, rows_, features_);
  }

  template <bool kNoisy>
  MFCD_INLINE Tile own_term(const Term& term) {
    const bool keep = !overlap(term.reads, changed_) && term.slot >= 0;
    if (keep && is_kept_[term.slot]) return kept_[term.slot];
    const Tile value = compute<kNoisy>(term);
    if (keep) {
      kept_[term.slot] = value;
      is_kept_[term.slot] = true;
    }
    return value;
  }

  MFCD_INLINE bool add_exact(int32_t particle, Tile& total, const Tile& limit) {
    const Program& program = *experiment_->program;
    total += constant_of(*experiment_, particle);
    const int32_t* last_operand = program.operands + program.operand_start[particle + 1];
    for (auto* slot = program.operands + program.operand_start[particle]; slot < last_operand;) {
      total += *value_[*slot++];
    }
    const Term* last_term = program.terms + program.own_start[particle + 1];
    for (const Term* term = program.terms + program.own_start[particle];; ++term) {
      if (!any_less(total, limit)) return false;
      if (term == last_term) return true;
      total += own_term<false>(*term);
    }
  }

  MFCD_INLINE bool add_whitened(int32_t particle, Tile& total, const Tile& limit) {
    const Program& program = *experiment_->program;
    const Pattern& pattern = program.patterns[particle];
    const float* numbers = experiment_->factors + pattern.offset;
    const int32_t* column = pattern.columns;
    Tile* const white = white_;
    total += float(experiment_->log_determinant[particle] - experiment_->log_determinant[0]);
    int32_t row = 0;
    for (; row < program.variables && any_less(total, limit); ++row) {
      const int32_t term = pattern.term[row];
      Tile value =
          term < program.shared_terms ? *value_[term] : own_term<true>(program.terms[term]);
      value = value * numbers[0] + numbers[1];
      numbers += 2;
      for (const int32_t* last = pattern.columns + pattern.start[row + 1]; column < last;) {
        value += white[*column++] * *numbers++;
      }
      white[row] = value;
      total += value * value;
    }
    multiply_adds += 2 * row + pattern.start[row];
    return row == program.variables;
  }

  Tile *const kept_, *const fresh_;
  const Tile** const value_;  // where each shared slot now is
  bool* const is_kept_;
  Tile *const features_, *const white_;
  const Experiment* experiment_ = nullptr;
  const Targets* targets_ = nullptr;
  const Tile* rows_ = nullptr;
  VariableSet changed_{};
};

}  // namespace
}  // namespace mfcd::cpu
