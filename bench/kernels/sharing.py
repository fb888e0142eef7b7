"""A posterior's graphs, with and without sharing their common families."""

import time
from functools import partial

import numpy as np
import pytest

import mfcd
from bench.kernels.conftest import Measure
from bench.kernels.work import counted

D, CANDIDATES = 50, 25


@pytest.fixture(scope="module")
def graphs() -> mfcd.Particles:
    """256 draws as a suggestion uses them: graphs, with their coefficients integrated out."""
    from mfcd.simulate import random_model

    return mfcd.fit(random_model(D).sample(1000)).planning_particles(
        256, "graph", 0, all_levels=False
    )


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize("share", [True, False])
def test_sharing(measure: Measure, one_core: None, graphs: mfcd.Particles, share: bool) -> None:
    targets = np.arange(0, D, D // CANDIDATES)
    values = graphs._scaling.to_user(np.random.default_rng(0).uniform(-3, 3, CANDIDATES), targets)
    work = partial(counted, graphs, targets, values, 16)
    shared, multiply_adds = work()
    case = f"256 posterior graphs, d = {D}, C = {CANDIDATES}"
    if share:
        measure(work, case, "mfcd", multiply_adds=multiply_adds)
        return
    estimate, _ = measure(partial(work, share=False), case, "sharing off", {"mfcd": work})
    np.testing.assert_allclose(estimate, shared, atol=1e-4, equal_nan=False)
