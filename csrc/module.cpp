// The one extension module. Each part of csrc/ binds itself into a submodule.
#include <pybind11/pybind11.h>

#include "common/counters.h"

namespace mfcd {
void bind_cpu(pybind11::module_ module);
void bind_cuda(pybind11::module_ module);
void bind_gradient(pybind11::module_ module);
void bind_sampler(pybind11::module_ module);
}  // namespace mfcd

PYBIND11_MODULE(_native, module) {
  mfcd::bind_cpu(module.def_submodule("cpu"));
  mfcd::bind_gradient(module.def_submodule("gradient"));
  mfcd::bind_sampler(module.def_submodule("sampler"));
  module.def("counters", [] {
    using namespace mfcd::counters;
    using pybind11::literals::operator""_a;
    return pybind11::dict(
        "families_scored"_a = families_scored.load(), "families_found"_a = families_found.load(),
        "shares_done"_a = shares_done.load(), "shares_planned"_a = shares_planned.load());
  });
#ifdef MFCD_CUDA_ARCHITECTURES
  mfcd::bind_cuda(module.def_submodule("cuda"));
#endif
}
