#include "cpu/duels.h"

#include <algorithm>

#include "common/parallel.h"

namespace mfcd::cpu {
namespace {

// Enough that a task's buffers are reused.
constexpr int64_t kDuelsPerTask = 32;

struct Parents {
  const int32_t *first, *last;

  const int32_t* begin() const { return first; }
  const int32_t* end() const { return last; }
  bool has(int32_t variable) const { return std::find(first, last, variable) != last; }
};

// One particle's graph.
struct Graph {
  const Layout& layout;
  const int32_t* index;

  Graph(const Layout& layout, int64_t particle)
      : layout(layout),
        index(layout.index +
              (int64_t{layout.levels - 1} * layout.particles + particle) * layout.variables) {}

  Parents operator[](int32_t variable) const {
    const Family& family = layout.families[index[variable]];
    const int32_t* first = layout.parents + family.parents;
    return {first, first + family.parent_count};
  }
};

// The finaliser of SplitMix64.
uint64_t hash(uint64_t word) {
  word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
  word = (word ^ word >> 27) * 0x94D049BB133111EB;
  return word ^ word >> 31;
}

uint64_t code(int32_t variable) { return hash(uint64_t(variable + 1) * 0x9E3779B97F4A7C15); }

class Comparer {
 public:
  explicit Comparer(int32_t d) : d_(d), visit_(d), root_(d), gap_(d) {}

  void run(int32_t duel, const Graph& truth, const Graph& rival,
           std::vector<Difference>& differences, int64_t* component, uint8_t* only_turned) {
    for (int32_t v = 0; v < d_; ++v) root_[v] = v, visit_[v] = 0;
    visits_ = 0;
    turned_.clear();
    for (int32_t v = 0; v < d_; ++v) {
      if (truth.index[v] == rival.index[v]) continue;
      const size_t before = differences.size();
      add_differences(duel, v, truth, rival, differences);
      // Both graphs are acyclic, so every cycle has an edge that only the truth has, listed here.
      if (differences.size() > before && !visit_[v]) find_components(v, truth, rival);
    }
    for (int32_t v = 0; v < d_; ++v) component[v] = int64_t{duel} * d_ + root_[v];
    for (const auto& [v, gap] : turned_) gap_[root_[v]] = 0;
    for (const auto& [v, gap] : turned_) gap_[root_[v]] += gap;
    for (const auto& [v, gap] : turned_) only_turned[root_[v]] = gap_[root_[v]] == 0;
  }

 private:
  static constexpr int32_t kDone = INT32_MAX;

  // Equivalent graphs tie under every score of the form Σ f(family) − f(parents), and others do not
  // if f is a hash. Only the pairs that both graphs join count.
  void add_differences(int32_t duel, int32_t v, const Graph& truth, const Graph& rival,
                       std::vector<Difference>& differences) {
    uint64_t joined[2] = {0, 0};
    for (const int side : {0, 1}) {
      const Graph &own = side ? rival : truth, &other = side ? truth : rival;
      for (const int32_t parent : own[v]) {
        const bool same = other[v].has(parent), reversed = !same && other[parent].has(v);
        if (same || reversed) joined[side] += code(parent);
        if (same || (reversed && side)) continue;  // a reversal is listed once, from the truth
        const PairState state = parent < v ? kForward : kBackward;
        const PairState opposite = !reversed ? kAbsent : parent < v ? kBackward : kForward;
        differences.push_back({duel, std::min(parent, v), std::max(parent, v),
                               side ? opposite : state, side ? state : opposite});
      }
    }
    const auto score = [&](uint64_t parents) { return hash(parents + code(v)) - hash(parents); };
    if (joined[0] != joined[1]) turned_.push_back({v, score(joined[0]) - score(joined[1])});
  }

  // Tarjan's algorithm on the union of the graphs, from children to parents, without recursion.
  void find_components(int32_t start, const Graph& truth, const Graph& rival) {
    const auto enter = [&](int32_t v) {
      visit_[v] = ++visits_;
      open_.push_back(v);
      const bool same = truth.index[v] == rival.index[v];
      path_.push_back({v, visits_, truth[v], same ? Parents{} : rival[v]});
    };
    for (enter(start); !path_.empty();) {
      Step& step = path_.back();
      if (step.now.first == step.now.last) std::swap(step.now, step.later);
      if (step.now.first != step.now.last) {
        const int32_t parent = *step.now.first++;
        visit_[parent] ? void(step.low = std::min(step.low, visit_[parent])) : enter(parent);
        continue;
      }
      const int32_t v = step.variable, low = step.low;
      path_.pop_back();
      if (low < visit_[v]) {
        path_.back().low = std::min(path_.back().low, low);
        continue;
      }
      for (int32_t member = -1; member != v; open_.pop_back()) {
        member = open_.back();
        root_[member] = v, visit_[member] = kDone;
      }
    }
  }

  struct Step {
    int32_t variable, low;
    Parents now, later;  // those still to visit
  };

  const int32_t d_;
  int32_t visits_ = 0;
  std::vector<int32_t> visit_, root_, open_;
  std::vector<Step> path_;
  std::vector<uint64_t> gap_;
  std::vector<std::pair<int32_t, uint64_t>> turned_;  // variables, and their change of score
};

}  // namespace

Comparison compare(const Layout& layout, const int32_t* truth, const int32_t* rival, int64_t duels,
                   int threads) {
  const int64_t d = layout.variables;
  Comparison all{{}, std::vector<int64_t>(duels * d), std::vector<uint8_t>(duels * d)};
  std::vector<std::vector<Difference>> parts((duels + kDuelsPerTask - 1) / kDuelsPerTask);
  parallel_for(parts.size(), threads, [&](int64_t task, int, const auto&) {
    Comparer comparer(d);
    const int64_t end = std::min(duels, (task + 1) * kDuelsPerTask);
    for (int64_t duel = task * kDuelsPerTask; duel < end; ++duel) {
      comparer.run(duel, {layout, truth[duel]}, {layout, rival[duel]}, parts[task],
                   &all.component[duel * d], &all.only_turned[duel * d]);
    }
  });
  for (const auto& part : parts) {
    all.differences.insert(all.differences.end(), part.begin(), part.end());
  }
  return all;
}

void add_edge_weights(const Layout& layout, double* probability) {
  const int64_t d = layout.variables;
  for (int32_t particle = 0; particle < layout.particles; ++particle) {
    const Graph graph(layout, particle);
    for (int32_t v = 0; v < d; ++v) {
      for (const int32_t parent : graph[v]) probability[parent * d + v] += layout.weights[particle];
    }
  }
}

}  // namespace mfcd::cpu
