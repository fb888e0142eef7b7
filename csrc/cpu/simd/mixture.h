// Log-sum-exp over particles, in deviances.
#pragma once

#include "cpu/simd/vector.h"

namespace mfcd::cpu {
namespace {

// -2 log Σ weight · likelihood = least - 2 log sum
struct Mixture {
  Tile least, sum;

  static Mixture empty() { return {__builtin_inff(), 0.0f}; }
};

inline Tile least_of(const Tile* deviances, int32_t count) {
  Tile result = deviances[0];
  for (int32_t i = 1; i < count; ++i) result = min(deviances[i], result);
  return result;
}

inline Mixture mixture_of(const Tile* deviances, int32_t count) {
  if (count == 1) return {deviances[0], 1.0f};
  const Tile shift = least_of(deviances, count);
  Tile sum = 0.0f;
  for (int32_t i = 0; i < count; ++i) sum += each<exponential>((shift - deviances[i]) * 0.5f);
  return {shift, sum};
}

// Adds one more deviance to a vector of a mixture.
MFCD_INLINE void include(Vector deviance, Vector& least, Vector& sum) {
  const Vector low = smaller(deviance, least);
  const Vector ratio = exponential((low - larger(deviance, least)) * 0.5f);
  sum = choose(deviance < least, sum * ratio + 1.0f, sum + ratio);
  least = low;
}

}  // namespace
}  // namespace mfcd::cpu
