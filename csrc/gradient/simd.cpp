// The information of batches on one tile of outcomes, with its gradient. Compiled once for each
// instruction set, which MFCD_INSTRUCTIONS names.
//
// An outcome's own particle drew it, and the others are its rivals. With D the deviances and s the
// particles' shares of the mixture, the outcome's gain changes by Σ_rivals s_q (dD_q − dD_own) / 2.
// Each rival's derivatives are found with its deviance and added to a running sum, so nothing is
// kept per particle. That sum is then pulled back through the own particle's mechanisms.
#include "cpu/simd/outcomes.h"
#include "gradient/job.h"
#include "gradient/terms.h"

namespace mfcd::cpu {
namespace {

using gradient::cancels;
using gradient::Job;
using gradient::Shares;

// Rivals are dropped that together add at most e⁻¹⁷ of the mixture, below float32's resolution.
constexpr float kNegligibleNats = 17;
// Likelihoods are relative to a shift, which moves only when a deviance is this far below it.
constexpr float kMostBelowShift = 30;

// e to a power of either sign.
Vector growth(Vector power) {
  const Vector decay = exponential(smaller(power, -power));
  return choose(power > 0.0f, 1.0f / decay, decay);
}

class BatchTile {
 public:
  BatchTile(const Job& job, int64_t tile, Workspace& workspace)
      : job_(job),
        program_(*job.program),
        workspace_(workspace),
        variables_(program_.variables),
        experiments_(job.experiments),
        size_(variables_ * experiments_),
        margin_(2 * (kNegligibleNats + __builtin_logf(program_.particles))),
        outcomes_(program_, 0, job.draws, tile, workspace),
        noise_(tiles(true)),
        rival_{job.experiments, tiles(true), take<float>(workspace, size_),
               tiles(job.differentiate), tiles(job.differentiate)},
        by_x_(tiles(job.differentiate)),
        by_mask_(tiles(job.differentiate)),
        constants_(take<float>(workspace, program_.particles)) {
    for (int32_t b = 0; b < experiments_ && !stopping(workspace); ++b) {
      outcomes_.draw(noise_stream(b, 0));
      for (int64_t j = 0; j < variables_; ++j) noise_[j * experiments_ + b] = outcomes_.noise()[j];
    }
    for (int lane = 0; lane < kTile; ++lane) {
      const int32_t owner = outcomes_.owner(lane);
      weight_.lane(lane) = outcomes_.is_real(lane) * job.weights[owner] / job.draws.samples;
      own_prior_.lane(lane) = job.prior_deviance[owner];
    }
  }

  // The tile's share of a candidate's information.
  double information(int64_t candidate) {
    mask_ = job_.mask + candidate * size_, values_ = job_.values + candidate * size_;
    find_constants();
    simulate();
    mix();
    const Tile gain = (shift_ - own_ + own_prior_) * 0.5f - each<logarithm>(total());
    double share = 0;
    for (int lane = 0; lane < kTile && outcomes_.is_real(lane); ++lane) {
      share += double{weight_.lane(lane)} * gain.lane(lane);
    }
    return share;
  }

  // Its shares (B, d) of the gradients of the last `information`.
  void differentiate(float* by_mask, float* by_values) {
    const Tile scale = weight_ / total();
    for (int64_t i = 0; i < size_; ++i) {
      by_x_[i] = by_x_[i] * scale;
      by_mask_[i] = by_mask_[i] * (scale * -0.5f);
    }
    if (any_less(Tile(0.0f), rivals_)) pull_back_own(rivals_ * scale);
    for (int64_t b = 0; b < experiments_; ++b) {
      for (int64_t j = 0; j < variables_; ++j) {
        const int64_t at = b * variables_ + j;
        by_mask[at] = average(by_mask_[j * experiments_ + b]) * kTile;
        by_values[at] = average(by_x_[j * experiments_ + b]) * kTile * mask_[at];
      }
    }
  }

 private:
  Tile* tiles(bool needed) {
    Tile* result = take<Tile>(workspace_, needed * size_);
    fill(result, needed * size_, Tile(0.0f));
    return result;
  }

  Tile total() const { return rivals_ + each<growth>((shift_ - own_) * 0.5f); }

  float log_variance(const Term& term, int64_t particle) const {
    return program_.log_variance[term.variable * int64_t{program_.particles} + particle];
  }

  // The part of each particle's deviance that does not depend on the outcome.
  void find_constants() {
    const int64_t count = program_.particles;
    copy(job_.prior_deviance, count, constants_);
    for (int64_t j = 0; j < variables_; ++j) {
      float free = 0;
      for (int64_t b = 0; b < experiments_; ++b) {
        free += rival_.free[j * experiments_ + b] = 1 - mask_[b * variables_ + j];
      }
      const float* logs = program_.log_variance + j * count;
      for (int64_t q = 0; q < count; ++q) constants_[q] += free * logs[q];
    }
  }

  // Calls visit(particle, block, first, last) for each run of a block's lanes that one particle
  // drew.
  template <class Visit>
  MFCD_INLINE void for_owners(Visit visit) const {
    for (int block = 0, start = 0; block < kBlocksPerTile; ++block, start += kProbes) {
      for (int32_t p = outcomes_.owner(start); p <= outcomes_.owner(start + kProbes - 1); ++p) {
        visit(p, block, outcomes_.first_lane(p) - start, outcomes_.first_lane(p + 1) - start);
      }
    }
  }

  Rows<Block> blocks(Tile* tiles, int64_t b, int block) const {
    return {tiles, experiments_, b * kBlocksPerTile + block};
  }

  // Draws the outcomes, and finds their deviances under their own particles.
  __attribute__((noinline)) void simulate() {
    for_owners([&](int64_t particle, int block, int first, int last) {
      Block deviance = constants_[particle];
      for (int64_t i = 0; i < variables_; ++i) {
        const int32_t number = program_.order[particle * variables_ + i];
        const Term& term = program_.terms[number];
        const int64_t j = term.variable;
        for (int64_t b = 0; b < experiments_; ++b) {
          const Rows<Block> x = blocks(rival_.x, b, block);
          const float mask = mask_[b * variables_ + j], free = 1 - mask;
          const Block mean = mean_of<Block>(term, x);
          const Block drawn = (mean + blocks(noise_, b, block)[j]) * term.noise_std;
          const Block value = drawn * free + mask * values_[b * variables_ + j];
          x[j] = splice(first, last, value, x[j]);
          const Block residual = value * term.inverse_std - mean;
          if (!cancels(program_, number)) deviance += residual * free * residual;
        }
      }
      Block& own = reinterpret_cast<Block*>(&own_)[block];
      own = splice(first, last, deviance, own);
    });
  }

  // Sums the rivals' likelihoods, and their derivatives weighed by them.
  void mix() {
    least_ = shift_ = own_;
    rivals_ = 0.0f;
    fill(by_x_, job_.differentiate * size_, Tile(0.0f));
    fill(by_mask_, job_.differentiate * size_, Tile(0.0f));
    bool survived = true;
    for (int32_t q = 0; q < program_.particles && !stopping(workspace_); ++q) {
      Tile deviance;
      // After a rival that was dropped, the next must earn its derivatives.
      if (!job_.differentiate || !survived) survived = evaluate<false>(q, deviance);
      if (job_.differentiate && survived) {
        survived = evaluate<true>(q, deviance);
        if (!survived) fill(rival_.slopes, size_, Tile(0.0f));
      }
      if (survived) include(deviance);
    }
  }

  // False once the rival is negligible in every lane, since a deviance only grows.
  template <bool kDifferentiate>
  __attribute__((noinline)) bool evaluate(int32_t q, Tile& deviance) const {
    const Tile limit = least_ + margin_;
    deviance = splice(outcomes_.first_lane(q), outcomes_.first_lane(q + 1), Tile(__builtin_inff()),
                      Tile(constants_[q]));
    const int32_t* terms = job_.varied + int64_t{q} * job_.varied_count;
    for (int32_t i = 0; any_less(deviance, limit); ++i) {
      if (i == job_.varied_count) return true;
      const Term& term = program_.terms[terms[i]];
      rival_.add<kDifferentiate>(term, log_variance(term, q), deviance);
    }
    return false;
  }

  __attribute__((noinline)) void include(const Tile& deviance) {
    const int64_t size = job_.differentiate * size_;
    least_ = min(deviance, least_);
    if (any_less(least_, shift_ - kMostBelowShift)) {
      const Tile factor = relative(shift_, least_);
      shift_ = least_;
      rivals_ = rivals_ * factor;
      for (int64_t i = 0; i < size; ++i) {
        by_x_[i] = by_x_[i] * factor;
        by_mask_[i] = by_mask_[i] * factor;
      }
    }
    const Tile likelihood = relative(deviance, shift_);
    rivals_ += likelihood;
    Tile *const by_x = by_x_, *const by_mask = by_mask_;
    Tile *const slopes = rival_.slopes, *const unmasked = rival_.unmasked;
    for (int64_t i = 0; i < size; ++i) {
      by_x[i] += slopes[i] * likelihood;
      slopes[i] = 0.0f;
      by_mask[i] += unmasked[i] * likelihood;
    }
  }

  // The likelihood of a deviance over that of a shift, and zero where that is negligible.
  MFCD_INLINE Tile relative(const Tile& deviance, const Tile& shift) const {
    const Tile excess = deviance - shift;
    return where_positive(margin_ - excess, each<growth>(excess * -0.5f));
  }

  // Adds the derivatives of the own deviance, and follows each variable back to its parents.
  __attribute__((noinline)) void pull_back_own(const Tile& rivals_share) {
    for_owners([&](int64_t particle, int block, int first, int last) {
      const Block zero = 0.0f;
      const Block share =
          splice(first, last, reinterpret_cast<const Block*>(&rivals_share)[block], zero);
      for (int64_t i = variables_ - 1; i >= 0; --i) {
        const int32_t number = program_.order[particle * variables_ + i];
        const Term& term = program_.terms[number];
        const int64_t j = term.variable;
        for (int64_t b = 0; b < experiments_; ++b) {
          const Rows<Block> x = blocks(rival_.x, b, block), by_x = blocks(by_x_, b, block);
          const float free = rival_.free[j * experiments_ + b];
          const Block mean = mean_of<Block>(term, x);
          const Block residual = x[j] * term.inverse_std - mean;
          const Block counted = cancels(program_, number) ? zero : share,
                      pull = residual * free * counted;
          by_x[j] -= pull * term.inverse_std;
          const Block here = splice(first, last, by_x[j], zero);
          const Block drawn = (mean + blocks(noise_, b, block)[j]) * term.noise_std;
          blocks(by_mask_, b, block)[j] +=
              here * (values_[b * variables_ + j] - drawn) +
              (counted * residual * residual + counted * log_variance(term, particle)) * 0.5f;
          pull_back(term, x, pull + here * (free * term.noise_std), by_x);
        }
      }
    });
  }

  const Job& job_;
  const Program& program_;
  Workspace& workspace_;
  const int64_t variables_;
  const int32_t experiments_;
  const int64_t size_;  // d · B
  const float margin_;
  Outcomes outcomes_;
  Tile* const noise_;  // (d, B)
  const Evaluation rival_;
  Tile *const by_x_, *const by_mask_;  // (d, B) derivatives
  float* const constants_;             // (P)
  const float *mask_, *values_;        // (B, d)
  Tile weight_, own_prior_;
  Tile own_ = 0.0f, least_, shift_;  // deviances
  Tile rivals_;                      // their summed likelihood, relative to the shift
};

Shares run(const Job& job, int64_t first, int64_t count, int64_t tile, Workspace& workspace) {
  const int64_t size = int64_t{job.differentiate} * job.experiments * job.program->variables;
  const Shares shares{take<double>(workspace, count), take<float>(workspace, count * size),
                      take<float>(workspace, count * size)};
  BatchTile batch(job, tile, workspace);
  for (int64_t i = 0; i < count && !stopping(workspace); ++i) {
    shares.information[i] = batch.information(first + i);
    if (job.differentiate) batch.differentiate(shares.mask + i * size, shares.values + i * size);
  }
  return shares;
}

}  // namespace
}  // namespace mfcd::cpu

#define MFCD_QUOTE(name) #name
#define MFCD_NAME(name) MFCD_QUOTE(name)
const mfcd::gradient::Kernel mfcd::gradient::MFCD_INSTRUCTIONS{MFCD_NAME(MFCD_INSTRUCTIONS),
                                                               cpu::kTile, cpu::run};
