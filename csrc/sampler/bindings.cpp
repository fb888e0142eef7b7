// The sampler as Python sees it. Arrays have samples in rows, and mfcd.posterior has checked them.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <set>

#include "common/parallel.h"
#include "sampler/chain.h"
#include "sampler/climb.h"
#include "sampler/columns.h"
#include "sampler/mechanisms.h"
#include "sampler/network.h"
#include "sampler/outlook.h"
#include "sampler/random.h"
#include "sampler/search.h"

namespace py = pybind11;

namespace mfcd {
namespace sampler {
namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Stop = const std::atomic<bool>&;

template <class T>
std::vector<T> vector_from(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

template <class T>
Array<T> array_from(const std::vector<T>& values) {
  return Array<T>(py::ssize_t(values.size()), values.data());
}

Matrix matrix_from(const Array<double>& array) {
  Matrix matrix(int(array.shape(0)), int(array.shape(1)));
  matrix.values = vector_from(array);
  return matrix;
}

Array<double> array_from(const Matrix& matrix) {
  return Array<double>({matrix.rows, matrix.cols}, matrix.values.data());
}

Table make_table(const Array<double>& x, const Array<uint8_t>& flags, const Array<int>& level,
                 const Array<int>& batch) {
  const int n = int(x.shape(0)), d = int(x.shape(1));
  Table table{d,
              n,
              Matrix(d, padded(n)),
              std::vector<uint8_t>(size_t(n) * d),
              vector_from(level),
              vector_from(batch)};
  for (int row = 0; row < n; ++row) {
    for (int v = 0; v < d; ++v) {
      table.x[v][row] = x.data()[size_t(row) * d + v];
      table.flags[size_t(v) * n + row] = flags.data()[size_t(row) * d + v];
    }
  }
  return table;
}

// The results of job(0), ..., job(count - 1), computed on threads.
template <class Job>
auto in_parallel(size_t count, int threads, Job job) {
  std::vector<std::invoke_result_t<Job, int, Stop>> results(count);
  parallel_for(int64_t(count), threads,
               [&](int64_t task, int, Stop stop) { results[task] = job(int(task), stop); });
  return results;
}

std::vector<FamilyPtr> families_of(const Scorer& scorer, const Graph& graph) {
  std::vector<FamilyPtr> families;
  for (int v = 0; v < scorer.d(); ++v) families.push_back(scorer.family(v, graph[v]));
  return families;
}

uint64_t stream(uint64_t seed, int task) { return Random{seed, uint64_t(task)}.bits(); }

// Rows (draw, cause, effect), as the posterior stores its graphs.
Array<int> edges_of(const std::vector<Graph>& graphs) {
  std::vector<int> edges;
  for (int draw = 0; draw < int(graphs.size()); ++draw) {
    for (int child = 0; child < int(graphs[draw].size()); ++child) {
      for (const int parent : graphs[draw][child]) edges.insert(edges.end(), {draw, parent, child});
    }
  }
  return array_from(edges).reshape({py::ssize_t(edges.size() / 3), py::ssize_t(3)});
}

std::vector<Graph> graphs_from(const Array<int>& edges, int draws, int d) {
  std::vector<Graph> graphs(draws, Graph(d));
  for (py::ssize_t e = 0; e < edges.shape(0); ++e) {
    graphs.at(edges.at(e, 0)).at(edges.at(e, 2)).push_back(edges.at(e, 1));
  }
  return graphs;
}

// One chain from each mode. Returns the edges of all draws, chain after chain, and their scores.
py::tuple sample(const Scorer& scorer, const std::vector<Mode>& modes, int warmup, int draws,
                 int spacing, uint64_t seed, int threads) {
  std::set<Jump> distinct;
  for (const Mode& mode : modes) {
    distinct.insert(mode.jumps.begin(), mode.jumps.end());
    for (const Mode& other : modes) {
      const Jump whole = difference(mode.graph, other.graph);
      distinct.insert(whole);
      for (const Jump& part : connected_parts(whole, scorer.d())) distinct.insert(part);
    }
  }
  const std::vector<Jump> jumps(distinct.begin(), distinct.end());
  Draws all;
  for (Draws& chain : in_parallel(modes.size(), threads, [&](int c, Stop stop) {
         return run_chain(scorer, modes[c].graph, jumps, {warmup, draws, spacing}, stream(seed, c),
                          stop);
       })) {
    std::move(chain.graphs.begin(), chain.graphs.end(), std::back_inserter(all.graphs));
    all.scores.insert(all.scores.end(), chain.scores.begin(), chain.scores.end());
  }
  return py::make_tuple(edges_of(all.graphs), array_from(all.scores));
}

// Returns each family's score, the graph's exact score, and the sums that estimate reading noise.
py::tuple assess(const Scorer& scorer, const Graph& graph) {
  Vector scores;
  double total;
  Matrix squares(scorer.cascade().levels(), scorer.d()), determined = squares;
  parallel_for(1, 1, [&](int64_t, int, Stop) {
    const auto families = families_of(scorer, graph);
    for (const FamilyPtr& family : families) scores.push_back(family->score);
    ReadingErrors errors(scorer.readings(), scorer.cascade());
    total = exact_score(scorer, families, errors);
    errors.summarise(scorer.cascade(), squares, determined);
  });
  return py::make_tuple(array_from(scores), total, array_from(squares), array_from(determined));
}

// Returns the standardised residuals (samples, d), and each family's residual variance.
py::tuple residuals(const Scorer& scorer, const Graph& graph, int threads) {
  const int n = scorer.data().table().n;
  Matrix out(n, scorer.d());
  const Vector variances = in_parallel(graph.size(), threads, [&](int v, Stop) {
    const FamilyPtr family = scorer.family(v, graph[v]);
    const Vector column = residuals_of(scorer, *family);
    for (int row = 0; row < n; ++row) out[row][v] = column[row];
    return scorer.regression(*family).scale;
  });
  return py::make_tuple(array_from(out), array_from(variances));
}

// Each family's score after greedy changes of its parents that keep the graph acyclic.
Vector climbed_scores(const Scorer& scorer, const Graph& graph, int threads) {
  const Graph children = children_of(graph);
  return in_parallel(graph.size(), threads, [&](int v, Stop) {
    std::vector<char> below;
    descend(children, v, below);
    return climb(scorer, scorer.family(v, graph[v]), [&](int u) { return !below[u]; })->score;
  });
}

// Keeps each edge into `children` as far as this scorer's data support it, at even prior odds.
Array<int> thin(const Scorer& scorer, const Array<int>& edges, int draws,
                const std::vector<int>& children, uint64_t seed, int threads) {
  const std::vector<Graph> graphs = graphs_from(edges, draws, scorer.d());
  return edges_of(in_parallel(draws, threads, [&](int draw, Stop) {
    Graph graph = graphs[draw];
    Random random{seed, uint64_t(draw)};
    for (const int child : children) {
      FamilyPtr family = scorer.family(child, graph[child]);
      for (int pass = 0; pass < 3; ++pass) {
        for (const int parent : graph[child]) {
          if (scorer.required(child, parent)) continue;
          FamilyPtr next = scorer.toggled(*family, parent);
          const double prior = (next->has(parent) ? 1 : -1) * scorer.log_odds(child, parent);
          if (random.uniform() * (1 + std::exp(family->score - next->score + prior)) < 1)
            family = next;
        }
      }
      graph[child] = family->parents;
    }
    return graph;
  }));
}

// The mechanisms of some graphs, and an index (levels, particles, d) into them. With a `group_size`
// of 0 the coefficients are integrated out, and graphs share their common families.
py::dict particles(const Scorer& scorer, const Array<int>& edges, int draws, int lowest,
                   int group_size, uint64_t seed, int threads) {
  const int d = scorer.d(), levels = scorer.cascade().levels() - lowest,
            members = std::max(group_size, 1);
  const std::vector<Graph> graphs = graphs_from(edges, draws, d);
  std::map<std::pair<int, Parents>, std::vector<int>> by_family;
  for (int draw = 0; draw < draws; ++draw) {
    for (int v = 0; v < d; ++v) by_family[{v, graphs[draw][v]}].push_back(draw);
  }
  const std::vector<std::pair<std::pair<int, Parents>, std::vector<int>>> users(by_family.begin(),
                                                                                by_family.end());
  const auto parts = in_parallel(users.size(), threads, [&](int f, Stop) {
    const FamilyPtr family = scorer.family(users[f].first.first, users[f].first.second);
    if (group_size == 0) return predictive(scorer, *family, lowest);
    return drawn(scorer, *family, lowest, int(users[f].second.size()), group_size, seed);
  });

  Mechanisms all;
  Array<int> index({levels, draws * members, d});
  for (size_t f = 0; f < users.size(); ++f) {
    int next = int(all.noise_std.size());
    for (const int draw : users[f].second) {
      for (int particle = draw * members; particle < (draw + 1) * members; ++particle) {
        for (int level = 0; level < levels; ++level)
          index.mutable_at(level, particle, users[f].first.first) = next + level;
        if (group_size > 0) next += levels;
      }
    }
    all.append(parts[f]);
  }
  using py::literals::operator""_a;
  return py::dict(
      "parent_count"_a = array_from(all.parent_count), "parents"_a = array_from(all.parents),
      "unit_count"_a = array_from(all.unit_count), "units"_a = array_from(all.units),
      "coefficients"_a = array_from(all.coefficients), "noise_std"_a = array_from(all.noise_std),
      "spread"_a = group_size == 0 ? py::object(array_from(all.spread)) : py::none(),
      "index"_a = index);
}

using PlainNetwork = std::tuple<int, Parents, Array<double>>;

void set_networks(Scorer& scorer, const std::vector<PlainNetwork>& plain, int threads) {
  std::vector<Network> networks;
  for (const auto& [child, parents, units] : plain)
    networks.push_back({child, parents, matrix_from(units)});
  parallel_for(int64_t(networks.size()), threads,
               [&](int64_t i, int, Stop) { networks[i].score = scorer.score(networks[i]); });
  scorer.add_networks(networks);
}

std::vector<PlainNetwork> get_networks(const Scorer& scorer) {
  std::vector<PlainNetwork> plain;
  for (const auto& own : scorer.networks()) {
    for (const Network& network : own)
      plain.emplace_back(network.child, network.parents, array_from(network.units));
  }
  return plain;
}

void learn_networks(Scorer& scorer, const Graph& graph, const std::vector<int>& children,
                    uint64_t seed, int threads) {
  std::vector<Network> all;
  for (const auto& own : in_parallel(children.size(), threads, [&](int task, Stop stop) {
         return fit_networks(scorer, graph, children[task], stream(seed, children[task]), stop);
       })) {
    all.insert(all.end(), own.begin(), own.end());
  }
  scorer.add_networks(all);
}

}  // namespace
}  // namespace sampler

void bind_sampler(py::module_ module) {
  using namespace sampler;
  py::class_<Table>(module, "Table").def(py::init(&make_table));
  py::class_<Data, std::shared_ptr<Data>>(module, "Data")
      .def(py::init([](const Table& table, bool use_imputed) {
        const py::gil_scoped_release release;
        return std::make_shared<Data>(table, use_imputed);
      }));
  py::class_<Readings>(module, "Readings")
      .def(py::init([](const Table& table, const Array<double>& weight, const Array<double>& std) {
        return Readings{table, vector_from(weight), vector_from(std)};
      }));
  py::class_<Cascade>(module, "Cascade")
      .def(py::init([](const Array<double>& departure, const Array<double>& offset,
                       const Array<double>& noise_ratio, const Array<double>& reading_var,
                       const Array<double>& loose, double temperature) {
        return Cascade{vector_from(departure),   vector_from(offset), vector_from(noise_ratio),
                       matrix_from(reading_var), matrix_from(loose),  temperature};
      }));
  py::class_<Mode>(module, "Mode")
      .def_readwrite("graph", &Mode::graph)
      .def_readonly("score", &Mode::score);
  py::class_<Scorer>(module, "Scorer")
      .def(py::init([](std::shared_ptr<Data> data, const Cascade& cascade, const Readings& readings,
                       const Array<double>& log_odds, bool nonlinear) {
        return std::make_unique<Scorer>(std::move(data), cascade, readings, matrix_from(log_odds),
                                        nonlinear);
      }))
      .def("search",
           [](const Scorer& scorer, const std::vector<Graph>& starts, int kicks, uint64_t seed,
              int threads) {
             return in_parallel(starts.size(), threads, [&](int c, Stop stop) {
               return search(scorer, starts[c], kicks, stream(seed, c), stop);
             });
           })
      .def("recombine", &recombine, py::call_guard<py::gil_scoped_release>())
      .def("sample", &sample)
      .def("assess", &assess)
      .def("residuals", &residuals)
      .def("climbed_scores", &climbed_scores)
      .def("thin", &thin)
      .def("particles", &particles)
      .def("learn_networks", &learn_networks)
      .def("set_networks", &set_networks)
      .def("networks", &get_networks);
}

}  // namespace mfcd
