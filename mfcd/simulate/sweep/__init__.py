"""A grid of simulated studies, run in parallel. Internal: users reach it through `mfcd sweep`."""
