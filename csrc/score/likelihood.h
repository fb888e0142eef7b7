// Families of likelihood. Each is one file in likelihoods/, which registers itself. A family's
// evidence is the mean of the evidences of those that apply to it.
#pragma once

#include <functional>
#include <string_view>

#include "common/random.h"
#include "score/basis.h"
#include "score/cases.h"
#include "score/regression.h"

namespace mfcd::sampler {

// The distribution of a child's outcome given its parents' inputs. Results have an entry per case.
class Mechanism {
 public:
  virtual ~Mechanism() = default;

  virtual Vector log_density(const Cases& cases) const = 0;

  // P(Y < y) + tie P(Y = y)
  virtual Vector cdf(const Cases& cases, const Vector& tie) const = 0;

  // The outcomes at the quantiles Φ(normal).
  virtual Vector quantile(const Cases& cases, const Vector& normal) const = 0;

  // Rows of residuals with mean zero, which a parent that is lacking would correlate with.
  virtual Matrix residuals(const Cases& cases) const = 0;

  // This mechanism with parameters drawn from their posterior, in place of its mode.
  virtual std::shared_ptr<Mechanism> drawn(Random& random) const = 0;

  // A copy that cannot be drawn from and is small enough to keep for every family, or null.
  virtual std::shared_ptr<const Mechanism> light() const { return nullptr; }
  virtual size_t bytes() const { return 0; }  // about what such a copy holds
};

struct Problem {
  const Data& data;
  const Cascade& cascade;
  int child;
  const Parents& parents;
  const std::vector<Basis>& bases;  // the linear one first
  bool shapes;                      // whether continuous noise may have a shape, and batches differ
  bool foretells = false;           // whether `removals` are wanted
};

struct Fitted {
  double evidence = -INFINITY;  // averaged over the bases
  int basis = 0;                // the likeliest
  double charge = 0;  // what the evidence has beyond a Gaussian regression's on that basis
  std::shared_ptr<Mechanism> mechanism;
  std::vector<float> removals;  // if known: about the most evidence to gain without each parent
};

struct Likelihood {
  const char* name;
  bool (*applies)(const Problem& problem);
  Fitted (*fit)(const Problem& problem);
  // If it is quick: the evidence with each variable as a further parent, or −∞.
  Vector (*extensions)(const Problem& problem) = nullptr;
};

// In order of name.
const std::vector<Likelihood>& likelihoods();

int likelihood_named(std::string_view name);

// To be called as a static variable is initialised.
bool add_likelihood(Likelihood likelihood);

// The average of `fit(units)` over the problem's bases.
Fitted over_bases(const Problem& problem, const std::function<Fitted(const Matrix&)>& fit);

inline double normal_cdf(double z) { return 0.5 * std::erfc(-z / std::sqrt(2.0)); }

}  // namespace mfcd::sampler
