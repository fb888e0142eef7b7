"""Timing one contestant on one case."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

# Read when JAX starts. It otherwise uses half of each AVX-512 register, and most of a GPU's memory.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

CPUS = sorted(os.sched_getaffinity(0))
SECONDS = 1.0  # for each contestant, within the bounds on rounds
FEWEST_ROUNDS, MOST_ROUNDS = 3, 200

Measure = Callable[..., Any]


def _pin(cpus: list[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cpus)


@pytest.fixture
def cores(monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[[int], None]]:
    """Confines every thread of the process, whichever library started it, to some cores."""
    import torch

    def use(count: int) -> None:
        if count > len(CPUS):
            pytest.skip(f"needs {count} cores")
        _pin(CPUS[-count:])
        torch.set_num_threads(count)
        monkeypatch.setenv("MFCD_NUM_THREADS", str(count))

    yield use
    _pin(CPUS)


@pytest.fixture
def one_core(cores: Callable[[int], None]) -> None:
    cores(1)


@pytest.fixture
def measure(benchmark: BenchmarkFixture) -> Measure:
    """Warms `work` up, times it, and records `facts` for the report. Returns its result."""

    def run(work: Callable[[], Any], case: str, contestant: str, **facts: Any) -> Any:
        start = time.perf_counter()
        work()
        rounds = min(max(int(SECONDS / (time.perf_counter() - start)), FEWEST_ROUNDS), MOST_ROUNDS)
        benchmark.group = case
        benchmark.extra_info.update(contestant=contestant, **facts)
        return benchmark.pedantic(work, rounds=rounds)

    return run
