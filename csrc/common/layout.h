// Particles and designs as every backend sees them: flat arrays in model scale.
// mfcd/kernels/layout.py builds and validates them; kernels trust what they are given.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define MFCD_HD __host__ __device__ __forceinline__
#else
// Internal linkage, so that the linker never hands one instruction set another's copy.
#define MFCD_HD static inline
#endif

namespace mfcd {

enum Activation : int32_t {
  kSmooth = 0,  // (z + sqrt(z² + 1)) / 2
  kRelu = 1,    // such a family has no spread, and its parents' own coefficients are zero
};

// A variable's mechanism, with k parents and H units (none: linear). Its n = 1 + k + H features are
// phi = [1, parents, activation(units · [1, parents])], its mean is coefficients · phi, and its
// variance is noise_std² + |spread · phi|².
struct Family {
  int32_t activation;
  int32_t parent_count;
  int32_t unit_count;
  float noise_std;
  int64_t parents;       // offset of (k) in Layout::parents
  int64_t units;         // offset of (H, 1 + k) in Layout::numbers
  int64_t coefficients;  // offset of (n) in Layout::numbers
  int64_t spread;        // offset of (n, n), lower triangular, in Layout::numbers; or -1
};

// P particles of d variables at M levels. Families may be shared in any way.
struct Layout {
  int32_t levels, particles, variables;
  int32_t group_size;  // consecutive particles that stand for one model of the real system
  const Family* families;
  const int32_t* parents;
  const float* numbers;
  const int32_t* index;      // (M, P, d) each variable's family
  const int32_t* order;      // (M, P, d) the variables, parents before children
  const double* weights;     // (P) positive, summing to one
  const float* reading_std;  // (M, d) 0: exact; infinite: not measured
  const float* probes;       // (2, d, kProbes) structural, then reading noise
};

// Experiments, each of which sets up to `width` variables.
struct Designs {
  int64_t count;
  int32_t width;
  const int32_t* targets;  // (count, width), padded with -1
  const float* values;     // (count, width)
  const int32_t* level;    // (count)
};

// Outcomes over which a particle is linearised at a level with reading noise.
constexpr int kProbes = 16;

// A variable that is not measured reads 0 with this much noise, which integrates it out to within
// (x / kUnmeasuredStd)² nats. The covariance must then be factored in double precision.
constexpr double kUnmeasuredStd = 1e3;

}  // namespace mfcd
