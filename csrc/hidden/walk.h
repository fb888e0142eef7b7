// Searching and sampling graphs that have hidden causes.
//
// A graph here lists each variable's parents, among which hidden causes are numbered from d. Its
// score is the log prior plus the largest log likelihood, less ½ log n for each parameter.
#pragma once

#include <atomic>
#include <map>

#include "hidden/lines.h"

namespace mfcd::sampler {

using Scored = std::pair<Graph, double>;

class Walk {
 public:
  Walk(const Conditions& data, const EdgePrior& prior, const Graph& start, uint64_t seed,
       const std::atomic<bool>& stop);

  Graph graph() const;
  double score() const { return lines_.log_likelihood() + log_prior(); }
  const Lines& lines() const { return lines_; }

  // The best graph that was tried and given up with a new hidden cause, for each set of its
  // children.
  const std::map<Parents, Scored>& runners_up() const { return runners_up_; }

  // From now on, the steps below start only from these variables. At first that is all of them.
  void focus_on(const std::vector<int>& variables);

  // Greedy changes of one family at a time, until none helps.
  void climb_all();

  // Turns each joined pair into something else and climbs from there. A loss of `temperature` nats
  // is accepted with probability 1/e. New hidden causes arise only if `births`, and edges are
  // turned round only if `turns`.
  void kick_all(double temperature, bool births, bool turns = true);

  // Kicks until that gains no more.
  void settle(bool births);

  // Adds causes in place of a random share of the edges. They, and the earlier broad ones, act on
  // all variables while the edges climb back and get some `passes` of kicks. Returns whether any
  // then keeps more than two children.
  bool add_factors(int count, double dropped, int passes);

  // Gibbs steps for every possible parent, and Metropolis steps that turn edges round. The hidden
  // causes stay the same ones.
  void sweep();

  // Moves the parameters from their maximum to a draw from their posterior.
  void draw_parameters();

 private:
  int size(int cause) const { return int(lines_.children()[cause].size()); }
  bool has(int v, int parent) const;
  bool open(int v, int parent) const;
  std::vector<int> shuffled_focus();
  int free_slot() const;
  int open_edges() const;
  double log_prior() const;
  double density(int edges) const;
  double cost(int v, int slopes) const { return cost_[v][std::clamp(slopes, 0, cost_.cols - 1)]; }
  Vector gains(int v, bool additions = true);

  void set(int v, const Parents& parents);
  void relax(const std::vector<int>& variables, int rounds);
  void with_partners(std::vector<int>& variables) const;
  bool toggles(int v, int parent, double bar);
  bool climb(int v, const std::vector<int>& held = {}, bool additions = true);
  Parents pooled(int v, Parents own, const Parents& others);
  bool point(int cause, int effect, std::vector<int>& moved);
  void kick(int u, int v, bool births, double bar);
  void confound(int u, int v, double bar);
  void rotate(int a, int b, double bar);
  void drop(int cause, double bar);
  void judge(Lines::Mark mark, double needed, int born = -1);
  void reverse(int v);

  const EdgePrior* prior_;
  const std::atomic<bool>* stop_;
  int d_;
  Lines lines_;
  std::vector<char> exposed_;    // per variable: whether it may have causes at all
  mutable Vector density_{0.0};  // by the number of open edges
  Vector cause_prior_;           // by the number of children
  Matrix cost_;                  // (d, slopes)
  std::vector<char> focused_;    // per variable
  std::vector<int> pinned_;      // hidden causes that keep their children for now
  std::map<Parents, Scored> runners_up_;
  Random random_;
  std::vector<char> below_;  // scratch
};

}  // namespace mfcd::sampler
