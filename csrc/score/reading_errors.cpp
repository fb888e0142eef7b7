#include "score/reading_errors.h"

#include "score/lanes.h"

namespace mfcd::sampler {
namespace {

// Blocks are wide if each sample then has at most so many entries of covariance, or at most this
// many times as many as it would have alone.
constexpr size_t kFewEntries = 600, kMostGrowth = 4;
constexpr int kFactorsPerLog = 8;  // so that their product cannot overflow

size_t entry(int a, int b) {
  return a < b ? size_t(b) * (b + 1) / 2 + a : size_t(a) * (a + 1) / 2 + b;
}

// One number for each of a few samples, and its bits. They may lie at any address.
template <int kLanes>
struct Width {
  typedef double Numbers __attribute__((vector_size(8 * kLanes), aligned(8), may_alias));
  typedef uint64_t Bits __attribute__((vector_size(8 * kLanes), aligned(8), may_alias));
};

}  // namespace

// The arithmetic on blocks of one width. It has no comparisons, which some compilers would make
// one sample at a time.
template <int kLanes>
struct BlockOf {
  using Block = ReadingErrors::Block;
  using Loaded = ReadingErrors::Loaded;
  using Numbers = typename Width<kLanes>::Numbers;
  using Bits = typename Width<kLanes>::Bits;

  // The Numbers in each entry of a block.
  static int length(const ReadingErrors& self) { return kLanes == 1 ? 1 : self.width_ / kLanes; }

  static Numbers* numbers(void* at) { return static_cast<Numbers*>(at); }
  static const Numbers* numbers(const void* at) { return static_cast<const Numbers*>(at); }

  [[gnu::always_inline]] static uint64_t any_bits(const Bits& bits) {
    uint64_t any = 0;
    for (int r = 0; r < kLanes; ++r) any |= bits[r];
    return any;
  }

  // Adds the logarithms of positive numbers, to twelve digits.
  [[gnu::always_inline]] static void add_log(const Numbers& x, Numbers& sum) {
    constexpr uint64_t kOne = 0x3ff0000000000000, kRootHalf = 0x3fe6a09e667f3bcd;
    const Bits bits = Bits(x) + (kOne - kRootHalf);
    const Numbers exponent = Numbers(bits >> 52 | 0x4330000000000000) - (0x1p52 + 1023);
    const Numbers mantissa = Numbers((bits & 0xfffffffffffff) + kRootHalf);
    const Numbers s = (mantissa - 1) / (mantissa + 1), q = s * s;
    const Numbers high = 1. / 7 + q * (1. / 9 + q * (1. / 11 + q * (1. / 13)));
    sum += exponent * M_LN2 + 2 * s * (1 + q * (1. / 3 + q * (1. / 5 + q * high)));
  }

  // Fills in `out`, and the residual less its posterior mean. Returns whether any η enters that.
  [[gnu::always_inline]] static bool load(const Exchange& exchange, const Block& block, int n,
                                          Loaded& out, Numbers* surprise) {
    const Matrix& terms = exchange.terms->rows;
    if (terms.empty()) return false;
    const Parents& parents = *exchange.parents;
    const Numbers* left = numbers(terms[Terms::kResidual] + block.start);
    int count = 0;
    for (int p = 0; p <= int(parents.size()); ++p) {
      const int slot = block.slot[p ? parents[p - 1] : exchange.child];
      if (slot < 0) continue;
      const double* loading = terms[Terms::kLoadings + p] + block.start;
      const Numbers* mean = numbers(block.mean) + slot * n;
      for (int q = 0; q < n; ++q) surprise[q] = left[q] - numbers(loading)[q] * mean[q];
      out.entries[count++] = {slot, loading}, left = surprise;
    }
    out.count = count, out.noise = terms[Terms::kNoise] + block.start;
    return count > 0;
  }

  [[gnu::always_inline]] static void add_product(const void* a, const void* b, int n, bool first,
                                                 Numbers* sum) {
    for (int q = 0; q < n && first; ++q) sum[q] = numbers(a)[q] * numbers(b)[q];
    for (int q = 0; q < n && !first; ++q) sum[q] += numbers(a)[q] * numbers(b)[q];
  }

  // The covariance of one slot's η with a residual.
  [[gnu::always_inline]] static void covary(const Block& block, int n, int slot, const Loaded& with,
                                            Numbers* out) {
    for (int b = 0; b < with.count; ++b) {
      const Numbers* covariance = numbers(block.covariance) + entry(slot, with.entries[b].slot) * n;
      add_product(covariance, with.entries[b].loading, n, b == 0, out);
    }
  }

  // Removing an observation is adding it with its variance negated, but for a constant factor.
  [[gnu::always_inline]] static double evaluate(ReadingErrors& self,
                                                const std::vector<Exchange>& exchanges) {
    const int most = int(exchanges.size()), n = length(self);
    Numbers* part = prepare(self, exchanges, (3 + 2 * most + entry(most, 0)) * n);
    Numbers *deviance = part + n, *volume = deviance + n, *surprises = volume + n, total{};
    // An LDLᵀ factorisation of the residuals' covariance, held as LD and 1 / D.
    Numbers *inverses = surprises + most * n, *lower = inverses + most * n;
    Loaded* loaded = self.loaded_.data();
    Bits signs{};
    for (const Block& block : self.blocks_) {
      for (int q = 0; q < n; ++q) deviance[q] = Numbers{}, volume[q] = Numbers{} + 1;
      int i = 0;
      for (const Exchange& exchange : exchanges) {
        const Loaded& own = loaded[i];
        Numbers *surprise = surprises + i * n, *row = lower + entry(i, 0) * n;
        if (!load(exchange, block, n, loaded[i], surprise)) continue;
        for (int j = 0; j <= i; ++j) {
          Numbers *sum = row + j * n, *other = lower + entry(j, 0) * n;
          for (int a = 0; a < own.count; ++a) {
            covary(block, n, own.entries[a].slot, loaded[j], part);
            add_product(own.entries[a].loading, part, n, a == 0, sum);
          }
          for (int c = 0; c < j * n; c += n) {
            for (int q = 0; q < n; ++q) sum[q] -= row[c + q] * other[c + q] * inverses[c + q];
          }
          for (int q = 0; q < n && j < i; ++q)
            surprise[q] -= sum[q] * inverses[j * n + q] * surprises[j * n + q];
        }
        const double sign = exchange.enters ? 1 : -1;
        for (int q = 0; q < n; ++q) {
          const Numbers size = numbers(own.noise)[q] + sign * row[i * n + q], inverse = sign / size;
          signs |= Bits(size), volume[q] *= size, inverses[i * n + q] = inverse;
          deviance[q] += surprise[q] * surprise[q] * inverse;
        }
        if (++i % kFactorsPerLog) continue;
        for (int q = 0; q < n; ++q) add_log(volume[q], deviance[q]), volume[q] = Numbers{} + 1;
      }
      for (int q = 0; q < n && i > 0; ++q) {
        add_log(volume[q], deviance[q]);
        total -= numbers(&self.weights_[block.start])[q] * deviance[q] / 2;
      }
    }
    double sum = 0;
    for (int r = 0; r < kLanes; ++r) sum += total[r];
    for (const Exchange& exchange : exchanges) {
      const double constant = exchange.terms->count * std::log(2 * M_PI) / 2;
      sum += exchange.enters ? -constant : constant + exchange.terms->log_noise;
    }
    // A move that rounding has spoilt is refused.
    return any_bits(signs) >> 63 || !std::isfinite(sum) ? -INFINITY : sum;
  }

  // A block takes all exchanges in turn, while it is in the cache.
  [[gnu::always_inline]] static void apply(ReadingErrors& self,
                                           const std::vector<Exchange>& exchanges) {
    const int n = length(self);
    Numbers* surprise = prepare(self, exchanges, (3 + self.readings_->table.d) * n);
    Numbers *inverse = surprise + n, *step = inverse + n, *gain = step + n;
    Loaded& own = self.loaded_[0];
    for (Block& block : self.blocks_) {
      for (const Exchange& exchange : exchanges) {
        if (!load(exchange, block, n, own, surprise)) continue;
        const int size = block.size;
        for (int a = 0; a < size; ++a) covary(block, n, a, own, gain + a * n);
        for (int a = 0; a < own.count; ++a)
          add_product(own.entries[a].loading, gain + own.entries[a].slot * n, n, a == 0, inverse);
        const double sign = exchange.enters ? 1 : -1;
        for (int q = 0; q < n; ++q) inverse[q] = 1 / (inverse[q] + sign * numbers(own.noise)[q]);
        for (int a = 0; a < size; ++a) {
          Bits any{};
          for (int q = 0; q < n; ++q) step[q] = gain[a * n + q] * inverse[q], any |= Bits(step[q]);
          if (!any_bits(any << 1)) continue;
          add_product(step, surprise, n, false, numbers(block.mean) + a * n);
          Numbers* line = numbers(block.covariance) + entry(a, 0) * n;
          for (int b = 0; b <= a * n; b += n) {
            for (int q = 0; q < n; ++q) line[b + q] -= step[q] * gain[b + q];
          }
        }
      }
    }
  }

  // Makes room to load any of the exchanges, and returns room for `more` Numbers.
  static Numbers* prepare(ReadingErrors& self, const std::vector<Exchange>& exchanges,
                          size_t more) {
    size_t each = 0, count = exchanges.size();
    for (const Exchange& exchange : exchanges) each = std::max(each, exchange.parents->size() + 1);
    self.loaded_.resize(count + 1);
    self.entries_.resize(std::max(self.entries_.size(), count * each));
    self.numbers_.resize(std::max(self.numbers_.size(), more));
    for (size_t e = 0; e < count; ++e) self.loaded_[e].entries = &self.entries_[e * each];
    return numbers(self.numbers_.data());
  }
};

namespace {

// GCC passes a vector that is wider than the registers through the stack, several times as slowly.
MFCD_CLONED double evaluate_wide(ReadingErrors& errors, const std::vector<Exchange>& exchanges) {
  return MFCD_HAS_AVX512 ? BlockOf<8>::evaluate(errors, exchanges)
                         : BlockOf<4>::evaluate(errors, exchanges);
}

MFCD_CLONED void apply_wide(ReadingErrors& errors, const std::vector<Exchange>& exchanges) {
  MFCD_HAS_AVX512 ? BlockOf<8>::apply(errors, exchanges) : BlockOf<4>::apply(errors, exchanges);
}

}  // namespace

ReadingErrors::ReadingErrors(const Readings& readings, const Cascade& cascade)
    : readings_(&readings), cascade_(&cascade), weights_(readings.weight) {
  weights_.resize(readings.padded_rows());
  blocks_ = blocks_of(width_ = readings.block_width());
  std::vector<Block> narrow = blocks_of(1);
  size_t together = 0, alone = 0;
  for (const Block& block : blocks_) together += entry(block.size, 0) * width_;
  for (const Block& block : narrow) alone += entry(block.size, 0);
  if (together > std::max(kFewEntries * weights_.size(), kMostGrowth * alone))
    width_ = 1, blocks_ = std::move(narrow);
  size_t entries = 0;
  for (const Block& block : blocks_) entries += block.size + entry(block.size, 0);
  state_.resize(entries * width_ / kReadingLanes + 1);
  double* next = reinterpret_cast<double*>(state_.data());
  for (Block& block : blocks_) {
    block.mean = next, block.covariance = next + block.size * width_;
    next = block.covariance + entry(block.size, 0) * width_;
  }
  clear();
}

std::vector<ReadingErrors::Block> ReadingErrors::blocks_of(int width) const {
  const Table& table = readings_->table;
  std::vector<Block> blocks;
  for (int start = 0; start < table.n; start += width) {
    Block& block = blocks.emplace_back(Block{start, 0, std::vector<int>(table.d, -1)});
    for (int v = 0; v < table.d; ++v) {
      for (int row = start; row < std::min(start + width, table.n) && block.slot[v] < 0; ++row) {
        if (readings_->variance(*cascade_, v, row) > 0) block.slot[v] = block.size++;
      }
    }
  }
  return blocks;
}

void ReadingErrors::clear() {
  const Table& table = readings_->table;
  std::fill(state_.begin(), state_.end(), Line{});
  for (Block& block : blocks_) {
    for (int v = 0; v < table.d; ++v) {
      const int slot = block.slot[v];
      for (int r = 0; slot >= 0 && r < std::min(width_, table.n - block.start); ++r)
        block.covariance[entry(slot, slot) * width_ + r] =
            readings_->variance(*cascade_, v, block.start + r);
    }
  }
}

double ReadingErrors::evaluate(const std::vector<Exchange>& exchanges) {
  return width_ == 1 ? BlockOf<1>::evaluate(*this, exchanges) : evaluate_wide(*this, exchanges);
}

void ReadingErrors::apply(const std::vector<Exchange>& exchanges) {
  width_ == 1 ? BlockOf<1>::apply(*this, exchanges) : apply_wide(*this, exchanges);
}

void ReadingErrors::summarise(Matrix& squares, Matrix& determined) const {
  const Table& table = readings_->table;
  for (int row = 0; row < table.n; ++row) {
    const Block& block = blocks_[row / width_];
    const int r = row - block.start, level = table.level[row];
    for (int v = 0; v < table.d; ++v) {
      const double prior = readings_->variance(*cascade_, v, row), weight = readings_->weight[row];
      if (prior == 0 || (table.flag(v, row) & kMissing)) continue;
      const int slot = block.slot[v];
      const double mean = block.mean[slot * width_ + r];
      squares[level][v] += weight * mean * mean;
      determined[level][v] +=
          weight * (1 - block.covariance[entry(slot, slot) * width_ + r] / prior);
    }
  }
}

}  // namespace mfcd::sampler
