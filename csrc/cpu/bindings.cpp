// mfcd._native.cpu. Its caller, mfcd/kernels/cpu.py, passes only validated, contiguous arrays.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>

#include "cpu/disputes.h"
#include "cpu/driver.h"
#include "cpu/duels.h"
#include "cpu/level.h"
#include "cpu/orders.h"
#include "cpu/residuals.h"

namespace mfcd {
namespace {

namespace py = pybind11;
using namespace cpu;

// The owner keeps the array alive for the length of the call.
template <class T>
const T* field(py::handle owner, const char* name) {
  const py::array array = owner.attr(name);
  if (array.itemsize() != sizeof(T) || !(array.flags() & py::array::c_style)) {
    throw py::type_error(std::string(name) + " is not laid out as the kernels expect");
  }
  return static_cast<const T*>(array.data());
}

Layout read_layout(py::handle layout) {
  const py::array index = layout.attr("index");
  return {int32_t(index.shape(0)),
          int32_t(index.shape(1)),
          int32_t(index.shape(2)),
          layout.attr("group_size").cast<int32_t>(),
          field<Family>(layout, "families"),
          field<int32_t>(layout, "parents"),
          field<float>(layout, "numbers"),
          field<int32_t>(layout, "index"),
          field<int32_t>(layout, "order"),
          field<double>(layout, "weights"),
          field<float>(layout, "reading_std"),
          field<float>(layout, "probes")};
}

using Levels = std::map<int32_t, const Level*>;

std::vector<Experiment> read_designs(py::handle designs, const Levels& levels) {
  const int32_t width = py::array(designs.attr("targets")).shape(1);
  const int32_t* targets = field<int32_t>(designs, "targets");
  const float* values = field<float>(designs, "values");
  const int32_t* level = field<int32_t>(designs, "level");
  std::vector<Experiment> experiments(py::len(designs));
  for (size_t i = 0; i < experiments.size(); ++i) {
    experiments[i] = {&levels.at(level[i])->program(),
                      width,
                      targets + i * width,
                      values + i * width,
                      nullptr,
                      nullptr};
  }
  return experiments;
}

const Kernels& kernels_named(const std::string& name) {
  for (const Kernels* kernels : supported_kernels()) {
    if (name == kernels->name) return *kernels;
  }
  throw py::value_error("this CPU does not run " + name);
}

template <class T>
py::array_t<T> copy_of(const std::vector<T>& values) {
  return py::array_t<T>(values.size(), values.data());
}

Designs read_design_arrays(py::handle designs) {
  return {int64_t(py::len(designs)), int32_t(py::array(designs.attr("targets")).shape(1)),
          field<int32_t>(designs, "targets"), field<float>(designs, "values"),
          field<int32_t>(designs, "level")};
}

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

// SciPy's csr_array, converted where its types differ.
template <class T>
struct SparseArrays {
  Array<int64_t> first;
  Array<int32_t> column;
  Array<T> value;

  explicit SparseArrays(py::handle matrix)
      : first(matrix.attr("indptr")), column(matrix.attr("indices")), value(matrix.attr("data")) {}
  Sparse<T> view() const { return {first.data(), column.data(), value.data()}; }
};

struct DisputeArrays {
  Array<bool> only_turned;
  SparseArrays<bool> members, holds;
  SparseArrays<double> odds;
  Array<double> weight;

  Disputes view() const {
    return {int32_t(only_turned.size()),
            int32_t(weight.size()),
            only_turned.data(),
            members.view(),
            holds.view(),
            odds.view(),
            weight.data()};
  }
};

void bind_duels(py::module_ module) {
  PYBIND11_NUMPY_DTYPE(Difference, duel, i, j, truth, rival);
  module.def("compare",
             [](py::handle layout, Array<int32_t> truth, Array<int32_t> rival, int threads) {
               const Comparison found =
                   compare(read_layout(layout), truth.data(), rival.data(), truth.size(), threads);
               return py::make_tuple(copy_of(found.differences), copy_of(found.component),
                                     copy_of(found.only_turned));
             });
  module.def("add_edge_weights", [](py::handle layout, py::array_t<double> probability) {
    add_edge_weights(read_layout(layout), probability.mutable_data());
  });
}

void bind_disputes(py::module_ module) {
  py::class_<DisputeArrays>(module, "Disputes")
      .def(py::init([](Array<bool> only_turned, py::handle members, py::handle holds,
                       py::handle odds, Array<double> weight) {
        return DisputeArrays{only_turned, SparseArrays<bool>(members), SparseArrays<bool>(holds),
                             SparseArrays<double>(odds), weight};
      }))
      .def("add",
           [](const DisputeArrays& disputes, py::handle designs, py::handle tests,
              py::array_t<double> counted, py::array_t<double> withheld) {
             disputes.view().add(read_design_arrays(designs), SparseArrays<float>(tests).view(),
                                 counted.mutable_data(), withheld.mutable_data());
           })
      .def("gains", [](const DisputeArrays& disputes, py::handle designs, py::handle tests,
                       py::handle state, std::optional<Array<double>> withheld) {
        const Standing standing{field<double>(state, "distance"), field<double>(state, "survival"),
                                field<double>(state, "total"),
                                withheld ? withheld->data() : nullptr};
        py::array_t<double> result(py::len(designs));
        disputes.view().gains(read_design_arrays(designs), SparseArrays<float>(tests).view(),
                              standing, result.mutable_data());
        return result;
      });
}

void bind_residual_tests(py::module_ module) {
  py::class_<ResidualTests>(module, "ResidualTests")
      .def(py::init([](py::handle layout, py::handle tests, int threads) {
             const TestList list{
                 int32_t(py::len(tests.attr("truths"))), field<int32_t>(tests, "truths"),
                 field<int64_t>(tests, "first"),         field<int32_t>(tests, "variable"),
                 field<int32_t>(tests, "rival"),         field<float>(tests, "noise"),
                 field<float>(tests, "certainty")};
             return std::make_unique<ResidualTests>(read_layout(layout), list, threads);
           }),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("distances", [](const ResidualTests& tests, py::handle designs, int32_t shared,
                           int32_t repeats, int threads) {
        const Distances found =
            tests.distances(read_design_arrays(designs), shared, repeats, threads);
        return py::make_tuple(copy_of(found.distance), copy_of(found.test), copy_of(found.first),
                              found.multiply_adds);
      });
}

}  // namespace

void bind_cpu(py::module_ module) {
  bind_duels(module);
  bind_disputes(module);
  bind_residual_tests(module);

  module.def("depth_orders",
             [](Array<uint8_t> families, Array<int32_t> parents, Array<int32_t> index) {
               Array<int32_t> order({index.shape(0), index.shape(1), index.shape(2)});
               const bool acyclic = depth_orders(
                   reinterpret_cast<const Family*>(families.data()), parents.data(), index.data(),
                   index.shape(0) * index.shape(1), index.shape(2), order.mutable_data());
               return acyclic ? std::optional(order) : std::nullopt;
             });

  module.def("instruction_sets", [] {
    std::vector<std::string> names;
    for (const Kernels* kernels : supported_kernels()) names.push_back(kernels->name);
    return names;
  });

  module.def("multiply_add", [](const std::string& instructions, int64_t rounds) {
    return kernels_named(instructions).multiply_add(rounds);
  });

  py::class_<Level>(module, "Level")
      .def(py::init([](py::handle layout, int level, bool share, int threads) {
        return std::make_unique<Level>(read_layout(layout), level, share, threads);
      }));

  module.def("log_likelihood", [](const std::string& instructions, int threads, const Level& level,
                                  py::array_t<float, py::array::c_style> x,
                                  py::array_t<bool, py::array::c_style> intervened) {
    py::array_t<float> result({py::ssize_t{level.program().particles}, x.shape(0)});
    log_likelihood({kernels_named(instructions), threads}, level.program(), x.data(),
                   intervened.data(), x.shape(0), result.mutable_data());
    return result;
  });

  module.def("simulate", [](const std::string& instructions, int threads, const Levels& levels,
                            py::handle layout, py::handle designs, int32_t samples, uint64_t seed) {
    const Layout arrays = read_layout(layout);
    py::array_t<float> result(std::vector<py::ssize_t>{
        py::ssize_t(py::len(designs)), arrays.particles, samples, arrays.variables});
    simulate({kernels_named(instructions), threads}, read_designs(designs, levels), {samples, seed},
             result.mutable_data());
    return result;
  });

  module.def("tile",
             [](const std::string& instructions) { return kernels_named(instructions).tile; });

  module.def(
      "information",
      [](const std::string& instructions, int threads, const Levels& levels, py::handle layout,
         py::handle designs, py::handle given, int32_t samples, uint64_t seed, int32_t repeats,
         std::optional<py::array_t<float, py::array::c_style>> sums, int32_t summed) {
        py::array_t<double> result(py::len(designs));
        const int64_t multiply_adds = information(
            {kernels_named(instructions), threads}, read_layout(layout),
            read_designs(designs, levels), read_designs(given, levels), {samples, seed}, repeats,
            result.mutable_data(), {sums ? sums->mutable_data() : nullptr, summed});
        return std::pair(result, multiply_adds);
      });
}

}  // namespace mfcd
