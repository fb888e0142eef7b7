"""How time and memory grow with the problem, and how time falls with threads."""

import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

import mfcd
from bench.kernels.conftest import CPUS, Measure
from bench.kernels.work import mlp_work

# Each axis, with what stays fixed along it.
AXES = {
    "d": ({"count": 32, "candidates": 16}, [10, 30, 100, 300, 1000]),
    "count": ({"d": 20, "candidates": 4}, [32, 128, 512, 4096]),
    "candidates": ({"d": 20, "count": 64}, [1, 10, 100, 1000]),
}
SYMBOLS = {"d": "d", "count": "P", "candidates": "C"}


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize("axis, size", [(axis, size) for axis in AXES for size in AXES[axis][1]])
def test_growth(measure: Measure, one_core: None, axis: str, size: int) -> None:
    fixed = AXES[axis][0]
    others = ", ".join(f"{SYMBOLS[name]} = {value}" for name, value in fixed.items())
    work = mlp_work(**fixed, **{axis: size})
    case, contestant = f"growth in {SYMBOLS[axis]} ({others})", f"{SYMBOLS[axis]} = {size}"
    measure(work.estimator(), case, contestant, axis=SYMBOLS[axis], size=size)


@pytest.mark.parametrize("threads", [1 << i for i in range(len(CPUS).bit_length())])
def test_threads(measure: Measure, cores: Callable[[int], None], threads: int) -> None:
    estimator = mlp_work(20, 160).estimator()
    cores(1)
    alone = estimator()
    cores(threads)
    case, contestant = "threads (d = 20, P = 64, C = 160)", f"threads = {threads}"
    estimate = measure(estimator, case, contestant, axis="threads", size=threads, peer=threads == 1)
    np.testing.assert_array_equal(estimate, alone)


def resident_bytes(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)


def peak_bytes(count: int) -> int:
    """Above the inputs, from making the particles to the result."""
    mfcd.mutual_information(mlp_work(5, 1, 2).particles(), [0], [0.0], backend="cpu")
    work = mlp_work(100, 2, count, close=False)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident_bytes("VmRSS")
    work.estimator()()
    return resident_bytes("VmHWM") - before


@pytest.mark.parametrize("count", [1024, 4096])
def test_memory(benchmark: BenchmarkFixture, count: int) -> None:
    """In a new process, which has no freed memory to reuse."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        peak = benchmark.pedantic(lambda: process.submit(peak_bytes, count).result())
    benchmark.group = "memory above the inputs (d = 100)"
    benchmark.extra_info.update(contestant=f"P = {count}", peak_bytes=peak)
