cmake_minimum_required(VERSION 3.25)
project(mfcd LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

pybind11_add_module(_native NO_EXTRAS csrc/module.cpp)
target_include_directories(_native PRIVATE csrc)
target_link_libraries(_native PRIVATE Threads::Threads)
# These only bind, and pybind11's templates are slow to optimise.
set_source_files_properties(csrc/module.cpp csrc/cuda/bindings.cpp PROPERTIES COMPILE_OPTIONS -O1)

include(csrc/score/sources.cmake)
include(csrc/cpu/sources.cmake)
include(csrc/cuda/sources.cmake)
include(csrc/gradient/sources.cmake)
