// The real bindings as a module of their own, with the imagined device beside them.
#include <cuda_runtime.h>

#define MFCD_CUDA_ARCHITECTURES "host"
#include "cuda/bindings.cpp"

PYBIND11_MODULE(cuda_on_host, module) {
  mfcd::bind_cuda(module);
  py::class_<host::Device>(module, "Device")
      .def_readwrite("count", &host::Device::count)
      .def_readwrite("driver", &host::Device::driver)
      .def_readwrite("multiprocessors", &host::Device::multiprocessors)
      .def_readwrite("shared_bytes", &host::Device::shared_bytes)
      .def_readwrite("launches", &host::Device::launches)
      .def_readwrite("failing_launch", &host::Device::failing_launch)
      .def_readwrite("stream", &host::Device::stream);
  module.def("new_device", [] { return &(host::device = {}); }, py::return_value_policy::reference);
}
