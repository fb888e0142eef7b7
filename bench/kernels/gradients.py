"""The value and gradient of `batch_information` beside JAX's, and their memory."""

import ctypes
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from timeit import repeat

import numpy as np
import pytest
import torch
from pytest_benchmark.fixture import BenchmarkFixture

import mfcd
from bench.kernels.conftest import Measure
from bench.kernels.footprint import resident_bytes
from bench.kernels.gradient_peer import jax_gradient
from bench.kernels.work import SEED, Work, mlp_work

BATCH = 4
SIZES = [(20, 40), (50, 25)]  # as many experiments as one_core.py has candidates
PARTICLES = {"mfcd, close": True, "mfcd, distant": False}
Call = Callable[[], list[np.ndarray]]
ON_A_CARD = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")


def design(d: int, candidates: int) -> np.ndarray:
    """A mask and values. No entry of the mask is 0, so no experiment shares work with another."""
    random, shape = np.random.default_rng(d), (candidates, BATCH, d)
    return np.float32([random.uniform(0.01, 0.2, shape), random.uniform(-2, 2, shape)])


def ours(work: Work, arrays: np.ndarray, backend: str, differentiate: bool = True) -> Call:
    """The public call and torch's backward pass, on particles that are already made."""
    particles = work.particles()
    inputs = [torch.tensor(each, requires_grad=differentiate) for each in arrays]

    def run() -> list[np.ndarray]:
        nats = mfcd.batch_information(particles, *inputs, work.samples, SEED, backend)
        gradients = torch.autograd.grad(nats.sum(), inputs) if differentiate else ()
        return [each.detach().numpy() for each in (nats, *gradients)]

    return run


def seconds(call: Call, timer: Callable[[], float]) -> float:
    return min(repeat(call, timer=timer, number=1, repeat=4))  # the first compiles


def race(measure: Measure, d: int, count: int, backend: str, name: str, peer: Callable) -> None:
    """Times one contestant. JAX does the same arithmetic whatever the weights."""
    arrays, case = design(d, count), f"gradient, {backend}: d = {d}, C = {count}, B = {BATCH}"
    works = {each: mlp_work(d, 1, close=close) for each, close in PARTICLES.items()}
    calls = {each: ours(work, arrays, backend) for each, work in works.items()}
    close = works["mfcd, close"]
    if name != "jax":
        measure(calls.get(name) or ours(close, arrays, backend, False), case, name)
        return
    pytest.importorskip("jax")
    settings = peer(close, arrays)
    theirs = measure(jax_gradient(close, arrays, *settings), case, name, calls, settings=settings)
    for own, other in zip(calls["mfcd, close"](), theirs, strict=True):
        assert np.linalg.norm(own - other) < 1e-3 * np.linalg.norm(other)


CONTESTANTS = pytest.mark.parametrize("name", [*PARTICLES, "mfcd, close, value alone", "jax"])


@pytest.mark.benchmark(timer=time.process_time)
@CONTESTANTS
@pytest.mark.parametrize("d, count", SIZES)
def test_on_the_cpu(measure: Measure, one_core: None, d: int, count: int, name: str) -> None:
    def quickest(work: Work, arrays: np.ndarray) -> tuple[int, bool]:
        make = partial(jax_gradient, work, arrays[:, :2])
        choices = product([32, 64, 128, 256], [False, True])
        return min(choices, key=lambda each: seconds(make(*each), time.process_time))

    race(measure, d, count, "cpu", name, quickest)


@ON_A_CARD
@CONTESTANTS
@pytest.mark.parametrize("d, count", SIZES)
def test_on_a_card(measure: Measure, d: int, count: int, name: str) -> None:
    def quickest(work: Work, arrays: np.ndarray) -> tuple[int, bool, int]:
        make, outcomes = partial(jax_gradient, work, arrays), len(work.order) * work.samples
        choices = product([outcomes], [False, True], [5, count])
        return min(choices, key=lambda each: seconds(make(*each), time.perf_counter))

    race(measure, d, count, "cuda", name, quickest)


def peak_bytes(d: int, count: int, backend: str, differentiate: bool) -> int:
    """Of one call on particles that are already made, and of their preparation for the backend."""
    ours(mlp_work(5, 1, 2), design(5, 1), backend)()
    call = ours(mlp_work(d, 1), design(d, count), backend, differentiate)
    if backend == "cuda":
        torch.cuda.reset_peak_memory_stats()
        call()
        return torch.cuda.max_memory_allocated()
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident_bytes("VmRSS")
    call()
    return resident_bytes("VmHWM") - before


@pytest.mark.parametrize("differentiate", [False, True])
@pytest.mark.parametrize("d, count", SIZES)
@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=ON_A_CARD)])
def test_peak(
    benchmark: BenchmarkFixture, backend: str, d: int, count: int, differentiate: bool
) -> None:
    benchmark.group = f"gradient, {backend}: memory at d = {d}"
    arguments = d, count, backend, differentiate
    if backend == "cuda":
        peak = benchmark.pedantic(peak_bytes, arguments)
    else:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peak = benchmark.pedantic(lambda: process.submit(peak_bytes, *arguments).result())
    name = "value and gradient" if differentiate else "value alone"
    benchmark.extra_info.update(contestant=name, ratios={}, peak_bytes=peak)
