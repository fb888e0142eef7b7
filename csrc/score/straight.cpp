#include "score/straight.h"

#include "score/columns.h"
#include "score/lanes.h"

namespace mfcd::sampler {
namespace {

constexpr int kTabulated = 16;  // normalisers; larger families are rare

// Room for `count` numbers, which each thread keeps from call to call.
template <class Number>
Number* reserve(std::vector<Number>& room, size_t count) {
  if (room.size() < count) room.resize(count);
  return room.data();
}

// Entry i of `indices_of`.
int index_of(int i, int child, const Parents& parents) {
  return i == 0 ? 0 : 1 + (i > int(parents.size()) ? child : parents[i - 1]);
}

// Writes L D Lᵀ = A into the square `factor`, where A(i, j) is `entry(i, j)` and the stabiliser.
// L is below the diagonal, 1 / D on it and L D above it. Returns the last of D.
template <class Entry>
[[gnu::always_inline]] inline double factorise(int size, double stabiliser, Entry entry,
                                               double* factor) {
  double pivot = 0;
  for (int i = 0; i < size; ++i) {
    double* row = factor + i * size;
    const double diagonal = entry(i, i) + (i > 0) * stabiliser;
    pivot = diagonal;
    for (int j = 0; j < i; ++j) {
      double sum = entry(i, j);
      for (int c = 0; c < j; ++c) sum -= row[c] * factor[c * size + j];
      factor[j * size + i] = sum;
      row[j] = sum * factor[j * size + j];
      pivot -= sum * row[j];
    }
    pivot = std::max(pivot, least_pivot(diagonal));
    row[i] = 1 / pivot;
  }
  return pivot;
}

// Extends the factor by each of some columns, `kVectors` vectors of them at a time. The last block
// overlaps the one before it, so that no lane is idle and no load passes the end.
template <class Lanes, int kVectors>
[[gnu::always_inline]] inline void extend_by(const double* const* rows, const double* diagonal,
                                             const double* factor, int size, int columns,
                                             double* room, double* variance, double* covariance) {
  constexpr int kLanes = sizeof(Lanes) / sizeof(double), kBlock = kLanes * kVectors;
  for (int next = 0; next < columns; next += kBlock) {
    const int start = std::min(next, columns - kBlock);
    Lanes left[kVectors], sum[kVectors], x;
#pragma GCC unroll 4
    for (int b = 0; b < kVectors; ++b) std::memcpy(&left[b], diagonal + start + b * kLanes, sizeof x);
    for (int i = 0; i < size; ++i) {
#pragma GCC unroll 4
      for (int b = 0; b < kVectors; ++b) std::memcpy(&sum[b], rows[i] + start + b * kLanes, sizeof x);
      for (int j = 0; j < i; ++j) {
#pragma GCC unroll 4
        for (int b = 0; b < kVectors; ++b) {
          std::memcpy(&x, room + j * kBlock + b * kLanes, sizeof x);
          sum[b] -= factor[i * size + j] * x;
        }
      }
      if (i + 1 == size) break;
#pragma GCC unroll 4
      for (int b = 0; b < kVectors; ++b) {
        x = sum[b];
        std::memcpy(room + i * kBlock + b * kLanes, &x, sizeof x);
        left[b] -= factor[i * size + i] * x * x;
      }
    }
#pragma GCC unroll 4
    for (int b = 0; b < kVectors; ++b) {
      x = left[b], std::memcpy(variance + start + b * kLanes, &x, sizeof x);
      x = sum[b], std::memcpy(covariance + start + b * kLanes, &x, sizeof x);
    }
  }
}

constexpr int kWidestBlock = 32;

MFCD_CLONED void extend(const double* const* rows, const double* diagonal, const double* factor,
                        int size, int columns, double* room, double* variance, double* covariance) {
  if (MFCD_HAS_AVX512 && columns >= kWidestBlock) {
    extend_by<lanes::Eight, 4>(rows, diagonal, factor, size, columns, room, variance, covariance);
  } else if (columns >= 16) {
    extend_by<lanes::Four, 4>(rows, diagonal, factor, size, columns, room, variance, covariance);
  } else {
    extend_by<double, 1>(rows, diagonal, factor, size, columns, room, variance, covariance);
  }
}

// A parent that explains the share s of the squares adds −power log(1 − s) to the evidence.
MFCD_CLONED void fill_gains(const double* variance, const double* covariance,
                            const double* log_odds, float per_squares, float stabiliser,
                            float power, float cost, int d, float* __restrict gains) {
  for (int v = 0; v < d; ++v) {
    const float along = float(covariance[v]), own = std::max(float(variance[v]) + stabiliser, 1e-9f);
    const float rest = std::max(own - along * along * per_squares, 1e-7f * own);
    gains[v] = power * lanes::log(own / rest) - cost + float(log_odds[v]);
  }
}

}  // namespace

Counts::Counts(double samples)
    : samples_(samples), n_(beyond_intercept(samples)), stabiliser_(sampler::stabiliser(samples)), power_((n_ - 1) / 2) {
  for (int slopes = 0; slopes < kTabulated; ++slopes)
    normalisers_.push_back(log_normaliser(n_, slopes));
}

double straight_evidence(const Statistics& statistics, const Counts& counts, int child,
                         const Parents& parents) {
  thread_local Vector room;
  const int k = int(parents.size());
  const auto index = [&](int i) { return index_of(i, child, parents); };
  const double squares = factorise(
      k + 2, counts.stabiliser(), [&](int i, int j) { return statistics.at(index(i), index(j)); },
      reserve(room, (k + 2) * (k + 2)));
  return counts.normaliser(k) - counts.power() * std::log(M_PI * squares);
}

Partials::Partials(const Data& data, const Vector& weights, const Counts& counts, int child,
                   const Parents& parents)
    : counts_(counts), child_(child), parents_(parents) {
  thread_local struct {
    Vector numbers;
    std::vector<const double*> rows;
  } room;
  const int size = int(parents.size()) + 2, width = data.d() + 1;
  factor_ = reserve(room.numbers, size_t(size) * (size + kWidestBlock) + size_t(size + 4) * width);
  double* const block = factor_ + size * size;
  double* const pooled = block + size * kWidestBlock;  // the rows, the diagonal, and one to spare
  variance_ = pooled + (size + 2) * width, covariance_ = variance_ + width;

  const Groups& groups = data.groups(child);
  const double** rows = reserve(room.rows, size + 1);
  const auto row = [&](const Statistics& all, int i, double* to) {
    return i == size ? all.diagonal().data() : all.row(index_of(i, child, parents), to);
  };
  for (int i = 0; i <= size; ++i) {
    double* const to = pooled + i * width;
    if (weights.size() == 1) {
      rows[i] = row(*groups[0]->all, i, to);
      continue;
    }
    std::fill_n(to, width, 0.0), rows[i] = to;
    for (size_t g = 0; g < weights.size(); ++g) {
      if (is_pooled(groups, g))
        add_scaled(weights[g], row(*groups[g]->all, i, pooled + (size + 1) * width), width, to);
    }
  }
  const auto entry = [&](int i, int j) { return rows[i][index_of(j, child, parents)]; };
  factorise(size, counts.stabiliser(), entry, factor_);
  extend(rows, rows[size], factor_, size, width, block, variance_++, covariance_++);
}

Outlook Partials::outlook(const EdgePrior& prior) const {
  thread_local struct {
    std::vector<float> gains;
    Vector column;
  } room;
  const int d = prior.d(), k = int(parents_.size()), size = k + 2;
  const double per_squares = factor_[size * size - 1], now = counts_.normaliser(k);
  float* gains = reserve(room.gains, d);
  fill_gains(variance_, covariance_, prior.log_odds(child_), float(per_squares),
             float(counts_.stabiliser()), float(counts_.power()),
             float(now - counts_.normaliser(k + 1)), d, gains);

  Outlook outlook{std::vector<float>(k)};
  double* column = reserve(room.column, size);
  for (int p = 1; p <= k; ++p) {
    // Column p of L⁻¹ gives the variance of the parent's slope, and ends with minus that slope.
    double variance = 0;
    for (int i = p; i < size; ++i) {
      double entry = i == p;
      for (int j = p; j < i; ++j) entry -= factor_[i * size + j] * column[j];
      column[i] = entry;
      if (i <= k) variance += entry * entry * factor_[i * size + i];
    }
    const float ratio = float(1 + column[k + 1] * column[k + 1] * per_squares / variance);
    outlook.removals[p - 1] =
        float(counts_.normaliser(k - 1) - now - counts_.power() * lanes::log(ratio) -
              prior.log_odds(child_, parents_[p - 1]));
    gains[parents_[p - 1]] = -INFINITY;
  }
  outlook.list(gains, d);
  return outlook;
}

}  // namespace mfcd::sampler
