#include "cpu/driver.h"

#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "cpu/threads.h"

namespace mfcd::cpu {

void* take_bytes(Workspace& workspace, size_t bytes) {
  if (workspace.taken_ == workspace.buffers_.size()) workspace.buffers_.emplace_back();
  Workspace::Buffer& buffer = workspace.buffers_[workspace.taken_++];
  const size_t lines = bytes / sizeof(Workspace::Line) + 1;
  if (buffer.count < lines) buffer = {decltype(buffer.lines)(new Workspace::Line[lines]), lines};
  return buffer.lines.get();
}

bool stopping(const Workspace& workspace) { return *workspace.stop_; }

namespace {

// Candidates are taken in chunks whose factors, and whose tiles' shares, fit in this many bytes.
constexpr int64_t kChunkBytes = 16 << 20;
// With fewer tasks than this for each thread, one of them finishes well after the others.
constexpr int64_t kTasksPerThread = 4;
// Each part of a tile draws its noise again, and evaluates the terms that no candidate changes.
constexpr int64_t kFewestInAPart = 16;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The factors of some experiments, which point into it until the next `compute`.
class Factors {
 public:
  Factors(const Kernels& kernels, const Layout& layout, Threads& threads)
      : kernels_(kernels), layout_(layout), threads_(threads) {}

  void compute(Experiment* experiments, int64_t count) {
    std::vector<Experiment*> noisy;
    size_t size = 0;
    for (Experiment* experiment = experiments; experiment < experiments + count; ++experiment) {
      if (experiment->program->reading_std) noisy.push_back(experiment);
      size += experiment->program->factor_size;
    }
    if (noisy.empty()) return;
    if (size > capacity_) numbers_.reset(new float[capacity_ = size]);
    log_determinants_.resize(noisy.size() * layout_.particles);
    std::stable_sort(noisy.begin(), noisy.end(), [](const Experiment* a, const Experiment* b) {
      return std::less<>()(a->program, b->program);
    });
    std::vector<std::vector<Experiment>> batches;
    float* numbers = numbers_.get();
    double* log_determinant = log_determinants_.data();
    for (Experiment* experiment : noisy) {
      experiment->factors = std::exchange(numbers, numbers + experiment->program->factor_size);
      experiment->log_determinant =
          std::exchange(log_determinant, log_determinant + layout_.particles);
      if (batches.empty() || batches.back()[0].program != experiment->program ||
          batches.back().size() == size_t(kernels_.linearised_together)) {
        batches.emplace_back();
      }
      batches.back().push_back(*experiment);
    }
    threads_.run(batches.size() * layout_.particles, [&](int64_t task, Workspace& workspace) {
      const std::vector<Experiment>& batch = batches[task % batches.size()];
      kernels_.linearise(batch.data(), batch.size(), task / batches.size(), layout_.probes,
                         workspace);
    });
  }

 private:
  const Kernels& kernels_;
  const Layout& layout_;
  Threads& threads_;
  std::unique_ptr<float[]> numbers_;
  size_t capacity_ = 0;
  std::vector<double> log_determinants_;
};

}  // namespace

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> supported;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
      supported.push_back(&avx512);
    }
    supported.push_back(&avx2);
  }
#elif defined(__aarch64__)
  supported.push_back(&neon);
#endif
  supported.push_back(&baseline);
  return supported;
}

void log_likelihood(Machine machine, const Program& program, const float* x, const bool* intervened,
                    int64_t n, float* result) {
  const int64_t size = machine.kernels.tile;
  Threads(machine.threads).run(divide_up(n, size), [&](int64_t tile, Workspace& workspace) {
    machine.kernels.log_likelihood(program, x, intervened, n, tile * size, result, workspace);
  });
}

void simulate(Machine machine, const std::vector<Experiment>& experiments, Draws draws,
              float* result) {
  if (experiments.empty()) return;
  const Program& any = *experiments[0].program;
  const int64_t outcomes = int64_t{any.particles} * draws.samples;
  const int64_t tiles = divide_up(outcomes, machine.kernels.tile);
  Threads(machine.threads).run(experiments.size() * tiles, [&](int64_t task, Workspace& workspace) {
    machine.kernels.simulate(experiments[task / tiles], draws, task % tiles,
                             result + task / tiles * outcomes * any.variables, workspace);
  });
}

int64_t information(Machine machine, const Layout& layout, std::vector<Experiment> candidates,
                    std::vector<Experiment> given, Draws draws, int32_t repeats, double* result,
                    GivenSums sums) {
  std::vector<float> prior_deviance, log_group_weight;
  for (const double* weight = layout.weights; weight < layout.weights + layout.particles;
       weight += layout.group_size) {
    log_group_weight.push_back(std::log(std::accumulate(weight, weight + layout.group_size, 0.0)));
    for (int i = 0; i < layout.group_size; ++i) prior_deviance.push_back(-2 * std::log(weight[i]));
  }
  Estimate estimate{draws,
                    repeats,
                    layout.group_size,
                    layout.weights,
                    prior_deviance.data(),
                    log_group_weight.data(),
                    given.data(),
                    int32_t(given.size()),
                    sums};
  Threads threads(machine.threads);
  Factors given_factors(machine.kernels, layout, threads);
  Factors factors(machine.kernels, layout, threads);
  given_factors.compute(given.data() + sums.count, given.size() - sums.count);

  const int64_t tiles = divide_up(int64_t{layout.particles} * draws.samples, machine.kernels.tile);
  if (sums.deviances && sums.count < estimate.given_count) {
    threads.run(tiles, [&](int64_t tile, Workspace& workspace) {
      machine.kernels.sum_given(estimate, tile, workspace);
    });
    estimate.sums.count = estimate.given_count;
  }
  const int64_t count = candidates.size();
  // Each chunk evaluates what is not summed again, so it should hold at least as many candidates.
  const int64_t fewest = std::max(estimate.given_count - estimate.sums.count, 1);
  std::vector<double> shares;
  for (int64_t first = 0, size; first < count; first += size) {
    int64_t bytes = 0;
    for (size = 0; first + size < count && (bytes < kChunkBytes || size < fewest); ++size) {
      bytes +=
          candidates[first + size].program->factor_size * sizeof(float) + tiles * sizeof(double);
    }
    factors.compute(&candidates[first], size);
    shares.resize(tiles * size);
    // The last tiles are divided by candidate, so that the threads finish together.
    const int64_t divided = std::min<int64_t>(machine.threads, tiles), whole = tiles - divided;
    const int64_t parts = machine.threads == 1
                              ? 1
                              : std::min(divide_up(machine.threads * kTasksPerThread, divided),
                                         divide_up(size, std::max(fewest, kFewestInAPart)));
    threads.run(whole + divided * parts, [&](int64_t task, Workspace& workspace) {
      const int64_t tile = task < whole ? task : whole + (task - whole) / parts;
      const int64_t part = (task - whole) % parts;
      const int64_t begin = task < whole ? 0 : size * part / parts;
      const int64_t end = task < whole ? size : size * (part + 1) / parts;
      workspace.multiply_adds +=
          machine.kernels.information(estimate, &candidates[first + begin], end - begin, tile,
                                      &shares[tile * size + begin], workspace);
    });
    // Summing in the tiles' order makes the result the same for any number of threads.
    std::fill_n(result + first, size, 0.0);
    for (int64_t i = 0; i < tiles * size; ++i) result[first + i % size] += shares[i];
  }
  return threads.multiply_adds();
}

}  // namespace mfcd::cpu
