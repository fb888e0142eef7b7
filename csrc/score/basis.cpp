#include "score/basis.h"

#include "common/random.h"

namespace mfcd::sampler {
namespace {

constexpr int kAdditiveUnits = 4, kAxisUnits = 3, kMixedUnits = 4, kMostUnits = 28;
constexpr double kSteepness = 3;  // a unit bends over about a third of a standard deviation

// Whether a line through the parent's inputs, with its contrasts, leaves anything to gain.
bool can_bend(const Variable& parent) {
  return !parent.tabular() || (parent.kind == Kind::kOrdinal && parent.bins() > 2);
}

int contrasts_of(const Variable& parent) {
  return parent.kind == Kind::kCategorical ? parent.bins() - 2 : 0;
}

}  // namespace

// A unit's direction depends on the variables and not on their places in the family, so that
// neighbouring families get similar bases and their scores differ little by chance.
Basis standing_basis(const Data& data, int child, const Parents& parents, Grid grid) {
  const int k = int(parents.size()), fineness = grid == Grid::kFine ? 2 : 1;
  const bool crossed = grid == Grid::kCrossed;
  const double steepness = fineness * kSteepness;
  const int each = !crossed ? fineness * kAdditiveUnits
                   : k == 1 ? 2 * kAxisUnits
                            : std::min(kAxisUnits + kMixedUnits, kMostUnits / k);
  const int on_axis = !crossed || k == 1 ? each : each * kAxisUnits / (kAxisUnits + kMixedUnits);
  const Matrix moments = data.groups(child)[0]->all->part(indices_of(child, parents)).gram;

  Basis basis{Matrix(0, k + 1)};
  Matrix& units = basis.units;
  units.values.reserve(size_t(k) * each * (k + 1));
  Vector direction(k + 2);
  for (int h = 0; h < k * each; ++h) {
    const int lead = h / each, number = h % each;
    const bool mixed = number >= on_axis;
    if (!mixed && !can_bend(data.variable(parents[lead]))) continue;
    for (int p = 0; p < k; ++p) {
      direction[p + 1] = p == lead;
      if (p == lead || !mixed) continue;
      Random random{uint64_t(parents[lead]), uint64_t(number), uint64_t(parents[p])};
      direction[p + 1] = 3 * random.uniform() - 1.5;
    }
    const double mean = dot(moments[0], direction.data(), k + 1) / moments[0][0];
    const double square =
        (mixed ? quadratic(moments, direction) : moments[lead + 1][lead + 1]) / moments[0][0];
    const double std = std::sqrt(std::max(square - mean * mean, 1e-6));
    const double place =
        mixed ? (number - on_axis + 0.5) / (each - on_axis) : (number + 0.5) / on_axis;
    const double knot = (2 * place - 1) * (mixed ? 1.2 : 2);
    units.values.push_back(-steepness * (mean / std + knot));
    for (int p = 1; p <= k; ++p) units.values.push_back(steepness * direction[p] / std);
    ++units.rows;
    basis.leads.push_back(lead);
  }
  return basis;
}

int count_contrasts(const Data& data, const Parents& parents) {
  int count = 0;
  for (const int parent : parents) count += contrasts_of(data.variable(parent));
  return count;
}

Matrix with_contrasts(const Data& data, const Parents& parents, const Matrix& units) {
  Matrix all(count_contrasts(data, parents) + units.rows, int(parents.size()) + 1);
  int h = 0;
  for (int p = 1; p < all.cols; ++p) {
    const Variable& parent = data.variable(parents[p - 1]);
    for (int level = 1; level <= contrasts_of(parent); ++level, ++h) {
      all[h][p] = kSteepness / (parent.inputs[level + 1] - parent.inputs[level]);
      all[h][0] = -all[h][p] * parent.inputs[level];
    }
  }
  std::copy(units.values.begin(), units.values.end(), all[h]);
  return all;
}

Matrix transfer(const Matrix& units, const Parents& from, const Parents& to) {
  Matrix out(units.rows, int(to.size()) + 1);
  for (int h = 0; h < units.rows; ++h) {
    out[h][0] = units[h][0];
    for (size_t p = 0; p < to.size(); ++p) {
      const auto place = std::find(from.begin(), from.end(), to[p]);
      if (place != from.end()) out[h][p + 1] = units[h][place - from.begin() + 1];
    }
  }
  return out;
}

}  // namespace mfcd::sampler
