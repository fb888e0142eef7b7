// Prints each instruction set's estimates for a job that test_other_cpus.py left in this folder.
#include <cstdio>
#include <deque>
#include <fstream>
#include <iterator>

// One translation unit compiles faster than three.
#include "cpu/driver.cpp"
#include "cpu/level.cpp"
#include "cpu/sparsity.cpp"

using namespace mfcd;
using namespace mfcd::cpu;

template <class T>
const T* read(const char* name) {
  static std::deque<std::vector<char>> files;
  std::ifstream file(name, std::ios::binary);
  files.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  return reinterpret_cast<const T*>(files.back().data());
}

int main() {
  const int32_t* sizes = read<int32_t>("sizes");
  const int32_t count = sizes[4], samples = sizes[5];
  const Layout layout{sizes[0],
                      sizes[1],
                      sizes[2],
                      sizes[3],
                      read<Family>("families"),
                      read<int32_t>("parents"),
                      read<float>("numbers"),
                      read<int32_t>("index"),
                      read<int32_t>("order"),
                      read<double>("weights"),
                      read<float>("reading_std"),
                      read<float>("probes")};
  std::deque<Level> levels;
  for (int level = 0; level < layout.levels; ++level) levels.emplace_back(layout, level, true, 2);
  const int32_t *targets = read<int32_t>("targets"), *level = read<int32_t>("level");
  const float* values = read<float>("values");
  std::vector<Experiment> candidates;
  for (int32_t i = 0; i < count; ++i) {
    candidates.push_back({&levels[level[i]].program(), 1, targets + i, values + i, {}, {}});
  }
  for (const Kernels* kernels : supported_kernels()) {
    std::vector<double> result(count);
    information({*kernels, 2}, layout, candidates, {}, {samples, 0}, 1, result.data());
    std::printf("%s", kernels->name);
    for (const double nats : result) std::printf(" %.9g", nats);
    std::printf("\n");
  }
}
