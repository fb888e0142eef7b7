// SplitMix64: every stream is named by its keys, so no result depends on threads or platform.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <utility>
#include <vector>

namespace mfcd::sampler {

inline uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

class Random {
 public:
  Random(std::initializer_list<uint64_t> keys) {
    for (uint64_t key : keys) state_ = bits() ^ scramble(key);
  }

  uint64_t bits() { return scramble(state_ += 0x9e3779b97f4a7c15ULL); }
  double uniform() { return (double(bits() >> 11) + 0.5) * 0x1p-53; }
  int below(size_t count) { return int(bits() % count); }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(6.283185307179586 * uniform());
  }

  // Marsaglia and Tsang's method, with unit scale.
  double gamma(double shape) {
    if (shape < 1) {
      const double larger = gamma(shape + 1);
      return larger * std::pow(uniform(), 1 / shape);
    }
    for (const double base = shape - 1.0 / 3;;) {
      const double z = normal(), cube = std::pow(1 + z / std::sqrt(9 * base), 3);
      if (cube > 0 && std::log(uniform()) < z * z / 2 + base * (1 - cube + std::log(cube)))
        return base * cube;
    }
  }

  // An index drawn in proportion to `weights`, which add up to `total`.
  int choose(const std::vector<double>& weights, double total) {
    double left = uniform() * total;
    int last = -1;
    for (int i = 0; i < int(weights.size()) && left > 0; ++i) {
      if (weights[i] > 0) last = i;
      left -= weights[i];
    }
    return last;
  }

  std::vector<int> permutation(int count) {
    std::vector<int> items(count);
    std::iota(items.begin(), items.end(), 0);
    shuffle(items);
    return items;
  }

  void shuffle(std::vector<int>& items) {
    for (int i = int(items.size()) - 1; i > 0; --i) std::swap(items[i], items[below(i + 1)]);
  }

 private:
  uint64_t state_ = 0;
};

}  // namespace mfcd::sampler
