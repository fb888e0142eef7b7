// The one source of noise: Philox4x32-10 (Salmon et al., 2011), then the Box-Muller transform.
// Noise depends on its coordinates alone, so backends and thread counts agree, and all candidates
// of a call share it. mfcd/kernels/noise.py is the twin.
#pragma once

#include <math.h>

#include "common/layout.h"

namespace mfcd {

constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53u, kPhiloxMultiplier1 = 0xCD9E8D57u;
constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9u, kPhiloxKeyStep1 = 0xBB67AE85u;
constexpr int kPhiloxRounds = 10;

// The stream of one outcome (`repeat`) of the experiment at position `slot` in a batch.
MFCD_HD uint32_t noise_stream(uint32_t slot, uint32_t repeat) { return slot << 16 | repeat; }

struct Uniforms {
  float first, second;  // independent, strictly between 0 and 1
};

MFCD_HD Uniforms draw_uniforms(uint64_t seed, uint32_t stream, uint32_t particle, uint32_t sample,
                               uint32_t variable) {
  uint32_t c0 = sample, c1 = particle, c2 = variable, c3 = stream;
  uint32_t key0 = uint32_t(seed), key1 = uint32_t(seed >> 32);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t a = uint64_t(kPhiloxMultiplier0) * c0, b = uint64_t(kPhiloxMultiplier1) * c2;
    c0 = uint32_t(b >> 32) ^ c1 ^ key0;
    c1 = uint32_t(b);
    c2 = uint32_t(a >> 32) ^ c3 ^ key1;
    c3 = uint32_t(a);
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  // 23 bits and a half are exact in float32.
  return {(float(int32_t(c0 >> 9)) + 0.5f) * 0x1p-23f, (float(int32_t(c1 >> 9)) + 0.5f) * 0x1p-23f};
}

struct Noise {
  float structural, reading;  // independent standard normals
};

MFCD_HD Noise draw_noise(uint64_t seed, uint32_t stream, uint32_t particle, uint32_t sample,
                         uint32_t variable) {
  const Uniforms uniforms = draw_uniforms(seed, stream, particle, sample, variable);
  const float radius = sqrtf(-2.0f * logf(uniforms.first));
  const float angle = 6.2831853071795865f * uniforms.second;
  return {radius * cosf(angle), radius * sinf(angle)};
}

}  // namespace mfcd
