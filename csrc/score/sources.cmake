# A likelihood registers itself, so a new one needs no more than its file.
file(GLOB_RECURSE sampler_sources CONFIGURE_DEPENDS csrc/graph/*.cpp csrc/hidden/*.cpp csrc/score/*.cpp)
target_sources(_native PRIVATE ${sampler_sources})
# Square roots and comparisons vectorise only if they need not set errno or raise a flag.
set_source_files_properties(
    ${sampler_sources} PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
# pybind11's templates are slow to optimise.
set_property(SOURCE csrc/hidden/bindings.cpp csrc/score/bindings.cpp APPEND PROPERTY COMPILE_OPTIONS -O1)
