#include "common/sparsity.h"

#include <algorithm>

namespace mfcd {
namespace {

// An undirected graph as a matrix of bits, each vertex its own neighbour.
class Graph {
 public:
  explicit Graph(int64_t size) : words_((size + 63) / 64), bits_(size * words_) {}

  void add(int64_t vertex, int64_t other) { word(vertex, other) |= uint64_t{1} << other % 64; }
  void remove(int64_t vertex, int64_t other) {
    word(vertex, other) &= ~(uint64_t{1} << other % 64);
  }

  void join(int64_t vertex, const Graph& from, int64_t row) {
    for (int64_t i = 0; i < words_; ++i) bits_[vertex * words_ + i] |= from.bits_[row * words_ + i];
  }

  int32_t degree(int64_t vertex) const {
    int32_t count = 0;
    for (int64_t i = 0; i < words_; ++i) count += __builtin_popcountll(bits_[vertex * words_ + i]);
    return count;
  }

  template <class Visit>
  void for_neighbours(int64_t vertex, Visit visit) const {
    for (int64_t i = 0; i < words_; ++i) {
      for (uint64_t rest = bits_[vertex * words_ + i]; rest; rest &= rest - 1) {
        visit(i * 64 + __builtin_ctzll(rest));
      }
    }
  }

 private:
  uint64_t& word(int64_t vertex, int64_t other) { return bits_[vertex * words_ + other / 64]; }

  int64_t words_;
  std::vector<uint64_t> bits_;
};

}  // namespace

// Eliminates the variable of least degree first, which keeps the factor sparse.
Sparsity eliminate(const Family* families, const int32_t* parents, const int32_t* index,
                   int32_t d) {
  Graph reached(d), graph(d);  // one reading's error reaches its own residual and its children's
  for (int32_t variable = 0; variable < d; ++variable) {
    const Family& family = families[index[variable]];
    reached.add(variable, variable);
    for (int32_t i = 0; i < family.parent_count; ++i)
      reached.add(parents[family.parents + i], variable);
  }
  for (int32_t source = 0; source < d; ++source) {
    reached.for_neighbours(source,
                           [&](int32_t variable) { graph.join(variable, reached, source); });
  }
  std::vector<int32_t> degree(d);
  for (int32_t variable = 0; variable < d; ++variable) degree[variable] = graph.degree(variable);

  Sparsity sparsity;
  Graph columns(d);  // by variable, the rows eliminated before it that it depends on
  sparsity.start.push_back(0);
  for (int32_t row = 0; row < d; ++row) {
    const int32_t pivot = std::min_element(degree.begin(), degree.end()) - degree.begin();
    degree[pivot] = d + 1;
    sparsity.variable.push_back(pivot);
    columns.for_neighbours(pivot, [&](int32_t column) { sparsity.columns.push_back(column); });
    sparsity.start.push_back(sparsity.columns.size());
    graph.remove(pivot, pivot);
    graph.for_neighbours(pivot, [&](int32_t variable) {
      columns.add(variable, row);
      graph.join(variable, graph, pivot);
      graph.remove(variable, pivot);
      degree[variable] = graph.degree(variable);
    });
  }
  return sparsity;
}

}  // namespace mfcd
