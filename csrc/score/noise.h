// Continuous noise that may be skewed, heavy or light in its tails, and uneven.
//
// A residual r has size σ, and sinh(λ (asinh(r / σ) − ε)) / λ is a standard Gaussian. That is
// Gaussian at λ = 1 and ε = 0, and tends to Johnson's S_U, with log-normal tails, as λ falls to
// zero. log σ is linear in bounded features of the parents and of the mean.
#pragma once

#include "score/matrix.h"

namespace mfcd::sampler {

struct Noise {
  double tail = 1;  // λ
  double skew = 0;  // ε
  Vector size;      // the coefficients of log σ

  // These take e = r / σ, or give it.
  double normal(double e) const {
    return plain() ? e : std::sinh(tail * (std::asinh(e) - skew)) / tail;
  }
  double residual(double z) const {
    return plain() ? z : std::sinh(std::asinh(tail * z) / tail + skew);
  }
  double log_density(double e) const;
  double pull(double e) const;  // minus the slope of the log density

 private:
  bool plain() const { return tail == 1 && skew == 0; }
};

// The features of log σ, from the rows (constant, parents) of `z` and from a fitted mean.
Matrix size_features(const Matrix& z, int parents, const double* mean);

struct NoiseFit {
  Noise noise;
  Vector shift;     // what the mean's coefficients change by
  double gain = 0;  // the log Bayes factor against even Gaussian noise
};

// Fits the noise together with a correction to the mean along `location`, whose row 0 is the
// constant. `residuals` are those of a Gaussian regression, with a mean square of about 1.
NoiseFit fit_noise(const Vector& residuals, int n, const Matrix& location, const Matrix& size);

}  // namespace mfcd::sampler
