"""The memory that one estimate needs, as Linux counts it."""

import re
from pathlib import Path

import mfcd
from bench.kernels.work import mlp_work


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
