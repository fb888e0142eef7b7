// Integrating parameters out by Laplace's method, under a Gaussian prior of uncertain width.
#pragma once

#include <functional>

#include "common/random.h"
#include "score/matrix.h"

namespace mfcd::sampler {

// Independent Gaussians. The standard deviations that are `scaled` share a factor, which is equally
// likely to be 1, 3 or 12, so that a nearly deterministic mechanism is not shrunk.
struct Prior {
  Vector mean, std;
  std::vector<bool> scaled;

  void add(int count, double deviation, bool is_scaled, double center = 0) {
    mean.insert(mean.end(), count, center);
    std.insert(std.end(), count, deviation);
    scaled.insert(scaled.end(), count, is_scaled);
  }
  int size() const { return int(std.size()); }
};

// A log likelihood near one point. Outside its domain the value is −∞ and the rest is not read.
struct Expansion {
  double value = -INFINITY;
  Vector gradient;
  Matrix information;  // only the lower triangle is read
};

struct Laplace {
  double evidence = 0;
  Vector mode;
  Matrix factor;  // Cholesky factor of the posterior precision

  Vector drawn(Random& random) const;
};

Laplace laplace(const Prior& prior, Vector start,
                const std::function<Expansion(const Vector&)>& expand);

}  // namespace mfcd::sampler
