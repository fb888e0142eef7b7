#include "cuda/records.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace mfcd::cuda {
namespace {

template <class T>
void append(std::vector<Line>& lines, const T& value) {
  static_assert(sizeof(T) == sizeof(Line));
  std::memcpy(&lines.emplace_back(), &value, sizeof(Line));
}

void append_panels(std::vector<Line>& lines, const float* matrix, int size) {
  for (int first = 0; first < size; first += kPanelRows) {
    const int end = std::min(size, first + kPanelRows);
    for (int column = 0; column < end; ++column) {
      Column panel{};
      for (int row = std::max(first, column); row < end; ++row) {
        panel.row[row - first] = matrix[int64_t{row} * size + column];
      }
      append(lines, panel);
    }
  }
}

// A family without parents has one mean and one variance, whatever its units and its spread.
Head constant(const Family& family, const float* numbers) {
  const int size = 1 + family.unit_count;
  std::vector<double> features(size, 1.0);
  double mean = 0, variance = double{family.noise_std} * family.noise_std;
  for (int f = 0; f < size; ++f) {
    if (f > 0) {
      const double z = numbers[family.units + f - 1];
      features[f] = (z + (family.activation == kRelu ? std::abs(z) : std::hypot(z, 1.0))) / 2;
    }
    mean += numbers[family.coefficients + f] * features[f];
    if (family.spread < 0) continue;
    const float* row = numbers + family.spread + int64_t{f} * size;
    variance += std::pow(std::inner_product(row, row + f + 1, features.begin(), 0.0), 2);
  }
  const float std = std::sqrt(variance);
  return {0, 0, family.activation, 0, float(mean), std, std::sqrt(0.5f) / std};
}

}  // namespace

void append_record(const Family& family, const int32_t* parents, const float* numbers,
                   std::vector<Line>& lines) {
  const int k = family.parent_count, units = family.unit_count;
  const float* coefficients = numbers + family.coefficients;
  parents += family.parents;
  if (k == 0) return append(lines, constant(family, numbers));

  const int before_spread = 1 + link_lines(k) + ceil_div(units, kBlockUnits) * (k + 2);
  append(lines, Head{k, units, family.activation, family.spread < 0 ? 0 : before_spread,
                     coefficients[0], family.noise_std, std::sqrt(0.5f) / family.noise_std});

  constexpr int kLinks = sizeof(Line) / sizeof(Link);
  for (int first = 0; first < k; first += kLinks) {
    Link links[kLinks]{};
    for (int i = first; i < std::min(k, first + kLinks); ++i) {
      links[i - first] = {parents[i], coefficients[1 + i]};
    }
    append(lines, links);
  }

  for (int first = 0; first < units; first += kBlockUnits) {
    const int count = std::min(kBlockUnits, units - first);
    for (int input = 0; input <= k; ++input) {
      UnitLine line{{}, input ? parents[input - 1] : 0};
      for (int h = 0; h < count; ++h) {
        line.weight[h] = numbers[family.units + int64_t{first + h} * (1 + k) + input];
      }
      append(lines, line);
    }
    UnitLine outputs{};
    std::copy_n(coefficients + 1 + k + first, count, outputs.weight);
    append(lines, outputs);
  }

  if (family.spread >= 0) append_panels(lines, numbers + family.spread, 1 + k + units);
}

}  // namespace mfcd::cuda
