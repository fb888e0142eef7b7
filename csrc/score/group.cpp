#include "score/group.h"

#include <numeric>

#include "score/columns.h"

namespace mfcd::sampler {
namespace {

// Prior variance of a batch's offset, in units of the noise's. It is wide enough to absorb any
// offset of a batch with a few samples, yet a lone sample far from the rest still counts.
constexpr double kOffsetVariance = 100;

Matrix batch_sums(const Group& group, const Matrix& z) {
  Matrix sums(int(group.ends.size()), z.rows);
  for (int f = 0; f < z.rows; ++f) {
    for (int b = 0, start = 0; b < sums.rows; start = group.ends[b++]) {
      sums[b][f] = std::accumulate(z[f] + start, z[f] + group.ends[b], 0.0);
    }
  }
  return sums;
}

// Shrinks each batch's mean towards the overall mean. Column 0 of `sums` counts the samples.
Scatter centred(Matrix raw, Matrix sums) {
  const Vector total(raw[0], raw[0] + raw.cols);
  for (int b = 0; b < sums.rows; ++b) {
    const double size = sums[b][0], kept = surviving(size);
    double* gap = sums[b];
    for (int f = 0; f < raw.cols; ++f) gap[f] = gap[f] / size - total[f] / total[0];
    for (int f = 0; f < raw.cols; ++f) {
      for (int g = 0; g < raw.cols; ++g) raw[f][g] -= (1 - kept) * size * gap[f] * gap[g];
    }
    for (int f = 0; f < raw.cols; ++f) gap[f] *= 1 - std::sqrt(kept);
  }
  return {std::move(raw), std::move(sums)};
}

}  // namespace

double surviving(double size) { return 1 / (1 + size * kOffsetVariance); }

double free_count(const Group& group) {
  return double(group.rows.size()) - (double(group.batches.size()) - 1) * (1 - surviving(1));
}

std::shared_ptr<const Group> part_of(const Group& whole,
                                     const std::function<bool(int, size_t)>& keep) {
  Group part{whole.level, whole.soft};
  for (size_t b = 0, s = 0; b < whole.ends.size(); ++b) {
    const size_t before = part.rows.size();
    for (; int(s) < whole.ends[b]; ++s) {
      if (keep(whole.rows[s], b)) part.rows.push_back(whole.rows[s]);
    }
    if (part.rows.size() == before) continue;
    part.batches.push_back(whole.batches[b]);
    part.ends.push_back(int(part.rows.size()));
  }
  part.count = free_count(part);
  part.read = whole.read;
  return std::make_shared<const Group>(std::move(part));
}

Scatter scatter_of(const Group& group, const Matrix& z) {
  return centred(gram(z), group.batches.size() > 1 ? batch_sums(group, z) : Matrix());
}

void remove_offsets(const Group& group, double* feature) {
  if (group.batches.size() < 2) return;
  const double mean =
      std::accumulate(feature, feature + group.rows.size(), 0.0) / group.rows.size();
  for (size_t b = 0, start = 0; b < group.ends.size(); start = group.ends[b++]) {
    const double size = double(group.ends[b] - start);
    const double gap = std::accumulate(feature + start, feature + group.ends[b], 0.0) / size - mean;
    for (int s = int(start); s < group.ends[b]; ++s) feature[s] -= (1 - surviving(size)) * gap;
  }
}

}  // namespace mfcd::sampler
