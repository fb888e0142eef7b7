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
BLOCKS = [128, 256, 512, 1024]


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


@pytest.mark.parametrize("contestant", ["mfcd", "mfcd, distant particles", "jax", "torch"])
@pytest.mark.parametrize("d, candidates", SIZES)
def test_peers(measure: Measure, d: int, candidates: int, contestant: str) -> None:
    work = mlp_work(d, candidates, close="distant" not in contestant)
    case = f"MLP, d = {d}, C = {candidates}"
    if contestant.startswith("mfcd"):
        measure(work.estimator(), case, contestant, multiply_adds=work.multiply_adds())
        return
    pytest.importorskip(contestant)
    make = {"jax": peers.jax_estimator, "torch": peers.torch_estimator}[contestant]
    block = fastest(make, d)
    estimate = measure(make(work, block), case, contestant, block=block, peer=True)
    np.testing.assert_allclose(estimate, work.estimator()(), atol=1e-4, equal_nan=False)


def test_log_likelihood(measure: Measure) -> None:
    particles, rows = mlp_work(20, 1).particles(), 1 << 14
    x = np.random.default_rng(0).standard_normal((rows, 20), np.float32)
    work = partial(mfcd.log_likelihood, particles, x, backend="cpu")
    multiply_adds = rows * int(particles._layout.multiply_adds[0])
    measure(work, f"log_likelihood, d = 20, n = {rows}", "mfcd", multiply_adds=multiply_adds)
