"""Checks on the numbers that describe a simulation."""

import math
from numbers import Integral, Real
from typing import Any

from mfcd.core.errors import InputError


def whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def finite(name: str, value: Any) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def not_negative(name: str, value: Any) -> float:
    if finite(name, value) < 0:
        raise InputError(f"{name} must be zero or more, not {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise InputError(f"{name} must be above zero, not {value!r}")
    return float(value)
