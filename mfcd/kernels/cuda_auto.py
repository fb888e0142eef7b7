"""When the backend `auto` takes the GPU: for work that repays it, on a card that can be trusted."""

import warnings

from mfcd.core.errors import MfcdWarning
from mfcd.kernels import cuda_check, cuda_device

# Multiply-adds that the CPU does in the time that a call on the GPU takes at least, and in the time
# that importing torch, starting CUDA and checking the card take. Both are estimates.
CALL_WORK = 2e7
START_WORK = 1e11


class Choice:
    """What one process knows of its GPUs."""

    def __init__(self) -> None:
        self._forgone = 0.0  # the work that a GPU could have taken, had it been started
        self._usable: dict[object, bool] = {}
        self._warned: set[str] = set()

    def takes_gpu(self, work: float) -> bool:
        """CUDA is started once the work left to the CPU would have paid for that. Whatever comes
        later, this never takes much more than twice the time of the better choice."""
        if work < CALL_WORK:
            return False
        self._forgone += work
        if self._forgone < START_WORK and not cuda_device.started():
            return False
        if reason := cuda_device.unavailable():
            if cuda_device.looks_present():
                self._warn(reason)
            return False
        if (device := cuda_device.current_device()) not in self._usable:
            self._usable[device] = not (fault := cuda_check.fault())
            if fault:
                self._warn(f"the GPU {device} failed its check: {fault}")
        return self._usable[device]

    def failed(self, error: RuntimeError) -> None:
        """A card that was full is tried again. Other errors leave CUDA unusable."""
        import torch

        device = cuda_device.current_device()
        if isinstance(error, torch.cuda.OutOfMemoryError):
            self._warn(f"the GPU {device} ran out of memory")
        else:
            self._usable[device] = False
            self._warn(f"the GPU {device} failed: {error}")

    def _warn(self, reason: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            warnings.warn(f"using the CPU, because {reason}", MfcdWarning, stacklevel=2)


choice = Choice()
