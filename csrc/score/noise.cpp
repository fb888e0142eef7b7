#include "score/noise.h"

#include "score/columns.h"
#include "score/lanes.h"
#include "score/laplace.h"

namespace mfcd::sampler {
namespace {

constexpr double kLogTailStd = 0.7, kSkewStd = 0.5, kSizeStd = 0.3;
// Beyond this, `fill_terms` would cap an exponent whose square is not yet a crushing penalty.
constexpr double kMostLogTail = 4;
constexpr double kFlat = 1e3;  // the mean's and the overall size's priors are the regression's own
constexpr int kNodes = 48;     // of the quadrature over a standard Gaussian, and their spacing
constexpr double kSpacing = 0.2;
constexpr int kAmple = 20;  // samples for each parameter

enum Term { kLog, kMean, kSize, kTail, kSkew, kInverse, kTerms };

// Per sample: the log density less its constant; its slopes in the mean, log σ, log λ and ε; 1 / σ.
MFCD_CLONED void fill_terms(const double* __restrict residual, const double* __restrict log_size,
                            const double* __restrict live, float tail, float skew, int n,
                            double* __restrict out) {
#pragma GCC ivdep
  for (int s = 0; s < n; ++s) {
    const float w = float(live[s]), size = float(log_size[s]), inverse = lanes::exp(-size);
    const float e = lanes::within(float(residual[s]) * inverse, 1e12f), root = std::sqrt(1 + e * e);
    const float arc = std::copysign(lanes::log(std::fabs(e) + root), e) - skew, over = 1 / root;
    const float up = lanes::exp(lanes::within(tail * arc, 15)), down = 1 / up;
    const float sinh = 0.5f * (up - down), cosh = 0.5f * (up + down), z = sinh * (1 / tail);
    const float inner = tail * sinh / cosh - z * cosh, slope = (inner - e * over) * over;
    out[kLog * n + s] = w * (lanes::log(cosh * over) - 0.5f * z * z - size);
    out[kMean * n + s] = -w * slope * inverse;
    out[kSize * n + s] = -w * (slope * e + 1);
    out[kTail * n + s] = w * (inner * arc + z * z);
    out[kSkew * n + s] = -w * inner;
    out[kInverse * n + s] = w * inverse;
  }
}

// A variable held within ±2, and its distance from the centre.
MFCD_CLONED void bounded(const double* __restrict x, const double* __restrict live, int n,
                         double* __restrict signed_part, double* __restrict distance) {
  for (int s = 0; s < n; ++s) {
    const float value = lanes::within(float(x[s]), 1e6f);
    const float held = value / std::sqrt(1 + 0.25f * value * value);
    signed_part[s] = held;
    distance[s] = live[s] * 2 * (std::sqrt(held * held + 0.1f) - 0.8f);
  }
}

// The expected products of one sample's terms at σ = 1, which are its Fisher information.
Matrix expected_products(const Noise& noise) {
  Vector nodes(kNodes), roots(kNodes), log_size(kNodes);
  for (int at = 0; at < kNodes; ++at) {
    const double z = kSpacing * (at - (kNodes - 1) / 2.0);
    nodes[at] = noise.residual(z);
    roots[at] = std::sqrt(kSpacing / std::sqrt(2 * M_PI)) * std::exp(-z * z / 4);
  }
  Matrix terms(kTerms, kNodes);
  fill_terms(nodes.data(), log_size.data(), roots.data(), float(noise.tail), float(noise.skew),
             kNodes, terms[0]);
  return gram(terms);
}

// Half the log of the information on the mean, without skew, and its slope in log λ.
std::pair<double, double> sharpness(double log_tail) {
  constexpr int kSteps = 16;  // for each unit of log λ
  static const Vector table = [] {
    Vector logs;
    for (int at = 0; at <= 2 * kMostLogTail * kSteps + 1; ++at) {
      const Noise noise{std::exp(double(at) / kSteps - kMostLogTail)};
      logs.push_back(std::log(expected_products(noise)[kMean][kMean]) / 2);
    }
    return logs;
  }();
  const double place = (log_tail + kMostLogTail) * kSteps;
  const double low = table[int(place)], rise = table[int(place) + 1] - low;
  return {low + rise * (place - int(place)), rise * kSteps};
}

// The fit of uneven noise, and the gain that it foretells for even noise.
std::pair<NoiseFit, double> fit_uneven(const Vector& residuals, int n, const Matrix& location,
                                       const Matrix& size) {
  // The parameters: the mean's shift and the constant of log σ; log λ and ε; the rest of log σ.
  const int base = location.rows, shared = base + 1, even = shared + 2, cols = location.cols;
  Prior prior;
  prior.add(shared, kFlat, false);
  prior.add(1, kLogTailStd, false);
  prior.add(1, kSkewStd, false);
  prior.add(size.rows - 1, kSizeStd, false);
  const auto noise_at = [&](const Vector& point) {
    Noise noise{std::exp(point[shared]), point[shared + 1], {point[base]}};
    noise.size.insert(noise.size.end(), point.begin() + even, point.end());
    return noise;
  };

  // Each parameter acts on one term, through a feature. The information is the expected one: the
  // samples' own gradients understate it where they are few, and so reward every further parent.
  std::vector<Term> term_of(prior.size(), kSize);
  std::fill_n(term_of.begin(), base, kMean);
  term_of[shared] = kTail, term_of[shared + 1] = kSkew;
  const auto row_of = [&](int j) { return j < base ? j : base + std::max(j - even + 1, 0); };
  Matrix terms(kTerms, cols), features(base + size.rows, cols);
  std::copy(size.values.begin(), size.values.end(), features[base]);

  // The mean's coefficients can always make a few residuals tiny. So the peak is that of the
  // noise's parameters alone, at which about this much is left of the coefficients' volume.
  Vector leverage(prior.size());
  for (int j = base; j < prior.size(); ++j)
    leverage[j] = (term_of[j] == kSize) * dot(size[row_of(j) - base], size[0], n) * base / n;
  const auto log_volume = [&](const Vector& point) {
    return dot(leverage.data(), point.data(), prior.size()) - base * sharpness(point[shared]).first;
  };
  const auto expand = [&](const Vector& point) {
    if (!(std::abs(point[shared]) <= kMostLogTail)) return Expansion{};
    const Noise noise = noise_at(point);
    Vector residual = residuals, log_size(cols), minus(point.begin(), point.begin() + base);
    for (double& entry : minus) entry = -entry;
    add_combination(minus.data(), base, location, residual.data());
    add_combination(noise.size.data(), size.rows, size, log_size.data());
    fill_terms(residual.data(), log_size.data(), location[0], float(noise.tail), float(noise.skew),
               cols, terms[0]);
    for (int f = 0; f < base; ++f) multiply(location[f], terms[kInverse], cols, features[f]);
    const Matrix sums = gram(features), expected = expected_products(noise);
    Expansion out{dot(terms[kLog], location[0], n) + log_volume(point), leverage,
                  Matrix(prior.size(), prior.size())};
    out.gradient[shared] = -base * sharpness(point[shared]).second;
    for (int j = 0; j < prior.size(); ++j) {
      out.gradient[j] += dot(terms[term_of[j]], j < base ? location[j] : features[row_of(j)], n);
      for (int i = 0; i <= j; ++i)
        out.information[j][i] = sums[row_of(j)][row_of(i)] * expected[term_of[j]][term_of[i]];
    }
    return out;
  };

  // Heavy tails inflate the root mean square more than the mean size, which tells where to start.
  const double root = std::sqrt(dot(residuals.data(), residuals.data(), n) / n + 1e-300);
  double typical = 1e-300;
  for (int s = 0; s < n; ++s) typical += std::abs(residuals[s]) / n;
  const double heavy = std::max(std::log(root * std::sqrt(2 / M_PI) / typical), 0.0);
  Vector start = prior.mean;
  start[shared] = -std::min(6 * heavy, 1.5);
  start[base] = std::log(root) - heavy + 0.3 * start[shared];
  const Laplace fit = laplace(prior, std::move(start), expand);

  // The same integral with Gaussian noise, in which the flat priors cancel.
  Matrix plain = gram(location);
  for (int j = 0; j < base; ++j) plain[j][j] += root * root / (kFlat * kFlat);
  cholesky(plain);
  double uneven = fit.evidence + n * (std::log(root) + 0.5) + std::log(std::sqrt(2.0 * n) * kFlat);
  uneven -= log_volume(fit.mode);
  for (int j = 0; j < base; ++j) uneven += std::log(plain[j][j] / root * kFlat);
  // Even noise is nested in uneven: its evidence follows from the density at zero (Savage–Dickey).
  double level = uneven;
  for (int j = even; j < prior.size(); ++j) {
    double whitened = 0;
    for (int i = j; i < prior.size(); ++i) whitened += fit.factor[i][j] * fit.mode[i];
    level += std::log(fit.factor[j][j] * kSizeStd) - whitened * whitened / 2;
  }
  return {{noise_at(fit.mode), Vector(fit.mode.begin(), fit.mode.begin() + base), uneven}, level};
}

}  // namespace

double Noise::log_density(double e) const {
  if (plain()) return -(e * e + std::log(2 * M_PI)) / 2;
  const double z = normal(e);
  return std::log((1 + tail * tail * z * z) / (2 * M_PI * (1 + e * e))) / 2 - z * z / 2;
}

double Noise::pull(double e) const {
  if (plain()) return e;
  const float root = float(std::sqrt(1 + e * e));
  const float arc = std::copysign(lanes::log(float(std::abs(e)) + root), float(e));
  const float up = lanes::exp(lanes::within(float(tail * (arc - skew)), 15));
  const float sinh = (up - 1 / up) / 2, cosh = up - sinh;
  return (sinh * (cosh / tail - tail / cosh) + e / root) / root;
}

Matrix size_features(const Matrix& z, int parents, const double* mean) {
  Matrix out(1 + 2 * parents + (parents > 1), z.cols);
  std::copy_n(z[0], z.cols, out[0]);
  for (int p = 1; p <= parents; ++p) bounded(z[p], z[0], z.cols, out[2 * p - 1], out[2 * p]);
  if (parents > 1) bounded(mean, z[0], z.cols, Vector(z.cols).data(), out[out.rows - 1]);
  return out;
}

NoiseFit fit_noise(const Vector& residuals, int n, const Matrix& location, const Matrix& size) {
  auto [fit, even_gain] = fit_uneven(residuals, n, location, size);
  const double uneven_gain = fit.gain;
  // With few samples, the uneven peak lies too far out to tell of even noise.
  if (size.rows > 1 && n < kAmple * (location.rows + size.rows)) {
    Matrix constant(1, size.cols);
    std::copy_n(size[0], size.cols, constant[0]);
    NoiseFit even = fit_uneven(residuals, n, location, constant).first;
    even.noise.size.resize(size.rows);
    if ((even_gain = even.gain) > uneven_gain) fit = std::move(even);
  }
  fit.gain = log_sum({uneven_gain, even_gain}) - std::log(2.0);
  return fit;
}

}  // namespace mfcd::sampler
