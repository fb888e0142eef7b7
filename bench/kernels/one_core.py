"""mfcd beside JAX and PyTorch on one core, and beside that core's multiply-add ceiling."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pytest

import mfcd
from bench.kernels import peers
from bench.kernels.conftest import Measure
from bench.kernels.work import mlp_work
from mfcd import _native
from mfcd.kernels import cpu

# On one core, processor time is the time that a quiet machine would take.
pytestmark = [pytest.mark.usefixtures("one_core"), pytest.mark.benchmark(timer=time.process_time)]
SIZES = [(20, 160), (50, 100)]
BLOCKS = [256, 512, 1024]
CLOSE = "mfcd, close particles"
PARTICLES = {CLOSE: True, "mfcd, distant particles": False}
PEERS = {"jax": peers.jax_estimator, "torch": peers.torch_estimator}


def fastest(make: Callable[..., Callable[[], np.ndarray]], d: int) -> int:
    """The block size at which a peer is quickest here, on a few candidates."""

    def seconds(block: int) -> float:
        estimate, times = make(mlp_work(d, 2), block), []
        for _ in range(4):
            start = time.process_time()
            estimate()
            times.append(time.process_time() - start)
        return min(times)

    return min(BLOCKS, key=seconds)


def test_ceiling(measure: Measure) -> None:
    work = partial(_native.cpu.multiply_add, cpu.instruction_set(), 1_000_000)
    measure(work, "multiply-add ceiling", cpu.instruction_set(), ceiling=work())


@pytest.mark.parametrize("contestant", [*PARTICLES, *PEERS])
@pytest.mark.parametrize("d, candidates", SIZES)
def test_peers(measure: Measure, d: int, candidates: int, contestant: str) -> None:
    """A peer does the same arithmetic whatever the weights, so one time serves for both kinds."""
    works = {name: mlp_work(d, candidates, close=close) for name, close in PARTICLES.items()}
    ours = {name: work.estimator() for name, work in works.items()}
    case = f"MLP, d = {d}, C = {candidates}"
    if contestant in ours:
        measure(ours[contestant], case, contestant, multiply_adds=works[contestant].multiply_adds())
        return
    pytest.importorskip(contestant)
    block = fastest(PEERS[contestant], d)
    estimate = measure(PEERS[contestant](works[CLOSE], block), case, contestant, ours, block=block)
    np.testing.assert_allclose(estimate, ours[CLOSE](), atol=1e-4, equal_nan=False)


def test_log_likelihood(measure: Measure) -> None:
    particles, rows = mlp_work(20, 1).particles(), 1 << 14
    x = np.random.default_rng(0).standard_normal((rows, 20), np.float32)
    work = partial(mfcd.log_likelihood, particles, x, backend="cpu")
    multiply_adds = rows * int(particles._layout.multiply_adds[0])
    measure(work, f"log_likelihood, d = 20, n = {rows}", "mfcd", multiply_adds=multiply_adds)
