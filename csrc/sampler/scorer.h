// Scores of families (a variable with a parent set), cached and shared between threads.
#pragma once

#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_map>

#include "sampler/readings.h"
#include "sampler/regression.h"

namespace mfcd::sampler {

// Ramp units whose directions were fitted to one family. Any family with these parents, or more,
// may use them.
struct Network {
  int child = 0;
  Parents parents;
  Matrix units;
  double score = 0;  // of the family that it was fitted to
};

// Estimates of what changing one parent would do, to guide the search and the proposals.
struct Outlook {
  std::vector<float> gain;  // per variable: the change in score from adding or removing it
  std::vector<float> hint;  // per variable: χ² for an effect on the residuals' size; may be empty
};

struct Family {
  int child = 0;
  Parents parents;
  uint64_t key = 0;
  Matrix units;       // the basis with the best evidence; empty if that is linear
  double charge = 0;  // the log prior of the edges and of the basis, and the noise's shape
  double score = 0;   // evidence plus charge, taking every sample's residuals as independent

  bool has(int parent) const { return std::binary_search(parents.begin(), parents.end(), parent); }

 private:
  friend class Scorer;
  mutable std::once_flag outlook_once_, terms_once_;
  mutable Outlook outlook_;
  mutable Terms terms_;
};

using FamilyPtr = std::shared_ptr<const Family>;

class Scorer {
 public:
  // `log_odds` is (child, parent): −∞ forbids an edge and +∞ requires it.
  Scorer(std::shared_ptr<const Data> data, Cascade cascade, Readings readings, Matrix log_odds,
         bool nonlinear);

  int d() const { return data_->d(); }
  const Data& data() const { return *data_; }
  const Cascade& cascade() const { return cascade_; }
  const Readings& readings() const { return readings_; }
  bool nonlinear() const { return nonlinear_; }
  double log_odds(int child, int parent) const { return log_odds_[child][parent]; }
  bool required(int child, int parent) const { return log_odds(child, parent) == INFINITY; }
  bool forbidden(int child, int parent) const { return log_odds(child, parent) == -INFINITY; }
  int most_parents(int child) const { return most_parents_[child]; }

  // Whether knowledge and the number of samples allow adding or removing `parent`.
  bool may_toggle(const Family& family, int parent) const;

  FamilyPtr family(int child, const Parents& parents) const;
  FamilyPtr toggled(const Family& family, int parent) const;
  const Outlook& outlook(const Family& family) const;
  const Terms& terms(const Family& family) const;

  // The regression behind a family's score.
  Regression regression(const Family& family) const;

  // The score that a network gives the family that it was fitted to.
  double score(const Network& network) const;

  // Not to be called while other threads use the scorer.
  void add_networks(const std::vector<Network>& networks);
  const std::vector<std::vector<Network>>& networks() const { return networks_; }

 private:
  struct Shard {
    std::mutex mutex;
    std::unordered_map<uint64_t, FamilyPtr> families;
    size_t bytes = 0;
  };
  static constexpr size_t kShards = 64;

  Shard& shard(uint64_t key) const { return shards_[key >> 58]; }
  FamilyPtr find(uint64_t key) const;
  FamilyPtr evaluate(int child, Parents parents, uint64_t key) const;
  // The Gaussian evidence, and what the noise's shape adds to it.
  std::pair<double, double> evidence(int child, const Parents& parents, const Matrix& units) const;
  double edge_prior(int child, const Parents& parents) const;
  double network_prior(const Network& network) const;
  void account(uint64_t key, size_t bytes) const;

  std::shared_ptr<const Data> data_;
  Cascade cascade_;
  Readings readings_;
  Matrix log_odds_;
  bool nonlinear_;
  Matrix bends_;  // each variable's curved features, for the outlook
  std::vector<int> most_parents_;
  Vector samples_;                              // per child
  std::vector<std::vector<Network>> networks_;  // per child, best first
  mutable std::array<Shard, kShards> shards_;
};

// `parents` with one added or removed.
Parents toggle(Parents parents, int parent);

// Units over `from`, rewritten over `to`: a new parent gets weight zero, a lost one drops out.
Matrix transfer(const Matrix& units, const Parents& from, const Parents& to);

}  // namespace mfcd::sampler
