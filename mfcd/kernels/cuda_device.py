"""Finding a GPU, and using it through torch: its current device, stream and allocator."""

from __future__ import annotations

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
# Steps queued ahead of the GPU. One keeps it busy; many would keep it busy long after Ctrl-C.
_STEPS_AHEAD = 2
# A wait first spins, since even the shortest sleep outlasts a small call.
_SPIN_SECONDS, _SLEEP_SECONDS = 2e-3, 2e-4


def native() -> Any:
    """The compiled launchers, or None in a build without CUDA."""
    return getattr(import_module("mfcd._native"), "cuda", None)


@cache
def _missing() -> str | None:
    # Ask the driver first, so that a machine with no GPU does not wait for torch to load.
    if native() is None:
        return "mfcd was built without CUDA; install it again where nvcc is on the PATH"
    try:
        native().device_count()
    except RuntimeError as error:
        toolkit = native().toolkit_version() // 1000
        return f"found no NVIDIA GPU with a driver for CUDA {toolkit} ({error})"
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
        self.queue = native().Queue(self.device.index or 0, self._stream.cuda_stream)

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

    def end_step(self) -> None:
        """Mark the work queued so far, and hold back if the GPU is several steps behind."""
        self._steps.append(self._stream.record_event())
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
