"""Cells to numbers or labels. A cell that could mean two things is an error, never a guess."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_complex_dtype, is_numeric_dtype

from mfcd.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", "none")
FORMULA_START = "=+-@"
_NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"
_LARGEST = 1e100  # sums of squares must stay finite


def text(cell: object) -> str:
    """A name or label without stray spaces, or the apostrophe that guards it in a spreadsheet."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    stripped = unicodedata.normalize("NFC", str(cell)).strip()
    return stripped[1:] if re.match(f"'+[{re.escape(FORMULA_START)}]", stripped) else stripped


def fold(name: str) -> str:
    """What two spellings of one label have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_number(cell: str) -> bool:
    return re.match(_NUMBER, cell) is not None


def to_text(column: pd.Series) -> np.ndarray:
    """A column of labels as an array of str objects, empty where a cell is blank."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        raise InputError(f"column {column.name!r} must hold text, one label per cell") from None
    return np.array([*map(text, distinct), ""], object)[codes]  # a blank has the code -1


def place(frame: pd.DataFrame | pd.Series, row: int) -> str:
    """Where the user finds the frame's row at this position: 'line 12' or 'row 3'."""
    return f"{'line' if frame.index.name == 'line' else 'row'} {frame.index[row]}"


def to_numbers(frame: pd.DataFrame, advice: str = "") -> np.ndarray:
    """The frame as float64, NaN where blank. `advice` ends the error for a column of text."""
    values = np.empty(frame.shape, order="F")
    spelled: dict[int, pa.Array] = {}
    for index, (_, column) in enumerate(frame.items()):
        if is_numeric_dtype(column) and not is_complex_dtype(column):
            values[:, index] = column.to_numpy(np.float64, na_value=np.nan)
            continue
        cells = pa.array(column.astype("string[pyarrow]"))
        try:  # the usual case, at a fraction of the cost
            values[:, index] = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
        except pa.ArrowInvalid:
            spelled[index] = _spelled_numbers(cells, column, advice)
            values[:, index] = pc.replace_substring(spelled[index], ",", ".").cast(pa.float64())
    _check_decimal_commas(frame, spelled)
    for row, index in np.argwhere(np.abs(values) > _LARGEST)[:1]:
        raise InputError(
            f"{_cell(frame, row, index)} is infinite or too large; leave a failed reading blank"
        )
    return values


def _spelled_numbers(cells: pa.Array, column: pd.Series, advice: str) -> pa.Array:
    """The cells as plain numerals with either decimal mark, null where missing."""
    cells = pc.utf8_trim_whitespace(pc.replace_substring(cells, "\N{MINUS SIGN}", "-"))
    cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)), None, cells)
    valid = pc.match_substring_regex(cells, _NUMBER)
    row = pc.index(valid, False).as_py()
    if row < 0:
        return cells
    found = f"{cells[row].as_py()!r:.60}"
    if not pc.any(valid).as_py():
        raise InputError(
            f"column {column.name!r} holds text, such as {found} in {place(column, row)}, "
            f"where numbers are expected{advice}"
        )
    raise InputError(
        f"{place(column, row)}, column {column.name!r}: {found} is not a number; write numbers "
        "without units or thousands separators, and leave a missing one blank"
    )


def _check_decimal_commas(frame: pd.DataFrame, spelled: dict[int, pa.Array]) -> None:
    """Commas were read as decimal marks. Refuse unless the table shows that they are."""
    commas = {index: pc.match_substring(cells, ",") for index, cells in spelled.items()}
    commas = {index: found for index, found in commas.items() if pc.any(found).as_py()}
    if not commas:
        return
    first = next(iter(commas))
    example = _cell(frame, pc.index(commas[first], True).as_py(), first)
    for index, (_, column) in enumerate(frame.items()):
        if not is_numeric_dtype(column):
            points = column.astype("string[pyarrow]").str.contains(".", regex=False).fillna(False)
            if points.any():
                raise InputError(
                    f"{example} has a comma, but {_cell(frame, int(points.argmax()), index)} has "
                    "a point; use one decimal mark, and no thousands separators"
                )
    if frame.attrs.get("separator") != ";" and all(
        pc.all(pc.match_substring_regex(spelled[index].filter(found), _MAYBE_THOUSANDS)).as_py()
        for index, found in commas.items()
    ):
        raise InputError(
            f"{example} could have a decimal comma or a thousands separator; "
            "write it with a decimal point, or without the separator"
        )


def _cell(frame: pd.DataFrame, row: int, index: int) -> str:
    return f"{text(frame.iat[row, index])!r} ({place(frame, row)}, column {frame.columns[index]!r})"
