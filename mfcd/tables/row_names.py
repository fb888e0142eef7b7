"""Columns that name or number the rows, rather than measure something."""

import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from mfcd.core.errors import MfcdWarning
from mfcd.core.kinds import TRUTH
from mfcd.tables.cells import MISSING, fold, is_amount, text, to_text
from mfcd.tables.selection import INDEX_NAMES

_LOOKED_AT = 100  # rows
_FEWEST_ROWS = 10  # to tell names from the categories of a column that is not the first


def row_names(frame: pd.DataFrame) -> pd.Series | None:
    """The first column if it is text, or else the index if that is."""
    if frame.shape[1] and holds_text(frame.iloc[:, 0]):
        return frame.iloc[:, 0]
    if frame.index.nlevels == 1 and holds_text(pd.Series(frame.index[:_LOOKED_AT])):
        return pd.Series(frame.index, frame.index, name=frame.index.name)
    return None


def holds_text(column: pd.Series) -> bool:
    """Whether most of the first cells that are filled are text, and not numbers written as text."""
    if is_numeric_dtype(column):
        return False
    first = column.iloc[:_LOOKED_AT].astype(object)
    if infer_dtype(first) not in ("string", "mixed-integer", "mixed"):
        return False
    cells = [cell for cell in map(text, first.dropna()) if fold(cell) not in MISSING]
    return 2 * sum(map(_is_numeric, cells)) < len(cells)


def without_row_names(
    frame: pd.DataFrame, variables: list[str], declared: Collection[str]
) -> list[str]:
    """Leave out the columns of text that have another name in each row."""
    known = set(map(fold, variables))
    names = [
        name
        for name in variables
        if name not in declared
        and (name == frame.columns[0] or len(frame) >= _FEWEST_ROWS)
        and _names_rows(frame[name], known)
    ]
    for name in names:
        _warn(f"left out column {name!r}, which names the rows; list it under `ignore` to say so")
    return [name for name in variables if name not in names]


def without_counter(variables: list[str], values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Leave out a first column that is an index, saved under a name of its own."""
    if not variables or len(values) < 5 or (values[:, 0] % 1).any():
        return variables, values
    steps = np.diff(values[:, 0])
    if not ((steps == 1).all() or (steps.all() and fold(variables[0]) in INDEX_NAMES)):
        return variables, values
    _warn(f"left out column {variables[0]!r}, which numbers the rows; to keep it, list `variables`")
    return variables[1:], values[:, 1:]


def _names_rows(column: pd.Series, variables: set[str]) -> bool:
    """Names of variables more likely say what was set."""
    if len(column) < 2 or not holds_text(column):
        return False
    cells = [cell for cell in to_text(column) if cell]
    distinct = len(set(cells)) == len(cells) and 2 * len(cells) > len(column)
    return distinct and variables.isdisjoint(map(fold, cells[:_LOOKED_AT]))


def _is_numeric(cell: str) -> bool:
    return is_amount(cell) or fold(cell) in TRUTH


def _warn(message: str) -> None:
    warnings.warn(message, MfcdWarning, stacklevel=5)
