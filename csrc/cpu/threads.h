// Threads that each have memory of their own for the vector code.
#pragma once

#include <memory>
#include <vector>

#include "common/parallel.h"
#include "cpu/kernels.h"

namespace mfcd::cpu {

// Tasks of one kind ask for the same buffers in the same order, so each request reuses the last.
class alignas(64) Workspace {
 public:
  Workspace& begin(const std::atomic<bool>& stop) {
    stop_ = &stop;
    taken_ = 0;
    return *this;
  }

  int64_t multiply_adds = 0;

 private:
  friend void* take_bytes(Workspace&, size_t);
  friend bool stopping(const Workspace&);

  struct alignas(64) Line {
    char bytes[64];
  };
  struct Buffer {
    std::unique_ptr<Line[]> lines;
    size_t count = 0;
  };
  std::vector<Buffer> buffers_;
  size_t taken_ = 0;
  const std::atomic<bool>* stop_ = nullptr;
};

class Threads {
 public:
  explicit Threads(int count) : workspaces_(count) {}

  template <class Body>
  void run(int64_t tasks, Body body) {
    parallel_for(tasks, workspaces_.size(), [&](int64_t task, int worker, const auto& stop) {
      body(task, workspaces_[worker].begin(stop));
    });
  }

  int64_t multiply_adds() const {
    int64_t total = 0;
    for (const Workspace& workspace : workspaces_) total += workspace.multiply_adds;
    return total;
  }

 private:
  std::vector<Workspace> workspaces_;
};

}  // namespace mfcd::cpu
