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
# Spaces of any width and apostrophes, which can only stand between thousands.
GROUPING = " \u00a0\u2007\u2008\u2009\u200a\u202f'\u2019\u02bc"
_LONGEST_AMOUNT = 100  # characters
_DRESSED = re.compile(
    r"(\W{0,4}|(chf|eur|usd|gbp|jpy|cny|inr|ca\.?|approx\.?) ?)"  # a sign, a bound or a currency
    rf"\d[\d.,{GROUPING}]*(e[+-]?\d+)?"
    r"([^\d_]*|(?<= )\D.*|(±|\+/-|[x×*·]10).*)"  # a unit, a remark, an error or a power of ten
    r"|([^\W\d]+\.? |\W{0,4})\d+[.,]\d+([^\d.,_][^_]*)?"  # no name has a fraction so placed
)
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


def is_amount(cell: str) -> bool:
    """Whether this may be a number in some spelling: 5 mg/m2, <0.1, 12%, 1'234.5 or pH 7.2."""
    return is_number(cell) or _DRESSED.fullmatch(fold(cell)[:_LONGEST_AMOUNT]) is not None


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
