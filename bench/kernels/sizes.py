"""How time and memory grow with the problem, and how time falls with threads."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from bench.kernels.conftest import CPUS, Measure
from bench.kernels.footprint import peak_bytes
from bench.kernels.work import mlp_work

# Each axis, with what stays fixed along it.
AXES = {
    "d": ({"count": 32, "candidates": 16}, [10, 30, 100, 300, 1000]),
    "count": ({"d": 10, "candidates": 8, "samples": 2}, [32, 128, 512, 4096]),
    "candidates": ({"d": 20, "count": 64}, [1, 10, 100, 1000]),
}
THREADS = [1 << power for power in range(len(CPUS).bit_length())]
SYMBOLS = {"d": "d", "count": "P", "candidates": "C", "samples": "S"}


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize("axis, size", [(axis, size) for axis in AXES for size in AXES[axis][1]])
def test_growth(measure: Measure, one_core: None, axis: str, size: int) -> None:
    fixed = AXES[axis][0]
    others = ", ".join(f"{SYMBOLS[name]} = {value}" for name, value in fixed.items())
    work = mlp_work(**fixed, **{axis: size})
    case, contestant = f"growth in {SYMBOLS[axis]} ({others})", f"{SYMBOLS[axis]} = {size}"
    measure(work.estimator(), case, contestant, axis=SYMBOLS[axis], size=size)


@pytest.mark.parametrize("threads", THREADS)
def test_threads(measure: Measure, cores: Callable[[int], None], threads: int) -> None:
    estimator = mlp_work(20, 640).estimator()

    def on(count: int) -> np.ndarray:
        cores(count)
        return estimator()

    calls = {f"threads = {count}": partial(on, count) for count in THREADS}
    name, rivals = f"threads = {threads}", dict(list(calls.items())[1:]) if threads == 1 else None
    case = "threads (d = 20, P = 64, C = 640)"
    estimate = measure(calls[name], case, name, rivals, axis="threads", size=threads)
    np.testing.assert_array_equal(estimate, on(1))


@pytest.mark.parametrize("count", [1024, 4096])
def test_memory(benchmark: BenchmarkFixture, count: int) -> None:
    """In a new process, which has no freed memory to reuse."""
    benchmark.group = "memory above the inputs (d = 100)"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        peak = benchmark.pedantic(lambda: process.submit(peak_bytes, count).result())
    benchmark.extra_info.update(contestant=f"P = {count}", ratios={}, peak_bytes=peak)
