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
  read("max_parents", model.max_parents);
  read("lines", model.lines);
  read("records", model.records);
  read("order", model.order);
  read("levels", model.levels);
  read("entries", model.entries);
  read("rows", model.rows);
  read("weights", model.weights);
  read("log_weights", model.log_weights);
  read("log_group_weights", model.log_group_weights);
  read("reading_std", model.reading_std);
  read("probes", model.probes);
  return model;
}

Batch read_batch(const py::dict& entries) {
  const Fields read{entries};
  Batch batch{};
  read("seed", batch.seed);
  read("padded", batch.padded);
  read("samples", batch.samples);
  read("given", batch.given);
  read("settings", batch.settings);
  read("level", batch.level);
  read("truth", batch.drawn.truth);
  read(entries.contains("seen") ? "seen" : "truth", batch.drawn.seen);
  read("table_rows", batch.table_rows);
  read("table", batch.table);
  read("prior", batch.prior);
  read("joint", batch.joint);
  read("shares", batch.shares);
  read("own", batch.own);
  read("result", batch.result);
  read("probed_truth", batch.probed.truth);
  read("probed_seen", batch.probed.seen);
  read("slopes", batch.slopes);
  read("centers", batch.centers);
  read("variances", batch.variances);
  read("whiteners", batch.whiteners);
  read("log_scales", batch.log_scales);
  read("factor_blocks", batch.factor_blocks);
  read("factor_space", batch.factor_space);
  return batch;
}

Data read_data(const py::dict& entries) {
  const Fields read{entries};
  Data data{};
  read("level", data.level);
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

}  // namespace
}  // namespace cuda

void bind_cuda(py::module_ module) {
  using namespace cuda;
  module.attr("ARCHITECTURES") = MFCD_CUDA_ARCHITECTURES;
  module.attr("OUTCOME_MULTIPLE") = kOutcomeMultiple;
  module.attr("MAX_SHARES") = kMaxShares;
  module.attr("PANEL_ROWS") = kPanelRows;
  module.def("panel_columns", &panel_columns);
  module.def("factor_size", &factor_size);
  module.def("device_count", &device_count);
  module.def("toolkit_version", &toolkit_version);
  module.def("pack", &pack);

  // Local, because the tests load a host build of this file beside the real one. Each struct keeps
  // its dict, and so its tensors, alive.
  py::class_<Model>(module, "Model", py::module_local())
      .def(py::init(&read_model), py::keep_alive<1, 2>());
  py::class_<Data>(module, "Data", py::module_local())
      .def(py::init(&read_data), py::keep_alive<1, 2>());
  py::class_<Batch>(module, "Batch", py::module_local())
      .def(py::init(&read_batch), py::keep_alive<1, 2>())
      .def_readwrite("first_design", &Batch::first_design)
      .def_readwrite("designs", &Batch::designs)
      .def_readwrite("first_outcome", &Batch::first_outcome)
      .def_readwrite("outcomes", &Batch::outcomes);

  // A launch blocks while the stream's queue is full, and while the driver first loads a kernel.
  using Unlocked = py::call_guard<py::gil_scoped_release>;
  py::class_<Queue>(module, "Queue", py::module_local())
      .def(py::init([](int device, uintptr_t stream) {
        return open_queue(device, reinterpret_cast<void*>(stream));
      }))
      .def_readonly("multiprocessors", &Queue::multiprocessors)
      .def_readonly("shared_bytes", &Queue::shared_bytes)
      .def("prepare_reading_noise", &prepare_reading_noise, Unlocked())
      .def("observe", &observe, Unlocked())
      .def("log_likelihood", &log_likelihood, Unlocked());
}

}  // namespace mfcd
