// The search for hidden causes, and their chains, as Python sees them.
#include "hidden/walk.h"
#include "score/arrays.h"
#include "score/columns.h"

namespace mfcd::sampler {
namespace {

Conditions make_conditions(const Strided<double>& x, const Array<double>& weight,
                           const Array<int>& ends, const Array<int>& group,
                           const Array<double>& reading_var, const Array<double>& noise_ratio) {
  const int rows = int(x.shape(0)), d = int(x.shape(1));
  Conditions data{Matrix(d, padded(rows)), vector_from(weight),      vector_from(ends),
                  vector_from(group),      matrix_from(reading_var), vector_from(noise_ratio)};
  copy_columns(x, data.x[0], data.x.cols);
  return data;
}

using Found = std::pair<Scored, std::vector<Scored>>;  // a mode, and its runners-up

Found found_by(const Walk& walk) {
  Found found{{walk.graph(), walk.score()}, {}};
  for (const auto& [children, scored] : walk.runners_up()) found.second.push_back(scored);
  return found;
}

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
  return found_by(best);
}

// One try of a factor among the variables in `clusters`, and one of a cause for each edge among
// those in `pairs`. It also gives the score without them.
std::pair<Found, double> glance(const Conditions& data, const EdgePrior& prior, const Graph& start,
                                const std::vector<int>& clusters, const std::vector<int>& pairs,
                                uint64_t seed, Stop stop) {
  Walk best(data, prior, start, seed, stop);
  best.focus_on(pairs);
  best.climb_all();
  const double before = best.score();
  if (!clusters.empty()) {
    Walk trial = best;
    trial.focus_on(clusters);
    if (trial.add_factors(1, 1, 0)) trial.settle(false);
    if (trial.score() > best.score() + 1) best = std::move(trial);
  }
  best.focus_on(pairs);
  best.kick_all(0, true, false);
  return {found_by(best), before};
}

// Of a graph without hidden causes: each variable's residuals, weighted and standardised; the
// samples that they stand for; and `Lines::correlations`.
py::tuple residuals(const Conditions& data, const Graph& graph) {
  Array<double> whitened({data.d(), data.ends.back()});
  double* out = whitened.mutable_data();
  std::vector<Vector> correlations;
  double samples = 0;
  parallel_for(1, 1, [&](int64_t, int, Stop stop) {
    Lines lines(data, 0);
    for (int v = 0; v < data.d() && !stop; ++v) lines.refit(v, graph[v]), lines.commit();
    for (int v = 0; v < data.d() && !stop; ++v) {
      correlations.push_back(lines.correlations(v));
      samples += lines.samples(v) / data.d();
      for (int c = 0, r = 0; c < data.size(); ++c) {
        for (; r < data.ends[c]; ++r)
          *out++ = lines[v].residuals[r] * std::sqrt(data.weight[r] * lines[v].precision[c]);
      }
    }
  });
  return py::make_tuple(whitened, samples, correlations);
}

// Consecutive draws with the same hidden causes, and parameters that go with the middle one.
struct Leg {
  std::vector<Graph> graphs;
  Vector scores;
  Graph anchor;
  double anchor_score = 0;  // at the fit that the parameters are drawn around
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
        leg.anchor_score = walk.score();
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
      .def_readonly("anchor_score", &Leg::anchor_score)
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
      .def("residuals", &residuals)
      .def("glance",
           [](const Conditions& data, const EdgePrior& prior, const Graph& start,
              const std::vector<int>& clusters, const std::vector<int>& pairs, uint64_t seed) {
             return in_parallel(1, 1, [&](int, Stop stop) {
               return glance(data, prior, start, clusters, pairs, seed, stop);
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
