// The search for hidden causes, and their chains, as Python sees them.
#include "hidden/walk.h"
#include "score/arrays.h"
#include "score/columns.h"

namespace mfcd::sampler {
namespace {

Conditions make_conditions(const Array<double>& x, const Array<double>& weight,
                           const Array<int>& ends, const Array<int>& group,
                           const Array<double>& reading_var, const Array<double>& noise_ratio) {
  const int rows = int(x.shape(0)), d = int(x.shape(1));
  Conditions data{Matrix(d, padded(rows)), vector_from(weight),      vector_from(ends),
                  vector_from(group),      matrix_from(reading_var), vector_from(noise_ratio)};
  for (int row = 0; row < rows; ++row) {
    for (int v = 0; v < d; ++v) data.x[v][row] = x.at(row, v);
  }
  return data;
}

using Found = std::pair<Scored, std::vector<Scored>>;  // a mode, and its runners-up

// Broad factors come first, since pairs would use up the signs of them. It gives up after so many
// `tries` in vain, of which those that leave some factor standing count for less.
Found find(const Conditions& data, const EdgePrior& prior, const Graph& start, int first,
           double tries, int passes, uint64_t seed, Stop stop) {
  Walk best(data, prior, start, seed, stop);
  best.climb_all();
  double failures = 0;
  for (int tried = first; failures < tries && !stop; ++tried) {
    Walk trial(data, prior, best.graph(), stream(seed, tried), stop);
    const bool kept = trial.add_factors(1 + tried % 2, tried % 3 == 2 ? 0.5 : 1, passes);
    if (kept) trial.settle(false);
    const bool better = trial.score() > best.score() + 1;
    failures = !kept ? failures + 1 : better ? failures / 2 : failures + 0.5;
    if (better) best = std::move(trial);
  }
  best.settle(true);
  Found found{{best.graph(), best.score()}, {}};
  for (const auto& [children, scored] : best.runners_up()) found.second.push_back(scored);
  return found;
}

// Consecutive draws with the same hidden causes, and parameters that go with the middle one.
struct Leg {
  std::vector<Graph> graphs;
  Vector scores;
  Graph anchor;
  std::vector<Vector> slopes;
  Vector noise_var;
};

// Hidden causes come and go before each leg, if `roams`.
std::vector<Leg> run(const Conditions& data, const EdgePrior& prior, const Graph& start, int legs,
                     int draws, bool roams, uint64_t seed, Stop stop) {
  Walk walk(data, prior, start, seed, stop);
  std::vector<Leg> all(legs);
  for (Leg& leg : all) {
    if (roams) {
      walk.climb_all();
      walk.kick_all(1, true);
      walk.sweep();
    }
    for (int draw = 0; draw <= draws && !stop; ++draw) {
      if (draw == draws / 2) {
        Walk drawn = walk;
        drawn.draw_parameters();
        leg.anchor = drawn.graph();
        for (int v = 0; v < data.d(); ++v) {
          leg.slopes.push_back(drawn.lines()[v].slopes);
          leg.noise_var.push_back(drawn.lines()[v].noise_var);
        }
      }
      if (draw == draws) break;
      walk.sweep();
      leg.graphs.push_back(walk.graph());
      leg.scores.push_back(walk.score());
    }
  }
  return all;
}

}  // namespace

void bind_hidden(py::module_ module) {
  py::class_<Leg>(module, "Leg")
      .def_property_readonly("edges", [](const Leg& leg) { return edges_of(leg.graphs); })
      .def_readonly("scores", &Leg::scores)
      .def_readonly("anchor", &Leg::anchor)
      .def_readonly("slopes", &Leg::slopes)
      .def_readonly("noise_var", &Leg::noise_var);
  py::class_<Conditions>(module, "Conditions")
      .def(py::init(&make_conditions))
      .def("score",
           [](const Conditions& data, const EdgePrior& prior, const Graph& graph, bool climbed) {
             return in_parallel(1, 1, [&](int, Stop stop) {
               Walk walk(data, prior, graph, 0, stop);
               if (climbed) walk.climb_all();
               return walk.score();
             })[0];
           })
      .def("search",
           [](const Conditions& data, const EdgePrior& prior, const std::vector<Graph>& starts,
              double tries, int passes, uint64_t seed, int threads) {
             return in_parallel(starts.size(), threads, [&](int c, Stop stop) {
               return find(data, prior, starts[c], c, tries, passes, stream(seed, c), stop);
             });
           })
      .def("run",
           [](const Conditions& data, const EdgePrior& prior, const std::vector<Graph>& starts,
              int legs, int draws, bool roams, uint64_t seed, int threads) {
             return in_parallel(starts.size(), threads, [&](int c, Stop stop) {
               return run(data, prior, starts[c], legs, draws, roams, stream(seed, c), stop);
             });
           });
}

}  // namespace mfcd::sampler
