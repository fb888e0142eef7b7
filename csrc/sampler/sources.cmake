set(sampler_sources
    bindings.cpp chain.cpp columns.cpp data.cpp graphs.cpp mechanisms.cpp network.cpp outlook.cpp
    readings.cpp regression.cpp scorer.cpp search.cpp shape.cpp)
list(TRANSFORM sampler_sources PREPEND csrc/sampler/)
target_sources(_native PRIVATE ${sampler_sources})
# Square roots vectorise only if they need not set errno.
set_source_files_properties(${sampler_sources} PROPERTIES COMPILE_OPTIONS -fno-math-errno)
