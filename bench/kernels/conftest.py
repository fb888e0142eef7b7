"""Timing one contestant on one case."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from operator import truediv
from statistics import median
from typing import Any

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

# Read when JAX starts. It otherwise uses half of each AVX-512 register, and most of a GPU's memory.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

CPUS = sorted(os.sched_getaffinity(0))
SECONDS = 0.5  # for each contestant, within the bounds on rounds
FEWEST_ROUNDS, MOST_ROUNDS = 3, 100

Call = Callable[[], Any]
Measure = Callable[..., Any]


def _pin(cpus: list[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cpus)


@pytest.fixture
def cores(monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[[int], None]]:
    """Confines every thread of the process, whichever library started it, to some cores."""
    import torch

    def use(count: int) -> None:
        _pin(CPUS[-count:])
        monkeypatch.setenv("MFCD_NUM_THREADS", str(count))

    torch.set_num_threads(1)
    yield use
    _pin(CPUS)


@pytest.fixture
def one_core(cores: Callable[[int], None]) -> None:
    cores(1)


@pytest.fixture
def measure(benchmark: BenchmarkFixture, request: pytest.FixtureRequest) -> Measure:
    """Warms `work` up, times it, and records `facts` for the report. Returns its result.

    A peer's `rivals` run before each of its rounds, and the median of the two times' ratios is the
    rival's speedup. A machine whose speed drifts then favours neither.
    """

    def run(
        work: Call, case: str, name: str, rivals: dict[str, Call] | None = None, **facts: Any
    ) -> Any:
        def timed(call: Call) -> float:
            start = clock()
            call()
            return clock() - start

        def run_rivals() -> None:
            for rival, call in (rivals or {}).items():
                call()  # the peer has emptied the caches
                times[rival].append(timed(call))

        times: defaultdict[str, list[float]] = defaultdict(list)
        marker = request.node.get_closest_marker("benchmark")
        clock = marker.kwargs["timer"] if marker else time.perf_counter
        rounds = min(max(int(SECONDS / max(timed(work), 1e-6)), FEWEST_ROUNDS), MOST_ROUNDS)
        benchmark.group = case
        result = benchmark.pedantic(work, setup=run_rivals, rounds=rounds)
        own = benchmark.stats.stats.data
        ratios = {rival: median(map(truediv, own, times[rival])) for rival in times}
        benchmark.extra_info.update(contestant=name, ratios=ratios, **facts)
        return result

    return run
