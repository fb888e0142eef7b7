// Single-precision functions without branches or calls, so that loops over samples vectorise.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

// GCC compiles such a loop once per instruction set and picks one when the module loads.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define MFCD_CLONED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#define MFCD_HAS_AVX512 __builtin_cpu_supports("x86-64-v4")
#else
#define MFCD_CLONED
#define MFCD_HAS_AVX512 false
#endif

namespace mfcd::sampler::lanes {

using Four = double __attribute__((vector_size(32)));
using Eight = double __attribute__((vector_size(64)));

template <class To, class From>
[[gnu::always_inline]] inline To bits_of(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

[[gnu::always_inline]] inline float within(float x, float bound) {
  x = x > -bound ? x : -bound;
  return x < bound ? x : bound;
}

// Levels off beyond ±80.
[[gnu::always_inline]] inline float exp(float x) {
  x = within(x, 80);
  const int32_t exponent = int32_t(x * 1.44269504f + 127.5f);
  const float whole = float(exponent - 127), r = x - whole * 0.693359375f + whole * 2.12194440e-4f;
  const float high = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720));
  return (1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * high)))) * bits_of<float>(exponent << 23);
}

// Of a positive number.
[[gnu::always_inline]] inline float log(float x) {
  constexpr int32_t kRootHalf = 0x3f3504f3;
  const int32_t bits = bits_of<int32_t>(x) - kRootHalf;
  const float mantissa = bits_of<float>((bits & 0x7fffff) + kRootHalf);
  const float s = (mantissa - 1) / (mantissa + 1), q = s * s;
  return float(bits >> 23) * 0.693147181f + s * (2 + q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7))));
}

[[gnu::always_inline]] inline float normal_density(float z) {
  return 0.398942280f * exp(-0.5f * z * z);
}

// 1 − Φ(z). The polynomial is a least-squares fit for |z| up to 14, good to one part in a million.
[[gnu::always_inline]] inline float normal_tail(float z) {
  constexpr float kTerms[] = {-3.072493614e-02f, 5.019362474e-02f, 6.821584140e-02f,
                              1.750133939e-02f,  1.093559115e-01f, 8.468197666e-02f,
                              1.011289544e-01f,  9.964701896e-02f};
  const float t = 1 / (1 + 0.25f * std::fabs(z));
  float sum = 0;
#pragma GCC unroll 8
  for (const float term : kTerms) sum = sum * t + term;
  const float tail = sum * t * exp(-0.5f * z * z);
  return z > 0 ? tail : 1 - tail;
}

}  // namespace mfcd::sampler::lanes
