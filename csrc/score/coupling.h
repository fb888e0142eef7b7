// The exact score of a graph when some samples were read with noise or have missing cells.
#pragma once

#include "score/reading_errors.h"
#include "score/scorer.h"

namespace mfcd::sampler {

class ReadingCoupling : public Coupling {
 public:
  explicit ReadingCoupling(const Scorer& scorer)
      : scorer_(scorer), errors_(scorer.readings(), scorer.cascade()) {}

  double reset(const Families& graph) override {
    errors_.clear();
    double total = 0;
    for (const FamilyPtr& family : graph) {
      total += scorer_.terms(*family).score + errors_.evaluate({exchange(*family, true)});
      errors_.apply({exchange(*family, true)});
    }
    return total;
  }

  double gain(const Families& graph, const Families& next) override {
    double change = errors_.evaluate(exchanges(graph, next));
    for (const FamilyPtr& family : next)
      change += scorer_.terms(*family).score - scorer_.terms(*graph[family->child]).score;
    return change;
  }

  void apply(const Families& graph, const Families& next) override {
    errors_.apply(exchanges(graph, next));
  }

  const ReadingErrors& errors() const { return errors_; }

 private:
  Exchange exchange(const Family& family, bool enters) const {
    return {family.child, &family.parents, &scorer_.terms(family), enters};
  }

  std::vector<Exchange> exchanges(const Families& graph, const Families& next) const {
    std::vector<Exchange> all;
    for (const FamilyPtr& family : next) all.push_back(exchange(*family, true));
    for (const FamilyPtr& family : next) all.push_back(exchange(*graph[family->child], false));
    return all;
  }

  const Scorer& scorer_;
  ReadingErrors errors_;
};

}  // namespace mfcd::sampler
