// The families of one child that have been scored, in a bounded amount of memory.
//
// A score depends on nothing but its family, so forgetting some changes no result. Threads mostly
// work on different children, so they seldom wait for each other.
#pragma once

#include <mutex>
#include <utility>

#include "graph/score.h"

namespace mfcd::sampler {

class alignas(64) FamilyCache {
 public:
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // The rest needs the lock.
  const FamilyPtr& find(uint64_t key) { return slot(key).family; }

  // Returns the family that another thread added meanwhile, if one did.
  FamilyPtr add(FamilyPtr family) {
    if (2 * ++count_ > slots_.size())
      rebuild(2 * slots_.size(), [](const Family&) { return true; });
    Slot& free = slot(family->key);
    if (!free.family) free = {family->key, std::move(family)};
    return free.family;
  }

  // Forgets everything once the bytes that were charged pass `budget`.
  void charge(size_t bytes, size_t budget) {
    if ((bytes_ += bytes) <= budget) return;
    slots_.assign(slots_.size(), {});
    bytes_ = count_ = 0;
  }

  template <class Keep>
  void keep_if(Keep keep) {
    rebuild(slots_.size(), keep);
  }

 private:
  struct Slot {
    uint64_t key = 0;
    FamilyPtr family;
  };

  Slot& slot(uint64_t key) {
    for (size_t place = key;; ++place) {
      Slot& each = slots_[place & (slots_.size() - 1)];
      if (each.key == key || !each.family) return each;
    }
  }

  template <class Keep>
  void rebuild(size_t size, Keep keep) {
    for (Slot& old : std::exchange(slots_, std::vector<Slot>(size))) {
      if (old.family && keep(*old.family)) slot(old.key) = std::move(old);
    }
  }

  std::mutex mutex_;
  std::vector<Slot> slots_{8};
  size_t count_ = 0, bytes_ = 0;  // no less than is held
};

}  // namespace mfcd::sampler
