#include "score/laplace.h"

namespace mfcd::sampler {
namespace {

constexpr double kWidths[] = {1, 3, 12};
constexpr double kSettled = 0.03;  // nats that one more Newton step would gain
constexpr int kMostSteps = 40, kMostTries = 12;

// The quadratic model of the log posterior around a point.
struct Newton {
  Vector precision, step;
  Matrix factor;
  double gain = 0;
  double evidence = 0;

  Newton(const Prior& prior, double width, const Vector& point, const Expansion& here)
      : step(here.gradient), factor(here.information) {
    const int size = prior.size();
    for (int j = 0; j < size; ++j) {
      const double std = prior.std[j] * (prior.scaled[j] ? width : 1);
      precision.push_back(1 / (std * std));
      factor[j][j] += precision[j];
      step[j] -= precision[j] * (point[j] - prior.mean[j]);
    }
    cholesky(factor);
    solve_lower(factor, step.data(), size);
    gain = dot(step.data(), step.data(), size) / 2;
    solve_upper(factor, step.data(), size);
    evidence = here.value - penalty(prior, point) + gain;
    for (int j = 0; j < size; ++j) evidence += std::log(std::sqrt(precision[j]) / factor[j][j]);
  }

  double penalty(const Prior& prior, const Vector& point) const {
    double sum = 0;
    for (int j = 0; j < prior.size(); ++j)
      sum += precision[j] * (point[j] - prior.mean[j]) * (point[j] - prior.mean[j]);
    return sum / 2;
  }
};

// Moves `point` to the mode under one width, and returns the model there.
Newton climb(const Prior& prior, double width, Vector& point, Expansion& here,
             const std::function<Expansion(const Vector&)>& expand) {
  double stride = 1;
  for (int steps = 0;; ++steps) {
    Newton newton(prior, width, point, here);
    if (newton.gain < kSettled) return newton;
    bool moved = false;
    for (int tries = 0; tries < kMostTries && !moved && steps < kMostSteps; ++tries) {
      Vector next = point;
      for (int j = 0; j < prior.size(); ++j) next[j] += stride * newton.step[j];
      Expansion there = expand(next);
      const double gain =
          there.value - newton.penalty(prior, next) - here.value + newton.penalty(prior, point);
      moved = gain > 0;
      if (moved) point = std::move(next), here = std::move(there);
      // Information that overstates the curvature makes every step too short, so strides may grow.
      const bool nearly_straight = gain > 1.4 * stride * newton.gain;
      stride = !moved ? stride / 3 : nearly_straight ? std::max(2 * stride, 1.0) : 1;
    }
    if (moved) continue;
    newton.evidence -= newton.gain;  // foretold, but not found
    return newton;
  }
}

}  // namespace

Vector Laplace::drawn(Random& random) const {
  Vector point(mode.size());
  for (double& entry : point) entry = random.normal();
  solve_upper(factor, point.data(), int(point.size()));
  for (size_t j = 0; j < point.size(); ++j) point[j] += mode[j];
  return point;
}

Laplace laplace(const Prior& prior, Vector point,
                const std::function<Expansion(const Vector&)>& expand) {
  const bool scaled =
      std::find(prior.scaled.begin(), prior.scaled.end(), true) != prior.scaled.end();
  Expansion here = expand(point);
  Laplace best{-INFINITY};
  Vector evidences;
  for (const double width : kWidths) {
    // A width that explains less than the one before is not worth a climb of its own.
    if (!evidences.empty()) {
      const double foretold = Newton(prior, width, point, here).evidence;
      if (foretold < best.evidence) {
        evidences.push_back(foretold);
        continue;
      }
    }
    Newton newton = climb(prior, width, point, here, expand);
    evidences.push_back(newton.evidence);
    if (best.mode.empty() || newton.evidence > best.evidence)
      best = {newton.evidence, point, std::move(newton.factor)};
    if (!scaled) break;
  }
  best.evidence = log_sum(evidences) - std::log(double(evidences.size()));
  return best;
}

}  // namespace mfcd::sampler
