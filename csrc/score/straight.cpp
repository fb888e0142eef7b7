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

// A family's Gram matrix, whose rows are still to be pointed at.
struct Frame {
  std::vector<const double*> rows;
  std::vector<int> columns;
  Vector numbers;

  FamilyGram of(int child, const Parents& parents, const Counts& counts) {
    const int size = int(parents.size()) + 2;
    int* const index = reserve(columns, size);
    for (int p = 1; p < size - 1; ++p) index[p] = parents[p - 1] + 1;
    index[size - 1] = child + 1;
    return {size, reserve(rows, size + 1), index, counts.stabiliser()};
  }
};

// A parent that explains the share s of the squares adds −power log(1 − s) to the evidence.
MFCD_CLONED void fill_gains(const double* variance, const double* covariance,
                            const double* log_odds, float per_squares, float stabiliser,
                            float power, float cost, int d, float* __restrict gains) {
  for (int v = 0; v < d; ++v) {
    const float along = float(covariance[v]),
                own = std::max(float(variance[v]) + stabiliser, 1e-9f);
    const float rest = std::max(own - along * along * per_squares, 1e-7f * own);
    gains[v] = power * lanes::log(own / rest) - cost + float(log_odds[v]);
  }
}

}  // namespace

Counts::Counts(double samples)
    : samples_(samples),
      n_(beyond_intercept(samples)),
      stabiliser_(sampler::stabiliser(samples)),
      power_((n_ - 1) / 2) {
  for (int slopes = 0; slopes < kTabulated; ++slopes)
    normalisers_.push_back(log_normaliser(n_, slopes));
}

double straight_evidence(const Statistics& statistics, const Counts& counts, int child,
                         const Parents& parents) {
  thread_local Frame own;
  Frame& frame = own;
  const FamilyGram gram = frame.of(child, parents, counts);
  const int width = int(statistics.diagonal().size());
  double* room = reserve(frame.numbers, size_t(gram.size) * width);
  for (int i = 0; i < gram.size; ++i)
    frame.rows[i] =
        statistics.row(gram.columns[i], gram.columns + i, gram.size - i, room + i * width);
  return counts.normaliser(gram.size - 2) -
         counts.power() * std::log(M_PI * residual_squares(gram));
}

Partials::Partials(const Data& data, const Vector& weights, const Counts& counts, int child,
                   const Parents& parents)
    : counts_(counts), child_(child), parents_(parents) {
  thread_local Frame own;
  Frame& frame = own;
  const FamilyGram gram = frame.of(child, parents, counts);
  const int size = gram.size, width = data.d() + 1;
  // The rows and the diagonal, a row to spare, and the results.
  double* const room = reserve(frame.numbers, size_t(size + 5) * width);
  double* const spare = room + (size + 1) * width;

  const Groups& groups = data.groups(child);
  const auto row = [&](const Statistics& all, int i, double* to) {
    return i == size ? all.diagonal().data() : all.row(gram.columns[i], to);
  };
  for (int i = 0; i <= size; ++i) {
    double* const to = room + i * width;
    if (weights.size() == 1) {
      frame.rows[i] = row(*groups[0]->all, i, to);
      continue;
    }
    std::fill_n(to, width, 0.0), frame.rows[i] = to;
    for (size_t g = 0; g < weights.size(); ++g) {
      if (is_pooled(groups, g)) add_scaled(weights[g], row(*groups[g]->all, i, spare), width, to);
    }
  }
  columns_ = {width, frame.rows[size], spare + width, spare + 2 * width, spare + 3 * width};
  squares_ = residual_squares(gram, columns_);
}

Outlook Partials::outlook(const EdgePrior& prior) const {
  thread_local std::vector<float> room;
  const int d = prior.d(), k = int(parents_.size());
  const double per_squares = 1 / squares_, now = counts_.normaliser(k);
  float* gains = reserve(room, d);
  fill_gains(variance(), columns_.covariance + 1, prior.log_odds(child_), float(per_squares),
             float(counts_.stabiliser()), float(counts_.power()),
             float(now - counts_.normaliser(k + 1)), d, gains);

  Outlook outlook{std::vector<float>(k)};
  for (int p = 0; p < k; ++p) {
    const double loss = counts_.power() * std::log(float(1 + columns_.losses[p] * per_squares));
    outlook.removals[p] =
        float(counts_.normaliser(k - 1) - now - loss - prior.log_odds(child_, parents_[p]));
    gains[parents_[p]] = -INFINITY;
  }
  outlook.list(gains, d);
  return outlook;
}

}  // namespace mfcd::sampler
