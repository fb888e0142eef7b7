target_sources(_native PRIVATE csrc/sampler/bindings.cpp)
