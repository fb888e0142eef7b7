#include "cpu/residuals.h"

#include <cmath>

#include "common/parallel.h"

namespace mfcd::cpu {
namespace {

// Smaller distances are rounding errors of float32 outcomes, and are not listed.
constexpr float kSmallestDistance = 1e-7f;
// Beyond this the chance of mistaking one mechanism for the other is nil anyway.
constexpr double kLargestDistance = 100;
// Designs whose distances one thread finds before it looks for a signal.
constexpr size_t kDesignsPerTask = 256;

float mean_of(const Samples& x) {
  std::array<float, 4> sums{};
  for (int s = 0; s < kProbes; s += 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += x[s + lane];
  }
  return (sums[0] + sums[1] + sums[2] + sums[3]) / kProbes;
}

float variance_of(Samples x, float mean) {
  for (float& each : x) each = (each - mean) * (each - mean);
  return mean_of(x);
}

void add_multiple(Samples& sum, float factor, const Samples& x) {
  for (int s = 0; s < kProbes; ++s) sum[s] += factor * x[s];
}

uint64_t bit(int variable) { return uint64_t{1} << (variable & 63); }

// The Bhattacharyya distance between centred normal distributions of these variances.
double scale_distance(double a, double b) {
  const double x = (a - b) * (a - b) / (4 * a * b);
  // Most are tiny, and the series is then good to float32's precision.
  return (x < 5e-3 ? x * (1 - x * (0.5 - x / 3)) : std::log1p(x)) / 4;
}

// Evaluates families on the outcomes of all variables.
class Evaluator {
 public:
  Evaluator(const Layout& layout, const std::vector<Samples>& outcomes)
      : layout_(layout), x_(outcomes) {}

  int64_t multiply_adds = 0;

  const int32_t* parents(const Family& family) const { return layout_.parents + family.parents; }

  // The mechanism's mean. `mean_variance` and `slopes` then describe this evaluation.
  Samples mean(const Family& family) {
    const int k = family.parent_count;
    const float* coefficients = layout_.numbers + family.coefficients;
    family_ = &family;
    multiply_adds += kProbes * (k + family.unit_count * (k + 1));
    features_.resize(1 + k + family.unit_count);
    inputs_.resize(family.unit_count);
    features_[0] = 1;
    for (int p = 0; p < k; ++p) features_[1 + p] = mean_of(x_[parents(family)[p]]);
    Samples sum = affine(family, coefficients);
    for (int h = 0; h < family.unit_count; ++h) {
      Samples unit = inputs_[h] = affine(family, layout_.numbers + family.units + h * (1 + k));
      if (family.activation == kRelu) {
        for (float& z : unit) z = std::max(z, 0.0f);
      } else {
        for (float& z : unit) z = (z + std::sqrt(z * z + 1)) / 2;
      }
      features_[1 + k + h] = mean_of(unit);
      add_multiple(sum, coefficients[1 + k + h], unit);
    }
    return sum;
  }

  // The variance that unknown coefficients give the average outcome.
  float mean_variance() const {
    if (family_->spread < 0) return 0;
    const size_t n = features_.size();
    float total = 0;
    for (size_t row = 0; row < n; ++row) {
      const float* spread = layout_.numbers + family_->spread + row * n;
      float sum = 0;
      for (size_t f = 0; f <= row; ++f) sum += spread[f] * features_[f];
      total += sum * sum;
    }
    return total;
  }

  // The mean's average derivative in each parent.
  const std::vector<float>& slopes() {
    const int k = family_->parent_count;
    const float* coefficients = layout_.numbers + family_->coefficients;
    slopes_.assign(coefficients + 1, coefficients + 1 + k);
    for (int h = 0; h < family_->unit_count; ++h) {
      Samples rise = inputs_[h];
      for (float& z : rise)
        z = family_->activation == kRelu ? z > 0 : (1 + z / std::sqrt(z * z + 1)) / 2;
      const float gain = coefficients[1 + k + h] * mean_of(rise);
      const float* weights = layout_.numbers + family_->units + h * (1 + k) + 1;
      for (int p = 0; p < k; ++p) slopes_[p] += gain * weights[p];
    }
    return slopes_;
  }

  Samples outcomes(const Family& family, const float* noise) {
    Samples x = mean(family);
    for (int s = 0; s < kProbes; ++s) x[s] += family.noise_std * noise[s];
    return x;
  }

  Samples residuals(const Family& family, int variable) {
    Samples residuals = x_[variable];
    add_multiple(residuals, -1, mean(family));
    return residuals;
  }

 private:
  Samples affine(const Family& family, const float* weights) const {
    Samples sum;
    sum.fill(weights[0]);
    for (int p = 0; p < family.parent_count; ++p)
      add_multiple(sum, weights[1 + p], x_[parents(family)[p]]);
    return sum;
  }

  const Layout& layout_;
  const std::vector<Samples>& x_;
  const Family* family_ = nullptr;
  std::vector<float> features_, slopes_;
  std::vector<Samples> inputs_;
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
  world.index = layout_.index + row(list_.particle[truth]);
  world.order = layout_.order + row(list_.particle[truth]);
  world.noise = list_.noise + truth * d * kProbes;
  world.first_test = list_.first[truth];
  world.outcomes.resize(d);
  Evaluator evaluator(layout_, world.outcomes);
  for (int at = 0; at < d; ++at) {
    const int v = world.order[at];
    world.outcomes[v] =
        evaluator.outcomes(layout_.families[world.index[v]], world.noise + v * kProbes);
  }
  for (int64_t t = list_.first[truth]; t < list_.first[truth + 1]; ++t) {
    const int v = list_.variable[t];
    const Family& family = layout_.families[layout_.index[row(list_.rival[t]) + v]];
    const Samples residuals = evaluator.residuals(family, v);
    const float mean = mean_of(residuals);
    world.tests.push_back({&family, v, mean, variance_of(residuals, mean)});
    world.reads.push_back(bit(v));
    for (int p = 0; p < family.parent_count; ++p)
      world.reads.back() |= bit(evaluator.parents(family)[p]);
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
    const Samples& x = world.outcomes[v];
    precision[v] = 1 / (error * error);
    world.parent_error[v] = float(1 / (precision[v] + 1.0 / variance_of(x, mean_of(x))));
  }
  Evaluator evaluator(layout_, world.outcomes);
  for (int64_t at = d - 1; at >= 0; --at) {
    const int v = world.order[at];
    const Family& family = layout_.families[world.index[v]];
    const int32_t* parents = evaluator.parents(family);
    world.own_error[v] = float(1 / precision[v]);
    evaluator.mean(family);
    const std::vector<float>& slopes = evaluator.slopes();
    for (int p = 0; p < family.parent_count; ++p) {
      double rest = double{family.noise_std} * family.noise_std + world.own_error[v];
      for (int other = 0; other < family.parent_count; ++other)
        rest += (other != p) * slopes[other] * slopes[other] * world.parent_error[parents[other]];
      precision[parents[p]] += list_.certainty[parents[p] * d + v] * slopes[p] * slopes[p] / rest;
    }
  }
}

// One world under an experiment. Targets are added to those that it keeps, and then undone or kept.
class ResidualTests::Trial {
 public:
  Trial(const Layout& layout, const World& world, int32_t repeats)
      : layout_(layout),
        world_(world),
        repeats_(repeats),
        x_(world.outcomes),
        nodes_(layout.variables),
        kept_distance_(world.tests.size()),
        evaluator_(layout, x_) {}

  // Sets some more variables, and calls changed(test, amount) for each distance that this changes.
  template <class Changed>
  void set(const int32_t* targets, const float* values, int count, Changed changed) {
    uint64_t moved = 0;
    for (int at = 0; at < count; ++at) {
      const int v = targets[at];
      if (v < 0) continue;
      moved |= move(v);
      x_[v].fill(values[at]);
      nodes_[v].set = true;
    }
    for (int at = 0; at < layout_.variables && moved; ++at) {
      const int v = world_.order[at];
      if (nodes_[v].set || !has_moved_parent(family_of(v))) continue;
      moved |= move(v);
      x_[v] = evaluator_.outcomes(family_of(v), world_.noise + v * kProbes);
      nodes_[v].mean_variance = evaluator_.mean_variance();
    }
    for (size_t t = 0; t < world_.tests.size(); ++t) {
      if (!(world_.reads[t] & moved)) continue;
      const Test& test = world_.tests[t];
      if (!nodes_[test.variable].moved && !has_moved_parent(*test.family)) continue;
      const float amount = (nodes_[test.variable].set ? 0 : distance(test)) - kept_distance_[t];
      if (std::abs(amount) > kSmallestDistance) changed(t, amount);
    }
  }

  void set_and_keep(const int32_t* targets, const float* values, int count) {
    set(targets, values, count, [&](size_t t, float amount) { kept_distance_[t] += amount; });
    for (const Saved& each : saved_) nodes_[each.variable].moved = false;
    saved_.clear();
  }

  int64_t multiply_adds() const { return evaluator_.multiply_adds; }

  void undo() {
    for (const Saved& each : saved_) x_[each.variable] = each.x, nodes_[each.variable] = each.node;
    saved_.clear();
  }

 private:
  struct Node {
    bool set = false, moved = false;
    float mean_variance = -1;  // of the true mechanism; negative until it is needed
  };
  struct Saved {
    int variable;
    Node node;
    Samples x;
  };

  const Family& family_of(int v) const { return layout_.families[world_.index[v]]; }

  uint64_t move(int v) {
    saved_.push_back({v, nodes_[v], x_[v]});
    nodes_[v].moved = true;
    return bit(v);
  }

  bool has_moved_parent(const Family& family) const {
    const int32_t* parents = evaluator_.parents(family);
    return std::any_of(parents, parents + family.parent_count,
                       [&](int parent) { return nodes_[parent].moved; });
  }

  float distance(const Test& test) {
    const Family& rival = *test.family;
    Node& node = nodes_[test.variable];
    if (node.mean_variance < 0) {
      evaluator_.mean(family_of(test.variable));
      node.mean_variance = evaluator_.mean_variance();
    }
    const Samples residuals = evaluator_.residuals(rival, test.variable);
    const float mean = mean_of(residuals);
    double reading = world_.own_error[test.variable];
    if (world_.noisy) {
      const std::vector<float>& slopes = evaluator_.slopes();
      for (int p = 0; p < rival.parent_count; ++p) {
        const int parent = evaluator_.parents(rival)[p];
        if (!nodes_[parent].set) reading += slopes[p] * slopes[p] * world_.parent_error[parent];
      }
    }
    // One residual's variance as the rival expects it and as it is, and then their average's.
    const double noise = double{rival.noise_std} * rival.noise_std, least = 1e-6 * noise;
    const double ratio = (variance_of(residuals, mean) + least) / (test.variance + least);
    const double expected = noise + reading, actual = noise * ratio + reading;
    const double a = actual / repeats_ + node.mean_variance;
    const double b = expected / repeats_ + evaluator_.mean_variance();
    const double shift = mean - test.mean;
    double distance = shift * shift / (4 * (a + b)) + scale_distance(a, b);
    if (repeats_ > 1) distance += (repeats_ - 1) * scale_distance(actual, expected);
    return float(distance < kLargestDistance ? distance : kLargestDistance);
  }

  const Layout& layout_;
  const World& world_;
  const int32_t repeats_;
  std::vector<Samples> x_;
  std::vector<Node> nodes_;
  std::vector<Saved> saved_;
  std::vector<float> kept_distance_;
  Evaluator evaluator_;
};

Distances ResidualTests::distances(const Designs& designs, int32_t shared, int32_t repeats,
                                   int threads) const {
  // Runs of designs at one level. A task scores one run in one world.
  std::vector<std::vector<int64_t>> runs;
  std::vector<int64_t> open(layout_.levels, -1);
  std::vector<std::pair<int64_t, size_t>> places;
  for (int64_t design = 0; design < designs.count; ++design) {
    int64_t& run = open[designs.level[design]];
    if (run < 0 || runs[run].size() == kDesignsPerTask) run = runs.size(), runs.emplace_back();
    places.emplace_back(run, runs[run].size());
    runs[run].push_back(design);
  }
  const int truths = list_.truths;
  std::vector<Distances> parts(runs.size() * truths);
  parallel_for(parts.size(), threads, [&](int64_t task, int, const auto&) {
    const std::vector<int64_t>& run = runs[task / truths];
    const World& world = worlds_[designs.level[run[0]] * truths + task % truths];
    Distances& out = parts[task];
    Trial trial(layout_, world, repeats);
    trial.set_and_keep(designs.targets, designs.values, shared);
    for (const int64_t design : run) {
      const int64_t at = design * designs.width + shared;
      trial.set(designs.targets + at, designs.values + at, designs.width - shared,
                [&](size_t test, float amount) {
                  out.test.push_back(int32_t(world.first_test + test));
                  out.distance.push_back(amount);
                });
      trial.undo();
      out.first.push_back(out.test.size());
    }
    out.multiply_adds = trial.multiply_adds();
  });

  Distances all;
  for (const Distances& part : parts) all.multiply_adds += part.multiply_adds;
  for (const auto& [run, place] : places) {
    for (int truth = 0; truth < truths; ++truth) {
      const Distances& part = parts[run * truths + truth];
      const int64_t from = part.first[place], to = part.first[place + 1];
      all.test.insert(all.test.end(), part.test.begin() + from, part.test.begin() + to);
      all.distance.insert(all.distance.end(), part.distance.begin() + from,
                          part.distance.begin() + to);
    }
    all.first.push_back(all.test.size());
  }
  return all;
}

}  // namespace mfcd::cpu
