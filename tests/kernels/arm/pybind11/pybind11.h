// As much of pybind11 as the CPU backend needs in a program with no Python.
#pragma once

namespace pybind11 {
struct gil_scoped_release {};
struct gil_scoped_acquire {};
struct error_already_set {};
}  // namespace pybind11

inline int PyErr_CheckSignals() { return 0; }
