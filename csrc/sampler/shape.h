// What a family gains when its noise need not be Gaussian.
//
// With skewed or flat noise, a curve fitted against the causal direction leaves smaller residuals
// than the true straight line. It also leaves more Gaussian ones, and counting that puts it right.
#pragma once

#include "sampler/regression.h"

namespace mfcd::sampler {

// The nats by which a histogram of the first group's residuals beats a Gaussian, less the price of
// its bins, or zero. `features` are that group's, with the child last.
double shape_gain(const Group& group, const Matrix& features, const Regression& fit,
                  double temperature);

}  // namespace mfcd::sampler
