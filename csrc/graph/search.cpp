#include "graph/search.h"

#include <deque>
#include <map>

#include "common/counters.h"
#include "common/random.h"
#include "graph/climb.h"

namespace mfcd::sampler {
namespace {

constexpr double kTie = 1e-6;
constexpr double kNearlyAsGood = 9;  // nats; such a mode has about 1e-4 of the best one's mass
constexpr double kWander = 2;        // mean loss in nats that is accepted after a kick
constexpr int kJumpsPerVariable = 8;
// A variable is not carried further through the order once that has cost a few extra edges: one
// more than the mean family has, within these bounds.
constexpr int kFewestExtraEdges = 3, kMostExtraEdges = 6;
constexpr double kProgress = 1;  // nats; a kick that gains less does not prolong the search
constexpr int kLongest = 6;      // times the patience

// What a family makes of a variable.
enum Bond : uint8_t { kNone, kPromising, kParent };

struct Ordering {
  std::vector<int> order, place;
  std::vector<FamilyPtr> families;
  double score = 0;
};

class Search {
 public:
  Search(const Score& scorer, const Graph& start, uint64_t seed, const std::atomic<bool>& stop)
      : scorer_(scorer),
        d_(scorer.d()),
        random_{seed},
        stop_(stop),
        queued_(d_),
        bonds_(size_t(d_) * d_),
        own_bonds_(d_) {
    Graph graph = start;
    graph.resize(d_);
    for (int child = 0; child < d_ && start.empty(); ++child) {
      for (int parent = 0; parent < d_; ++parent) {
        if (scorer.required(child, parent)) graph[child].push_back(parent);
      }
    }
    now_.order = topological_order(
        graph, start.empty() ? scorer.first_order(random_) : random_.permutation(d_));
    now_.place.resize(d_);
    for (int p = 0; p < d_; ++p) now_.place[now_.order[p]] = p;
    for (int v = 0; v < d_ && !stop_; ++v) {
      const auto earlier = [&](int u) { return now_.place[u] < now_.place[v]; };
      now_.families.push_back(climb(scorer, scorer.family(v, graph[v]), earlier));
      now_.score += now_.families.back()->score;
      mark(*now_.families.back(), true, &bonds_[v], d_);
    }
  }

  Mode run(int patience) {
    if (stop_) return {};
    counters::Steps steps(int64_t(kLongest) * patience);
    settle_all(patience > 0);
    Ordering best = now_;
    std::map<Jump, double> jumps;  // with the score of the worse end
    for (int64_t kick = 0, end = patience; kick < end && !stop_; ++kick, steps.advance()) {
      const Ordering before = now_;
      disturb();
      settle();
      const double worse = std::min(now_.score, before.score);
      if (worse > best.score - kNearlyAsGood && std::abs(now_.score - before.score) > kTie) {
        const Jump whole = difference(before.families, now_.families);
        for (Jump& part : connected_parts(whole, d_)) jumps[std::move(part)] = worse;
      }
      if (now_.score > best.score + kProgress)
        end = std::min(kick + 1 + patience, int64_t(kLongest) * patience);
      if (now_.score > best.score + kTie) best = now_;
      if (now_.score < best.score + kWander * std::log(random_.uniform())) restore(before);
    }
    restore(best);
    if (patience > 0) settle_all(true);

    std::vector<std::pair<double, const Jump*>> ranked;
    for (const auto& [jump, score] : jumps) ranked.emplace_back(score, &jump);
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](auto& a, auto& b) { return a.first > b.first; });
    ranked.resize(std::min<size_t>(ranked.size(), kJumpsPerVariable * d_));
    Mode mode{graph_of(now_.families), now_.score, {}};
    for (const auto& [_, jump] : ranked) mode.jumps.push_back(*jump);
    return mode;
  }

 private:
  // What carrying a variable through the order changes, place by place.
  struct Path {
    struct Change {
      int place;  // it holds from here on
      FamilyPtr family;
    };
    std::vector<Change> changes;
    int end = 0;  // the last place reached
  };

  // Writes or erases a family's bonds, which lie `stride` apart.
  void mark(const Family& family, bool present, Bond* bonds, size_t stride) const {
    const Outlook& outlook = scorer_.outlook(family);
    for (const auto& [v, gain] : outlook.additions) {
      bonds[v * stride] = Bond(present & outlook.worth_scoring(gain));
    }
    for (const int v : outlook.hinted) bonds[v * stride] = present ? kPromising : kNone;
    for (const int v : family.parents) bonds[v * stride] = present ? kParent : kNone;
  }

  void replace(const FamilyPtr& next) {
    FamilyPtr& family = now_.families[next->child];
    if (family == next) return;
    mark(*family, false, &bonds_[next->child], d_);
    mark(*next, true, &bonds_[next->child], d_);
    now_.score += next->score - family->score;
    family = next;
  }

  void restore(const Ordering& earlier) {
    for (const FamilyPtr& family : earlier.families) replace(family);
    now_.order = earlier.order, now_.place = earlier.place, now_.score = earlier.score;
  }

  // Carries v from its place towards `limit`. It calls visit(first place, places, gain, extra
  // edges) for each stretch of places over which nothing changes, until that returns false.
  template <class Visit>
  Path carry(int v, int limit, Visit visit) {
    const int from = now_.place[v], step = limit > from ? 1 : -1;
    Path path{{}, from};
    FamilyPtr own = now_.families[v];
    // Going on, v may gain a parent, and only its children change. Going back it is the reverse.
    const Bond* losing = step > 0 ? &bonds_[size_t(v) * d_] : own_bonds_.data();
    const Bond* gaining = step > 0 ? own_bonds_.data() : &bonds_[size_t(v) * d_];
    mark(*own, true, own_bonds_.data(), 1);
    double gain = 0;
    int extra = 0;
    for (int p = from;;) {
      const int first = p == from ? p + step : p;
      for (p += step; p != limit + step; p += step) {
        if (losing[now_.order[p]] == kParent || gaining[now_.order[p]] != kNone) break;
      }
      path.end = p - step;
      if (p != first && !visit(first, p - first, gain, extra)) break;
      if (p == limit + step) break;
      const int u = now_.order[p];
      const FamilyPtr& other = now_.families[u];
      if (step > 0 ? scorer_.required(u, v) : scorer_.required(v, u)) break;
      const auto before_v = [&](int w) { return now_.place[w] < p + (step > 0); };
      const auto before_u = [&](int w) { return (now_.place[w] < p) != (w == v); };
      const auto record = [&](const Family& old, const FamilyPtr& next) {
        if (next->key == old.key) return;
        gain += next->score - old.score;
        extra += int(next->parents.size()) - int(old.parents.size());
        path.changes.push_back({p, next});
      };

      // One of the two loses the other as a possible parent, and the other gains it.
      const bool joined = losing[u] == kParent;
      FamilyPtr next_own = own;
      if (step > 0) {
        if (joined) record(*other, climb(scorer_, scorer_.toggled(*other, v), before_u));
        next_own = with_newcomer(own, u, joined, before_v);
      } else {
        if (joined) next_own = climb(scorer_, scorer_.toggled(*own, u), before_v);
        record(*other, with_newcomer(other, v, joined, before_u));
      }
      if (next_own == own) continue;
      record(*own, next_own);
      mark(*own, false, own_bonds_.data(), 1);
      own = std::move(next_own);
      mark(*own, true, own_bonds_.data(), 1);
    }
    mark(*own, false, own_bonds_.data(), 1);
    return path;
  }

  // The family once `newcomer` may be a parent. A former child is tried whatever the outlook says.
  template <class Allowed>
  FamilyPtr with_newcomer(const FamilyPtr& family, int newcomer, bool was_child, Allowed allowed) {
    if (was_child && scorer_.may_toggle(*family, newcomer)) {
      FamilyPtr with = climb(scorer_, scorer_.toggled(*family, newcomer), allowed);
      if (with->score > family->score) return with;
    }
    return climb(scorer_, family, allowed);
  }

  void commit(int v, int to, const Path& path, bool requeue) {
    const int from = now_.place[v], step = to > from ? 1 : -1;
    for (const Path::Change& change : path.changes) {
      if ((change.place - to) * step > 0) break;
      if (requeue) {
        if (change.family->child != v) enqueue(change.family->child);
        for (const int parent : change.family->parents) {
          if (parent != v) enqueue(parent);
        }
      }
      replace(change.family);
    }
    for (int p = from; p != to; p += step) now_.place[now_.order[p] = now_.order[p + step]] = p;
    now_.place[now_.order[to] = v] = to;
  }

  // Moves v to its best place; among equally good ones, to a random one.
  void reinsert(int v) {
    int best = now_.place[v], ties = 1;
    double best_gain = 0;
    // `places` is negative going back.
    const auto visit = [&](int first, int places, double gain, int extra) {
      if (gain > best_gain + kTie) best_gain = gain, ties = 0;
      if (gain > best_gain - kTie) {
        const int drawn = random_.below(ties += std::abs(places));
        if (drawn < std::abs(places)) best = places > 0 ? first + drawn : first - drawn;
      }
      return extra < most_extra_edges_ || gain >= best_gain;
    };
    const Path later = now_.place[v] + 1 < d_ ? carry(v, d_ - 1, visit) : Path();
    const Path earlier = now_.place[v] > 0 ? carry(v, 0, visit) : Path();
    if (best != now_.place[v])
      commit(v, best, best > now_.place[v] ? later : earlier, best_gain > kTie);
  }

  // Turns round a few neighbouring edges, whatever that costs.
  void disturb() {
    int v = random_.below(d_);
    std::vector<int> moved;
    for (int count = 1 + random_.below(3); count > 0; --count) {
      std::vector<int> neighbours = now_.families[v]->parents;
      for (int u = 0; u < d_; ++u) {
        if (bonds_[size_t(v) * d_ + u] == kParent) neighbours.push_back(u);
      }
      const int u =
          neighbours.empty() ? random_.below(d_) : neighbours[random_.below(neighbours.size())];
      if (u == v) break;
      const Path path = carry(v, now_.place[u], [](int, int, double, int) { return true; });
      commit(v, path.end, path, true);
      moved.push_back(v);
      v = random_.below(2)     ? u
          : neighbours.empty() ? v
                               : neighbours[random_.below(neighbours.size())];
    }
    for (const int each : moved) enqueue(each);  // last, so that they do not just step back
  }

  void enqueue(int v) {
    if (!queued_[v]) queued_[v] = true, queue_.push_back(v);
  }

  void settle() {
    while (!queue_.empty() && !stop_) {
      const int v = queue_.front();
      queue_.pop_front();
      queued_[v] = false;
      reinsert(v);
    }
  }

  void settle_all(bool far) {
    for (double before = -INFINITY; now_.score > before + kTie && !stop_;) {
      before = now_.score;
      int edges = 0;
      for (const FamilyPtr& family : now_.families) edges += int(family->parents.size());
      most_extra_edges_ = far ? std::clamp(1 + edges / d_, kFewestExtraEdges, kMostExtraEdges) : 1;
      for (const int v : random_.permutation(d_)) enqueue(v);
      settle();
    }
  }

  const Score& scorer_;
  const int d_;
  Random random_;
  const std::atomic<bool>& stop_;
  Ordering now_;
  int most_extra_edges_ = 0;
  std::deque<int> queue_;
  std::vector<char> queued_;
  std::vector<Bond> bonds_;      // (variable, child), of the families in `now_`
  std::vector<Bond> own_bonds_;  // of the variable that is being carried
};

}  // namespace

Mode search(const Score& scorer, const Graph& start, int patience, uint64_t seed,
            const std::atomic<bool>& stop) {
  return Search(scorer, start, seed, stop).run(patience);
}

double climbed_score(const Score& scorer, const Graph& graph, const Graph& children, int child) {
  std::vector<char> below;
  descend(children, child, below);
  return climb(scorer, scorer.family(child, graph[child]), [&](int u) { return !below[u]; })->score;
}

Graph recombine(const Score& scorer, Graph base, const std::vector<Graph>& others) {
  const int d = scorer.d();
  const std::vector<int> any_order = Random{0}.permutation(d);
  for (const Graph& other : others) {
    for (const Jump& part : connected_parts(difference(base, other), d)) {
      Graph mixed = base;
      double gain = 0;
      for (const auto* edges : {&part.one, &part.other}) {
        for (const auto& [child, _] : *edges) {
          gain +=
              scorer.family(child, other[child])->score - scorer.family(child, mixed[child])->score;
          mixed[child] = other[child];
        }
      }
      if (gain > kTie && int(topological_order(mixed, any_order).size()) == d)
        base = std::move(mixed);
    }
  }
  return base;
}

}  // namespace mfcd::sampler
