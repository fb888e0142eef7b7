#include "graph/directions.h"

#include <map>
#include <numeric>
#include <set>

namespace mfcd::sampler {
namespace {

// Of a larger class, the graphs that are the fewest reversals away stand for all.
constexpr size_t kMostMembers = 64;

bool has(const Parents& parents, int v) {
  return std::binary_search(parents.begin(), parents.end(), v);
}

// Each child's parents that some equivalent graph has as its children (Chickering, 1995).
Graph reversible_edges(const Graph& graph) {
  const int d = int(graph.size());
  std::vector<int> any(d), place(d);
  std::iota(any.begin(), any.end(), 0);
  const std::vector<int> order = topological_order(graph, any);
  for (int p = 0; p < d; ++p) place[order[p]] = p;
  Graph reversible(d);
  for (const int child : order) {
    const Parents& parents = graph[child];
    if (parents.empty()) continue;
    const int last = *std::max_element(parents.begin(), parents.end(),
                                       [&](int a, int b) { return place[a] < place[b]; });
    bool compelled = false;
    for (const int v : graph[last]) compelled |= !has(reversible[last], v) && !has(parents, v);
    for (const int v : parents) compelled |= v != last && !has(graph[last], v);
    for (const int v : parents) {
      if (!compelled && (v == last || has(reversible[last], v))) reversible[child].push_back(v);
    }
  }
  return reversible;
}

// The parents of each variable of one component.
using Orientation = std::map<int, Parents>;

std::vector<Orientation> components_of(const Graph& graph) {
  std::vector<Orientation> components;
  const int d = int(graph.size());
  for (const Jump& part : connected_parts(difference(reversible_edges(graph), Graph(d)), d)) {
    Orientation& component = components.emplace_back();
    for (const auto& [child, parent] : part.other)
      component[child] = graph[child], component[parent] = graph[parent];
  }
  return components;
}

// Reversing covered edges, whose ends have the same other parents, reaches every equivalent graph.
std::vector<Orientation> equivalents(const Score& score, const Orientation& start) {
  std::vector<Orientation> members{start};
  std::set<Orientation> seen{start};
  for (size_t m = 0; m < members.size() && members.size() < kMostMembers; ++m) {
    const Orientation from = members[m];
    for (const auto& [child, parents] : from) {
      for (const int parent : parents) {
        if (!from.count(parent) || toggle(parents, parent) != from.at(parent)) continue;
        if (score.required(child, parent) || score.forbidden(parent, child)) continue;
        Orientation next = from;
        next[child] = from.at(parent), next[parent] = toggle(from.at(parent), child);
        if (seen.insert(next).second) members.push_back(std::move(next));
      }
    }
  }
  return members;
}

double log_sum(const std::vector<double>& logs) {
  const double top = *std::max_element(logs.begin(), logs.end());
  double sum = 0;
  for (const double each : logs) sum += std::exp(each - top);
  return top + std::log(sum);
}

class Doubter {
 public:
  Doubter(const Score& score, double distrust) : score_(score), distrust_(distrust) {}

  void redraw(Graph& graph, Random& random) {
    for (const Orientation& component : components_of(graph)) {
      auto known = choices_.find(component);
      if (known == choices_.end())
        known = choices_.emplace(component, weigh(graph, component)).first;
      const Choice& choice = known->second;
      if (!(random.uniform() < choice.distrusted)) continue;
      for (const auto& [child, parents] : choice.members[random.choose(choice.weights, 1)])
        graph[child] = parents;
    }
  }

 private:
  struct Choice {
    std::vector<Orientation> members;
    std::vector<double> weights;  // of the members, if shapes are distrusted
    double distrusted;            // the posterior probability of that
  };

  Choice weigh(const Graph& graph, const Orientation& component) {
    Choice choice{equivalents(score_, component), {}, distrust_};
    std::vector<double> prior, weights;
    for (const Orientation& member : choice.members) {
      prior.push_back(0);
      for (const auto& [child, parents] : member) prior.back() += score_.prior().of(child, parents);
    }
    std::vector<int> tested;
    for (const auto& [v, _] : component) {
      if (score_.tested(v)) tested.push_back(v);
    }
    weights = prior;
    if (!tested.empty() && choice.members.size() > 1) {
      const std::vector<double> all = relative_scores(score_, graph, choice.members);
      const std::vector<double> before =
          relative_scores(*score_.before_testing(tested), graph, choice.members);
      for (size_t m = 0; m < weights.size(); ++m) weights[m] += all[m] - before[m];
      // How well each side foretold the experiments.
      const double trusting = log_sum(all) - log_sum(before);
      const double distrusting = log_sum(weights) - log_sum(prior);
      choice.distrusted =
          distrust_ / (distrust_ + (1 - distrust_) * std::exp(trusting - distrusting));
    }
    const double total = log_sum(weights);
    for (const double weight : weights) choice.weights.push_back(std::exp(weight - total));
    return choice;
  }

  // The score of each member, less that of `graph`, which holds the first.
  static std::vector<double> relative_scores(const Score& score, const Graph& graph,
                                             const std::vector<Orientation>& members) {
    const std::unique_ptr<Coupling> coupling = score.coupling();
    Families families;
    if (coupling) coupling->reset(families = families_of(score, graph));
    std::vector<double> gains;
    for (const Orientation& member : members) {
      Families next;
      double gain = 0;
      for (const auto& [child, parents] : member) {
        if (parents == graph[child]) continue;
        next.push_back(score.family(child, parents));
        gain += next.back()->score - score.family(child, graph[child])->score;
      }
      gains.push_back(coupling ? coupling->gain(families, next) : gain);
    }
    return gains;
  }

  const Score& score_;
  const double distrust_;
  std::map<Orientation, Choice> choices_;
};

}  // namespace

std::vector<Graph> doubt_directions(const Score& score, std::vector<Graph> draws, double distrust,
                                    uint64_t seed, const std::atomic<bool>& stop) {
  Doubter doubter(score, distrust);
  Random random{seed};
  for (size_t draw = 0; draw < draws.size() && !stop; ++draw) doubter.redraw(draws[draw], random);
  return draws;
}

}  // namespace mfcd::sampler
