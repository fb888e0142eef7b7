"""Turning what callers pass into NumPy arrays, or into an error that names the argument."""

import sys
from numbers import Integral
from typing import Any

import numpy as np

from mfcd.core.errors import InputError

Shape = tuple[int | str, ...]  # a name stands for any length


def numbers(name: str, value: Any) -> np.ndarray:
    """`value`, from NumPy, torch, JAX, DLPack or lists, without a copy."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        try:
            value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        except (RuntimeError, TypeError) as error:
            raise InputError(
                f"{name} must be a dense tensor, read outside any torch.func transform: {error}"
            ) from None
    try:
        only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        result = np.from_dlpack(value) if only_dlpack else np.asarray(value)
        if result.dtype.kind in "OV":  # mixed lists and tables; JAX's bfloat16
            result = result.astype(np.float64)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if result.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {result.dtype}")
    return result


def shape(name: str, actual: tuple[int, ...], *shapes: Shape) -> None:
    if not any(_fits(actual, each) for each in shapes):
        wanted = " or ".join(str(each).replace("'", "") for each in shapes)
        raise InputError(f"{name} must have shape {wanted}, not {actual}")


def array(name: str, value: Any, *shapes: Shape, finite: bool = True) -> np.ndarray:
    """`numbers` in one of `shapes`."""
    result = numbers(name, value)
    shape(name, result.shape, *shapes)
    in_doubt = finite and result.size and result.dtype.kind == "f"
    # The extremes show any NaN or infinity without a temporary as large as the array.
    if in_doubt and not np.isfinite([result.min(), result.max()]).all():
        require(name, result, np.isfinite(result), "must be finite")
    return result


def mask(name: str, value: Any, *shapes: Shape) -> np.ndarray:
    result = array(name, value, *shapes)
    if result.dtype != bool:
        require(name, result, (result == 0) | (result == 1), "must be 0 or 1")
    return result.astype(bool, copy=False)


def among(numbers: np.ndarray, low: int, end: int) -> np.ndarray:
    """Which of the finite `numbers` are whole, at least `low` and below `end`."""
    inside = np.asarray((numbers >= low) & (numbers < end))
    return inside & (numbers % 1 == 0) if numbers.dtype.kind == "f" else inside


def require(name: str, values: np.ndarray, good: np.ndarray, rule: str) -> None:
    """Refuse the first entry that is not `good`."""
    if not good.all():
        at = np.unravel_index(np.argmin(good), good.shape)
        raise InputError(f"{name} {rule}, but {name}[{', '.join(map(str, at))}] is {values[at]}")


def no_overflow(results: np.ndarray) -> None:
    """Refuse the first candidate, along the first axis, whose results are not all finite."""
    if not (finite := np.isfinite(results)).all():
        raise InputError(
            f"the outcomes of candidate {np.argwhere(~finite)[0, 0]} overflow float32: "
            "its value or the particles' weights are too large"
        )


def whole(name: str, value: object, low: int, high: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return int(value)


def _fits(actual: tuple[int, ...], shape: Shape) -> bool:
    named: dict[str, int] = {}
    return len(actual) == len(shape) and all(
        length == (named.setdefault(wanted, length) if isinstance(wanted, str) else wanted)
        for length, wanted in zip(actual, shape, strict=True)
    )
