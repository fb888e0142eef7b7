#include <pybind11/pybind11.h>

namespace mfcd {
void bind_sampler(pybind11::module_) {}
}  // namespace mfcd
