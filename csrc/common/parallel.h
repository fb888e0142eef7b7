// Running work on threads so that Ctrl-C stops it and a forked child can do the same.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "common/counters.h"
#include "common/interrupt.h"

namespace mfcd {

// Calls body(task, worker, stop) for each task in [0, count), with worker in [0, threads). Call it
// with the GIL held; the bodies run without. A long body should return early once `stop` is set,
// or call `leave_if_stopped`. That happens when another body throws or a signal arrives, and that
// exception is then raised here.
//
// Threads live for one call, because a pool would not survive a fork. The calling thread only
// watches for signals, which Python delivers to the main thread alone.
template <class Body>
void parallel_for(int64_t count, int threads, Body body) {
  constexpr std::chrono::milliseconds kSignalInterval{50};
  std::atomic<int64_t> next{0};
  std::atomic<bool> stop{false};
  std::mutex mutex;
  std::condition_variable finished;
  std::exception_ptr failure;
  size_t done = 0;
  counters::shares_done = 0;
  counters::shares_planned = count * counters::kWhole;

  const auto fail = [&] {
    const std::lock_guard<std::mutex> lock(mutex);
    if (!failure) failure = std::current_exception();
    stop = true;
  };
  const auto work = [&](int worker) {
    stop_request = &stop;
    try {
      for (int64_t task; !stop && (task = next++) < count;) {
        counters::own_share = 0;
        body(task, worker, stop);
        counters::reach(counters::kWhole);
      }
    } catch (...) {
      fail();
    }
    const std::lock_guard<std::mutex> lock(mutex);
    ++done;
    finished.notify_one();
  };
  {
    const pybind11::gil_scoped_release release;
    std::vector<std::thread> workers;
    const auto all_done = [&] {
      std::unique_lock<std::mutex> lock(mutex);
      return finished.wait_for(lock, kSignalInterval, [&] { return done == workers.size(); });
    };
    try {
      for (int worker = 0; worker < std::min<int64_t>(std::max(threads, 1), count); ++worker) {
        workers.emplace_back(work, worker);
      }
      while (!all_done()) {
        const pybind11::gil_scoped_acquire acquire;
        if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
      }
    } catch (...) {
      fail();
    }
    for (std::thread& worker : workers) worker.join();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace mfcd
