#include "graph/chain.h"

#include <array>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "common/counters.h"
#include "graph/proposal.h"

namespace mfcd::sampler {
namespace {

constexpr int kTogglesPerVisit = 3;
constexpr int kSweepsPerRebuild = 16;  // rounding accumulates in a coupling's updates
constexpr int kMostDealtParents = 10;
constexpr float kFarBehind = 30;  // nats, where the doubt outweighs a swap's own weight
// What a guide's change in score has beyond this many nats is trusted in the first of two tests.
constexpr double kSlack = 25;
// The same for the gain that a coupling once gave the same move, and the most of it that counts.
// A move's first try is not screened and its way back is, so the slack must cover every move that
// has a chance. With less, the edges that are tried once stay too long.
constexpr double kRecalledSlack = 8, kMostRecalled = 4;

double beyond(double change, double slack) { return change - std::clamp(change, -slack, slack); }

// It samples from `scorer`. Another `guide` makes the proposals and screens them, so that only
// those with a chance are scored: that is delayed acceptance (Christen and Fox, 2005), and exact.
class Chain {
 public:
  Chain(const Score& scorer, const Score& guide, const Graph& start, uint64_t seed)
      : scorer_(scorer),
        coupling_(scorer.coupling()),
        guide_(coupling_ ? scorer : guide),
        d_(scorer.d()),
        random_{seed},
        families_(families_of(guide_, start)),
        children_(children_of(start)) {
    rebuild();
  }

  void sweep(const std::vector<Jump>& jumps, const std::atomic<bool>& stop) {
    if (coupling_ && ++sweeps_ % kSweepsPerRebuild == 0) rebuild();
    for (int v = 0; v < d_ && !stop; ++v) {
      descend(children_, v, below_);  // no change to v's parents alters this
      toggle_parents(v);
      if (random_.below(2)) swap_parent(v);
      reverse_edge(random_.below(d_), false);
      if (random_.below(2)) reverse_edge(random_.below(d_), true);
    }
    // Half are left out at random: an even jump made every sweep would only alternate.
    for (const Jump& jump : jumps) {
      if (random_.below(2)) leap(jump);
    }
  }

  Graph graph() const { return graph_of(families_); }
  double score() const { return score_; }

 private:
  void rebuild() {
    score_ = coupling_ ? coupling_->reset(families_) : 0;
    open_edges_ = 0;
    for (const FamilyPtr& family : families_) {
      if (!coupling_) score_ += exact(*family);
      open_edges_ += open_edges(*family);
    }
    score_ += scorer_.prior().density(0, open_edges_);
  }

  bool guided() const { return &guide_ != &scorer_; }

  double exact(const Family& family) const {
    return guided() ? scorer_.family(family.child, family.parents)->score : family.score;
  }

  int open_edges(const Family& family) const {
    return scorer_.prior().open_edges(family.child, family.parents);
  }

  // Adds or removes single parents, favouring the changes that look best.
  void toggle_parents(int v) {
    weigh_toggles(*families_[v], proposal_);
    for (int count = 0; count < kTogglesPerVisit; ++count) {
      const int u = proposal_.draw(random_);
      if (u < 0 || !may_toggle(*families_[v], u)) continue;
      const Family& next = *(next_ = {guide_.toggled(*families_[v], u)})[0];
      const double needed = std::log(random_.uniform() * proposal_.chance(u));
      const double change = gain(next_);
      if (change <= needed) continue;  // whatever the way back's chance; this spares an outlook
      weigh_toggles(next, way_back_);
      if (!may_toggle(next, u) || change + std::log(way_back_.chance(u)) <= needed) continue;
      accept(next_, change);
      std::swap(proposal_, way_back_);
    }
  }

  bool may_toggle(const Family& family, int u) const {
    return !below_[u] && guide_.may_toggle(family, u);
  }

  void weigh_toggles(const Family& family, Proposal& proposal) const {
    const Outlook& outlook = guide_.outlook(family);
    const auto favour = [&](int u, float gain) {
      if (gain > Outlook::kListed) proposal.favour(u, gain < 0 ? std::exp(gain) : 1);
    };
    proposal.clear();
    for (size_t p = 0; p < family.parents.size(); ++p) {
      // An outlook knows nothing of a coupling, which may find a strong parent needless.
      const int u = family.parents[p];
      favour(u, coupling_ && !guide_.required(family.child, u)
                    ? 0
                    : outlook.removals[p] + outlook.slack);
    }
    if (int(family.parents.size()) >= guide_.most_parents(family.child)) return;
    for (const auto& [u, gain] : outlook.additions) {
      if (!below_[u]) favour(u, gain);
    }
  }

  // Replaces a parent by one that does the same job.
  void swap_parent(int v) {
    const FamilyPtr old = families_[v];
    if (old->parents.empty()) return;
    const int out = old->parents[random_.below(old->parents.size())];
    if (guide_.required(v, out)) return;
    const FamilyPtr without = guide_.toggled(*old, out);
    const auto& additions = guide_.outlook(*without).additions;
    float top = -INFINITY;
    for (const auto& [u, gain] : additions) top = gain > top && !below_[u] ? gain : top;
    proposal_.clear();
    for (const auto& [u, gain] : additions) {
      if (gain > top - kFarBehind && !below_[u]) proposal_.favour(u, std::exp((gain - top) / 2));
    }
    const int in = proposal_.draw(random_);
    if (in < 0 || old->has(in) || below_[in] || guide_.forbidden(v, in)) return;
    propose(next_ = {guide_.toggled(*without, in)},
            std::log(proposal_.chance(out) / proposal_.chance(in)));
  }

  // Turns round an edge into `head`, and with `redeal` shares out the two ends' other parents anew.
  void reverse_edge(int head, bool redeal) {
    const FamilyPtr old_head = families_[head];
    if (old_head->parents.empty()) return;
    const int tail = old_head->parents[random_.below(old_head->parents.size())];
    const FamilyPtr old_tail = families_[tail];
    if (guide_.required(head, tail) || guide_.forbidden(tail, head)) return;
    const auto closes_cycle = [&] {
      if (old_head->parents.size() == 1 || children_[tail].size() == 1) return false;
      descend(children_, tail, below_);
      return std::any_of(old_head->parents.begin(), old_head->parents.end(),
                         [&](int parent) { return parent != tail && below_[parent]; });
    };
    const bool dear = redeal || coupling_ || guided();  // if not, the score is the quicker test
    if (dear && closes_cycle()) return;

    Pair next;
    double log_ratio = 0;
    if (redeal) {
      pool_.clear();
      std::set_union(old_head->parents.begin(), old_head->parents.end(), old_tail->parents.begin(),
                     old_tail->parents.end(), std::back_inserter(pool_));
      pool_.erase(std::find(pool_.begin(), pool_.end(), tail));
      if (pool_.empty() || pool_.size() > kMostDealtParents) return;
      random_.shuffle(turns_ = pool_);
      log_ratio -= deal(head, tail, next);
    } else {
      next = {guide_.toggled(*old_head, tail), guide_.toggled(*old_tail, head)};
    }
    log_ratio += std::log(double(old_head->parents.size()) / double(next[1]->parents.size()));
    const double needed = std::log(random_.uniform()) - log_ratio;
    const double change = gain(next_ = {next[0], next[1]});
    if (change <= needed || (!dear && closes_cycle())) return;  // whatever the way back's chance
    Pair old{old_tail, old_head};
    if (!redeal || change + deal(tail, head, old) > needed) accept(next_, change);
  }

  using Pair = std::array<FamilyPtr, 2>;  // the cause's family, then the effect's

  // Gives each variable of the pool in turn to the cause, the effect or both, starting from both
  // having all. Returns the log probability of the outcome, which is drawn if `result` is empty and
  // otherwise taken to be `result`.
  double deal(int cause, int effect, Pair& result) {
    const auto with_all = [&](int child) {
      dealt_.clear();
      std::copy_if(pool_.begin(), pool_.end(), std::back_inserter(dealt_),
                   [&](int u) { return !guide_.forbidden(child, u); });
      if (child == effect)
        dealt_.insert(std::lower_bound(dealt_.begin(), dealt_.end(), cause), cause);
      return guide_.family(child, dealt_);
    };
    Pair pair{with_all(cause), with_all(effect)};
    double probability = 1;
    for (const int u : turns_) {
      if (!pair[0]->has(u) || !pair[1]->has(u)) continue;
      Pair without{guide_.toggled(*pair[0], u), guide_.toggled(*pair[1], u)};
      for (int side = 0; side < 2; ++side) {
        const double change =
            std::clamp(without[side]->score - pair[side]->score, coupling_ ? -3.0 : -12.0, 5.0);
        odds_[side] = guide_.required(pair[side]->child, u) ? 0 : std::exp(change);
      }
      const double total = odds_[0] + odds_[1] + odds_[2];
      const int choice = !result[0]           ? random_.choose(odds_, total)
                         : !result[0]->has(u) ? 0
                         : !result[1]->has(u) ? 1
                                              : 2;
      probability *= odds_[choice] / total;
      if (choice < 2) pair[choice] = std::move(without[choice]);
    }
    result = std::move(pair);
    return std::log(probability);
  }

  // Crosses to another mode, if the graph stands at one end of the jump.
  void leap(const Jump& jump) {
    const auto present = [&](const auto& edge) { return families_[edge.first]->has(edge.second); };
    const auto holds = [&](const auto& with, const auto& without) {
      return std::all_of(with.begin(), with.end(), present) &&
             std::none_of(without.begin(), without.end(), present);
    };
    if (!holds(jump.one, jump.other) && !holds(jump.other, jump.one)) return;
    std::map<int, Parents> changed;
    for (const auto* edges : {&jump.one, &jump.other}) {
      for (const auto& [child, parent] : *edges) {
        Parents& parents = changed.try_emplace(child, families_[child]->parents).first->second;
        parents = toggle(parents, parent);
      }
    }
    Families next;
    for (const auto& [child, parents] : changed) next.push_back(guide_.family(child, parents));
    const double change = gain(next);
    if (next.empty() || change <= std::log(random_.uniform())) return;
    if (stays_acyclic(next)) accept(next, change);
  }

  bool stays_acyclic(const Families& next) {
    for (const FamilyPtr& family : next) rewire(*families_[family->child], *family);
    const bool acyclic = std::all_of(next.begin(), next.end(), [&](const FamilyPtr& family) {
      descend(children_, family->child, below_);
      return std::none_of(family->parents.begin(), family->parents.end(),
                          [&](int parent) { return below_[parent]; });
    });
    for (const FamilyPtr& family : next) rewire(*family, *families_[family->child]);
    return acyclic;
  }

  void rewire(const Family& from, const Family& to) {
    for (const int u : from.parents)
      children_[u].erase(std::find(children_[u].begin(), children_[u].end(), from.child));
    for (const int u : to.parents) children_[u].push_back(to.child);
  }

  void propose(const Families& next, double log_ratio) {
    const double change = gain(next);
    if (change + log_ratio > std::log(random_.uniform())) accept(next, change);
  }

  // The change in log posterior if `next` replaced their children's families, less what the first
  // test has used up. It is −∞ if that test fails.
  double gain(const Families& next) {
    double change = 0;
    int edges = open_edges_;
    for (const FamilyPtr& family : next) {
      const Family& old = *families_[family->child];
      const size_t most = std::max<size_t>(guide_.most_parents(family->child), old.parents.size());
      if (family->parents.size() > most) return -INFINITY;
      change += family->score - old.score;
      edges += open_edges(*family) - open_edges(old);
    }
    if (coupling_) change = coupled_gain(next);
    if (guided()) {
      if (!passes(beyond(change, kSlack))) return -INFINITY;
      change = -screened_;
      for (const FamilyPtr& family : next)
        change += exact(*family) - exact(*families_[family->child]);
    }
    return change + scorer_.prior().density(open_edges_, edges);
  }

  // A coupling's gain takes a pass over the rows, and depends little on the rest of the graph. So
  // the first one found for a move screens its repeats, and with the sign changed, its way back.
  double coupled_gain(const Families& next) {
    uint64_t from = 0, to = 0;
    for (const FamilyPtr& family : next)
      from += scramble(families_[family->child]->key), to += scramble(family->key);
    const double sign = from < to ? 1 : -1;
    const auto [recalled, is_new] = recalled_.try_emplace(scramble(from) ^ scramble(to), 0.0);
    const double clear = beyond(sign * recalled->second, kRecalledSlack);
    if (!passes(std::clamp(clear, -kMostRecalled, kMostRecalled))) return -INFINITY;
    const double change = coupling_->gain(families_, next);
    if (is_new) recalled->second = sign * change;
    return change - screened_;
  }

  // The first of the two tests.
  bool passes(double change) {
    screened_ = change;
    return change >= 0 || change >= std::log(random_.uniform());
  }

  void accept(const Families& next, double change) {
    if (coupling_) coupling_->apply(families_, next);
    for (const FamilyPtr& family : next) {
      const int v = family->child;
      open_edges_ += open_edges(*family) - open_edges(*families_[v]);
      rewire(*families_[v], *family);
      families_[v] = family;
    }
    score_ += change + screened_;
  }

  const Score& scorer_;
  const std::unique_ptr<Coupling> coupling_;
  const Score& guide_;
  const int d_;
  Random random_;
  Families families_;  // the guide's
  Graph children_;     // in no order
  int open_edges_ = 0;
  double score_ = 0;
  double screened_ = 0;  // of the last gain
  int sweeps_ = 0;
  std::unordered_map<uint64_t, double> recalled_;  // by move

  // Scratch
  std::vector<char> below_;
  Proposal proposal_{d_}, way_back_{d_};
  Families next_;
  Parents pool_, turns_, dealt_;
  std::vector<double> odds_{0, 0, 1};  // the cause drops a parent, the effect does, both keep it
};

}  // namespace

Draws run_chain(const Score& scorer, const Score& guide, const Graph& start,
                const std::vector<Jump>& jumps, Schedule schedule, uint64_t seed,
                const std::atomic<bool>& stop) {
  Chain chain(scorer, guide, start, seed);
  Draws draws;
  counters::Steps steps(schedule.warmup + int64_t(schedule.draws) * schedule.spacing);
  const auto run = [&](int sweeps) {
    for (; sweeps > 0 && !stop; --sweeps, steps.advance()) chain.sweep(jumps, stop);
  };
  run(schedule.warmup);
  for (int draw = 0; draw < schedule.draws && !stop; ++draw) {
    run(schedule.spacing);
    draws.graphs.push_back(chain.graph());
    draws.scores.push_back(chain.score());
  }
  return draws;
}

std::vector<Jump> jumps_among(const std::vector<Mode>& modes) {
  std::set<Jump> distinct;
  for (const Mode& mode : modes) {
    distinct.insert(mode.jumps.begin(), mode.jumps.end());
    for (const Mode& other : modes) {
      const Jump whole = difference(mode.graph, other.graph);
      distinct.insert(whole);
      for (const Jump& part : connected_parts(whole, int(mode.graph.size()))) distinct.insert(part);
    }
  }
  return {distinct.begin(), distinct.end()};
}

double log_posterior(const Score& scorer, const Graph& graph) {
  return Chain(scorer, scorer, graph, 0).score();
}

Graph thin(const Score& scorer, Graph graph, const std::vector<int>& children, Random random) {
  for (const int child : children) {
    FamilyPtr family = scorer.family(child, graph[child]);
    for (int pass = 0; pass < 3; ++pass) {
      for (const int parent : graph[child]) {
        if (scorer.required(child, parent)) continue;
        FamilyPtr next = scorer.toggled(*family, parent);
        const double prior = (next->has(parent) ? 1 : -1) * scorer.prior().log_odds(child, parent);
        if (random.uniform() * (1 + std::exp(family->score - next->score + prior)) < 1)
          family = next;
      }
    }
    graph[child] = family->parents;
  }
  return graph;
}

}  // namespace mfcd::sampler
