// The posterior of the reading errors η, as families enter and leave a graph. See readings.h.
#pragma once

#include "score/readings.h"

namespace mfcd::sampler {

// A family entering or leaving the graph.
struct Exchange {
  int child;
  const Parents* parents;
  const Terms* terms;
  bool enters;
};

// The posterior of η in every sample, given the residuals of the families that have entered.
//
// Samples lie side by side in blocks, so that vector instructions treat a block at once. A block
// has a slot for each variable that is uncertain in any of its samples. Where that would multiply
// the slots, as with scattered blanks among many variables, each sample is a block of its own.
class ReadingErrors {
 public:
  ReadingErrors(const Readings& readings, const Cascade& cascade);
  ReadingErrors(const ReadingErrors&) = delete;

  // Back to the prior, as if no family had entered.
  void clear();

  // The change in log likelihood. List entering families first: that order is the stable one.
  double evaluate(const std::vector<Exchange>& exchanges);

  // Makes the exchanges.
  void apply(const std::vector<Exchange>& exchanges);

  // Adds to each level's and variable's sums the squared posterior mean of η, and the share of its
  // prior variance that the data removed. Their ratio estimates the reading variance.
  void summarise(Matrix& squares, Matrix& determined) const;

 private:
  // Every entry holds one number for each of the block's samples.
  struct Block {
    int start = 0, size = 0;                        // its first sample, and the number of its slots
    std::vector<int> slot;                          // per variable; -1 if it is known exactly
    double *mean = nullptr, *covariance = nullptr;  // the second is a lower triangle, by rows
  };
  struct alignas(64) Line {
    double numbers[kReadingLanes];
  };
  struct Entry {
    int slot;
    const double* loading;
  };
  // One exchange in one block: the entries of a that meet an η, and the variance apart from those.
  struct Loaded {
    int count;
    Entry* entries;
    const double* noise;
  };
  template <int kLanes>
  friend struct BlockOf;

  std::vector<Block> blocks_of(int width) const;

  const Readings* readings_;
  const Cascade* cascade_;
  int width_;
  std::vector<Block> blocks_;
  std::vector<Line> state_;  // of all blocks
  Vector weights_;           // per sample, padded with zeros

  std::vector<Loaded> loaded_;  // scratch
  std::vector<Entry> entries_;  // scratch
  std::vector<Line> numbers_;   // scratch
};

}  // namespace mfcd::sampler
