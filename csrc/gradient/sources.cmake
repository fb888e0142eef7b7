target_sources(_native PRIVATE csrc/gradient/cpu.cpp)
set_source_files_properties(csrc/gradient/cpu.cpp PROPERTIES COMPILE_OPTIONS -O1)

# The vector code reads one array as packs of several widths.
set_source_files_properties(csrc/gradient/simd.cpp PROPERTIES COMPILE_OPTIONS -fno-strict-aliasing)
foreach(name baseline avx2 avx512 neon)
  if(TARGET cpu_${name})
    target_sources(cpu_${name} PRIVATE csrc/gradient/simd.cpp)
  endif()
endforeach()
