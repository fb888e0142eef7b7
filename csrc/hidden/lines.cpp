#include "hidden/lines.h"

#include <iterator>
#include <utility>

#include "graph/graphs.h"
#include "score/columns.h"

namespace mfcd::sampler {
namespace {

constexpr double kMostHidden = 0.98;  // of a residual's variance; the rest is the variable's own
constexpr double kLeastVariance = 1e-10;

// In place, by Gauss-Jordan elimination. The matrix is small and positive definite.
void invert(Matrix& a) {
  for (int p = 0; p < a.rows; ++p) {
    const double pivot = 1 / a[p][p];
    a[p][p] = 1;
    for (int j = 0; j < a.cols; ++j) a[p][j] *= pivot;
    for (int i = 0; i < a.rows; ++i) {
      const double factor = a[i][p];
      if (i == p || factor == 0) continue;
      a[i][p] = 0;
      for (int j = 0; j < a.cols; ++j) a[i][j] -= factor * a[p][j];
    }
  }
}

size_t first_hidden(const Parents& parents, int d) {
  return std::lower_bound(parents.begin(), parents.end(), d) - parents.begin();
}

Matrix weighted(Matrix z, const Vector& weights) {
  for (int f = 0; f < z.rows; ++f) multiply(z[f], weights.data(), z.cols, z[f]);
  return z;
}

}  // namespace

int Lines::Belief::place(int cause) const {
  return int(std::find(causes.begin(), causes.end(), cause) - causes.begin());
}

Lines::Lines(const Conditions& data, int slots)
    : data_(&data),
      d_(data.d()),
      slots_(slots),
      counts_(data.size()),
      samples_(d_),
      groups_(d_),
      sums_(d_, data.size()),
      sum_squares_(sums_),
      lines_(d_),
      children_(d_ + slots),
      pull_(slots, data.x.cols),
      precision_(data.size(), slots * slots) {
  for (int c = 0; c < data.size(); ++c) {
    for (int r = data.start(c); r < data.ends[c]; ++r) counts_[c] += data.weight[r];
  }
  for (int v = 0; v < d_; ++v) {
    for (int c = 0; c < data.size(); ++c) {
      groups_[v] = std::max(groups_[v], data.group_of(v, c) + 1);
      if (data.group_of(v, c) >= 0) samples_[v] += counts_[c];
      for (int r = data.start(c); r < data.ends[c]; ++r) {
        sums_[v][c] += data.weight[r] * data.x[v][r];
        sum_squares_[v][c] += data.weight[r] * data.x[v][r] * data.x[v][r];
      }
    }
    fit(v, lines_[v], {}, variances(v, lines_[v], {}, true), nullptr);
    log_likelihood_ += log_density(v, lines_[v], {});
  }
}

// Adds a mechanism's evidence on the hidden causes, or takes it out.
void Lines::count(int v, double sign) {
  const Line& line = lines_[v];
  const size_t first = first_hidden(line.parents, d_), k = line.parents.size();
  for (const int u : line.parents) children_[u] = toggle(std::move(children_[u]), v);
  for (size_t a = first; a < k; ++a) {
    double* pull = pull_[line.parents[a] - d_];
    for (int c = 0; c < data_->size(); ++c) {
      const double step = sign * line.slopes[a] * line.precision[c];
      for (int r = data_->start(c); r < data_->ends[c]; ++r) pull[r] += step * line.residuals[r];
      double* precision = precision_[c] + (line.parents[a] - d_) * slots_;
      for (size_t b = first; b < k; ++b) precision[line.parents[b] - d_] += step * line.slopes[b];
    }
  }
}

// Exchanges a variable's mechanism with `line`.
void Lines::replace(int v, Line& line) {
  count(v, -1);
  std::swap(lines_[v], line);
  count(v, 1);
}

void Lines::roll_back(Mark mark) {
  for (; undo_.size() > mark.changes; undo_.pop_back())
    replace(undo_.back().first, undo_.back().second);
  log_likelihood_ = mark.log_likelihood;
}

Lines::Belief Lines::belief(std::vector<int> causes) const {
  const int asked = int(causes.size());
  if (asked == 0) return {};
  Belief out{causes, Matrix(asked, data_->x.cols), Matrix(data_->size(), asked * asked)};
  std::vector<char> seen(slots_);  // causes that share a child are not independent
  for (const int cause : causes) seen[cause - d_] = true;
  for (size_t next = 0; next < causes.size(); ++next) {
    for (const int child : children_[causes[next]]) {
      const Parents& parents = lines_[child].parents;
      for (size_t p = first_hidden(parents, d_); p < parents.size(); ++p) {
        if (!std::exchange(seen[parents[p] - d_], true)) causes.push_back(parents[p]);
      }
    }
  }
  const int all = int(causes.size());
  Matrix block(all, all);
  for (int c = 0; c < data_->size(); ++c) {
    for (int a = 0; a < all; ++a) {
      const double* precision = precision_[c] + (causes[a] - d_) * slots_;
      for (int b = 0; b < all; ++b) block[a][b] = precision[causes[b] - d_] + (a == b);
    }
    invert(block);
    const int start = data_->start(c), end = data_->ends[c];
    for (int a = 0; a < asked; ++a) {
      std::copy_n(block[a], asked, out.covariance[c] + a * asked);
      double* __restrict mean = out.mean[a];
      for (int b = 0; b < all; ++b) {
        const double *pull = pull_[causes[b] - d_], entry = block[a][b];
        for (int r = start; r < end && entry != 0; ++r) mean[r] += entry * pull[r];
      }
    }
  }
  return out;
}

const double* Lines::column(int parent, const Belief& belief) const {
  return parent < d_ ? data_->x[parent] : belief.mean[belief.place(parent)];
}

// Per condition, that of the noise, and perhaps of the doubt about the hidden causes too.
Vector Lines::variances(int v, const Line& line, const Belief& belief, bool with_hidden) const {
  const size_t first = first_hidden(line.parents, d_), k = line.slopes.size();
  Vector out(data_->size());
  for (int c = 0; c < data_->size(); ++c) {
    const double* reading = data_->reading_var[c];
    out[c] = line.noise_var * data_->noise_ratio[c] + reading[v];
    for (size_t p = 0; p < std::min(first, k); ++p)
      out[c] += line.slopes[p] * line.slopes[p] * reading[line.parents[p]];
  }
  for (size_t a = first; a < k && with_hidden; ++a) {
    for (size_t b = first; b < k; ++b) {
      const size_t at =
          belief.place(line.parents[a]) * belief.causes.size() + belief.place(line.parents[b]);
      for (int c = 0; c < data_->size(); ++c)
        out[c] += line.slopes[a] * line.slopes[b] * belief.covariance[c][at];
    }
  }
  return out;
}

// Per condition, the sum of squares of what the hidden causes' means leave of the residuals.
Vector Lines::squares(const Line& line, const Belief& belief) const {
  Vector left = line.residuals, out(data_->size());
  for (size_t p = first_hidden(line.parents, d_); p < line.parents.size(); ++p) {
    const double* mean = column(line.parents[p], belief);
    for (size_t r = 0; r < left.size(); ++r) left[r] -= line.slopes[p] * mean[r];
  }
  multiply(left.data(), left.data(), int(left.size()), left.data());
  for (int c = 0, r = 0; c < data_->size(); r = data_->ends[c++])
    out[c] = dot(&left[r], &data_->weight[r], data_->ends[c] - r);
  return out;
}

double Lines::log_density(int v, const Line& line, const Belief& belief) const {
  const Vector variance = variances(v, line, belief, true), sum = squares(line, belief);
  double total = 0, last = 0, log_last = 0;
  for (int c = 0; c < data_->size(); ++c) {
    if (data_->group_of(v, c) < 0) continue;
    if (variance[c] != last) log_last = std::log(last = variance[c]);
    total -= (counts_[c] * log_last + sum[c] / variance[c]) / 2;
  }
  return total;
}

// The parents and then the child, less their groups' means. It also gives the rows' `weights`.
Matrix Lines::centred(int v, const Parents& parents, const Belief& belief, const Vector& variance,
                      Vector& weights) const {
  const int k = int(parents.size());
  weights.assign(data_->x.cols, 0);
  Vector total(groups_[v]), mean(groups_[v]);
  for (int c = 0; c < data_->size(); ++c) {
    if (data_->group_of(v, c) < 0) continue;
    const double precision = 1 / variance[c];
    total[data_->group_of(v, c)] += counts_[c] * precision;
    for (int r = data_->start(c); r < data_->ends[c]; ++r)
      weights[r] = data_->weight[r] * precision;
  }
  Matrix z(k + 1, data_->x.cols);
  for (int f = 0; f <= k; ++f) {
    const int u = f < k ? parents[f] : v;
    const double* from = column(u, belief);
    std::fill(mean.begin(), mean.end(), 0.0);
    for (int c = 0, r = 0; c < data_->size(); r = data_->ends[c++]) {
      if (const int g = data_->group_of(v, c); g >= 0)
        mean[g] +=
            u < d_ ? sums_[u][c] / variance[c] : dot(from + r, &weights[r], data_->ends[c] - r);
    }
    for (int c = 0; c < data_->size(); ++c) {
      const int g = data_->group_of(v, c);
      if (g < 0) continue;
      const double centre = mean[g] / total[g];
      double* __restrict to = z[f];
      for (int r = data_->start(c); r < data_->ends[c]; ++r) to[r] = from[r] - centre;
    }
  }
  return z;
}

// One step of weighted least squares from each condition's `variance`, and the noise that goes
// with it.
void Lines::fit(int v, Line& line, const Belief& belief, Vector variance, Random* random) const {
  const int k = int(line.parents.size()), first = int(first_hidden(line.parents, d_));
  Vector weights;
  const Matrix z = centred(v, line.parents, belief, variance, weights);
  Matrix factor = symmetric_products(weighted(z, weights), z);
  double total = 1e-300;
  for (int c = 0; c < data_->size(); ++c)
    total += data_->group_of(v, c) < 0 ? 0 : counts_[c] / variance[c];
  for (int p = 0; p <= k; ++p) factor[p][p] += p < first || p == k ? kLeastVariance * total : 1;
  cholesky(factor);

  Vector& slopes = line.slopes = Vector(factor[k], factor[k] + k);
  for (int p = 0; p < k && random; ++p) slopes[p] += random->normal();
  const Vector whitened = slopes;
  solve_upper(factor, slopes.data(), k);
  const double left = factor[k][k] * factor[k][k] / total;
  // Of a cause with no other child nothing is known. It takes half of the variance, to start with.
  for (int p = first; p < k; ++p) {
    if (children_[line.parents[p]].empty()) slopes[p] = std::sqrt(left / 2);
  }

  // The variance that the noise must make up, if it were even.
  const auto mean_variance = [&](bool with_hidden) {
    const Vector each = variances(v, line, belief, with_hidden);
    double sum = 0;
    for (int c = 0; c < data_->size(); ++c)
      sum += data_->group_of(v, c) < 0 ? 0 : counts_[c] / variance[c] * each[c];
    return sum / total;
  };
  const double doubt = first < k ? mean_variance(true) - mean_variance(false) : 0;
  if (doubt > kMostHidden * left) {
    for (int p = first; p < k; ++p) slopes[p] *= std::sqrt(kMostHidden * left / doubt);
    for (int p = 0; p < first; ++p) {
      slopes[p] = whitened[p];
      for (int h = first; h < k; ++h) slopes[p] -= factor[h][p] * slopes[h];
    }
    solve_upper(factor, slopes.data(), first);
  }

  Vector minus(slopes.begin(), slopes.begin() + first);
  for (double& entry : minus) entry = -entry;
  line.residuals.assign(z[k], z[k] + z.cols);
  add_combination(minus.data(), first, z, line.residuals.data());

  // The noise by Fisher scoring.
  const Vector sum = squares(line, belief);
  line.noise_var = 0;
  const Vector fixed = variances(v, line, belief, true);
  for (int step = 0; step < 2; ++step) {
    double excess = 0, information = 1e-300;
    for (int c = 0; c < data_->size(); ++c) {
      if (data_->group_of(v, c) < 0) continue;
      const double ratio = data_->noise_ratio[c], weight = ratio / (variance[c] * variance[c]);
      excess += weight * (sum[c] - counts_[c] * fixed[c]);
      information += weight * counts_[c] * ratio;
    }
    line.noise_var = std::max(excess / information, (1 - kMostHidden) * left + kLeastVariance);
    for (int c = 0; c < data_->size(); ++c)
      variance[c] = fixed[c] + line.noise_var * data_->noise_ratio[c];
  }
  line.precision = variances(v, line, belief, false);
  for (int c = 0; c < data_->size(); ++c)
    line.precision[c] = data_->group_of(v, c) < 0 ? 0 : 1 / line.precision[c];
}

void Lines::refit(int v, const Parents& parents, Random* random) {
  Line line{parents, {}, 1, {}, {}};
  const Line& old = lines_[v];
  std::vector<int> causes;
  std::set_union(parents.begin() + first_hidden(parents, d_), parents.end(),
                 old.parents.begin() + first_hidden(old.parents, d_), old.parents.end(),
                 std::back_inserter(causes));
  count(v, -1);
  const Belief others = belief(std::move(causes));
  fit(v, line, others, variances(v, old, others, true), random);
  if (random) fit(v, line, others, variances(v, line, others, true), random);
  log_likelihood_ += log_density(v, line, others) - log_density(v, old, others);
  undo_.emplace_back(v, std::exchange(lines_[v], std::move(line)));
  count(v, 1);
}

void Lines::rotate(int a, int b, double angle) {
  std::vector<int> both;
  std::set_union(children_[a].begin(), children_[a].end(), children_[b].begin(), children_[b].end(),
                 std::back_inserter(both));
  for (const int v : both) {
    Line line = lines_[v];
    const auto place = [&](int cause) {
      const auto at = std::lower_bound(line.parents.begin(), line.parents.end(), cause);
      const size_t index = at - line.parents.begin();
      if (at == line.parents.end() || *at != cause) {
        line.parents.insert(at, cause);
        line.slopes.insert(line.slopes.begin() + index, 0);
      }
      return index;
    };
    place(b);
    const size_t i = place(a), j = place(b);
    const double x = line.slopes[i], y = line.slopes[j];
    line.slopes[i] = std::cos(angle) * x + std::sin(angle) * y;
    line.slopes[j] = std::cos(angle) * y - std::sin(angle) * x;
    replace(v, line);
    undo_.emplace_back(v, std::move(line));
  }
}

Vector Lines::correlations(int v) const {
  const Line& line = lines_[v];
  const int k = int(line.parents.size());
  Vector weights, out, cross(k + 1), squares(data_->x.cols);
  const Matrix z = centred(v, line.parents, {}, variances(v, line, {}, false), weights);
  const Matrix wz = weighted(z, weights);
  Matrix factor = symmetric_products(wz, z);
  for (int p = 0; p <= k; ++p) factor[p][p] += 1e-6;
  cholesky(factor);
  for (const int u : line.parents) {
    const double* noise = lines_[u].residuals.data();
    for (int f = 0; f <= k; ++f) cross[f] = dot(wz[f], noise, z.cols);
    solve_lower(factor, cross.data(), k + 1);
    multiply(noise, noise, z.cols, squares.data());
    const double whole = dot(squares.data(), weights.data(), z.cols);
    const double left = whole * (1 + 1e-6) - dot(cross.data(), cross.data(), k);
    out.push_back(left > 0 ? samples_[v] * cross[k] * cross[k] / left : 0);
  }
  return out;
}

Vector Lines::gains(int v, bool additions) {
  const Line& line = lines_[v];
  const int k = int(line.parents.size());
  std::vector<int> causes;
  for (int cause = d_; cause < d_ + slots_; ++cause) {
    const bool own = std::binary_search(line.parents.begin(), line.parents.end(), cause);
    if (additions ? !children_[cause].empty() : own) causes.push_back(cause);
  }
  count(v, -1);
  const Belief others = belief(causes);
  count(v, 1);
  const Vector variance = variances(v, line, others, true);
  Vector weights;
  const Matrix z = centred(v, line.parents, others, variance, weights), wz = weighted(z, weights);
  Matrix factor = symmetric_products(wz, z);
  for (int p = 0; p <= k; ++p) factor[p][p] += 1e-6;
  cholesky(factor);

  const double n = samples_[v], left = factor[k][k] * factor[k][k];
  Vector out(d_ + slots_, -INFINITY);
  const Vector slopes = coefficients_of(factor);
  const Matrix inverse = invert_lower(factor, k);
  for (int p = 0; p < k; ++p) {
    double doubt = 0;
    for (int f = p; f < k; ++f) doubt += inverse[f][p] * inverse[f][p];
    out[line.parents[p]] = -n / 2 * std::log1p(slopes[p] * slopes[p] / (doubt * left));
  }
  if (!additions) return out;

  Vector cross(k + 1), total(groups_[v]), sum(groups_[v]);
  Vector precision(data_->size());
  for (int c = 0; c < data_->size(); ++c) {
    if (data_->group_of(v, c) >= 0)
      total[data_->group_of(v, c)] += counts_[c] * (precision[c] = 1 / variance[c]);
  }
  const auto adding = [&](const Matrix& products, int at, double spread) {
    for (int f = 0; f <= k; ++f) cross[f] = products[f][at];
    solve_lower(factor, cross.data(), k + 1);
    const double share = cross[k] * cross[k] / (spread - dot(cross.data(), cross.data(), k) + 1e-6);
    return n * share / (2 - std::clamp(share, 0.0, 1.0));  // close to −n/2 log(1 − share)
  };
  const Matrix with_measured = products(wz, data_->x);
  for (int u = 0; u < d_; ++u) {
    if (out[u] > -INFINITY) continue;
    double spread = dot(sum_squares_[u], precision.data(), data_->size());
    std::fill(sum.begin(), sum.end(), 0.0);
    if (groups_[v] == 1) sum[0] = dot(sums_[u], precision.data(), data_->size());
    for (int c = 0; c < data_->size() && groups_[v] > 1; ++c) {
      if (precision[c] > 0) sum[data_->group_of(v, c)] += sums_[u][c] * precision[c];
    }
    for (int g = 0; g < groups_[v]; ++g) spread -= total[g] > 0 ? sum[g] * sum[g] / total[g] : 0;
    out[u] = adding(with_measured, u, spread);
  }
  if (!causes.empty()) {
    const Matrix with_hidden = products(wz, others.mean), wm = weighted(others.mean, weights);
    for (int h = 0; h < int(causes.size()); ++h) {
      if (out[causes[h]] == -INFINITY)
        out[causes[h]] = adding(with_hidden, h, dot(wm[h], others.mean[h], wm.cols));
    }
  }
  return out;
}

}  // namespace mfcd::sampler
