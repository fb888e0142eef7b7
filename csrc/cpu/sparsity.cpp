// Where the Cholesky factor of D + (I - J) S (I - J)ᵀ is nonzero. That depends on a particle's
// graph alone, so it is worked out once and serves every design.
#include <algorithm>

#include "common/parallel.h"
#include "cpu/level.h"

namespace mfcd::cpu {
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
Level::Sparsity Level::eliminate(int32_t particle) const {
  const int32_t d = program_.variables;
  const int32_t* index = program_.index + int64_t{particle} * d;
  Graph reached(d), graph(d);  // one reading's error reaches its own residual and its children's
  for (int32_t variable = 0; variable < d; ++variable) {
    const Term& term = terms_[index[variable]];
    reached.add(variable, variable);
    for (int32_t i = 0; i < term.parent_count; ++i) reached.add(term.parents[i], variable);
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
    sparsity.term.push_back(index[pivot]);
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

void Level::add_patterns(int threads) {
  const int64_t d = program_.variables;
  sparsity_.resize(program_.particles);
  parallel_for(program_.particles, threads, [&](int64_t particle, int, const auto&) {
    sparsity_[particle] = eliminate(particle);
  });
  for (const Sparsity& sparsity : sparsity_) {
    patterns_.push_back({sparsity.term.data(), sparsity.start.data(), sparsity.columns.data(),
                         program_.factor_size});
    program_.factor_size += 2 * d + sparsity.start[d];
    program_.largest_factor = std::max(program_.largest_factor, sparsity.start[d]);
    int32_t edges = 0;
    for (const int32_t term : sparsity.term) edges += terms_[term].parent_count;
    program_.most_edges = std::max(program_.most_edges, edges);
  }
  program_.patterns = patterns_.data();
}

}  // namespace mfcd::cpu
