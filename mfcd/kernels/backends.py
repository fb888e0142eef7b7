"""Choosing a backend.

A backend is a module with these functions, which get validated arrays in model scale:

    log_likelihood(layout, x, intervened) -> (P, n) float32, at the last level
    information(layout, designs, given, samples, seed, repeats) -> (C,) float64

`reference` defines what they mean.
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import TypeVar

from mfcd.core.errors import InputError, unknown
from mfcd.kernels import cuda_auto, cuda_device
from mfcd.kernels.checks import whole

MAX_SAMPLES = 2**31 - 1
MAX_SEED = 2**64 - 1
_MODULES = {"cuda": "cuda", "cpu": "cpu", "torch": "reference"}
_T = TypeVar("_T")


def check(name: str) -> None:
    """Refuse a backend that is unknown, or cannot run here."""
    if name != "auto" and name not in _MODULES:
        raise unknown("backend", name, ["auto", *_MODULES])
    if name == "cuda" and (reason := cuda_device.unavailable()):
        raise InputError(f"backend 'cuda' cannot run here: {reason}")


def draws(samples: object, seed: object) -> tuple[int, int]:
    return whole("samples", samples, 1, MAX_SAMPLES), whole("seed", seed, 0, MAX_SEED)


def run(name: str, work: float, call: Callable[[ModuleType], _T], prefix: str = "") -> _T:
    """`call(backend)`, of about `work` multiply-adds. Its module starts with `prefix`."""

    def on(backend: str) -> _T:
        return call(import_module(f"mfcd.kernels.{prefix}{_MODULES[backend]}"))

    if name != "auto":
        return on(name)
    if cuda_auto.choice.takes_gpu(work):
        try:
            return on("cuda")
        except RuntimeError as error:  # torch's CUDA errors too
            cuda_auto.choice.failed(error)
    return on("cpu")
