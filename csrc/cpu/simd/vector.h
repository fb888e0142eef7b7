// Arithmetic on a few vectors at once, in the widest registers that this compilation may use.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__) && !defined(MFCD_PORTABLE)
#include <arm_neon.h>
#endif

#include "cpu/kernels.h"

#define MFCD_INLINE inline __attribute__((always_inline))
#define MFCD_UNROLL _Pragma("GCC unroll 16")

namespace mfcd::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int kWidth = 16;
#elif defined(__AVX2__)
constexpr int kWidth = 8;
#else
constexpr int kWidth = 4;
#endif

using Vector = float __attribute__((vector_size(4 * kWidth)));
using Integers = int32_t __attribute__((vector_size(4 * kWidth)));
using Doubles = double __attribute__((vector_size(4 * kWidth)));

// The operations that compilers do not find by themselves. `any_less` is false for NaN.
#if defined(__AVX512F__)
// For positive numbers. An estimate and a step of Newton's method take a fifth of the time of sqrt.
MFCD_INLINE Vector root(Vector a) {
  const Vector inverse = _mm512_rsqrt14_ps(a), estimate = a * inverse;
  return estimate + (a - estimate * estimate) * (inverse * 0.5f);
}
MFCD_INLINE Vector larger(Vector a, Vector b) { return _mm512_max_ps(a, b); }
MFCD_INLINE Vector smaller(Vector a, Vector b) { return _mm512_min_ps(a, b); }
MFCD_INLINE bool any_less(Vector a, Vector b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
MFCD_INLINE float lane_sum(Vector a) { return _mm512_reduce_add_ps(a); }
#else
#if defined(__AVX2__)
MFCD_INLINE Vector root(Vector a) { return _mm256_sqrt_ps(a); }
MFCD_INLINE Vector larger(Vector a, Vector b) { return _mm256_max_ps(a, b); }
MFCD_INLINE Vector smaller(Vector a, Vector b) { return _mm256_min_ps(a, b); }
MFCD_INLINE bool any_less(Vector a, Vector b) { return _mm256_movemask_ps(Vector(a < b)); }
#elif defined(__x86_64__)
MFCD_INLINE Vector root(Vector a) { return _mm_sqrt_ps(a); }
MFCD_INLINE Vector larger(Vector a, Vector b) { return _mm_max_ps(a, b); }
MFCD_INLINE Vector smaller(Vector a, Vector b) { return _mm_min_ps(a, b); }
MFCD_INLINE bool any_less(Vector a, Vector b) { return _mm_movemask_ps(Vector(a < b)); }
#elif defined(__aarch64__) && !defined(MFCD_PORTABLE)
MFCD_INLINE Vector root(Vector a) { return vsqrtq_f32(a); }
MFCD_INLINE Vector larger(Vector a, Vector b) { return vmaxnmq_f32(a, b); }
MFCD_INLINE Vector smaller(Vector a, Vector b) { return vminnmq_f32(a, b); }
MFCD_INLINE bool any_less(Vector a, Vector b) { return vmaxvq_u32(vcltq_f32(a, b)); }
#else
MFCD_INLINE Vector root(Vector a) {
  for (int lane = 0; lane < kWidth; ++lane) a[lane] = __builtin_sqrtf(a[lane]);
  return a;
}
MFCD_INLINE Vector larger(Vector a, Vector b) { return a > b ? a : b; }
MFCD_INLINE Vector smaller(Vector a, Vector b) { return a < b ? a : b; }
MFCD_INLINE bool any_less(Vector a, Vector b) {
  const Integers less = a < b;
  return less[0] | less[1] | less[2] | less[3];
}
#endif
MFCD_INLINE float lane_sum(Vector a) {
  float sum = 0;
  for (int lane = 0; lane < kWidth; ++lane) sum += a[lane];
  return sum;
}
#endif

MFCD_INLINE Vector choose(Integers mask, Vector a, Vector b) {
  return Vector((mask & Integers(a)) | (~mask & Integers(b)));
}

// True for NaN.
MFCD_INLINE bool any_differs(Vector a, Vector b) {
  return any_less(choose(a == b, Vector{}, Vector{} - 1.0f), Vector{});
}

constexpr float kLog2 = 0.69314718056f;

// For a ≤ 0. Stops at e⁻⁸⁰, because subnormal numbers are slow.
MFCD_INLINE Vector exponential(Vector a) {
  const Vector power = larger(a, Vector{} - 80.0f) * (1 / kLog2);
  const Integers whole = __builtin_convertvector(power - 0.5f, Integers);
  const Vector x = (power - __builtin_convertvector(whole, Vector)) * kLog2;
  const Vector tail = 1 / 6.f + x * (1 / 24.f + x * (1 / 120.f + x * (1 / 720.f)));
  return Vector(Integers(1.0f + x * (1.0f + x * (0.5f + x * tail))) + whole * (1 << 23));
}

// For positive normal numbers: 2 atanh((m - 1) / (m + 1)) of a mantissa m between √½ and √2.
MFCD_INLINE Vector logarithm(Vector a) {
  constexpr int32_t kRootHalfBits = 0x3F3504F3;
  const Integers power = (Integers(a) - kRootHalfBits) >> 23;
  const Vector mantissa = Vector(Integers(a) - power * (1 << 23));
  const Vector s = (mantissa - 1.0f) / (mantissa + 1.0f), s2 = s * s;
  const Vector series = 2.0f + s2 * (2 / 3.f + s2 * (2 / 5.f + s2 * (2 / 7.f + s2 * (2 / 9.f))));
  return __builtin_convertvector(power, Vector) * kLog2 + s * series;
}

// Of the angle 2π · turn, for a turn between 0 and 1.
MFCD_INLINE void cosine_and_sine(Vector turn, Vector& cosine, Vector& sine) {
  const Integers quarter = __builtin_convertvector(turn * 4.0f + 0.5f, Integers);
  const Vector x = (turn - __builtin_convertvector(quarter, Vector) * 0.25f) * 6.28318530718f;
  const Vector x2 = x * x;
  const Vector c = 1.0f - x2 * (0.5f - x2 * (1 / 24.f - x2 * (1 / 720.f - x2 * (1 / 40320.f))));
  const Vector s =
      x * (1.0f - x2 * (1 / 6.f - x2 * (1 / 120.f - x2 * (1 / 5040.f - x2 * (1 / 362880.f)))));
  const Integers odd = (quarter & 1) != 0, opposite = (quarter & 2) != 0;
  cosine = choose(odd, -s, c);
  sine = choose(odd, c, s);
  cosine = choose(opposite, -cosine, cosine);
  sine = choose(opposite, -sine, sine);
}

// N independent vectors, which hide each other's latency and share every broadcast weight.
template <int N, class V = Vector, class Scalar = float>
struct Pack {
  static constexpr int kCount = N, kPerPart = sizeof(V) / sizeof(Scalar);
  V part[N];

  Pack() = default;
  MFCD_INLINE Pack(Scalar value) { MFCD_UNROLL for (int i = 0; i < N; ++i) part[i] = value - V{}; }
  // Spelled out, because compilers otherwise copy a pack through memory in narrower pieces.
  MFCD_INLINE Pack(const Pack& other) { *this = other; }
  MFCD_INLINE Pack& operator=(const Pack& other) {
    MFCD_UNROLL for (int i = 0; i < N; ++i) part[i] = other.part[i];
    return *this;
  }

  MFCD_INLINE Scalar lane(int i) const { return reinterpret_cast<const Scalar*>(part)[i]; }
  MFCD_INLINE Scalar& lane(int i) { return reinterpret_cast<Scalar*>(part)[i]; }

#define MFCD_BINARY(name, expression)                          \
  friend MFCD_INLINE Pack name(const Pack& x, const Pack& y) { \
    Pack result;                                               \
    MFCD_UNROLL for (int i = 0; i < N; ++i) {                  \
      const V a = x.part[i], b = y.part[i];                    \
      result.part[i] = expression;                             \
    }                                                          \
    return result;                                             \
  }
  MFCD_BINARY(operator+, a + b)
  MFCD_BINARY(operator-, a - b)
  MFCD_BINARY(operator*, a* b)
  MFCD_BINARY(operator/, a / b)
  MFCD_BINARY(max, larger(a, b))
  MFCD_BINARY(min, smaller(a, b))
  MFCD_BINARY(where_positive, choose(a > 0.0f, b, V{}))
#undef MFCD_BINARY
  MFCD_INLINE Pack& operator+=(const Pack& other) { return *this = *this + other; }
  MFCD_INLINE Pack& operator-=(const Pack& other) { return *this = *this - other; }
};

template <int N>
MFCD_INLINE Pack<N> square(const Pack<N>& a) {
  return a * a;
}

template <Vector (*function)(Vector), int N>
MFCD_INLINE Pack<N> each(const Pack<N>& a) {
  Pack<N> result;
  MFCD_UNROLL for (int i = 0; i < N; ++i) result.part[i] = function(a.part[i]);
  return result;
}

template <int N>
MFCD_INLINE bool any_less(const Pack<N>& a, const Pack<N>& b) {
  MFCD_UNROLL for (int i = 0; i < N; ++i) {
    if (any_less(a.part[i], b.part[i])) return true;
  }
  return false;
}

// `inside` in lanes [first, last), and `outside` elsewhere.
template <int N>
MFCD_INLINE Pack<N> splice(int first, int last, const Pack<N>& inside, const Pack<N>& outside) {
  Integers lanes;
  MFCD_UNROLL for (int lane = 0; lane < kWidth; ++lane) lanes[lane] = lane;
  Pack<N> result;
  MFCD_UNROLL for (int i = 0; i < N; ++i, lanes += kWidth) {
    result.part[i] = choose((lanes >= first) & (lanes < last), inside.part[i], outside.part[i]);
  }
  return result;
}

template <int N>
MFCD_INLINE float average(const Pack<N>& a) {
  Vector sum = a.part[0];
  MFCD_UNROLL for (int i = 1; i < N; ++i) sum += a.part[i];
  return lane_sum(sum) * (1.0f / (N * kWidth));
}

// Particles are evaluated on a tile of outcomes, and simulated on a block of them.
using Tile = Pack<4>;
using Block = Pack<kProbes / kWidth>;
constexpr int kTile = Tile::kCount * kWidth, kBlocksPerTile = kTile / kProbes;

template <class T>
T* take(Workspace& workspace, int64_t count) {
  return static_cast<T*>(take_bytes(workspace, count * sizeof(T)));
}

template <class T>
void copy(const T* from, int64_t count, T* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i];
}

template <class T>
void fill(T* to, int64_t count, const T& value) {
  for (int64_t i = 0; i < count; ++i) to[i] = value;
}

MFCD_INLINE int64_t clamp(int64_t value, int64_t low, int64_t high) {
  return value < low ? low : value > high ? high : value;
}

}  // namespace
}  // namespace mfcd::cpu
