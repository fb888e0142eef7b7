#include "cpu/residuals.h"

#include <cmath>
#include <memory>
#include <numeric>

#include "common/parallel.h"

namespace mfcd::cpu {
namespace {

// Smaller distances are rounding errors of float32 outcomes, and are not listed.
constexpr float kSmallestDistance = 1e-7f;
// Beyond this the chance of mistaking one mechanism for the other is nil anyway.
constexpr float kLargestDistance = 100;

// A bit for each design of a run. One pass over a world's mechanisms serves them all.
using DesignSet = uint64_t;
constexpr int kRun = 64;

template <class Visit>
void for_each(DesignSet designs, Visit visit) {
  for (; designs; designs &= designs - 1) visit(__builtin_ctzll(designs));
}

using Part = Samples::Part;

// log(1 + x) for x ≥ 0, as 1 + x = 2ᵉ (1 + s) / (1 − s) with |s| < 0.18.
Part log1p(Part x) {
  using Bits = int32_t __attribute__((vector_size(sizeof(Part))));
  constexpr int32_t kRootHalf = 0x3F3504F3;
  const Bits bits = Bits(1 + x), e = (bits - kRootHalf) >> 23;
  const Part f = e == 0 ? x : Part(bits - (e << 23)) - 1, s = f / (2 + f), q = s * s;
  const Part series = 1 + q * (1.0f / 3 + q * (1.0f / 5 + q * (1.0f / 7 + q * (1.0f / 9))));
  return 2 * s * series + __builtin_convertvector(e, Part) * 0.69314718f;
}

// The Bhattacharyya distance between centred normal distributions of these variances.
Part scale_distance(Part a, Part b) { return log1p((a - b) / a * ((a - b) / b) / 4) / 4; }

// Tests whose residuals are known. Their distances are found together, by vector instructions.
struct Waiting {
  static constexpr int kSize = 64;
  using Column = float[kSize];

  int count = 0;
  int32_t design[kSize], test[kSize];
  Column shift{}, variance{}, usual_variance{};  // of the rival's residuals
  Column noise{}, reading{};                     // the variances that the rival expects in them
  Column truth_doubt{}, rival_doubt{};           // each one's mean_variance

  Part distances(int first, int repeats) const {
    const auto at = [first](const Column& column) {
      Part part;
      std::memcpy(&part, column + first, sizeof part);
      return part;
    };
    // One residual's variance as the rival expects it and as it is, and then their average's.
    const Part least = 1e-6f * at(noise);
    const Part ratio = (at(variance) + least) / (at(usual_variance) + least);
    const Part expected = at(noise) + at(reading), actual = at(noise) * ratio + at(reading);
    const float share = 1.0f / repeats;
    const Part a = actual * share + at(truth_doubt), b = expected * share + at(rival_doubt);
    Part distance = at(shift) * at(shift) / (4 * (a + b)) + scale_distance(a, b);
    if (repeats > 1) distance += float(repeats - 1) * scale_distance(actual, expected);
    return distance < kLargestDistance ? distance : kLargestDistance;
  }
};

}  // namespace

ResidualTests::ResidualTests(const Layout& layout, const TestList& list, int threads)
    : layout_(layout), list_(list), worlds_(size_t(layout.levels) * list.truths) {
  parallel_for(worlds_.size(), threads, [&](int64_t w, int, const auto&) {
    worlds_[w] = observe(int(w / list.truths), int(w % list.truths));
  });
}

ResidualTests::World ResidualTests::observe(int level, int truth) const {
  const int64_t d = layout_.variables;
  const auto row = [&](int particle) {
    return (int64_t{level} * layout_.particles + particle) * d;
  };
  World world;
  world.noise = list_.noise + truth * d * kProbes;
  world.first_test = list_.first[truth];
  world.nodes.resize(d);
  world.mechanisms.reserve(d);
  world.tests.reserve(list_.first[truth + 1] - list_.first[truth]);
  Evaluator evaluator;
  const auto node = [&](int v) -> const Node& { return world.nodes[v]; };
  for (int64_t at = 0, own = row(list_.particle[truth]); at < d; ++at) {
    const int v = layout_.order[own + at];
    world.mechanisms.emplace_back(layout_, layout_.index[own + v], v);
    world.nodes[v] = evaluator.draw(world.mechanisms.back(), node, world.noise);
  }
  for (int64_t t = list_.first[truth]; t < list_.first[truth + 1]; ++t) {
    const int v = list_.variable[t];
    const Mechanism rival(layout_, layout_.index[row(list_.rival[t]) + v], v);
    const Samples residuals = evaluator.residuals(rival, node);
    world.tests.push_back({rival, residuals.mean(), residuals.variance(residuals.mean())});
  }
  add_reading_errors(world, level);
  return world;
}

// A parent is known from its reading and its usual spread. A tested variable is known from its
// reading and from those of its children, whose precisions are passed up the graph.
void ResidualTests::add_reading_errors(World& world, int level) const {
  const int64_t d = layout_.variables;
  const float* reading_std = layout_.reading_std + level * d;
  world.noisy = std::any_of(reading_std, reading_std + d, [](float each) { return each > 0; });
  world.own_error.assign(d, 0);
  world.parent_error.assign(d, 0);
  if (!world.noisy) return;
  std::vector<double> precision(d);
  for (int v = 0; v < d; ++v) {
    const double error = std::min<double>(reading_std[v], kUnmeasuredStd);
    const Node& node = world.nodes[v];
    precision[v] = 1 / (error * error);
    world.parent_error[v] = float(1 / (precision[v] + 1.0 / node.x.variance(node.mean)));
  }
  Evaluator evaluator;
  for (int64_t at = d - 1; at >= 0; --at) {
    const Mechanism& own = world.mechanisms[at];
    const int32_t v = own.variable, *parents = own.parents;
    world.own_error[v] = float(1 / precision[v]);
    evaluator.mean(own, [&](int parent) -> const Node& { return world.nodes[parent]; });
    const float* slopes = evaluator.slopes(own);
    for (int p = 0; p < own.parent_count; ++p) {
      double rest = double{own.noise_std} * own.noise_std + world.own_error[v];
      for (int other = 0; other < own.parent_count; ++other)
        rest += (other != p) * slopes[other] * slopes[other] * world.parent_error[parents[other]];
      precision[parents[p]] += list_.certainty[parents[p] * d + v] * slopes[p] * slopes[p] / rest;
    }
  }
}

// One world under a run of designs. Their targets are added to those that it keeps.
class ResidualTests::Trial {
 public:
  Trial(const World& world, int32_t repeats)
      : world_(world),
        d_(world.nodes.size()),
        repeats_(repeats),
        nodes_(world.nodes),
        place_(new int32_t[d_ * kRun]),
        moved_(d_),
        set_(d_),
        kept_set_(d_),
        kept_distance_(world.tests.size()) {}

  // Sets the targets [from, to) of each design of `run`, and calls changed(design, test, amount)
  // for each distance that this changes.
  template <class Changed>
  void set(const Designs& designs, const int64_t* run, int count, int from, int to,
           Changed changed) {
    nodes_.resize(d_);
    std::fill(moved_.begin(), moved_.end(), 0);
    set_ = kept_set_;
    for (int i = 0; i < count; ++i) {
      for (int64_t at = run[i] * designs.width + from, end = at + to - from; at < end; ++at) {
        const int v = designs.targets[at];
        if (v < 0) continue;
        const Samples x = Samples::all(designs.values[at]);
        move(v, i, {x, x.mean(), 0});
        set_[v] |= DesignSet{1} << i;
      }
    }
    for (const Mechanism& own : world_.mechanisms) {
      for_each(moved_parents(own) & ~set_[own.variable], [&](int i) {
        move(own.variable, i, evaluator_.draw(own, Under{*this, i}, world_.noise));
      });
    }
    const auto report = [&](int i, size_t t, float distance) {
      const float amount = distance - kept_distance_[t];
      if (std::abs(amount) > kSmallestDistance) changed(run[i], t, amount);
    };
    const auto flush = [&] {
      for (int first = 0; first < waiting_.count; first += 4) {
        const Part found = waiting_.distances(first, repeats_);
        for (int at = first; at < std::min(first + 4, waiting_.count); ++at) {
          report(waiting_.design[at], waiting_.test[at], found[at - first]);
        }
      }
      waiting_.count = 0;
    };
    for (size_t t = 0; t < world_.tests.size(); ++t) {
      const Mechanism& rival = world_.tests[t].rival;
      const DesignSet touched = moved_parents(rival) | moved_[rival.variable];
      for_each(touched & set_[rival.variable], [&](int i) { report(i, t, 0); });
      for_each(touched & ~set_[rival.variable], [&](int i) {
        add_waiting(t, i);
        if (waiting_.count == Waiting::kSize) flush();
      });
    }
    flush();
  }

  // Keeps the first `count` targets of the first design.
  void keep(const Designs& designs, int count) {
    const int64_t first = 0;
    set(designs, &first, 1, 0, count,
        [&](int64_t, size_t t, float amount) { kept_distance_[t] = amount; });
    for (int64_t v = 0; v < d_; ++v) {
      nodes_[v] = Under{*this, 0}(v);
      kept_set_[v] = set_[v] ? ~DesignSet{0} : 0;
    }
  }

  int64_t multiply_adds() const { return evaluator_.multiply_adds; }

 private:
  // The variables under design i.
  struct Under {
    const Trial& trial;
    int i;

    const Node& operator()(int64_t v) const {
      return trial.nodes_[trial.moved_[v] >> i & 1 ? trial.place_[v * kRun + i] : v];
    }
  };

  void move(int64_t v, int i, const Node& node) {
    place_[v * kRun + i] = nodes_.size();
    moved_[v] |= DesignSet{1} << i;
    nodes_.push_back(node);
  }

  DesignSet moved_parents(const Mechanism& mechanism) const {
    DesignSet designs = 0;
    for (int p = 0; p < mechanism.parent_count; ++p) designs |= moved_[mechanism.parents[p]];
    return designs;
  }

  __attribute__((always_inline)) void add_waiting(size_t t, int i) {
    const Test& test = world_.tests[t];
    const Mechanism& rival = test.rival;
    const Under node{*this, i};
    const Samples residuals = evaluator_.residuals(rival, node);
    const float mean = residuals.mean();
    float reading = world_.own_error[rival.variable];
    if (world_.noisy) {
      const float* slopes = evaluator_.slopes(rival);
      for (int p = 0; p < rival.parent_count; ++p) {
        const int parent = rival.parents[p];
        if (!(set_[parent] >> i & 1))
          reading += slopes[p] * slopes[p] * world_.parent_error[parent];
      }
    }
    const int at = waiting_.count++;
    waiting_.design[at] = i, waiting_.test[at] = t;
    waiting_.shift[at] = mean - test.mean;
    waiting_.variance[at] = residuals.variance(mean), waiting_.usual_variance[at] = test.variance;
    waiting_.noise[at] = rival.noise_std * rival.noise_std, waiting_.reading[at] = reading;
    waiting_.truth_doubt[at] = node(rival.variable).mean_variance;
    waiting_.rival_doubt[at] = evaluator_.mean_variance(rival);
  }

  const World& world_;
  const int64_t d_;
  const int32_t repeats_;
  std::vector<Node> nodes_;                 // the d that are kept, then those that a design moved
  const std::unique_ptr<int32_t[]> place_;  // (d, kRun) of the latter
  std::vector<DesignSet> moved_, set_, kept_set_;  // (d)
  std::vector<float> kept_distance_;
  Evaluator evaluator_;
  Waiting waiting_;
};

Distances ResidualTests::distances(const Designs& designs, int32_t shared, int32_t repeats,
                                   int threads) const {
  std::vector<std::vector<int64_t>> by_level(layout_.levels);
  for (int64_t design = 0; design < designs.count; ++design) {
    by_level[designs.level[design]].push_back(design);
  }
  struct Entry {
    int32_t design, test;
    float distance;
  };
  std::vector<std::vector<Entry>> parts(worlds_.size());
  std::atomic<int64_t> multiply_adds{0};
  parallel_for(worlds_.size(), threads, [&](int64_t w, int, const auto& stop) {
    const std::vector<int64_t>& own = by_level[w / list_.truths];
    if (own.empty()) return;
    const World& world = worlds_[w];
    Trial trial(world, repeats);
    if (shared) trial.keep(designs, shared);
    for (size_t first = 0; first < own.size() && !stop; first += kRun) {
      trial.set(designs, &own[first], std::min<size_t>(kRun, own.size() - first), shared,
                designs.width, [&](int64_t design, size_t test, float amount) {
                  parts[w].push_back({int32_t(design), int32_t(world.first_test + test), amount});
                });
    }
    multiply_adds += trial.multiply_adds();
  });

  Distances all{std::vector<int64_t>(designs.count + 1), {}, {}, multiply_adds};
  for (const auto& part : parts) {
    for (const Entry& entry : part) ++all.first[entry.design + 1];
  }
  std::partial_sum(all.first.begin(), all.first.end(), all.first.begin());
  all.test.resize(all.first.back());
  all.distance.resize(all.first.back());
  std::vector<int64_t> next = all.first;
  for (const auto& part : parts) {
    for (const Entry& entry : part) {
      all.test[next[entry.design]] = entry.test;
      all.distance[next[entry.design]++] = entry.distance;
    }
  }
  return all;
}

}  // namespace mfcd::cpu
