#include "score/outlook.h"

#include "score/columns.h"

namespace mfcd::sampler {
namespace {

constexpr double kKnots[] = {0, -1, 1};
// What each further coefficient of a categorical child or parent is hoped to cost, in nats.
constexpr double kContrastCost = 1.5;
// A variable is hinted at if its test on the residuals' size, χ² on 4 degrees of freedom, is above.
constexpr double kStrongHint = 25;

// What one more coefficient costs in evidence.
double occam(double count, int parents) { return 0.5 * std::log(count * (parents + 1)); }

float barred_or(const Scorer& scorer, const Family& family, int v, double gain) {
  const double odds = scorer.prior().log_odds(family.child, v);
  return std::isfinite(odds) ? float(gain + odds) : -INFINITY;
}

Outlook linear_outlook(const Scorer& scorer, const Family& family) {
  static const Vector alone{1};
  const Counts& counts = scorer.counts(family.child);
  const auto with = [&](const Vector& weights) {
    return Partials(scorer.data(), weights, counts, family.child, family.parents)
        .outlook(scorer.prior());
  };
  if (!scorer.is_straight(family.child, family.parents))
    return with(scorer.regression(family.child, family.parents, {}).weights);
  Outlook exact = with(alone);
  exact.slack = float(0.01 + 1e-6 * counts.power());  // for single precision
  return exact;
}

// Over all rows of the table: the residuals, then their size.
Matrix probes_of(const Scorer& scorer, const ScoredFamily& family, const std::vector<int>& rows) {
  const Table& table = scorer.data().table();
  const auto mechanism = family.fitted ? family.fitted : scorer.mechanism(family);
  const Matrix residuals =
      mechanism->residuals(cases_of(table, rows, family.child, family.parents));
  const int count = residuals.rows, n = int(rows.size());
  Matrix probes(count + 1, table.x.cols);
  double size = 0;
  for (int s = 0; s < n; ++s) size += std::abs(residuals[0][s]);
  size /= std::max(n, 1);
  for (int r = 0; r < count; ++r) {
    for (int s = 0; s < n; ++s) probes[r][rows[s]] = residuals[r][s];
  }
  for (int s = 0; s < n; ++s) probes[count][rows[s]] = std::abs(residuals[0][s]) - size;
  return probes;
}

// The probes, then the first times each parent if there may be curves.
Matrix with_crossed(const Scorer& scorer, const Family& family, const Matrix& probes) {
  const int k = scorer.switches().curves ? int(family.parents.size()) : 0;
  Matrix all = Matrix::unset(probes.rows + k, probes.cols);
  std::copy(probes.values.begin(), probes.values.end(), all[0]);
  for (int p = 0; p < k; ++p)
    multiply(probes[0], scorer.data().table().x[family.parents[p]], all.cols, all[probes.rows + p]);
  return all;
}

Outlook tested_outlook(const Scorer& scorer, const ScoredFamily& family) {
  const Data& data = scorer.data();
  const Table& table = data.table();
  const Bends& bends = scorer.bends();
  const Groups& groups = data.groups(family.child);
  const int d = scorer.d();
  const Counts& counts = scorer.counts(family.child);
  const Partials partials(data, Vector(groups.size(), 1), counts, family.child, family.parents);
  const double cost = occam(std::max(counts.samples(), 3.0), int(family.parents.size()));

  const std::vector<int> rows = rows_of(groups);
  const Matrix plain = probes_of(scorer, family, rows),
               probes = with_crossed(scorer, family, plain);
  const Matrix tests = products(plain, bends.bent), straight = products(probes, bends.straight);
  const int count = plain.rows - 1;
  Vector power(probes.rows);
  for (int t = 0; t < probes.rows; ++t)
    power[t] = dot(probes[t], probes[t], table.n) / std::max(table.n, 1) + 1e-12;
  const double share = double(rows.size() + 1) / (table.n + 1);
  const double free = std::max(count - 1, 1);  // the categories' residuals add up to zero
  const bool hinted = !data.variable(family.child).discrete() &&
                      (scorer.switches().curves || scorer.switches().shapes);

  Outlook outlook;
  std::vector<float> gains(d);
  Vector hints(d);
  for (int v = 0; v < d; ++v) {
    const int first = bends.starts[v], more = bends.starts[v + 1] - first;
    const auto along = [&](int t) { return straight[t][v] * straight[t][v] / power[t]; };
    const auto across = [&](int t, int number) {
      return dot(tests[t] + first, tests[t] + first, number) / power[t];
    };
    double linear = 0, bent = 0, crossed = 0;
    for (int r = 0; r < count; ++r) linear += along(r), bent += across(r, more);
    linear *= bends.squares[v] * share / std::max(partials.variance()[v], 1e-9);
    for (int t = count + 1; t < probes.rows; ++t) crossed += along(t);
    double gain = linear * free / count / 2 - cost - (free - 1) * kContrastCost;
    bent *= free / count;
    if (data.variable(v).kind == Kind::kCategorical) {
      gain += bent / 2 - free * more * kContrastCost;
    } else if (scorer.switches().curves) {
      // Only what exceeds twice its expectation under no effect counts as curvature.
      gain += std::max((bent + crossed) / 2 - (free * more + probes.rows - count - 1), 0.0);
    }
    gains[v] = barred_or(scorer, family, v, gain);
    hints[v] = hinted ? along(count) + across(count, std::min(more, 3)) : 0;
    if (hints[v] > kStrongHint && std::isfinite(gains[v]) && !family.has(v))
      outlook.hinted.push_back(v);
  }

  const std::vector<Basis> linear(1);
  const Problem problem{data, scorer.cascade(), family.child, family.parents, linear, false};
  for (const Likelihood& likelihood : likelihoods()) {
    if (!likelihood.extensions || !likelihood.applies(problem)) continue;
    const Vector evidence = likelihood.extensions(problem);
    const double now = family.score - scorer.prior().of(family.child, family.parents);
    for (int v = 0; v < d; ++v)
      gains[v] = std::max(gains[v], barred_or(scorer, family, v, evidence[v] - now));
  }
  for (size_t p = 0; p < family.parents.size(); ++p) {  // a removal that is not foretold is tried
    const int parent = family.parents[p];
    const double odds = scorer.prior().log_odds(family.child, parent);
    outlook.removals.push_back(odds == INFINITY          ? -INFINITY
                               : family.removals.empty() ? INFINITY
                                                         : family.removals[p] - float(odds));
    gains[parent] = -INFINITY;
  }
  outlook.list(gains.data(), d);
  std::stable_sort(outlook.hinted.begin(), outlook.hinted.end(),
                   [&](int a, int b) { return hints[a] > hints[b]; });
  return outlook;
}

// Where a variable's bends are: at each inner category, or at standing places.
Vector knots_of(const Variable& variable, bool curved) {
  const bool few = variable.tabular() && variable.bins() <= 2 + int(std::size(kKnots));
  if (variable.kind == Kind::kCategorical || (few && curved))
    return {variable.inputs.begin() + 1, variable.inputs.end() - 1};
  return curved ? Vector(std::begin(kKnots), std::end(kKnots)) : Vector();
}

}  // namespace

bool is_tested(const Scorer& scorer, int child) {
  const Variable& variable = scorer.data().variable(child);
  return scorer.switches().curves || scorer.switches().shapes || variable.discrete() ||
         variable.passes_cut || scorer.data().has_categories();
}

Outlook outlook_of(const Scorer& scorer, const ScoredFamily& family) {
  return is_tested(scorer, family.child) ? tested_outlook(scorer, family)
                                         : linear_outlook(scorer, family);
}

Bends bends_of(const Data& data, bool curved) {
  const Table& table = data.table();
  const int n = table.n;
  Bends bends{Matrix(table.d, table.x.cols), {}, {}, {0}};
  for (const Variable& variable : table.variables)
    bends.starts.push_back(bends.starts.back() + int(knots_of(variable, curved).size()));
  bends.bent = Matrix(bends.starts.back(), table.x.cols);
  for (int v = 0; v < table.d; ++v) {
    const Vector knots = knots_of(table.variables[v], curved);
    const auto row = [&](int b) {
      return b ? bends.bent[bends.starts[v] + b - 1] : bends.straight[v];
    };
    for (int b = 0; b <= int(knots.size()); ++b) {
      double* feature = row(b);
      double mean = 0;
      for (int s = 0; s < n; ++s) {
        feature[s] = b == 0 ? table.x[v][s] : ramp(3 * (table.x[v][s] - knots[b - 1]));
        mean += feature[s] / n;
      }
      for (int s = 0; s < n; ++s) feature[s] -= mean;
      for (int earlier = 0; earlier < b; ++earlier) {
        const double* other = row(earlier);
        const double overlap = dot(feature, other, n);
        for (int s = 0; s < n; ++s) feature[s] -= overlap * other[s];
      }
      const double norm = std::sqrt(dot(feature, feature, n) + 1e-9);
      for (int s = 0; s < n; ++s) feature[s] /= norm;
      if (b == 0) bends.squares.push_back(norm * norm);
    }
  }
  return bends;
}

std::vector<int> order_by_explanation(const Data& data, Random& random) {
  const int d = data.d();
  std::vector<int> order = random.permutation(d);
  const Groups& groups = data.groups(order[0]);
  if (groups.empty()) return order;
  const Statistics& all = *groups[0]->all;

  // A pivoted Cholesky factor. Its columns follow `order`, so each step works on one stretch.
  Matrix factor(d + 1, d);
  Vector room(d + 1), left(d), total;
  for (int p = 0; p < d; ++p) left[p] = all.diagonal()[order[p] + 1];
  for (int step = 0; step < d; ++step) {
    const double* row = all.row(step == 0 ? 0 : order[step - 1] + 1, room.data());
    double* line = factor[step];
    for (int p = step; p < d; ++p) line[p] = row[order[p] + 1];
    for (int s = 0; s < step; ++s)
      add_scaled(-factor[s][step - 1], factor[s] + step, d - step, line + step);
    const double scale = 1 / std::sqrt(std::max(step == 0 ? row[0] : left[step - 1], 0.0) + 1e-9);
    for (int p = step; p < d; ++p) line[p] *= scale, left[p] -= line[p] * line[p];
    if (step == 0) {
      for (const double each : left) total.push_back(each + 1e-9);
      continue;
    }
    int next = step;
    for (int p = step; p < d; ++p) next = left[p] * total[next] < left[next] * total[p] ? p : next;
    std::swap(order[step], order[next]), std::swap(left[step], left[next]);
    std::swap(total[step], total[next]);
    for (int s = 0; s <= step; ++s) std::swap(factor[s][step], factor[s][next]);
  }
  return order;
}

}  // namespace mfcd::sampler
