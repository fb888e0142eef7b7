// mfcd._native.gradient: divides the batches among threads. Its caller, mfcd/kernels/batch_cpu.py,
// passes only validated, contiguous arrays.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cmath>
#include <string>

#include "cpu/level.h"
#include "cpu/threads.h"
#include "gradient/job.h"

namespace mfcd {
namespace gradient {
namespace {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

// A task draws its tile's noise once, for at most this many candidates.
constexpr int64_t kMostInATask = 32;

const Kernel& kernel_named(const std::string& name) {
#if defined(__x86_64__)
  if (name == avx512.name) return avx512;
  if (name == avx2.name) return avx2;
#elif defined(__aarch64__)
  if (name == neon.name) return neon;
#endif
  return baseline;
}

// Each particle's terms, but for those that all have. Terms are numbered by their shape.
std::vector<int32_t> varied_terms(const cpu::Program& program) {
  std::vector<int32_t> varied;
  for (int64_t particle = 0; particle < program.particles; ++particle) {
    const int32_t* terms = program.index + particle * program.variables;
    const size_t first = varied.size();
    std::copy_if(terms, terms + program.variables, std::back_inserter(varied),
                 [&](int32_t term) { return !cancels(program, term); });
    std::sort(varied.begin() + first, varied.end());
  }
  return varied;
}

// Adds to `information` (C), and to `gradients` (2, C, B, d) unless that is empty.
void batch_information(const std::string& instructions, int threads, const cpu::Level& level,
                       Array<double> weights, Array<float> mask, Array<float> values,
                       int32_t samples, uint64_t seed, Array<double> information,
                       Array<double> gradients) {
  const Kernel& kernel = kernel_named(instructions);
  const cpu::Program& program = level.program();
  const std::vector<int32_t> varied = varied_terms(program);
  std::vector<float> prior_deviance(program.particles);
  std::transform(weights.data(), weights.data() + program.particles, prior_deviance.begin(),
                 [](double weight) { return -2 * std::log(weight); });
  const Job job{&program,
                {samples, seed},
                int32_t(mask.shape(1)),
                gradients.size() > 0,
                weights.data(),
                prior_deviance.data(),
                varied.data(),
                int32_t(varied.size() / program.particles),
                mask.data(),
                values.data()};

  const int64_t count = mask.shape(0), size = job.differentiate * mask.shape(1) * mask.shape(2);
  const int64_t tiles = (int64_t{program.particles} * samples + kernel.tile - 1) / kernel.tile;
  const int64_t parts = std::min(
      count, std::max((count + kMostInATask - 1) / kMostInATask, (threads + tiles - 1) / tiles));
  double *const totals = information.mutable_data(), *const by_mask = gradients.mutable_data();
  double* const by_values = by_mask + count * size;
  std::vector<std::atomic<int64_t>> tiles_added(parts);
  cpu::Threads(threads).run(tiles * parts, [&](int64_t task, cpu::Workspace& workspace) {
    const int64_t tile = task / parts, part = task % parts;
    const int64_t first = count * part / parts, own = count * (part + 1) / parts - first;
    const Shares shares = kernel.run(job, first, own, tile, workspace);
    // Adding in the tiles' order makes the result the same for any number of threads. Tasks start
    // in that order too, so the wait is short.
    while (tiles_added[part] < tile && !stopping(workspace)) std::this_thread::yield();
    if (stopping(workspace)) return;
    for (int64_t i = 0; i < own; ++i) totals[first + i] += shares.information[i];
    for (int64_t i = 0; i < own * size; ++i) {
      by_mask[first * size + i] += shares.mask[i];
      by_values[first * size + i] += shares.values[i];
    }
    ++tiles_added[part];
  });
}

}  // namespace
}  // namespace gradient

void bind_gradient(pybind11::module_ module) {
  module.def("batch_information", &gradient::batch_information);
}

}  // namespace mfcd
