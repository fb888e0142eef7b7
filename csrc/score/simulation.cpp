#include "score/simulation.h"

namespace mfcd::sampler {

Matrix simulate(const System& system, const std::vector<Variable>& variables, int level,
                const Matrix& settings, int samples, Random random) {
  const int d = settings.cols, n = settings.rows * samples;
  Matrix inputs(d, n), outcomes(d, n), noise(d, samples);
  for (double& entry : noise.values) entry = random.normal();
  std::vector<int> any(d);
  std::iota(any.begin(), any.end(), 0);
  Vector normal(n);
  for (const int v : topological_order(system.graph, any)) {
    const Parents& parents = system.graph[v];
    Cases cases(n, int(parents.size()));
    cases.level.assign(n, level);
    for (int f = 1; f < cases.z.rows; ++f) std::copy_n(inputs[parents[f - 1]], n, cases.z[f]);
    for (int s = 0; s < n; ++s) normal[s] = noise[v][s % samples];
    const Vector drawn = system.mechanisms[v]->quantile(cases, normal);
    for (int s = 0; s < n; ++s) {
      const double setting = settings[s / samples][v];
      inputs[v][s] = std::isnan(setting) ? variables[v].input(outcomes[v][s] = drawn[s]) : setting;
    }
  }
  return outcomes;
}

}  // namespace mfcd::sampler
