#include "score/outlook.h"

#include "score/columns.h"

namespace mfcd::sampler {
namespace {

constexpr double kKnots[] = {0, -1, 1};
// What each further coefficient of a categorical child or parent is hoped to cost, in nats.
constexpr double kContrastCost = 1.5;

// The child and every other variable, each regressed on the parents, all fidelities pooled.
struct Partials {
  double count = 0;
  Matrix factor;      // of the Gram matrix of (1, parents, child)
  Vector variance;    // per variable, its residual sum of squares
  Vector covariance;  // per variable, the sum of its residual times the child's
};

Partials partials_of(const Scorer& scorer, const Family& family, const Vector& weights) {
  const int d = scorer.d(), k = int(family.parents.size());
  std::vector<int> index(k + 2);
  for (int p = 0; p <= k; ++p) index[p + 1] = 1 + (p < k ? family.parents[p] : family.child);

  Partials out{0, Matrix(k + 2, k + 2), Vector(d), {}};
  Matrix cross(k + 2, d);
  const Groups& groups = scorer.data().groups(family.child);
  for (size_t g = 0; g < weights.size(); ++g) {
    if (g > 0 && groups[g]->soft) continue;
    const Matrix& all = groups[g]->all.gram;
    out.count += groups[g]->count;
    out.factor.add(submatrix(all, index), weights[g]);
    for (int f = 0; f < k + 2; ++f) {
      const double* from = all[index[f]] + 1;
      for (int v = 0; v < d; ++v) cross[f][v] += weights[g] * from[v];
    }
    for (int v = 0; v < d; ++v) out.variance[v] += weights[g] * all[v + 1][v + 1];
  }
  cholesky(out.factor);
  for (int f = 0; f < k + 2; ++f) {
    Vector minus(out.factor[f], out.factor[f] + f);
    for (double& entry : minus) entry = -entry;
    add_combination(minus.data(), f, cross, cross[f]);
    const double inverse = 1 / out.factor[f][f];
    for (int v = 0; v < d && f <= k; ++v) {
      cross[f][v] *= inverse;
      out.variance[v] -= cross[f][v] * cross[f][v];
    }
  }
  out.covariance.assign(cross[k + 1], cross[k + 1] + d);
  for (double& variance : out.variance) variance = std::max(variance, 1e-9);
  return out;
}

// What one more coefficient costs in evidence.
double occam(double count, int parents) { return 0.5 * std::log(count * (parents + 1)); }

float barred_or(const Scorer& scorer, const Family& family, int v, double gain) {
  const double odds = scorer.prior().log_odds(family.child, v);
  return std::isfinite(odds) ? float(gain + odds) : -INFINITY;
}

Outlook linear_outlook(const Scorer& scorer, const Family& family) {
  const int d = scorer.d(), k = int(family.parents.size());
  const size_t groups = scorer.data().groups(family.child).size();
  const Partials partials = partials_of(
      scorer, family,
      groups > 1 ? scorer.regression(family.child, family.parents, {}).weights : Vector(groups, 1));
  const double count = std::max(partials.count, 3.0), cost = occam(count, k);
  const double squares = partials.factor[k + 1][k + 1] * partials.factor[k + 1][k + 1];

  Outlook outlook{std::vector<float>(d), {}};
  for (int v = 0; v < d; ++v) {
    const double covariance = partials.covariance[v];
    const double share = std::min(covariance * covariance / (partials.variance[v] * squares), 1.0);
    // share / (1 − share/2) is close to −log(1 − share) wherever the exact value matters.
    outlook.gain[v] = barred_or(scorer, family, v, count * share / (2 - share) - cost);
  }
  const Vector slopes = coefficients_of(partials.factor);
  const Matrix inverse = invert_lower(partials.factor, k + 1);
  for (int p = 1; p <= k; ++p) {
    double variance = 0;
    for (int f = p; f <= k; ++f) variance += inverse[f][p] * inverse[f][p];
    const double loss = count / 2 * std::log1p(slopes[p] * slopes[p] / (variance * squares));
    const int parent = family.parents[p - 1];
    outlook.gain[parent] = float(cost - loss - scorer.prior().log_odds(family.child, parent));
  }
  return outlook;
}

// Over all rows of the table: the residuals, then their size, then the first times each parent.
Matrix probes_of(const Scorer& scorer, const Family& family, const std::vector<int>& rows,
                 int& count) {
  const Table& table = scorer.data().table();
  const Matrix residuals =
      scorer.mechanism(family)->residuals(cases_of(table, rows, family.child, family.parents));
  const int k = scorer.switches().curves ? int(family.parents.size()) : 0, n = int(rows.size());
  count = residuals.rows;
  Matrix probes(count + 1 + k, table.x.cols);
  double size = 0;
  for (int s = 0; s < n; ++s) size += std::abs(residuals[0][s]) / n;
  for (int s = 0; s < n; ++s) {
    for (int r = 0; r < count; ++r) probes[r][rows[s]] = residuals[r][s];
    probes[count][rows[s]] = std::abs(residuals[0][s]) - size;
  }
  for (int p = 0; p < k; ++p)
    multiply(probes[0], table.x[family.parents[p]], probes.cols, probes[count + 1 + p]);
  return probes;
}

Outlook tested_outlook(const Scorer& scorer, const Family& family) {
  const Data& data = scorer.data();
  const Table& table = data.table();
  const Bends& bends = scorer.bends();
  const Groups& groups = data.groups(family.child);
  const int d = scorer.d();
  const Partials partials = partials_of(scorer, family, Vector(groups.size(), 1));
  const double cost = occam(std::max(partials.count, 3.0), int(family.parents.size()));

  const std::vector<int> rows = rows_of(groups);
  int count;
  const Matrix probes = probes_of(scorer, family, rows, count);
  const Matrix tests = products(probes, bends.features), straight = products(probes, table.x);
  Vector power(probes.rows);
  for (int t = 0; t < probes.rows; ++t)
    power[t] = dot(probes[t], probes[t], table.n) / std::max(table.n, 1) + 1e-12;
  const double share = double(rows.size() + 1) / (table.n + 1);
  const double free = std::max(count - 1, 1);  // the categories' residuals add up to zero
  const bool hinted = !data.variable(family.child).discrete() &&
                      (scorer.switches().curves || scorer.switches().shapes);

  Outlook outlook{std::vector<float>(d), std::vector<float>(hinted ? d : 0)};
  for (int v = 0; v < d; ++v) {
    const int first = bends.starts[v], more = bends.starts[v + 1] - first - 1;
    const auto chi_square = [&](int t, int from, int number) {
      return dot(tests[t] + from, tests[t] + from, number) / power[t];
    };
    double linear = 0, bent = 0, crossed = 0;
    for (int r = 0; r < count; ++r) {
      linear += straight[r][v] * straight[r][v] * share / (power[r] * partials.variance[v]);
      bent += chi_square(r, first + 1, more);
    }
    for (int t = count + 1; t < probes.rows; ++t) crossed += chi_square(t, first, 1);
    double gain = linear * free / count / 2 - cost - (free - 1) * kContrastCost;
    bent *= free / count;
    if (data.variable(v).kind == Kind::kCategorical) {
      gain += bent / 2 - free * more * kContrastCost;
    } else if (scorer.switches().curves) {
      // Only what exceeds twice its expectation under no effect counts as curvature.
      gain += std::max((bent + crossed) / 2 - (free * more + probes.rows - count - 1), 0.0);
    }
    outlook.gain[v] = barred_or(scorer, family, v, gain);
    if (hinted && std::isfinite(outlook.gain[v]))
      outlook.hint[v] = float(chi_square(count, first, std::min(more + 1, 4)));
  }

  const std::vector<Basis> linear(1);
  const Problem problem{data, scorer.cascade(), family.child, family.parents, linear, false};
  for (const Likelihood& likelihood : likelihoods()) {
    if (!likelihood.extensions || !likelihood.applies(problem)) continue;
    const Vector evidence = likelihood.extensions(problem);
    const double now = family.score - scorer.prior().of(family.child, family.parents);
    for (int v = 0; v < d; ++v)
      outlook.gain[v] = std::max(outlook.gain[v], barred_or(scorer, family, v, evidence[v] - now));
  }
  for (const int parent : family.parents) {  // no test foretells a removal: each must be tried
    outlook.gain[parent] = scorer.required(family.child, parent) ? -INFINITY : 0;
    if (hinted) outlook.hint[parent] = 0;
  }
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

Outlook outlook_of(const Scorer& scorer, const ScoredFamily& family) {
  const std::vector<Variable>& variables = scorer.data().table().variables;
  const Variable& child = variables[family.child];
  const auto has_contrasts = [](const Variable& each) { return each.kind == Kind::kCategorical; };
  const bool straight = !scorer.switches().curves && !scorer.switches().shapes &&
                        !child.discrete() && !child.passes_cut &&
                        std::none_of(variables.begin(), variables.end(), has_contrasts);
  return straight ? linear_outlook(scorer, family) : tested_outlook(scorer, family);
}

Bends bends_of(const Data& data, bool curved) {
  const Table& table = data.table();
  const int n = table.n;
  Bends bends{{}, {0}};
  for (const Variable& variable : table.variables)
    bends.starts.push_back(bends.starts.back() + 1 + int(knots_of(variable, curved).size()));
  bends.features = Matrix(bends.starts.back(), table.x.cols);
  for (int v = 0; v < table.d; ++v) {
    const Vector knots = knots_of(table.variables[v], curved);
    for (int b = 0; b <= int(knots.size()); ++b) {
      double* feature = bends.features[bends.starts[v] + b];
      double mean = 0;
      for (int s = 0; s < n; ++s) {
        feature[s] = b == 0 ? table.x[v][s] : ramp(3 * (table.x[v][s] - knots[b - 1]));
        mean += feature[s] / n;
      }
      for (int s = 0; s < n; ++s) feature[s] -= mean;
      for (int earlier = 0; earlier < b; ++earlier) {
        const double* other = bends.features[bends.starts[v] + earlier];
        const double overlap = dot(feature, other, n);
        for (int s = 0; s < n; ++s) feature[s] -= overlap * other[s];
      }
      const double norm = std::sqrt(dot(feature, feature, n) + 1e-9);
      for (int s = 0; s < n; ++s) feature[s] /= norm;
    }
  }
  return bends;
}

std::vector<int> order_by_explanation(const Data& data, Random& random) {
  const int d = data.d();
  std::vector<int> order = random.permutation(d);
  const Groups& groups = data.groups(order[0]);
  if (groups.empty()) return order;
  Matrix rest = groups[0]->all.gram;
  Vector total(d);
  for (int step = 0; step < d; ++step) {
    const int pivot = step == 0 ? 0 : order[step - 1] + 1;
    for (int a = step; a < d; ++a) {
      double* line = rest[order[a] + 1];
      const double factor = line[pivot] / (rest[pivot][pivot] + 1e-9);
      for (int b = 0; b <= d; ++b) line[b] -= factor * rest[pivot][b];
      if (step == 0) total[order[a]] = line[order[a] + 1] + 1e-9;
    }
    if (step == 0) continue;
    const auto unexplained = [&](int v) { return rest[v + 1][v + 1] / total[v]; };
    std::swap(order[step], *std::min_element(order.begin() + step, order.end(), [&](int a, int b) {
                return unexplained(a) < unexplained(b);
              }));
  }
  return order;
}

}  // namespace mfcd::sampler
