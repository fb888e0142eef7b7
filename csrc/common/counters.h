// Counts of the sampler's work in this process, for profiles and progress. No result reads them.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

namespace mfcd::counters {

using Count = std::atomic<int64_t>;

inline Count families_scored{0}, families_found{0};

// How far the latest `parallel_for` has come. Each of its tasks has kWhole shares.
constexpr int64_t kWhole = 1 << 16;
inline Count shares_done{0}, shares_planned{0};
inline thread_local int64_t own_share = 0;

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

// Counts this thread's task as done up to `share` of kWhole.
inline void reach(int64_t share) {
  if (share > own_share) shares_done += share - std::exchange(own_share, share);
}

// The steps of a long task, such as a search's kicks or a chain's sweeps.
class Steps {
 public:
  explicit Steps(int64_t planned) : planned_(planned) {}

  void advance() { reach(kWhole * ++done_ / std::max<int64_t>(planned_, 1)); }

 private:
  int64_t planned_, done_ = 0;
};

}  // namespace mfcd::counters
