#include "graph/graphs.h"

#include <iterator>
#include <map>
#include <numeric>
#include <queue>

namespace mfcd::sampler {

namespace {

// `a(child)` and `b(child)` give the two graphs' parents.
template <class A, class B>
Jump difference(int d, A a, B b) {
  Jump jump;
  const auto collect = [](int child, const Parents& in, const Parents& not_in, auto& edges) {
    for (const int parent : in) {
      if (!std::binary_search(not_in.begin(), not_in.end(), parent))
        edges.emplace_back(child, parent);
    }
  };
  for (int child = 0; child < d; ++child) {
    if (&a(child) == &b(child)) continue;
    collect(child, a(child), b(child), jump.one);
    collect(child, b(child), a(child), jump.other);
  }
  if (jump.other < jump.one) std::swap(jump.one, jump.other);
  return jump;
}

}  // namespace

Jump difference(const Graph& a, const Graph& b) {
  return difference(
      int(a.size()), [&](int v) -> auto& { return a[v]; }, [&](int v) -> auto& { return b[v]; });
}

Jump difference(const Families& a, const Families& b) {
  return difference(
      int(a.size()), [&](int v) -> auto& { return a[v]->parents; },
      [&](int v) -> auto& { return b[v]->parents; });
}

std::vector<Jump> connected_parts(const Jump& jump, int d) {
  std::vector<int> leader(d);
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](int v) {
    while (leader[v] != v) v = leader[v] = leader[leader[v]];
    return v;
  };
  for (const auto* edges : {&jump.one, &jump.other}) {
    for (const auto& [child, parent] : *edges) leader[find(child)] = find(parent);
  }
  std::map<int, Jump> by_leader;
  for (const auto& edge : jump.one) by_leader[find(edge.first)].one.push_back(edge);
  for (const auto& edge : jump.other) by_leader[find(edge.first)].other.push_back(edge);
  std::vector<Jump> parts;
  for (auto& [_, part] : by_leader) {
    if (part.other < part.one) std::swap(part.one, part.other);
    parts.push_back(std::move(part));
  }
  return parts;
}

std::vector<int> topological_order(const Graph& graph, const std::vector<int>& preferred) {
  const int d = int(graph.size());
  const Graph children = children_of(graph);
  std::vector<int> rank(d), waiting(d), order;
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int place = 0; place < d; ++place) {
    const int v = preferred[place];
    rank[v] = place;
    if ((waiting[v] = int(graph[v].size())) == 0) ready.push(place);
  }
  while (!ready.empty()) {
    order.push_back(preferred[ready.top()]);
    ready.pop();
    for (const int child : children[order.back()]) {
      if (--waiting[child] == 0) ready.push(rank[child]);
    }
  }
  return order;
}

Parents toggle(const Parents& parents, int parent) {
  Parents next;
  next.reserve(parents.size() + 1);
  std::set_symmetric_difference(parents.begin(), parents.end(), &parent, &parent + 1,
                                std::back_inserter(next));
  return next;
}

Families families_of(const Score& score, const Graph& graph) {
  Families families;
  for (int v = 0; v < score.d(); ++v) families.push_back(score.family(v, graph[v]));
  return families;
}

Graph graph_of(const Families& families) {
  Graph graph;
  graph.reserve(families.size());
  for (const FamilyPtr& family : families) graph.push_back(family->parents);
  return graph;
}

Graph children_of(const Graph& graph) {
  Graph children(graph.size());
  for (int child = 0; child < int(graph.size()); ++child) {
    for (const int parent : graph[child]) children[parent].push_back(child);
  }
  return children;
}

void descend(const Graph& children, int start, std::vector<char>& reached) {
  reached.assign(children.size(), false);
  reached[start] = true;
  thread_local std::vector<int> room;
  room.resize(children.size() + 1);
  // A child is always written, and kept only if it is new: a branch here would be guessed badly.
  int *next = room.data(), *end = next;
  char* const seen = reached.data();
  for (*end++ = start; next != end; ++next) {
    for (const int child : children[*next]) {
      *end = child;
      end += !seen[child];
      seen[child] = true;
    }
  }
}

}  // namespace mfcd::sampler
