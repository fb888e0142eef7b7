// Python's side of the launchers. Tensors cross as addresses, so nothing here links to torch.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <stdexcept>

#include "cuda/launch.h"

namespace py = pybind11;

namespace mfcd {
namespace cuda {
namespace {

// Copies the entries of a dict into a struct's fields.
struct Fields {
  const py::dict& entries;

  template <class T>
  void operator()(const char* name, T& number) const {
    number = entries[name].cast<T>();
  }

  // An absent tensor is a null pointer.
  template <class T>
  void operator()(const char* name, T*& pointer) const {
    pointer = entries.contains(name)
                  ? reinterpret_cast<T*>(entries[name].attr("data_ptr")().cast<uintptr_t>())
                  : nullptr;
  }
};

Model read_model(const py::dict& entries) {
  const Fields read{entries};
  Model model{};
  read("particles", model.particles);
  read("variables", model.variables);
  read("group_size", model.group_size);
  read("method", model.method);
  read("width", model.width);
  read("table_rows", model.table_rows);
  read("lines", model.lines);
  read("steps", model.steps);
  read("terms", model.terms);
  read("rows", model.rows);
  read("weights", model.weights);
  read("log_weights", model.log_weights);
  read("log_group_weights", model.log_group_weights);
  read("reading_std", model.reading_std);
  read("max_parents", model.max_parents);
  read("most_cells", model.most_cells);
  read("probes", model.probes);
  read("pivots", model.pivots);
  read("cells", model.cells);
  read("first_cell", model.first_cell);
  return model;
}

Batch read_batch(const py::dict& entries) {
  const Fields read{entries};
  Batch batch{};
  read("seed", batch.seed);
  read("padded", batch.padded);
  read("samples", batch.samples);
  read("all_repeats", batch.all_repeats);
  read("given", batch.given);
  read("settings", batch.settings);
  read("prior", batch.prior);
  read("prior_stride", batch.prior_stride);
  read("truth", batch.drawn.truth);
  read("seen", batch.drawn.seen);
  read("table", batch.table);
  read("joint", batch.joint);
  read("own", batch.own);
  read("result", batch.result);
  read("probed_truth", batch.probed.truth);
  read("probed_seen", batch.probed.seen);
  read("slopes", batch.slopes);
  read("centers", batch.centers);
  read("variances", batch.variances);
  read("factors", batch.factors);
  read("log_scales", batch.log_scales);
  read("factor_space", batch.factor_space);
  read("white", batch.white);
  return batch;
}

Batches read_batches(const py::dict& entries) {
  const Fields read{entries};
  Batches job{};
  read("seed", job.seed);
  read("first_outcome", job.first_outcome);
  read("candidates", job.candidates);
  read("experiments", job.experiments);
  read("outcomes", job.outcomes);
  read("padded", job.padded);
  read("samples", job.samples);
  read("mask", job.mask);
  read("values", job.values);
  read("x", job.x);
  read("bounds", job.bounds);
  read("costs", job.costs);
  read("gains", job.gains);
  read("by_x", job.by_x);
  read("direct", job.direct);
  read("slabs", job.slabs);
  return job;
}

Data read_data(const py::dict& entries) {
  const Fields read{entries};
  Data data{};
  read("padded", data.padded);
  read("x", data.x);
  read("free", data.free);
  read("result", data.result);
  return data;
}

template <class T>
using Array = py::array_t<T, py::array::c_style>;

// The records of all families as bytes, and the line at which each starts.
py::tuple pack(const Array<uint8_t>& family_bytes, const Array<int32_t>& parents,
               const Array<float>& numbers) {
  const auto* families = reinterpret_cast<const Family*>(family_bytes.data());
  const py::ssize_t count = family_bytes.size() / sizeof(Family);
  Array<int32_t> starts(count);
  int32_t* start = starts.mutable_data();
  std::vector<Line> lines;
  {
    const py::gil_scoped_release release;
    for (py::ssize_t family = 0; family < count; ++family) {
      start[family] = lines.size();
      append_record(families[family], parents.data(), numbers.data(), lines);
      if (lines.size() > INT32_MAX) throw std::length_error("the particles exceed 64 GB");
    }
    lines.resize(lines.size() + kPrefetchLines);
  }
  return py::make_tuple(Array<uint8_t>(lines.size() * sizeof(Line), lines.data()->bytes), starts);
}

// The pivots (P, d + 1, 4) and cells (·, 3) of the particles whose families are `index` (P, d).
py::tuple patterns(const Array<uint8_t>& family_bytes, const Array<int32_t>& parents,
                   const Array<int32_t>& index, const Array<int32_t>& records) {
  const auto* families = reinterpret_cast<const Family*>(family_bytes.data());
  const py::ssize_t count = index.shape(0), d = index.shape(1);
  std::vector<Pivot> pivots;
  std::vector<Cell> cells;
  for (py::ssize_t particle = 0; particle < count; ++particle) {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    append_pattern(eliminate(families, parents.data(), index.data(particle), d),
                   records.data(particle), pivots, cells);
  }
  return py::make_tuple(Array<int32_t>({count, d + 1, py::ssize_t{4}}, &pivots[0].record),
                        Array<int32_t>({py::ssize_t(cells.size()), py::ssize_t{3}}, &cells[0].row));
}

}  // namespace
}  // namespace cuda

void bind_cuda(py::module_ module) {
  using namespace cuda;
  module.attr("ARCHITECTURES") = MFCD_CUDA_ARCHITECTURES;
  module.attr("OUTCOME_MULTIPLE") = kOutcomeMultiple;
  module.attr("BLOCK_UNITS") = kBlockUnits;
  module.attr("SMALLEST_TILE") = kSmallestTile;
  module.attr("WHITENING_WARPS") = kWhiteningWarps;
  module.attr("BATCH_TILE") = kBatchTile;
  module.attr("SLAB_FLOATS") = kSlabFloats;
  module.def("device_count", &device_count);
  module.def("toolkit_version", &toolkit_version);
  module.def("driver_version", &driver_version);
  module.def("pack", &pack);
  module.def("patterns", &patterns);

  // Local, because the tests load a host build of this file beside the real one. Each struct keeps
  // its dict, and so its tensors, alive.
  py::class_<Model>(module, "Model", py::module_local())
      .def(py::init(&read_model), py::keep_alive<1, 2>());
  py::class_<Data>(module, "Data", py::module_local())
      .def(py::init(&read_data), py::keep_alive<1, 2>());
  py::class_<Batches>(module, "Batches", py::module_local())
      .def(py::init(&read_batches), py::keep_alive<1, 2>());
  py::class_<Batch>(module, "Batch", py::module_local())
      .def(py::init(&read_batch), py::keep_alive<1, 2>())
      .def_readwrite("first_design", &Batch::first_design)
      .def_readwrite("designs", &Batch::designs)
      .def_readwrite("first_outcome", &Batch::first_outcome)
      .def_readwrite("outcomes", &Batch::outcomes)
      .def_readwrite("first_repeat", &Batch::first_repeat)
      .def_readwrite("repeats", &Batch::repeats)
      .def_readwrite("prior_offset", &Batch::prior_offset)
      .def_readwrite("conditioned", &Batch::conditioned);

  // A launch blocks while the stream's queue is full, and while the driver first loads a kernel.
  using Unlocked = py::call_guard<py::gil_scoped_release>;
  py::class_<Queue>(module, "Queue", py::module_local())
      .def(py::init([](int device, uintptr_t stream) {
        return open_queue(device, reinterpret_cast<void*>(stream));
      }))
      .def_readonly("multiprocessors", &Queue::multiprocessors)
      .def_readonly("shared_bytes", &Queue::shared_bytes)
      .def("score_batches", &score_batches, Unlocked())
      .def("observe", &observe, Unlocked())
      .def("log_likelihood", &log_likelihood, Unlocked());
}

}  // namespace mfcd
