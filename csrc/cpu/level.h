// Builds and owns the Program of one level.
#pragma once

#include <vector>

#include "common/sparsity.h"
#include "cpu/program.h"

namespace mfcd::cpu {

class Level {
 public:
  // Call with the GIL held. Without `share`, every particle evaluates its own copy of each family.
  Level(const Layout& layout, int level, bool share, int threads);
  Level(const Level&) = delete;

  const Program& program() const { return program_; }

 private:
  void add_terms(const Layout& layout, int level, bool share);
  void add_term(const Layout& layout, const Family& family, int32_t variable);
  void add_sums();
  void add_constants();
  void add_batching();
  void add_slots();
  void add_patterns(const Layout& layout, int level, int threads);

  Program program_{};
  std::vector<Term> terms_;
  std::vector<Sum> sums_;
  std::vector<int32_t> parents_, index_, order_, operands_, operand_start_, own_start_, by_shape_;
  std::vector<int32_t> pattern_terms_;
  std::vector<float> numbers_, reading_std_, log_variance_, constant_;
  std::vector<Sparsity> sparsity_;
  std::vector<Pattern> patterns_;
};

}  // namespace mfcd::cpu
