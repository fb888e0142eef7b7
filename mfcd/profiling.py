"""Where the time goes. A stage is a kind of work: fit, sample, kernel, gp-ucb or transfer. A step
is a part of a round, such as the search for graphs, and also counts scores and memory."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from mfcd import _native
from mfcd.activity import doing
from mfcd.core.errors import InputError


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


@dataclass
class Step:
    """One step's totals. What a nested step uses counts for that step alone."""

    calls: int = 0
    seconds: float = 0.0
    scored: int = 0  # families whose score was computed
    cached: int = 0  # and those whose score was found in the cache
    memory: int = 0  # bytes by which it raised the process's peak

    @property
    def hit_rate(self) -> float:
        """The share of scores that came from the cache; 0 if none was asked for."""
        return self.cached / max(self.scored + self.cached, 1)


@dataclass(eq=False)
class Profile:
    """What `profile` recorded. Printing it gives a table."""

    stages: dict[str, Stage] = field(default_factory=dict)
    seconds: float = 0.0
    steps: dict[str, Step] = field(default_factory=dict)
    peak_memory: int = 0  # bytes, of the whole process until the profile closed; 0 on Windows
    _start: float = field(default=0.0, init=False, repr=False)
    _events: list[dict[str, Any]] = field(default_factory=list, init=False, repr=False)

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Write each stage and step on a time line, in Chrome's Trace Event Format."""
        trace = {"traceEvents": self._events, "displayTimeUnit": "ms"}
        trace_path(path).write_text(json.dumps(trace))

    def _trace(self, name: str, phase: str, time: float, **more: object) -> None:
        where = {"pid": os.getpid(), "tid": threading.get_native_id()}
        self._events.append(
            {"name": name, "ph": phase, "ts": 1e6 * (time - self._start)} | where | more
        )

    def __str__(self) -> str:
        return "\n\n".join([self._stage_table(), *([self._step_table()] if self.steps else [])])

    def _step_table(self) -> str:
        def row(name: str, *cells: object) -> str:
            return (f"{name:<14}" + "{:>7}{:>10}{:>13}{:>12}{:>9}".format(*cells)).rstrip()

        rows = [row("step", "calls", "seconds", "scores", "cache hits", "more MB")]
        for name, each in sorted(self.steps.items(), key=lambda item: -item[1].seconds):
            asked = each.scored + each.cached
            scores = (f"{asked:,}", f"{each.hit_rate:.0%}") if asked else ("", "")
            memory = round(each.memory / 1e6) or ""
            rows.append(row(name, each.calls, f"{each.seconds:.3f}", *scores, memory))
        peak = [f"peak memory: {self.peak_memory / 1e6:,.0f} MB"] if self.peak_memory else []
        return "\n".join(rows + peak)

    def _stage_table(self) -> str:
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


def trace_path(path: str | os.PathLike[str]) -> Path:
    """A trace replaces an earlier one, so its name must not be that of a table or a study."""
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() != ".json":
        raise InputError(f"the name of a trace must end in .json, unlike {str(path)!r}")
    if not Path(path).parent.is_dir():
        raise InputError(f"cannot write the trace to {path}: there is no such folder")
    return Path(path)


class _Clock(threading.local):
    staged = 0.0  # Seconds that this thread's finished stages have already been given.
    stepped = np.zeros(4)  # The same for its steps, and all that `_meters` reads.


_clock = _Clock()
_open_profiles: list[Profile] = []


@contextmanager
def profile() -> Iterator[Profile]:
    """Record the time that mfcd spends in each stage, and the rate that its kernels reach.

    >>> with mfcd.profile() as timings:
    ...     study.ask(budget=30)
    >>> print(timings)
    >>> timings.stages["kernel"].seconds
    >>> timings.steps["search"].hit_rate
    >>> timings.write_trace("ask.json")
    """
    record = Profile()
    _open_profiles.append(record)
    record._start = perf_counter()
    try:
        yield record
    finally:
        record.seconds, record.peak_memory = perf_counter() - record._start, _peak_memory()
        _open_profiles.remove(record)


def recording() -> bool:
    """Whether a profile is open, so that a stage should wait for the work it queued on a GPU."""
    return bool(_open_profiles)


def _peak_memory() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def _meters() -> np.ndarray:
    counts = _native.counters()
    scores = counts["families_scored"], counts["families_found"]
    return np.array([perf_counter(), *scores, _peak_memory()])


@contextmanager
def step(name: str) -> Iterator[None]:
    """Show the enclosed work as `name` in progress, and count it so. It is also a decorator."""
    with doing(name):
        if not _open_profiles:
            yield
            return
        before, stepped_before = _meters(), _clock.stepped
        try:
            yield
        finally:
            after = _meters()
            whole = after - before
            own = whole - (_clock.stepped - stepped_before)
            _clock.stepped = stepped_before + whole
            for record in _open_profiles:
                totals = record.steps.setdefault(name, Step())
                totals.calls += 1
                totals.seconds += float(own[0])
                totals.scored += int(own[1])
                totals.cached += int(own[2])
                totals.memory += int(own[3])
                counts = {"scored": int(whole[1]), "cached": int(whole[2])}
                record._trace(name, "X", before[0], cat="step", dur=1e6 * whole[0], args=counts)
                record._trace("peak memory", "C", after[0], args={"MB": after[3] / 1e6})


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
            whole = perf_counter() - start
            own = whole - (_clock.staged - staged_before)
            _clock.staged += own
            for record in _open_profiles:
                totals = record.stages.setdefault(name, Stage())
                totals.calls += 1
                totals.seconds += own
                totals.operations += work.operations
                record._trace(name, "X", start, cat="stage", dur=1e6 * whole)
