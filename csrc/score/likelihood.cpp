#include "score/likelihood.h"

namespace mfcd::sampler {
namespace {

std::vector<Likelihood>& registry() {
  static std::vector<Likelihood> all;
  return all;
}

}  // namespace

const std::vector<Likelihood>& likelihoods() { return registry(); }

int likelihood_named(std::string_view name) {
  const auto named = [&](const Likelihood& each) { return each.name == name; };
  return int(std::find_if(registry().begin(), registry().end(), named) - registry().begin());
}

bool add_likelihood(Likelihood likelihood) {
  registry().push_back(likelihood);
  std::sort(registry().begin(), registry().end(), [](const Likelihood& a, const Likelihood& b) {
    return std::string_view(a.name) < b.name;
  });
  return true;
}

Fitted over_bases(const Problem& problem, const std::function<Fitted(const Matrix&)>& fit) {
  Fitted best;
  Vector evidences;
  for (const Basis& basis : problem.bases) {
    Fitted each = fit(basis.units);
    each.basis = int(evidences.size());
    evidences.push_back(each.evidence += basis.log_prior);
    if (!(each.evidence <= best.evidence) || !best.mechanism) best = std::move(each);
  }
  best.evidence = log_sum(evidences);
  return best;
}

}  // namespace mfcd::sampler
