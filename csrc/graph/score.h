// All that searches and chains know of a model: the scores of families, a family being a variable
// with a set of parents.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "common/random.h"
#include "graph/outlook.h"
#include "graph/prior.h"

namespace mfcd::sampler {

struct Family {
  int child = 0;
  Parents parents;
  uint64_t key = 0;  // names the child and the parents
  double score = 0;  // log evidence, plus the family's share of the log prior

  bool has(int parent) const { return std::binary_search(parents.begin(), parents.end(), parent); }
};

using FamilyPtr = std::shared_ptr<const Family>;
using Families = std::vector<FamilyPtr>;

// The exact score of a graph whose families are not independent. It follows one graph as it
// changes.
class Coupling {
 public:
  virtual ~Coupling() = default;
  // Starts from a graph, and returns what takes the place of the sum of its families' scores.
  virtual double reset(const Families& graph) = 0;
  // The change in that if `next` replaced their children's families in `graph`.
  virtual double gain(const Families& graph, const Families& next) = 0;
  virtual void apply(const Families& graph, const Families& next) = 0;
};

// Threads may share one.
class Score {
 public:
  explicit Score(std::shared_ptr<const EdgePrior> prior) : prior_(std::move(prior)) {}
  virtual ~Score() = default;

  virtual FamilyPtr family(int child, const Parents& parents) const = 0;
  virtual FamilyPtr toggled(const Family& family, int parent) const = 0;
  virtual const Outlook& outlook(const Family& family) const = 0;
  virtual int most_parents(int child) const = 0;

  // An order of the variables from which to start a search.
  virtual std::vector<int> first_order(Random& random) const = 0;

  // Null if a graph's evidence is the sum of its families'.
  virtual std::unique_ptr<Coupling> coupling() const = 0;

  // Whether some sample intervened on the variable, and the score of the samples that intervened on
  // none of `variables`.
  virtual bool tested(int variable) const = 0;
  virtual std::shared_ptr<const Score> before_testing(const std::vector<int>& variables) const = 0;

  const EdgePrior& prior() const { return *prior_; }
  int d() const { return prior_->d(); }
  bool required(int child, int parent) const { return prior_->required(child, parent); }
  bool forbidden(int child, int parent) const { return prior_->forbidden(child, parent); }

  // Whether knowledge and the number of samples allow adding or removing `parent`.
  bool may_toggle(const Family& family, int parent) const {
    if (!std::isfinite(prior_->log_odds(family.child, parent))) return false;
    return int(family.parents.size()) < most_parents(family.child) || family.has(parent);
  }

 protected:
  std::shared_ptr<const EdgePrior> prior_;
};

}  // namespace mfcd::sampler
