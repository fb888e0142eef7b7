"""Finding a GPU, and using it through torch: its current device, stream and allocator."""

from __future__ import annotations

import os
import sys
import time
from collections import deque
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from mfcd import profiling

if TYPE_CHECKING:
    import torch

# More working memory than this gains nothing: such a chunk fills any card many times over.
_MAX_SCRATCH = 512 << 20
# Asking the driver what is free takes longer than a call that needs less than this.
_SMALL_SCRATCH = 128 << 20
# Multiply-adds that a launch may give each multiprocessor: some tens of milliseconds. The watchdog
# of a card that drives a display allows two seconds.
_LAUNCH_COST = 2e9
# Steps queued ahead of the GPU. One keeps it busy; many would keep it busy long after Ctrl-C.
_STEPS_AHEAD = 2
# A wait first spins, since even the shortest sleep outlasts a small call.
_SPIN_SECONDS, _SLEEP_SECONDS = 2e-3, 2e-4


def native() -> Any:
    """The compiled launchers, or None in a build without CUDA."""
    return getattr(import_module("mfcd._native"), "cuda", None)


def version(number: int) -> str:
    """One of CUDA's version numbers, as in "12.8"."""
    return f"{number // 1000}.{number % 1000 // 10}"


def visible_cards() -> list[str]:
    """The cards that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    try:
        count = native().device_count() if native() else 0
    except RuntimeError:
        return []
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (listed.split(",") if listed else [str(each) for each in range(count)])[:count]


def looks_present() -> bool:
    """Whether there is a card, or a driver too old to say, so that a user expects it to be used."""
    if native() is None or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return False
    too_old = 0 < native().driver_version() // 1000 < native().toolkit_version() // 1000
    return too_old or bool(visible_cards())


def started() -> bool:
    """Whether this process has already waited for torch and CUDA."""
    return bool((cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized())


@cache
def _missing() -> str | None:
    # Ask the driver first, so that a machine with no GPU does not wait for torch to load.
    if native() is None:
        return "mfcd was built without CUDA; install it again where nvcc is on the PATH"
    built, driver = native().toolkit_version(), native().driver_version()
    if 0 < driver // 1000 < built // 1000:
        return (
            f"the NVIDIA driver runs CUDA up to {version(driver)}, but mfcd was built with "
            f"{version(built)}; update the driver, or install mfcd again with an older nvcc"
        )
    try:
        native().device_count()
    except RuntimeError as error:
        return f"found no NVIDIA GPU ({error})" if driver else "found no NVIDIA GPU driver"
    import torch

    if not torch.cuda.is_available():
        return f"torch {torch.__version__} cannot use the GPU; install a CUDA build of torch"
    return None


def unavailable() -> str | None:
    """Why the CUDA backend cannot run in this process, or None if it can."""
    if (cuda := sys.modules.get("torch.cuda")) and cuda._is_in_bad_fork():
        return "CUDA does not survive a fork; start worker processes with the 'spawn' method"
    return _missing()


def current_device() -> torch.device:
    import torch

    return torch.device("cuda", torch.cuda.current_device())


class Gpu:
    """The current device and stream, for the length of one call."""

    def __init__(self) -> None:
        import torch

        self.device = current_device()
        self._stream = torch.cuda.current_stream(self.device)
        self._steps: deque[torch.cuda.Event] = deque()
        self._stepping = False
        self.queue = native().Queue(self.device.index or 0, self._stream.cuda_stream)
        self.launch_cost = _LAUNCH_COST * self.queue.multiprocessors

    def upload(self, array: np.ndarray) -> torch.Tensor:
        """Queue a copy. The driver stages pageable memory at once, so `array` may then go."""
        import torch

        on_host = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        return on_host.to(self.device, non_blocking=True, copy=True)

    def empty(self, count: int, dtype: str = "float32") -> torch.Tensor:
        import torch

        return torch.empty(count, dtype=getattr(torch, dtype), device=self.device)

    def scratch_bytes(self, wanted: int) -> int:
        """How much working memory to plan for, when `wanted` would hold a whole call."""
        import torch

        if wanted <= _SMALL_SCRATCH:
            return wanted
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return min(wanted, _MAX_SCRATCH, (torch.cuda.mem_get_info(self.device)[0] + cached) // 2)

    def begin_step(self) -> None:
        """Mark the steps queued so far, and hold back if the GPU is several behind."""
        if self._stepping:
            self._steps.append(self._stream.record_event())
        self._stepping = True
        if len(self._steps) > _STEPS_AHEAD:
            self._wait(self._steps.popleft())

    def finish(self) -> None:
        """Wait for this stream alone. A fault in any kernel is raised here at the latest."""
        self._wait(self._stream.record_event())

    def finish_if_profiling(self) -> None:
        if profiling.recording():
            self.finish()

    @staticmethod
    def _wait(event: torch.cuda.Event) -> None:
        # Event.synchronize would not hear Ctrl-C.
        spin_until = time.perf_counter() + _SPIN_SECONDS
        while not event.query():
            if time.perf_counter() > spin_until:
                time.sleep(_SLEEP_SECONDS)
