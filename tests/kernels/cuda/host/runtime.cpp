// Runs a grid block by block, each thread as a fiber that yields at barriers.
//
// This file is never instrumented. It tells the sanitizers of its switches instead, where they are
// loaded: to the thread sanitizer, fibers are threads that only barriers and launches put in order.
#include <cuda_runtime.h>
#include <sanitizer/common_interface_defs.h>
#include <sanitizer/tsan_interface.h>
#include <ucontext.h>

#include <deque>
#include <map>
#include <vector>

#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber
#pragma weak __tsan_acquire
#pragma weak __tsan_release
#pragma weak __tsan_create_fiber
#pragma weak __tsan_get_current_fiber
#pragma weak __tsan_switch_to_fiber

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace host {

Device device;

namespace {

constexpr size_t kStackBytes = 128 << 10, kDefaultSharedBytes = 48 << 10;
constexpr int kReturned = 0;

struct Fiber {
  ucontext_t context;
  const void* stack = nullptr;
  size_t stack_bytes = 0;
  void* tsan = nullptr;
  int waits_at = kReturned;  // a barrier's line
};

Fiber scheduler;
std::deque<Fiber> fibers;
Fiber* running;
const std::function<void()>* thread_body;
void* block_memory;
std::map<const void*, size_t> allowed_shared;
// Addresses on which to order fibers. Barriers alternate between two, so that a thread which has
// reached the next one does not seem to come before those that are still leaving the last.
char launched, returned, barriers[2];
int barrier_count;

void acquire(void* address) {
  if (__tsan_acquire) __tsan_acquire(address);
}
void release(void* address) {
  if (__tsan_release) __tsan_release(address);
}

void arrive(Fiber& fiber, void* fake_stack) {
  if (!__sanitizer_finish_switch_fiber) return;
  const bool from_scheduler = &fiber != &scheduler;
  __sanitizer_finish_switch_fiber(fake_stack, from_scheduler ? &scheduler.stack : nullptr,
                                  from_scheduler ? &scheduler.stack_bytes : nullptr);
}

void switch_fiber(Fiber& from, Fiber& to) {
  void* fake_stack = nullptr;
  running = &to;
  if (__sanitizer_start_switch_fiber) {
    __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  }
  if (to.tsan) __tsan_switch_to_fiber(to.tsan, __tsan_switch_to_fiber_no_sync);
  swapcontext(&from.context, &to.context);
  arrive(from, fake_stack);
}

void fiber_main() {
  Fiber& self = *running;
  for (arrive(self, nullptr);; switch_fiber(self, scheduler)) {
    acquire(&launched);
    (*thread_body)();
    release(&returned);
    self.waits_at = kReturned;
  }
}

void add_fiber() {
  Fiber& fiber = fibers.emplace_back();
  getcontext(&fiber.context);
  fiber.stack = fiber.context.uc_stack.ss_sp = new char[kStackBytes];
  fiber.stack_bytes = fiber.context.uc_stack.ss_size = kStackBytes;
  makecontext(&fiber.context, fiber_main, 0);
  if (__tsan_create_fiber) fiber.tsan = __tsan_create_fiber(0);
}

// False if the threads do not all meet at the same barriers. Thread 0 is a different fiber in each
// block, which shows races between blocks too, unless a barrier happens to come between.
bool run_block(size_t block) {
  for (;; ++barrier_count) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
      switch_fiber(scheduler, fibers[(threadIdx.x + block) % blockDim.x]);
    }
    for (unsigned thread = 1; thread < blockDim.x; ++thread) {
      if (fibers[thread].waits_at != fibers[0].waits_at) return false;
    }
    if (fibers[0].waits_at == kReturned) return true;
  }
}

}  // namespace

void barrier(int line) {
  char* address = &barriers[barrier_count % 2];
  running->waits_at = line;
  release(address);
  switch_fiber(*running, scheduler);
  acquire(address);
}

cudaError_t allow_shared(const void* kernel, int bytes) {
  if (bytes > device.shared_bytes) return cudaErrorInvalidValue;
  allowed_shared[kernel] = bytes;
  return cudaSuccess;
}

cudaError_t run(const cudaLaunchConfig_t& config, const void* kernel,
                const std::function<void()>& thread) {
  gridDim = config.gridDim, blockDim = config.blockDim;
  const size_t blocks = size_t{gridDim.x} * gridDim.y * gridDim.z, bytes = config.dynamicSmemBytes;
  if (!blocks || gridDim.y > 65535 || gridDim.z > 65535 || !blockDim.x || blockDim.x > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  if (bytes > std::max(kDefaultSharedBytes, allowed_shared[kernel]) ||
      bytes > size_t(device.shared_bytes) ||
      reinterpret_cast<size_t>(config.stream) != device.stream) {
    return cudaErrorInvalidValue;
  }
  if (device.launches++ == device.failing_launch) return cudaErrorLaunchFailure;

  while (fibers.size() < blockDim.x) add_fiber();
  if (__tsan_get_current_fiber) scheduler.tsan = __tsan_get_current_fiber();
  // Each block has its own allocation of exactly the size asked for, filled with NaN.
  const std::vector<char> poison(bytes, '\xff');
  std::vector<std::vector<char>> memory(blocks, poison);
  thread_body = &thread;
  release(&launched);
  for (size_t block = 0; block < blocks; ++block) {
    blockIdx =
        dim3(block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y);
    block_memory = memory[block].data();
    if (!run_block(block)) {
      fibers.clear();  // Some are in the middle of the kernel.
      return cudaErrorLaunchFailure;
    }
  }
  acquire(&returned);
  return cudaSuccess;
}

}  // namespace host

void* shared_memory() { return host::block_memory; }

const char* cudaGetErrorString(cudaError_t error) {
  constexpr const char* kMessages[] = {
      "no error",
      "invalid argument",
      "invalid configuration argument",
      "unspecified launch failure",
      "no CUDA-capable device is detected",
      "CUDA driver version is insufficient for CUDA runtime version"};
  return kMessages[error];
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = host::device.count;
  if (host::device.driver / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = host::device.driver;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return device ? cudaErrorInvalidValue : cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  *value = attribute == cudaDevAttrMultiProcessorCount ? host::device.multiprocessors
                                                       : host::device.shared_bytes;
  return cudaSetDevice(device);
}
