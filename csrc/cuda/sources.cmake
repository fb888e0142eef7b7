set(MFCD_CUDA AUTO CACHE STRING "Build the CUDA backend: AUTO (where nvcc works), ON or OFF")
option(MFCD_FORBID_SPILLS "Fail the build if a CUDA kernel spills registers" OFF)
if(NOT MFCD_CUDA MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "MFCD_CUDA must be AUTO, ON or OFF, not '${MFCD_CUDA}'")
elseif(MFCD_CUDA STREQUAL "OFF")
  return()
endif()

function(cuda_is_missing reason)
  if(MFCD_CUDA STREQUAL "ON")
    message(FATAL_ERROR "MFCD_CUDA is ON, but ${reason}")
  endif()
  message(STATUS "Building without CUDA: ${reason}")
endfunction()

# The toolkit's installers do not put nvcc on the PATH.
set(ENV{PATH} "$ENV{PATH}:/usr/local/cuda/bin")
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  cuda_is_missing("no working nvcc was found; CUDACXX can name one")
  return()
endif()

# Enabling the language fills in a default, so look for the user's choice first.
set(architectures "$ENV{CUDAARCHS}")
if(DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(architectures "${CMAKE_CUDA_ARCHITECTURES}")
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 11.8)
  cuda_is_missing("nvcc ${CMAKE_CUDA_COMPILER_VERSION} is older than 11.8")
  return()
endif()
if(NOT architectures)
  # RTX 20, A100, RTX 30 and 40, H100 and RTX 50. Code for 86 also runs on 89. For any other card, a
  # driver that is as new as nvcc compiles the PTX of the first.
  set(architectures 75 80-real 86-real 90-real)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 120-real)
  endif()
endif()
set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures" FORCE)

target_sources(_native PRIVATE
  csrc/cuda/bindings.cpp csrc/cuda/launch.cu csrc/cuda/patterns.cpp csrc/cuda/records.cpp)
set_target_properties(_native PROPERTIES
  CUDA_ARCHITECTURES "${architectures}"
  CUDA_STANDARD 17
  CUDA_VISIBILITY_PRESET hidden
  # The module must import on a machine with no CUDA libraries.
  CUDA_RUNTIME_LIBRARY Static)
# Without denormal numbers, a reciprocal root or a logarithm is one instruction.
target_compile_options(_native PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-ftz=true;--threads=0>")
if(MFCD_FORBID_SPILLS)
  target_compile_options(_native PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=-warn-spills,-Werror>")
endif()
string(REPLACE "-real" "" names "${architectures}")
list(JOIN names " " names)
set_property(SOURCE csrc/module.cpp csrc/cuda/bindings.cpp
  APPEND PROPERTY COMPILE_DEFINITIONS MFCD_CUDA_ARCHITECTURES="${names}")
