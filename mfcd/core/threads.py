"""How many threads native code may use."""

import os

from mfcd.core.errors import InputError


def thread_count() -> int:
    """`MFCD_NUM_THREADS` if it is set, or else the CPUs that this process may run on."""
    setting = os.environ.get("MFCD_NUM_THREADS")
    if not setting:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
    if not setting.isdecimal() or int(setting) < 1:
        raise InputError(f"MFCD_NUM_THREADS must be a positive whole number, not {setting!r}")
    return int(setting)
