"""Categories written as text. Each is held as its position among its variable's labels."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from mfcd.core.errors import InputError, MfcdWarning, unknown
from mfcd.core.kinds import TRUTH
from mfcd.tables.cells import ERRORS, MISSING, fold, is_number, place, text, to_text
from mfcd.tables.labels import Names

# For each variable that is written as text, its labels. They are only ever added to.
Labels = Mapping[str, Sequence[str]]

_BLANK = {*MISSING, *ERRORS} - {"none"}  # beside "mild" and "severe", that is a category


def implied_kind(column: pd.Series) -> str | None:
    """The kind of a pandas Categorical of text. One of numbers is read as those numbers."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if _has_text(column, "categorical"):
        return "ordinal" if column.dtype.ordered else "categorical"
    if not column.dtype.ordered and column.nunique() > 2:  # two are binary either way
        _warn(
            f"column {column.name!r} is a pandas Categorical of numbers, which are read as "
            "amounts; if they only name categories, declare it categorical in `kinds`"
        )
    return None


def first_labels(column: pd.Series, kind: str | None) -> list[str] | None:
    """The labels of a column of this declared kind, or None if it is to hold numbers."""
    if kind not in ("binary", "ordinal", "categorical"):
        return None
    if not _has_text(column, kind):
        empty = all(fold(cell) in _BLANK for cell in _distinct(column))
        return [] if empty and kind == "categorical" else None
    if isinstance(column.dtype, pd.CategoricalDtype) and (column.cat.ordered or kind != "ordinal"):
        labels = list(dict.fromkeys(filter(None, map(text, column.cat.categories))))
    elif kind != "ordinal":
        labels = sorted(cell for cell in _distinct(column) if fold(cell) not in _BLANK)
    elif any(map(is_number, _distinct(column))):
        return None  # a mistyped number, which reading the numbers will name
    else:
        row = next(row for row, cell in enumerate(to_text(column)) if fold(cell) not in MISSING)
        raise InputError(
            f"column {column.name!r} is declared ordinal, but its labels, such as "
            f"{text(column.iloc[row])!r:.60} in {place(column, row)}, have no known order. In "
            f'`kinds`, list them lowest first, as in {column.name} = ["low", "high"], or make '
            "the column an ordered pandas Categorical"
        )
    warn_of_spellings(str(column.name), labels)
    return labels


def new_labels(column: pd.Series, known: Sequence[str]) -> list[str]:
    """The column's labels that are not `known`, in any letter case."""
    names = Names(known)
    cells = _distinct(column)
    return sorted(cell for cell in cells if names.find(cell) is None and fold(cell) not in _BLANK)


def to_codes(column: pd.Series, labels: Sequence[str]) -> np.ndarray:
    """Each cell's position among the labels, as float64; NaN where blank."""
    rows, cells = pd.factorize(to_text(column))
    names = Names(labels)
    codes = [names.find(cell) if cell else None for cell in cells]
    for at, cell in enumerate(cells):
        if codes[at] is None and fold(cell) not in _BLANK:
            error = unknown("label", cell, filter(None, labels))
            where = place(column, int(np.argmax(rows == at)))
            raise InputError(f"{where}, column {column.name!r}: {error}")
    return np.array(codes, float)[rows]


def to_categorical(codes: np.ndarray, labels: Sequence[str], ordered: bool) -> pd.Categorical:
    column = pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), labels, ordered)
    return column if ordered else column.remove_unused_categories()


def is_blank(column: pd.Series, labels: Sequence[str]) -> np.ndarray:
    return np.array([cell not in labels and fold(cell) in _BLANK for cell in to_text(column)], bool)


def _distinct(column: pd.Series) -> np.ndarray:
    return pd.unique(to_text(column))


def _has_text(column: pd.Series, kind: str) -> bool:
    """Whether some cell is no number. Only as categories are TRUE, FALSE and `none` text."""
    if is_numeric_dtype(column):
        return False
    if isinstance(column.dtype, pd.CategoricalDtype):
        cells = column.cat.categories
    else:
        cells = pd.unique(column[to_text(column) != ""])
    plain = _BLANK if kind == "categorical" else {*MISSING, *ERRORS, *TRUTH}
    others = (cell for cell in cells if not isinstance(cell, Real | np.bool_))
    written = (text(cell).replace("\N{MINUS SIGN}", "-") for cell in others)
    return any(fold(cell) not in plain and not is_number(cell) for cell in written)


def warn_of_spellings(name: str, labels: Sequence[str]) -> None:
    """`Liver` beside `liver` is a slip, but `Aa` beside `AA` is not, so neither pair is merged."""
    first: dict[str, str] = {}
    for label in labels:
        if (other := first.setdefault(fold(label), label)) != label:
            message = f"column {name!r}: {other!r} and {label!r} count as two categories"
            _warn(f"{message}; if they are one, spell them alike")
            return


def _warn(message: str) -> None:
    warnings.warn(message, MfcdWarning, stacklevel=6)
