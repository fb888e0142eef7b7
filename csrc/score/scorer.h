// Scores of families under one model, cached and shared between threads.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "graph/score.h"
#include "score/family_cache.h"
#include "score/likelihood.h"
#include "score/readings.h"
#include "score/straight.h"

namespace mfcd::sampler {

// Ramp units whose directions were fitted to one family. Any family with these parents, or more,
// may use them.
struct Network {
  int child = 0;
  Parents parents;
  Matrix units;
  double score = 0;  // of the family that it was fitted to
};

// What mechanisms may have beyond straight lines and even Gaussian noise.
struct Switches {
  bool curves = false;
  bool shapes = false;
};

// Each variable's features for score tests. They are centred and orthonormal.
struct Bends {
  Matrix straight;
  Vector squares;  // of the variable about its mean
  Matrix bent;
  std::vector<int> starts;  // (d + 1) in `bent`
};

struct ScoredFamily : Family {
  int likelihood = 0;  // the likeliest
  Matrix units;        // the contrasts, and the likeliest basis
  double charge = 0;   // what the score has beyond the evidence of a Gaussian regression on those
  // What spares the outlook some work. Either may be lacking.
  std::vector<float> removals;
  std::shared_ptr<const Mechanism> fitted;

 private:
  friend class Scorer;
  mutable std::atomic<bool> has_outlook_{false}, has_terms_{false};
  mutable Outlook outlook_;
  mutable std::unique_ptr<Terms> terms_;
};

// Every family that a Scorer hands out is one.
inline const ScoredFamily& scored(const Family& family) {
  return static_cast<const ScoredFamily&>(family);
}

class Scorer : public Score {
 public:
  Scorer(std::shared_ptr<const Data> data, Cascade cascade,
         std::shared_ptr<const Readings> readings, std::shared_ptr<const EdgePrior> prior,
         Switches switches);

  FamilyPtr family(int child, const Parents& parents) const override;
  FamilyPtr toggled(const Family& family, int parent) const override;
  const Outlook& outlook(const Family& family) const override;
  int most_parents(int child) const override { return most_parents_[child]; }
  std::vector<int> first_order(Random& random) const override;
  std::unique_ptr<Coupling> coupling() const override;
  bool tested(int variable) const override;
  std::shared_ptr<const Score> before_testing(const std::vector<int>& variables) const override;

  const Data& data() const { return *data_; }
  const Cascade& cascade() const { return cascade_; }
  const Readings& readings() const { return *readings_; }
  Switches switches() const { return switches_; }
  const Counts& counts(int child) const { return *counts_[child]; }
  const Bends& bends() const;
  const Terms& terms(const Family& family) const;

  // Whether the family's evidence is that of one group's straight Gaussian regression.
  bool is_straight(int child, const Parents& parents) const;

  // The Gaussian regression on some units, which start with the contrasts.
  Regression regression(int child, const Parents& parents, const Matrix& units) const;

  // The fit of the family's likeliest likelihood, on its likeliest basis. That is the smallest one
  // that will do, and its errors are as large as the doubt that it leaves. If `refined`, a
  // continuous child's curve therefore gets the fine grid as well.
  std::shared_ptr<Mechanism> mechanism(const Family& family, bool refined = false) const;

  // Each likelihood that applies, with its evidence.
  std::vector<std::pair<int, Fitted>> fits(int child, const Parents& parents,
                                           const std::vector<Basis>& bases,
                                           bool foretells = false) const;
  std::vector<Basis> bases(int child, const Parents& parents) const;

  // The score that a network gives the family that it was fitted to.
  double score(const Network& network) const;

  // Not to be called while other threads use the scorer.
  void add_networks(const std::vector<Network>& networks);
  const std::vector<std::vector<Network>>& networks() const { return networks_; }

 private:
  FamilyPtr find(int child, uint64_t key) const;
  void score_by_likelihoods(ScoredFamily& family) const;
  FamilyPtr evaluate(int child, Parents parents, uint64_t key) const;
  double curved_share() const;
  double network_prior(const Network& network) const;
  void charge(int child, size_t bytes) const;

  std::shared_ptr<const Data> data_;
  Cascade cascade_;
  std::shared_ptr<const Readings> readings_;
  Switches switches_;
  std::vector<int> most_parents_;
  std::vector<char> straight_;                         // per child
  std::vector<std::shared_ptr<const Counts>> counts_;  // per child, of its pooled groups
  Vector samples_;                                     // per child
  std::vector<std::vector<Network>> networks_;         // per child, best first
  mutable std::once_flag bends_once_;
  mutable Bends bends_;
  mutable std::vector<FamilyCache> caches_;  // per child
  mutable std::mutex earlier_mutex_;
  mutable std::map<std::vector<int>, std::shared_ptr<const Score>> earlier_;
};

}  // namespace mfcd::sampler
