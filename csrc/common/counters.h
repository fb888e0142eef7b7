// Counts of the sampler's work in this process, for profiles and progress. No result reads them.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace mfcd::counters {

using Count = std::atomic<int64_t>;

inline Count families_scored{0}, families_found{0};
inline Count steps_done{0}, steps_planned{0};  // a step is a search's kick, or a chain's sweep

// A thread's share of a count that rises too often for threads to share. It is added in batches.
class Tally {
 public:
  explicit Tally(Count& total) : total_(total) {}
  ~Tally() { total_ += own_; }

  void add(int64_t count = 1) {
    if ((own_ += count) >= kBatch) total_ += std::exchange(own_, 0);
  }

 private:
  static constexpr int64_t kBatch = 4096;
  Count& total_;
  int64_t own_ = 0;
};

// The steps of one piece of work. Those that are left when it ends count as done.
class Steps {
 public:
  explicit Steps(int64_t planned) : left_(planned) { steps_planned += planned; }
  ~Steps() { steps_done += left_; }

  void advance() { --left_, ++steps_done; }

 private:
  int64_t left_;
};

}  // namespace mfcd::counters
