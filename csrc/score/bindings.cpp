// The sampler as Python sees it. Arrays have samples in rows, and mfcd.posterior has checked them.
#include <map>

#include "graph/chain.h"
#include "graph/directions.h"
#include "score/arrays.h"
#include "score/columns.h"
#include "score/coupling.h"
#include "score/network.h"
#include "score/particles.h"
#include "score/simulation.h"

namespace mfcd {
namespace sampler {
namespace {

Table make_table(std::vector<Variable> variables, const Strided<double>& x,
                 const std::map<int, Array<double>>& outcomes, const Strided<uint8_t>& flags,
                 const Array<int>& level, const Array<int>& batch) {
  const int n = int(x.shape(0)), d = int(x.shape(1));
  Table table{d,
              n,
              std::move(variables),
              Matrix(d, padded(n)),
              std::vector<Vector>(d),
              std::vector<uint8_t>(size_t(n) * d),
              vector_from(level),
              vector_from(batch)};
  for (const auto& [v, y] : outcomes) table.y.at(v) = vector_from(y);
  copy_columns(x, table.x[0], table.x.cols);
  copy_columns(flags, table.flags.data(), n);
  return table;
}

Cases make_cases(const Strided<double>& inputs, const Array<double>& y, const Array<int>& level,
                 const Array<int>& batch, const Array<uint8_t>& soft) {
  Cases cases(int(inputs.shape(0)), int(inputs.shape(1)));
  copy_columns(inputs, cases.z[0] + cases.z.cols, cases.z.cols);
  std::copy_n(y.data(), cases.n, cases.y.begin());
  cases.level = vector_from(level), cases.batch = vector_from(batch),
  cases.soft = vector_from(soft);
  return cases;
}

std::vector<Graph> graphs_from(const Array<int>& edges, int draws, int d) {
  std::vector<Graph> graphs(draws, Graph(d));
  for (py::ssize_t e = 0; e < edges.shape(0); ++e) {
    graphs.at(edges.at(e, 0)).at(edges.at(e, 2)).push_back(edges.at(e, 1));
  }
  return graphs;
}

// A chain for each scorer. Returns, for each, the edges of its draws, their scores, its last graph.
py::list run_chains(const std::vector<const Scorer*>& scorers,
                    const std::vector<const Scorer*>& guides, const std::vector<Graph>& starts,
                    const std::vector<Mode>& modes, int warmup, int draws, int spacing,
                    const Vector& distrust, uint64_t seed, int threads) {
  const std::vector<Jump> jumps = jumps_among(modes);
  py::list out;
  for (const auto& [chain, last] : in_parallel(scorers.size(), threads, [&](int c, Stop stop) {
         Draws chain = run_chain(*scorers[c], *guides[c], starts[c], jumps,
                                 {warmup, draws, spacing}, stream(seed, c), stop);
         Graph last = chain.graphs.empty() ? starts[c] : chain.graphs.back();
         if (distrust[c] > 0) {
           chain.graphs = doubt_directions(*guides[c], std::move(chain.graphs), distrust[c],
                                           stream(~seed, c), stop);
         }
         return std::pair(std::move(chain), std::move(last));
       })) {
    out.append(py::make_tuple(edges_of(chain.graphs), array_from(chain.scores), last));
  }
  return out;
}

using Named = std::pair<int, Parents>;  // a family's child and parents

Array<double> scores(const Scorer& scorer, const std::vector<Named>& families, int threads) {
  return array_from(in_parallel(families.size(), threads, [&](int f, Stop) {
    return scorer.family(families[f].first, families[f].second)->score;
  }));
}

// The evidence of each likelihood that applies to a family, by name.
std::map<std::string, double> evidences(const Scorer& scorer, int child, const Parents& parents) {
  std::map<std::string, double> all;
  for (const auto& [number, fit] : scorer.fits(child, parents, scorer.bases(child, parents)))
    all[likelihoods()[number].name] = fit.evidence;
  return all;
}

py::tuple reading_sums(const Scorer& scorer, const Graph& graph) {
  Matrix squares(scorer.cascade().levels(), scorer.d()), determined = squares;
  parallel_for(1, 1, [&](int64_t, int, Stop) {
    ReadingCoupling coupling(scorer);
    coupling.reset(families_of(scorer, graph));
    coupling.errors().summarise(squares, determined);
  });
  return py::make_tuple(array_from(squares), array_from(determined));
}

// Each draw's systems, whose families share one fit and have parameters of their own.
std::vector<System> systems(const Scorer& scorer, const Array<int>& edges, int draws, uint64_t seed,
                            int threads) {
  std::vector<System> all;
  for (Graph& graph : graphs_from(edges, draws, scorer.d()))
    all.push_back({std::move(graph), std::vector<std::shared_ptr<Mechanism>>(scorer.d())});
  parallel_for(scorer.d(), threads, [&](int64_t v, int, Stop) {
    std::map<Parents, std::shared_ptr<Mechanism>> fits;
    Random random{seed, uint64_t(v)};
    for (System& system : all) {
      std::shared_ptr<Mechanism>& fit = fits[system.graph[v]];
      if (!fit) fit = scorer.mechanism(*scorer.family(int(v), system.graph[v]), true);
      system.mechanisms[v] = fit->drawn(random);
    }
  });
  return all;
}

// (settings, systems, samples, d)
Array<double> outcomes(const Scorer& scorer, const std::vector<const System*>& all,
                       const Array<double>& inputs, int samples, uint64_t seed, int threads) {
  const Matrix settings = matrix_from(inputs);
  const int count = int(all.size()), d = scorer.d();
  Array<double> out({settings.rows, count, samples, d});
  auto view = out.mutable_unchecked<4>();
  parallel_for(count, threads, [&](int64_t m, int, Stop) {
    const Matrix drawn =
        simulate(*all[m], scorer.data().table().variables, scorer.cascade().levels() - 1, settings,
                 samples, Random{seed, uint64_t(m)});
    for (int s = 0; s < drawn.cols; ++s) {
      for (int v = 0; v < d; ++v) view(s / samples, m, s % samples, v) = drawn[v][s];
    }
  });
  return out;
}

// The mechanisms of some graphs, and an index (levels, particles, d) into them. With a `group_size`
// of 0 the coefficients are integrated out, and graphs share their common families. Otherwise, the
// variables from `shown` on are left out, and what they do counts as noise.
py::dict particles(const Scorer& scorer, const Array<int>& edges, int draws, int lowest,
                   int group_size, int shown, uint64_t seed, int threads) {
  const int d = shown, levels = scorer.cascade().levels() - lowest,
            members = std::max(group_size, 1);
  std::vector<Graph> graphs = graphs_from(edges, draws, scorer.d());
  std::map<std::pair<int, Parents>, std::vector<int>> by_family;
  for (int draw = 0; draw < draws; ++draw) {
    for (int v = 0; v < d; ++v) by_family[{v, std::move(graphs[draw][v])}].push_back(draw);
  }
  const std::vector<std::pair<std::pair<int, Parents>, std::vector<int>>> users(by_family.begin(),
                                                                                by_family.end());
  const auto parts = in_parallel(users.size(), threads, [&](int f, Stop) {
    const FamilyPtr family = scorer.family(users[f].first.first, users[f].first.second);
    if (group_size == 0) return predictive(scorer, scored(*family), lowest);
    return drawn(scorer, scored(*family), lowest, int(users[f].second.size()), group_size, shown,
                 seed);
  });

  Particles all;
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

// They keep their order, best first, unless they are scored `anew`, as learning more of them needs.
void set_networks(Scorer& scorer, const std::vector<PlainNetwork>& plain, bool anew, int threads) {
  std::vector<Network> networks;
  for (const auto& [child, parents, units] : plain)
    networks.push_back({child, parents, matrix_from(units), -double(networks.size())});
  parallel_for(int64_t(anew * networks.size()), threads,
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
  py::enum_<Kind>(module, "Kind")
      .value("continuous", Kind::kContinuous)
      .value("ordinal", Kind::kOrdinal)
      .value("categorical", Kind::kCategorical)
      .value("count", Kind::kCount);
  py::class_<Variable>(module, "Variable")
      .def(py::init<>())
      .def_readwrite("kind", &Variable::kind)
      .def_readwrite("cuts", &Variable::cuts)
      .def_readwrite("outcomes", &Variable::outcomes)
      .def_readwrite("inputs", &Variable::inputs)
      .def_readwrite("set_off_levels", &Variable::set_off_levels)
      .def_readwrite("floor", &Variable::floor)
      .def_readwrite("ceiling", &Variable::ceiling)
      .def_readwrite("passes_cut", &Variable::passes_cut)
      .def_readwrite("blur", &Variable::blur);
  py::class_<Table>(module, "Table").def(py::init(&make_table));
  py::class_<Data, std::shared_ptr<Data>>(module, "Data")
      .def(py::init([](Table& table, bool use_imputed) {  // it empties the table
        const py::gil_scoped_release release;
        return std::make_shared<Data>(std::move(table), use_imputed);
      }));
  py::class_<Readings, std::shared_ptr<Readings>>(module, "Readings")
      .def(py::init([](const Table& table, const Array<double>& weight, const Array<double>& std) {
        return Readings{table, vector_from(weight), vector_from(std)};
      }));
  py::class_<Cascade>(module, "Cascade")
      .def(py::init([](const Array<double>& departure, const Array<double>& offset,
                       const Array<double>& noise_ratio, const Array<double>& reading_var,
                       const Array<double>& loose) {
        return Cascade{vector_from(departure), vector_from(offset), vector_from(noise_ratio),
                       matrix_from(reading_var), matrix_from(loose)};
      }));
  py::class_<EdgePrior, std::shared_ptr<EdgePrior>>(module, "EdgePrior")
      .def(py::init([](const Array<double>& log_odds, double reference) {
        return EdgePrior(int(log_odds.shape(0)), vector_from(log_odds), reference);
      }))
      .def("density", &EdgePrior::density);
  bind_modes(module);
  py::class_<System>(module, "System");
  py::class_<Cases>(module, "Cases").def(py::init(&make_cases));
  py::class_<Mechanism, std::shared_ptr<Mechanism>>(module, "Mechanism")
      .def("log_density", [](const Mechanism& self,
                             const Cases& cases) { return array_from(self.log_density(cases)); })
      .def("cdf",
           [](const Mechanism& self, const Cases& cases, const Array<double>& tie) {
             return array_from(self.cdf(cases, vector_from(tie)));
           })
      .def("quantile",
           [](const Mechanism& self, const Cases& cases, const Array<double>& normal) {
             return array_from(self.quantile(cases, vector_from(normal)));
           })
      .def("drawn", [](const Mechanism& self, uint64_t seed) {
        Random random{seed};
        return self.drawn(random);
      });
  bind_hidden(module);
  module.def("run_chains", &run_chains);
  py::class_<Scorer>(module, "Scorer")
      .def(py::init([](std::shared_ptr<Data> data, const Cascade& cascade,
                       std::shared_ptr<Readings> readings, std::shared_ptr<EdgePrior> prior,
                       bool curves, bool shapes) {
        return std::make_unique<Scorer>(data, cascade, readings, prior, Switches{curves, shapes});
      }))
      .def("search",
           [](const Scorer& scorer, const std::vector<Graph>& starts, int patience, uint64_t seed,
              int threads) {
             return in_parallel(starts.size(), threads, [&](int c, Stop stop) {
               return search(scorer, starts[c], patience, stream(seed, c), stop);
             });
           })
      .def("recombine",
           [](const Scorer& scorer, const Graph& base, const std::vector<Graph>& others) {
             return in_parallel(1, 1,
                                [&](int, Stop) { return recombine(scorer, base, others); })[0];
           })
      .def("log_posterior",
           [](const Scorer& scorer, const Graph& graph) {
             return in_parallel(1, 1, [&](int, Stop) { return log_posterior(scorer, graph); })[0];
           })
      .def("climbed_scores",
           [](const Scorer& scorer, const Graph& graph, int threads) {
             const Graph children = children_of(graph);
             return array_from(in_parallel(graph.size(), threads, [&](int v, Stop) {
               return climbed_score(scorer, graph, children, v);
             }));
           })
      .def("thin",
           [](const Scorer& scorer, const Array<int>& edges, int draws,
              const std::vector<int>& children, uint64_t seed, int threads) {
             const std::vector<Graph> graphs = graphs_from(edges, draws, scorer.d());
             return edges_of(in_parallel(draws, threads, [&](int draw, Stop) {
               return thin(scorer, graphs[draw], children, Random{seed, uint64_t(draw)});
             }));
           })
      .def("mechanisms",
           [](const Scorer& scorer, const std::vector<Named>& families, int threads) {
             return in_parallel(families.size(), threads, [&](int f, Stop) {
               return scorer.mechanism(*scorer.family(families[f].first, families[f].second));
             });
           })
      .def("units",
           [](const Scorer& scorer, int child, const Parents& parents) {
             return array_from(scorer.bases(child, parents).back().units);
           })
      .def("scores", &scores)
      .def("evidences", &evidences)
      .def("reading_sums", &reading_sums)
      .def("systems", &systems)
      .def("outcomes", &outcomes)
      .def("particles", &particles)
      .def("learn_networks", &learn_networks)
      .def("set_networks", &set_networks)
      .def("networks", &get_networks);
}

}  // namespace mfcd
