// Mechanisms evaluated on the few outcomes over which the residual tests take means and variances.
#pragma once

#include <cmath>
#include <cstring>
#include <vector>

#include "common/layout.h"

namespace mfcd::cpu {

// The outcomes of one variable.
struct Samples {
  using Part = float __attribute__((vector_size(16)));
  static constexpr int kParts = kProbes / 4;
  Part part[kParts];

  static Samples all(float value) {
    Samples x;
    for (Part& each : x.part) each = Part{value, value, value, value};
    return x;
  }

  static Samples load(const float* from) {
    Samples x;
    std::memcpy(x.part, from, sizeof x.part);
    return x;
  }

  // Applies a function of a Part.
  template <class Function>
  Samples map(Function function) const {
    Samples x;
    for (int i = 0; i < kParts; ++i) x.part[i] = function(part[i]);
    return x;
  }

  void add(const Samples& x, float factor) {
    for (int i = 0; i < kParts; ++i) part[i] += factor * x.part[i];
  }

  float mean() const {
    Part sums = part[0];
    for (int i = 1; i < kParts; ++i) sums += part[i];
    return (sums[0] + sums[1] + sums[2] + sums[3]) / kProbes;
  }

  float variance(float mean) const {
    return map([mean](Part x) { return (x - mean) * (x - mean); }).mean();
  }
};

// A variable in one world.
struct Node {
  Samples x;
  float mean;
  float mean_variance;  // that unknown coefficients give the average outcome
};

// A family at a variable, with its offsets resolved.
struct Mechanism {
  int32_t variable, activation, parent_count, unit_count;
  float noise_std;
  const int32_t* parents;
  const float *units, *coefficients, *spread;  // the last may be null

  Mechanism(const Layout& layout, int32_t family, int32_t variable) : variable(variable) {
    const Family& own = layout.families[family];
    activation = own.activation, noise_std = own.noise_std;
    parent_count = own.parent_count, unit_count = own.unit_count;
    parents = layout.parents + own.parents;
    units = layout.numbers + own.units, coefficients = layout.numbers + own.coefficients;
    spread = own.spread < 0 ? nullptr : layout.numbers + own.spread;
  }
};

// `node(v)` gives a variable's Node. `mean_variance` and `slopes` describe the last evaluation.
class Evaluator {
 public:
  int64_t multiply_adds = 0;

  template <class Nodes>
  __attribute__((always_inline)) Samples mean(const Mechanism& own, Nodes node) {
    const int k = own.parent_count;
    multiply_adds += kProbes * (k + own.unit_count * (k + 1));
    if (const size_t width = 1 + k + own.unit_count; width > features_.size()) grow(width);
    Samples sum = Samples::all(own.coefficients[0]);
    for (int p = 0; p < k; ++p) {
      const Node& parent = node(own.parents[p]);
      parents_[p] = &parent.x;
      features_[1 + p] = parent.mean;
      sum.add(parent.x, own.coefficients[1 + p]);
    }
    for (int h = 0; h < own.unit_count; ++h) {
      const float* weights = own.units + h * (1 + k);
      Samples input = Samples::all(weights[0]);
      for (int p = 0; p < k; ++p) input.add(*parents_[p], weights[1 + p]);
      inputs_[h] = input;
      const Samples unit = own.activation == kRelu
                               ? input.map([](Part z) { return z > 0 ? z : 0; })
                               : input.map([](Part z) { return (z + hypotenuse(z)) / 2; });
      features_[1 + k + h] = unit.mean();
      sum.add(unit, own.coefficients[1 + k + h]);
    }
    return sum;
  }

  // `noise` is (d, kProbes).
  template <class Nodes>
  Node draw(const Mechanism& own, Nodes node, const float* noise) {
    Samples x = mean(own, node);
    x.add(Samples::load(noise + own.variable * kProbes), own.noise_std);
    return {x, x.mean(), mean_variance(own)};
  }

  template <class Nodes>
  __attribute__((always_inline)) Samples residuals(const Mechanism& own, Nodes node) {
    const Samples expected = mean(own, node);
    Samples x = node(own.variable).x;
    x.add(expected, -1);
    return x;
  }

  float mean_variance(const Mechanism& own) const {
    if (!own.spread) return 0;
    const int n = 1 + own.parent_count + own.unit_count;
    float total = 0;
    for (int row = 0; row < n; ++row) {
      const float* spread = own.spread + row * n;
      float sum = spread[0];
      for (int f = 1; f <= row; ++f) sum += spread[f] * features_[f];
      total += sum * sum;
    }
    return total;
  }

  // The mean's average derivative in each parent.
  const float* slopes(const Mechanism& own) {
    const int k = own.parent_count;
    if (!own.unit_count) return own.coefficients + 1;
    slopes_.assign(own.coefficients + 1, own.coefficients + 1 + k);
    for (int h = 0; h < own.unit_count; ++h) {
      const Samples rise = own.activation == kRelu
                               ? inputs_[h].map([](Part z) { return z > 0 ? Part{} + 1 : 0; })
                               : inputs_[h].map([](Part z) { return (1 + z / hypotenuse(z)) / 2; });
      const float gain = own.coefficients[1 + k + h] * rise.mean();
      for (int p = 0; p < k; ++p) slopes_[p] += gain * own.units[h * (1 + k) + 1 + p];
    }
    return slopes_.data();
  }

 private:
  using Part = Samples::Part;

  static Part hypotenuse(Part z) {
    z = z * z + 1;
    return Part{std::sqrt(z[0]), std::sqrt(z[1]), std::sqrt(z[2]), std::sqrt(z[3])};
  }

  void grow(size_t width) {
    features_.resize(width), parents_.resize(width), inputs_.resize(width);
  }

  std::vector<float> features_, slopes_;  // the features' means; the first is not stored
  std::vector<const Samples*> parents_;
  std::vector<Samples> inputs_;
};

}  // namespace mfcd::cpu
