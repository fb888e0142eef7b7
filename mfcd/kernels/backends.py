"""Choosing a backend.

A backend is a module with these functions, which get validated arrays in model scale:

    log_likelihood(layout, x, intervened) -> (P, n) float32, at the last level
    information(layout, designs, given, samples, seed, repeats) -> (C,) float64

`reference` defines what they mean.
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType

import numpy as np

from mfcd.core.errors import InputError, unknown
from mfcd.kernels import cuda_auto, cuda_device

MAX_SAMPLES = 2**31 - 1
MAX_SEED = 2**64 - 1
_MODULES = {"cuda": "cuda", "cpu": "cpu", "torch": "reference"}


def check(name: str) -> None:
    """Refuse a backend that is unknown, or cannot run here."""
    if name != "auto" and name not in _MODULES:
        raise unknown("backend", name, ["auto", *_MODULES])
    if name == "cuda" and (reason := cuda_device.unavailable()):
        raise InputError(f"backend 'cuda' cannot run here: {reason}")


def run(name: str, work: float, call: Callable[[ModuleType], np.ndarray]) -> np.ndarray:
    """`call(backend)`, which takes about `work` multiply-adds."""
    if name != "auto":
        return call(_module(name))
    if cuda_auto.choice.takes_gpu(work):
        try:
            return call(_module("cuda"))
        except RuntimeError as error:  # torch's CUDA errors too
            cuda_auto.choice.failed(error)
    return call(_module("cpu"))


def _module(name: str) -> ModuleType:
    return import_module(f"mfcd.kernels.{_MODULES[name]}")
