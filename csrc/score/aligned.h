// Storage for matrices. It starts on a cache line, so that no vector load spans two.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

namespace mfcd::sampler {

// Entries that are given no value are left unset. An aligned `new` is several times slower than
// this, because it passes by the allocator's caches.
template <class T>
struct Aligned {
  using value_type = T;
  static constexpr size_t kLine = 64;

  Aligned() = default;
  template <class Other>
  Aligned(const Aligned<Other>&) {}

  T* allocate(size_t count) {
    auto* block = static_cast<unsigned char*>(::operator new(count * sizeof(T) + kLine));
    const size_t skipped = kLine - reinterpret_cast<uintptr_t>(block) % kLine;
    block[skipped - 1] = static_cast<unsigned char>(skipped);
    return reinterpret_cast<T*>(block + skipped);
  }

  void deallocate(T* values, size_t) {
    auto* start = reinterpret_cast<unsigned char*>(values);
    ::operator delete(start - start[-1]);
  }

  void construct(T*) {}
  void construct(T* place, const T& value) { *place = value; }

  bool operator==(const Aligned&) const { return true; }
  bool operator!=(const Aligned&) const { return false; }
};

}  // namespace mfcd::sampler
