// What the sampler's bindings share: NumPy arrays in and out, and jobs on threads.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "common/parallel.h"
#include "common/random.h"
#include "graph/prior.h"
#include "score/matrix.h"

namespace py = pybind11;

namespace mfcd::sampler {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
template <class T>
using Strided = py::array_t<T, py::array::forcecast>;  // of any layout, and so not copied
using Stop = const std::atomic<bool>&;

template <class T>
std::vector<T> vector_from(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

template <class T>
Array<T> array_from(const std::vector<T>& values) {
  return Array<T>(py::ssize_t(values.size()), values.data());
}

// Writes each column of an array to `out`, `stride` entries after the one before.
template <class T>
void copy_columns(const Strided<T>& array, T* out, size_t stride) {
  constexpr py::ssize_t kRows = 256;  // at a time, which stay in the cache whatever the layout
  const auto cells = array.template unchecked<2>();
  for (py::ssize_t start = 0; start < cells.shape(0); start += kRows) {
    const py::ssize_t end = std::min(start + kRows, cells.shape(0));
    for (py::ssize_t v = 0; v < cells.shape(1); ++v) {
      for (py::ssize_t row = start; row < end; ++row) out[v * stride + row] = cells(row, v);
    }
  }
}

inline Matrix matrix_from(const Array<double>& array) {
  Matrix matrix(int(array.shape(0)), int(array.shape(1)));
  std::copy_n(array.data(), array.size(), matrix[0]);
  return matrix;
}

inline Array<double> array_from(const Matrix& matrix) {
  return Array<double>({matrix.rows, matrix.cols}, matrix.values.data());
}

// The results of job(0), ..., job(count - 1), computed on threads.
template <class Job>
auto in_parallel(size_t count, int threads, Job job) {
  std::vector<std::invoke_result_t<Job, int, Stop>> results(count);
  parallel_for(int64_t(count), threads,
               [&](int64_t task, int, Stop stop) { results[task] = job(int(task), stop); });
  return results;
}

inline uint64_t stream(uint64_t seed, int task) { return Random{seed, uint64_t(task)}.bits(); }

// Rows (draw, cause, effect), as the posterior stores its graphs.
inline Array<int> edges_of(const std::vector<Graph>& graphs) {
  std::vector<int> edges;
  for (int draw = 0; draw < int(graphs.size()); ++draw) {
    for (int child = 0; child < int(graphs[draw].size()); ++child) {
      for (const int parent : graphs[draw][child]) edges.insert(edges.end(), {draw, parent, child});
    }
  }
  return array_from(edges).reshape({py::ssize_t(edges.size() / 3), py::ssize_t(3)});
}

void bind_hidden(py::module_ module);
void bind_modes(py::module_ module);

}  // namespace mfcd::sampler
