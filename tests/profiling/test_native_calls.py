"""Long native calls release the GIL, stop on Ctrl-C, and work after a fork."""

import multiprocessing
import os
import signal
import threading

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import _native
from mfcd.kernels import Designs, information

# Other tests leave JAX's threads running, and both it and Python warn of that at a fork.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

HOURS = 2**31 - 1  # of kicks or sweeps


def in_a_fork(function, *arguments):
    """The function's result. A child that hangs is ended, and fails the test."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout=120)


def fit():
    x = np.random.default_rng(0).normal(size=(200, 4)).cumsum(axis=1)
    return mfcd.fit(pd.DataFrame(x, columns=list("ABCD"))).edge_probabilities().to_numpy()


def estimate(count=8, repeats=1):
    weights = np.triu(np.random.default_rng(0).normal(0, 0.1, (count, 20, 20)), 1)
    particles = mfcd.Particles.linear(weights, np.ones((count, 20)))
    designs = Designs(np.arange(20)[:, None], np.ones((20, 1)), np.zeros(20))
    return information(particles, designs, samples=16, seed=0, repeats=repeats, backend="cpu")


# For each native call: its home, the arguments to replace so that it lasts for hours, and a caller.
ENDLESS = {
    "information": (_native.cpu, {}, lambda: estimate(count=512, repeats=60_000)),
    "search": (_native.sampler.Scorer, {2: HOURS}, fit),
    "run_chains": (_native.sampler, {4: HOURS}, fit),
}


def interrupted(name):
    """Whether Ctrl-C ends the call. A Python thread presses it, so it must get the GIL to do so."""
    home, replacements, caller = ENDLESS[name]
    native = getattr(home, name)

    def endless(*arguments):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        native(*(replacements.get(i, argument) for i, argument in enumerate(arguments)))
        raise AssertionError("the call ended by itself")

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    setattr(home, name, endless)
    try:
        caller()
    except KeyboardInterrupt:
        return True
    return False


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_from_another_thread_stops_a_native_call(name):
    assert in_a_fork(interrupted, name)


@pytest.mark.parametrize("work", [fit, estimate])
def test_a_forked_child_gets_the_parents_result(work, monkeypatch):
    monkeypatch.setenv("MFCD_NUM_THREADS", "3")
    expected = work()
    np.testing.assert_array_equal(in_a_fork(work), expected)
