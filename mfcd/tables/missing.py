"""Codes for "not measured", such as -999: those that the user lists, and those that look it."""

import warnings
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.tables.cells import as_strings, fold, place
from mfcd.tables.numerals import loose_numbers

# Customary codes fill a field with nines. Further ones tell kinds of missing answer apart.
_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_FIRST = [whole + part for whole in _NINES for part in (0, 0.9, 0.99)] + [999.25, 32767, 32768]
_FURTHER = [
    each for nines in _NINES for each in (nines - 1, nines - 2, nines / 9 * 8, nines / 9 * 7)
]
_SMALLEST = min(_FURTHER)
_FAR = 3  # a code lies this many times the range of a column's other values away from them
_FEWEST_OTHERS = 5


def without_codes(
    frame: pd.DataFrame, missing: Sequence[float | str], skip: Collection[str] = ()
) -> pd.DataFrame:
    """The frame with blanks for the `missing` codes, in any letter case or spelling of a number."""
    if not missing:
        return frame
    frame, skipped = frame.copy(deep=False), set(map(fold, skip))
    for at, name in enumerate(frame.columns):
        if fold(name) not in skipped:
            frame.isetitem(at, blanked(frame.iloc[:, at], missing))
    return frame


def blanked(column: pd.Series, missing: Sequence[float | str]) -> pd.Series:
    if not missing:
        return column
    words, numbers = _as_text(missing), _as_numbers(missing)
    if column.dtype == np.float32:  # which cannot hold -999.9 exactly
        with np.errstate(over="ignore"):
            numbers = numbers.astype(np.float32)
    found = np.isin(loose_numbers(column), numbers)
    if not is_numeric_dtype(column) or words.str.contains("inf").any():
        cells = as_strings(column).str.strip().str.lower()
        found |= cells.isin(words.str.lower()).to_numpy(bool)
    if not found.any():
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories(column[found].unique())
    return column.mask(found)


def clear_codes(values: np.ndarray, missing: Sequence[float | str]) -> None:
    """The same in parsed numbers, where -9,999 has lost its thousands separator."""
    if missing:
        values[np.isin(values, _as_numbers(missing))] = np.nan


def _as_text(missing: Sequence[float | str]) -> pd.Series:
    return pd.Series(list(map(str, missing)), dtype="string[pyarrow]")


def _as_numbers(missing: Sequence[float | str]) -> np.ndarray:
    numbers = loose_numbers(_as_text(missing))
    return numbers[~np.isnan(numbers)]


def check_codes(
    column: pd.Series, hard: np.ndarray, earlier: Callable[[], np.ndarray], lenient: bool
) -> None:
    """Refuse a column that seems to hold a code. If `lenient`, or if a lone 99
    might be real, only warn.

    A value that `earlier` rows hold has been accepted. Where a variable was set (`hard`), it may
    lie far from its readings, so only -999 and below are suspect.
    """
    values = column.to_numpy()
    if max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) < _SMALLEST:
        return
    code = _find_code(values[~hard | (values <= -_NINES[1])], values, earlier)
    if code is None:
        return
    rows, shown = values == code, f"{code:.0f}" if code % 1 == 0 else f"{code:.7g}"
    found = (
        f"column {column.name!r} holds {shown} in {rows.sum():,} of its cells, first in "
        f"{place(column, int(rows.argmax()))}, unlike its other values. If that means not "
        f"measured, say so with missing=[{shown}] (--missing={shown})"
    )
    if not lenient and (not 0 < code < 100 or rows.sum() > 1):
        raise InputError(f"{found}; if it is a reading, declare the column's kind in `kinds`")
    warnings.warn(found, MfcdWarning, stacklevel=5)


def _find_code(
    suspects: np.ndarray, values: np.ndarray, earlier: Callable[[], np.ndarray]
) -> float | None:
    suspects = suspects[~np.isnan(suspects)]
    for code in (suspects.min(), suspects.max()) if len(suspects) else ():
        if abs(code) < _SMALLEST or not _among(code, _FIRST + _FURTHER) or code in earlier():
            continue
        repeats = int((suspects == code).sum()) > 1
        others = np.append(values, earlier())
        others = others[~_among(others, _FIRST + _FURTHER) & ~np.isnan(others)]
        telling = code <= -_NINES[1] and _among(code, _FIRST)  # even with nothing to compare
        if len(others) < _FEWEST_OTHERS or not np.ptp(others):
            if telling:
                return float(code)
            continue
        low, high, whole = others.min(), others.max(), not (others % 1).any()
        if not repeats and (not _among(code, _FIRST) or whole and low == 0 and 0 < code < 100):
            continue  # one such value in a count's long tail is chance
        far = max(low - code, code - high) > _FAR * (high - low)
        # Among fine readings of either sign, a repeated -999 stands out even where it is near.
        lone = code < 0 <= low or telling and repeats and not whole
        if far or lone and _among(code, _FIRST):
            return float(code)
    return None


def _among(values: np.ndarray | float, codes: list[float]) -> np.ndarray:
    """To the precision of float32, in which a file may hold them."""
    size = np.abs(values)
    return np.isin(size, codes) | np.isin(size, np.array([c for c in codes if c < 1e5], np.float32))
