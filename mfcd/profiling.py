"""Where the time goes, by stage: fit, sample, kernel, gp-ucb and transfer."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from time import perf_counter


@dataclass
class Stage:
    """One stage's totals. Time in a nested stage counts for that stage alone."""

    calls: int = 0
    seconds: float = 0.0
    operations: float = 0.0

    @property
    def rate(self) -> float:
        """Multiply-adds a second; 0 where the stage does not count them."""
        return self.operations / self.seconds if self.seconds else 0.0


@dataclass(eq=False)
class Profile:
    """What `profile` recorded. Printing it gives a table."""

    stages: dict[str, Stage] = field(default_factory=dict)
    seconds: float = 0.0

    def __str__(self) -> str:
        def row(name: str, calls: object, seconds: float, rate: float = 0.0) -> str:
            share = seconds / self.seconds if self.seconds else 0.0
            speed = f"{rate / 1e9:.3g} G multiply-adds/s" if rate else ""
            return f"{name:<10}{calls:>7}{seconds:>10.3f}{share:>7.0%}  {speed}".rstrip()

        ranked = sorted(self.stages.items(), key=lambda item: -item[1].seconds)
        staged = sum(totals.seconds for totals in self.stages.values())
        return "\n".join(
            [
                f"{'stage':<10}{'calls':>7}{'seconds':>10}{'share':>7}  rate",
                *(row(name, totals.calls, totals.seconds, totals.rate) for name, totals in ranked),
                row("other", "", max(self.seconds - staged, 0.0)),
                row("total", "", self.seconds),
            ]
        )


class _Clock(threading.local):
    staged = 0.0  # Seconds that this thread's finished stages have already been given.


_clock = _Clock()
_open_profiles: list[Profile] = []


@contextmanager
def profile() -> Iterator[Profile]:
    """Record the time that mfcd spends in each stage, and the rate that its kernels reach.

    >>> with mfcd.profile() as timings:
    ...     study.ask(budget=30)
    >>> print(timings)
    >>> timings.stages["kernel"].seconds
    """
    record = Profile()
    _open_profiles.append(record)
    start = perf_counter()
    try:
        yield record
    finally:
        record.seconds = perf_counter() - start
        _open_profiles.remove(record)


def recording() -> bool:
    """Whether a profile is open, so that a stage should wait for the work it queued on a GPU."""
    return bool(_open_profiles)


@contextmanager
def step(name: str) -> Iterator[None]:
    """Name a part of a stage, such as the search within a fit. It also serves as a decorator."""
    yield


@contextmanager
def stage(name: str, operations: float = 0) -> Iterator[Stage]:
    """Count the enclosed work under `name`, and show it as a range in torch.profiler and Nsight.

    Work that knows its `operations` only afterwards sets them on what this yields.
    """
    work = Stage(operations=operations)
    with ExitStack() as ranges:
        # Nsight attaches through this variable. Importing torch takes seconds, so only then do it.
        under_nsight = "NVTX_INJECTION64_PATH" in os.environ
        if under_nsight or "torch" in sys.modules:
            import torch

            if torch.autograd._profiler_enabled():
                ranges.enter_context(torch.profiler.record_function(f"mfcd.{name}"))
            if under_nsight and torch.backends.cuda.is_built():
                ranges.enter_context(torch.cuda.nvtx.range(f"mfcd.{name}"))
        start, staged_before = perf_counter(), _clock.staged
        try:
            yield work
        finally:
            own = perf_counter() - start - (_clock.staged - staged_before)
            _clock.staged += own
            for record in _open_profiles:
                totals = record.stages.setdefault(name, Stage())
                totals.calls += 1
                totals.seconds += own
                totals.operations += work.operations
