"""Cells as names and labels."""

import re
import unicodedata

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", "none")
# What a spreadsheet shows, and saves in a CSV file, for a formula that failed.
ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!")
FORMULA_START = "=+-@"
NUMERAL = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
_GUARD = re.compile(f"^'+(?=[{re.escape(FORMULA_START)}])")


def text(cell: object) -> str:
    """A name or label without stray spaces, or the apostrophe that guards it in a spreadsheet."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return _GUARD.sub("", unicodedata.normalize("NFC", str(cell)).strip())


def fold(name: str) -> str:
    """What two spellings of one label have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_number(cell: str) -> bool:
    return re.match(NUMERAL, cell) is not None


def to_text(column: pd.Series) -> np.ndarray:
    """A column of labels as an array of str objects, empty where a cell is blank."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        raise InputError(f"column {column.name!r} must hold text, one label per cell") from None
    return np.array([*map(text, distinct), ""], object)[codes]  # a blank has the code -1


def as_strings(column: pd.Series) -> pd.Series:
    """The column as Arrow's text, for work on many cells at once."""
    try:
        return column.astype("string[pyarrow]")
    except UnicodeError:  # bytes, such as binary identifiers
        return column.map(repr, na_action="ignore").astype("string[pyarrow]")


def place(frame: pd.DataFrame | pd.Series, row: int) -> str:
    """Where the user finds the frame's row at this position: 'line 12' or 'row 3'."""
    return f"{'line' if frame.index.name == 'line' else 'row'} {frame.index[row]}"
