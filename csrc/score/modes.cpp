// The modes that a search finds, as Python sees them. Their jumps are stored for a later fit.
#include "graph/search.h"
#include "score/arrays.h"

namespace mfcd::sampler {
namespace {

// Rows (2 × jump + end, cause, effect), in the order of the jumps.
Array<int> rows_of(const Mode& mode) {
  std::vector<int> rows;
  int number = 0;
  for (const Jump& jump : mode.jumps) {
    for (const auto* end : {&jump.one, &jump.other}) {
      for (const auto& [child, parent] : *end) rows.insert(rows.end(), {number, parent, child});
      ++number;
    }
  }
  return array_from(rows).reshape({py::ssize_t(rows.size() / 3), py::ssize_t(3)});
}

Mode mode_of(Graph graph, const Array<int>& jumps) {
  const auto rows = jumps.unchecked<2>();
  Mode mode;
  mode.graph = std::move(graph);
  for (py::ssize_t row = 0; row < rows.shape(0); ++row) {
    if (row == 0 || rows(row, 0) / 2 != rows(row - 1, 0) / 2) mode.jumps.emplace_back();
    Jump& jump = mode.jumps.back();
    (rows(row, 0) % 2 ? jump.other : jump.one).emplace_back(rows(row, 2), rows(row, 1));
  }
  return mode;
}

}  // namespace

void bind_modes(py::module_ module) {
  py::class_<Mode>(module, "Mode")
      .def(py::init(&mode_of))
      .def_readwrite("graph", &Mode::graph)
      .def_readonly("score", &Mode::score)
      .def_property_readonly("jumps", &rows_of);
}

}  // namespace mfcd::sampler
