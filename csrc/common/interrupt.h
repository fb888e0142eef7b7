// Leaving deep native work at once, after Ctrl-C or after another thread has failed.
#pragma once

#include <atomic>

namespace mfcd {

// What `parallel_for` sets when this thread's work is no longer wanted. Null on other threads.
inline thread_local const std::atomic<bool>* stop_request = nullptr;

struct Stopped {};

// For any loop whose turn can be long. `parallel_for` catches this, and raises the cause instead.
inline void leave_if_stopped() {
  if (stop_request && stop_request->load(std::memory_order_relaxed)) throw Stopped{};
}

}  // namespace mfcd
