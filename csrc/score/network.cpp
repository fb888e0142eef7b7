#include "score/network.h"

#include <map>
#include <numeric>

#include "common/interrupt.h"
#include "common/random.h"
#include "graph/climb.h"
#include "score/columns.h"

namespace mfcd::sampler {
namespace {

constexpr int kMostUnits = 8, kMostParents = 9;
// Scores take fitted weights as known, which they are not with fewer samples than this.
constexpr int kSamplesPerWeight = 10;
constexpr int kCandidates = 24;     // random units from which each new one is picked
constexpr int kMostSamples = 1500;  // per group; directions need no more, and the score uses all
constexpr double kWeightVariance = 900, kOutputVariance = 4;  // weak priors that keep a fit finite
constexpr double kSettled = 0.3;  // nats; a smaller gain ends the descent

// Levenberg–Marquardt on the units' weights, with the output coefficients solved for at each step.
class Trainer {
 public:
  Trainer(const Scorer& scorer, int child, const Parents& parents, uint64_t seed)
      : scorer_(scorer), child_(child), parents_(parents), k_(int(parents.size())), random_{seed} {
    const Groups& groups = scorer.data().groups(child);
    const Vector weights =
        scorer.regression(child, parents, with_contrasts(scorer.data(), parents, {})).weights;
    for (size_t g = 0; g < weights.size(); ++g) {
      if (g > 0 && (groups[g]->soft || scorer.cascade().loose[groups[g]->level][child] != 0))
        continue;
      Group group = thinned(*groups[g]);
      count_ += group.count;
      Matrix inputs = scorer.data().gather(group, child, parents, k_ + 2);
      parts_.push_back({std::move(group), std::move(inputs), weights[g]});
    }
  }

  // The best network found by refining `units`, then dropping and adding units.
  Network fit(Matrix units) {
    Network best{child_, parents_, {}, -INFINITY};
    const auto keep = [&](const Matrix& tried) {
      Network network{child_, parents_, tried};
      network.score = scorer_.score(network);
      const bool better = network.score > best.score && identified(tried);
      if (better) best = std::move(network);
      return better;
    };
    if (parts_.empty()) return best;
    if (!units.empty()) {
      keep(descend(std::move(units), 25));
      while (best.units.rows > 1 && keep(descend(without_weakest(best.units), 8))) continue;
    }
    units = best.units;
    for (int misses = !units.empty(); misses < 2 && units.rows < kMostUnits;) {
      if (kSamplesPerWeight * (units.rows + 1) * (k_ + 2) > count_) break;
      units = descend(with_best_candidate(units), 12);
      misses = keep(units) ? 0 : misses + 1;
    }
    if (!best.units.empty()) keep(descend(best.units, 25));
    return best;
  }

 private:
  struct Part {
    Group group;
    Matrix inputs;  // the constant, the parents, the child
    double weight;
  };

  struct Point {
    Matrix units;
    Matrix gram;  // of the features, then each unit's slope times each input, then the child
    Vector output;
    double variance = 0;
    double loss = 0;
  };

  static Group thinned(const Group& whole) {
    const size_t stride = (whole.rows.size() + kMostSamples - 1) / kMostSamples;
    Group group;
    for (size_t b = 0, s = 0; b < whole.ends.size(); ++b) {
      if (int(s) >= whole.ends[b]) continue;
      for (; int(s) < whole.ends[b]; s += stride) group.rows.push_back(whole.rows[s]);
      group.batches.push_back(whole.batches[b]);
      group.ends.push_back(int(group.rows.size()));
    }
    group.count = double(group.rows.size());
    return group;
  }

  // Whether each unit rests on as many samples as it has coefficients. If u is the part of a unit
  // that the other features leave unexplained, it rests on (Σ u²)² / Σ u⁴ of them.
  bool identified(const Matrix& units) const {
    const int features = 1 + k_ + units.rows;
    const Matrix factor = factor_of(gram_of(units, false), first(units.rows), 1e-6);
    Vector squares(units.rows), fourths(units.rows);
    for (const Part& part : parts_) {
      const Matrix z = with_units(part.inputs, k_ + 1, units);
      for (int h = 0; h < units.rows; ++h) {
        Vector contrast(features), u(z.cols);
        contrast[1 + k_ + h] = 1;
        solve_lower(factor, contrast.data(), features);
        solve_upper(factor, contrast.data(), features);
        add_combination(contrast.data(), features, z, u.data());
        remove_offsets(part.group, u.data());
        for (const double entry : u) {
          const double square = part.weight * entry * entry;
          squares[h] += square, fourths[h] += square * square;
        }
      }
    }
    for (int h = 0; h < units.rows; ++h) {
      if (squares[h] * squares[h] < (k_ + 2) * fourths[h]) return false;
    }
    return true;
  }

  Matrix gram_of(const Matrix& units, bool with_slopes) const {
    const int features = 1 + k_ + units.rows;
    const int size = features + (with_slopes ? int(units.values.size()) : 0) + 1;
    Matrix sum(size, size);
    for (const Part& part : parts_) {
      const int n = part.inputs.cols;
      Matrix z = Matrix::unset(size, n);
      std::copy_n(part.inputs[0], size_t(k_ + 1) * n, z[0]);
      std::copy_n(part.inputs[k_ + 1], n, z[size - 1]);
      for (int h = 0; h < units.rows; ++h) {
        const int first = features + h * (k_ + 1);
        ridge_unit(units[h], k_ + 1, z, z[1 + k_ + h], with_slopes ? z[first] : nullptr);
        for (int p = 1; p <= k_ && with_slopes; ++p) multiply(z[first], z[p], n, z[first + p]);
      }
      sum.add(scatter_of(part.group, z).gram, part.weight);
    }
    return sum;
  }

  // The factor for regressing the child on the linear part and the units `chosen`.
  Matrix factor_of(const Matrix& gram, const std::vector<int>& chosen, double variance) const {
    std::vector<int> index(k_ + 1);
    std::iota(index.begin(), index.end(), 0);
    for (const int h : chosen) index.push_back(1 + k_ + h);
    index.push_back(gram.rows - 1);
    Matrix factor = submatrix(gram, index);
    for (int f = k_ + 1; f + 1 < factor.rows; ++f) factor[f][f] += variance / kOutputVariance;
    cholesky(factor);
    return factor;
  }

  static std::vector<int> first(int count) {
    std::vector<int> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  static double leftover(const Matrix& factor) {
    return factor.values.back() * factor.values.back();
  }

  Point evaluate(Matrix units) const {
    Point point{units, gram_of(units, true)};
    point.variance = leftover(factor_of(point.gram, first(units.rows), 1e-6)) / count_;
    const Matrix factor = factor_of(point.gram, first(units.rows), point.variance);
    point.output = coefficients_of(factor);
    const double size = dot(units[0], units[0], int(units.values.size()));
    point.loss = count_ / 2 * std::log(leftover(factor)) + size / (2 * kWeightVariance);
    return point;
  }

  Matrix step(const Point& point, double damping) const {
    const int features = 1 + k_ + point.units.rows, last = point.gram.rows - 1;
    Vector scale(last + 1, 1.0);
    for (int j = features; j < last; ++j)
      scale[j] = point.output[1 + k_ + (j - features) / (k_ + 1)];
    Matrix system = point.gram;
    for (int i = 0; i <= last; ++i) {
      for (int j = 0; j <= i; ++j) system[i][j] *= scale[i] * scale[j];
    }
    for (int f = k_ + 1; f < features; ++f) system[f][f] += point.variance / kOutputVariance;
    for (int j = features; j < last; ++j) {
      // Damping is relative to the unit's steepness, so that sharp and gentle ones move alike.
      const double* unit = point.units[(j - features) / (k_ + 1)];
      const double decay = point.variance / kWeightVariance;
      system[j][j] += decay + damping * point.variance * count_ / (1 + dot(unit + 1, unit + 1, k_));
      system[last][j] -= decay * point.units.values[j - features];
    }
    cholesky(system);
    const Vector solution = coefficients_of(system);
    Matrix units = point.units;
    for (int j = features; j < last; ++j) units.values[j - features] += solution[j];
    return units;
  }

  Matrix descend(Matrix units, int steps) const {
    Point point = evaluate(std::move(units));
    for (double damping = 0.1; steps-- > 0;) {
      leave_if_stopped();
      Point next = evaluate(step(point, damping));
      if (!(next.loss < point.loss)) {
        damping *= 6;
        continue;
      }
      const bool settled = point.loss - next.loss < kSettled;
      point = std::move(next);
      damping /= 4;
      if (settled) break;
    }
    return point.units;
  }

  // Candidates point in random directions, and bend at a random sample.
  Matrix with_best_candidate(const Matrix& units) {
    Matrix all(units.rows + kCandidates, k_ + 1);
    std::copy(units.values.begin(), units.values.end(), all.values.begin());
    const Part& part = parts_[0];
    for (int h = units.rows; h < all.rows; ++h) {
      for (int p = 1; p <= k_; ++p) all[h][p] = random_.normal();
      Vector z(part.inputs.cols);
      add_combination(all[h], k_ + 1, part.inputs, z.data());
      const double mean = std::accumulate(z.begin(), z.end(), 0.0) / part.group.count;
      const double square = dot(z.data(), z.data(), int(z.size())) / part.group.count;
      const double steepness = 4 / std::sqrt(std::max(square - mean * mean, 1e-6));
      all[h][0] = -z[random_.below(part.group.rows.size())];
      for (int p = 0; p <= k_; ++p) all[h][p] *= steepness;
    }
    std::vector<std::vector<int>> options(kCandidates, first(units.rows));
    for (int c = 0; c < kCandidates; ++c) options[c].push_back(units.rows + c);
    return best_of(all, options);
  }

  Matrix without_weakest(const Matrix& units) const {
    std::vector<std::vector<int>> options(units.rows, first(units.rows));
    for (int h = 0; h < units.rows; ++h) options[h].erase(options[h].begin() + h);
    return best_of(units, options);
  }

  // The choice of units that leaves the least unexplained.
  Matrix best_of(const Matrix& units, const std::vector<std::vector<int>>& options) const {
    const Matrix gram = gram_of(units, false);
    Vector left;
    for (const auto& option : options) left.push_back(leftover(factor_of(gram, option, 1e-3)));
    const auto& best = options[std::min_element(left.begin(), left.end()) - left.begin()];
    Matrix chosen(int(best.size()), k_ + 1);
    for (int h = 0; h < chosen.rows; ++h) std::copy_n(units[best[h]], k_ + 1, chosen[h]);
    return chosen;
  }

  const Scorer& scorer_;
  const int child_;
  const Parents parents_;
  const int k_;
  Random random_;
  double count_ = 0;
  std::vector<Part> parts_;
};

// The networks fitted so far for one child, each started from a neighbour's where there is one.
class Explorer {
 public:
  Explorer(const Scorer& scorer, int child, uint64_t seed, const std::atomic<bool>& stop)
      : scorer_(scorer), child_(child), random_{seed}, stop_(stop) {
    for (const Network& network : scorer.networks()[child]) known_[network.parents] = network;
  }

  // Fits a network for `parents`, from that of `neighbour` or afresh, unless it was tried before.
  void visit(const Parents& parents, const Parents* neighbour, bool again = false) {
    if (stop_ || parents.empty() ||
        int(parents.size()) > std::min(kMostParents, scorer_.most_parents(child_)))
      return;
    const auto old = known_.find(parents);
    if (old != known_.end() && !again) return;
    Matrix start;
    if (neighbour != nullptr && known_.count(*neighbour))
      start = transfer(known_[*neighbour].units, *neighbour, parents);
    Network network = Trainer(scorer_, child_, parents, random_.bits()).fit(std::move(start));
    if (network.units.empty() || (old != known_.end() && old->second.score >= network.score))
      return;
    fitted_.push_back(known_[parents] = std::move(network));
  }

  double score(const Parents& parents) {
    const double standing = scorer_.family(child_, parents)->score;
    return known_.count(parents) ? std::max(known_[parents].score, standing) : standing;
  }

  // Greedy changes of one parent, among the variables that are not `below` the child.
  Parents improve(Parents parents, const std::vector<char>& below) {
    visit(parents, nullptr, true);
    for (Parents best = parents; !stop_; parents = best) {
      const auto consider = [&](int v) {
        const Parents next = toggle(parents, v);
        // A larger family may have found a better fit by luck, so the smaller one starts from it.
        visit(next, &parents,
              next.size() < parents.size() && score(next) > score(parents) - kWorthRefitting);
        if (score(next) > score(best)) best = next;
      };
      for (const int parent : parents) {
        if (!scorer_.required(child_, parent)) consider(parent);
      }
      if (best != parents) continue;
      const FamilyPtr family = scorer_.family(child_, parents);
      Outlook::Change lead{-1, -2 * Outlook::kRough};
      for (const Outlook::Change& each : scorer_.outlook(*family).additions) {
        if (each.gain > lead.gain && !below[each.variable] &&
            scorer_.may_toggle(*family, each.variable))
          lead = each;
      }
      if (lead.variable >= 0) consider(lead.variable);
      if (best == parents) break;
    }
    return parents;
  }

  std::vector<Network> take() { return std::move(fitted_); }

 private:
  static constexpr double kWorthRefitting = 60;  // nats

  const Scorer& scorer_;
  const int child_;
  Random random_;
  const std::atomic<bool>& stop_;
  std::map<Parents, Network> known_;
  std::vector<Network> fitted_;
};

}  // namespace

std::vector<Network> fit_networks(const Scorer& scorer, const Graph& graph, int child,
                                  uint64_t seed, const std::atomic<bool>& stop) {
  if (scorer.data().variable(child).discrete()) return {};
  const Graph children = children_of(graph);
  std::vector<char> below;
  descend(children, child, below);
  Explorer explorer(scorer, child, seed, stop);
  const Parents parents = explorer.improve(graph[child], below);

  for (const int former : children[child]) {
    if (scorer.forbidden(child, former) || scorer.required(former, child)) continue;
    // As a parent, a former child tends to bring its own parents along.
    const auto allowed = [&](int v) { return v == former || !below[v]; };
    const Parents plain = toggle(parents, former);
    explorer.visit(plain, &parents);
    explorer.visit(climb(scorer, scorer.family(child, plain), allowed)->parents, &plain);
  }
  return explorer.take();
}

}  // namespace mfcd::sampler
