"""Choosing a backend.

A backend is a module with these functions, which get validated arrays in model scale:

    log_likelihood(layout, x, intervened) -> (P, n) float32, at the last level
    information(layout, designs, given, samples, seed, repeats) -> (C,) float64

`reference` defines what they mean.
"""

from importlib import import_module
from types import ModuleType

from mfcd.core.errors import InputError, unknown
from mfcd.kernels import cuda_check, cuda_device

MAX_SAMPLES = 2**31 - 1
MAX_SEED = 2**64 - 1
_MODULES = {"cuda": "cuda", "cpu": "cpu", "torch": "reference"}


def choose(name: str) -> ModuleType:
    if name == "auto":
        name = "cuda" if cuda_check.trusted() else "cpu"
    elif name == "cuda" and (reason := cuda_device.unavailable()):
        raise InputError(f"backend 'cuda' cannot run here: {reason}")
    if name not in _MODULES:
        raise unknown("backend", name, ["auto", *_MODULES])
    return import_module(f"mfcd.kernels.{_MODULES[name]}")
