target_sources(_native PRIVATE
  csrc/cpu/bindings.cpp csrc/cpu/disputes.cpp csrc/cpu/driver.cpp csrc/cpu/duels.cpp
  csrc/cpu/level.cpp csrc/cpu/residuals.cpp csrc/common/sparsity.cpp)
# A square root that may set errno cannot be vectorised.
set_source_files_properties(csrc/cpu/residuals.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno)

# The vector code is compiled once for each instruction set, and one is chosen at run time. It is
# unrolled by hand, so -O3 would only lengthen the build.
function(mfcd_cpu_kernels name)
  add_library(cpu_${name} OBJECT csrc/cpu/simd/kernels.cpp)
  target_include_directories(cpu_${name} PRIVATE csrc)
  target_compile_definitions(cpu_${name} PRIVATE MFCD_INSTRUCTIONS=${name})
  target_compile_options(cpu_${name} PRIVATE
    -O2 -ffp-contract=fast -fno-math-errno -fno-trapping-math -fvisibility=hidden ${ARGN})
  target_link_libraries(_native PRIVATE cpu_${name})
endfunction()

mfcd_cpu_kernels(baseline -DMFCD_PORTABLE)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  mfcd_cpu_kernels(avx2 -mavx2 -mfma -mbmi)
  mfcd_cpu_kernels(avx512 -mavx512f -mavx512dq -mfma -mbmi)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  mfcd_cpu_kernels(neon)
endif()
