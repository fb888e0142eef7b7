"""Cells as numbers. A cell that could mean two numbers is an error, never a guess."""

import warnings
from collections.abc import Container

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_complex_dtype, is_numeric_dtype

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.core.kinds import TRUTH
from mfcd.tables.cells import (
    ERRORS,
    GROUPING,
    MISSING,
    NUMERAL,
    as_strings,
    is_amount,
    is_number,
    place,
    text,
)

_LARGEST = 1e100  # sums of squares must stay finite
_TRUTH_OR_BIT = r"^(true|false|[01]([.,]0*)?)$"
_EITHER_WAY = r"^\s*[+\-−]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"


def to_numbers(
    frame: pd.DataFrame, advice: str = "", skip: Container[str] = (), names: list[str] | None = None
) -> np.ndarray:
    """The frame, or its columns of some `names`, as float64: NaN where blank and in the columns to
    `skip`. `advice` ends the error for a column of text."""
    if names is not None and names != list(frame.columns):
        attrs, cells = frame.attrs, {name: frame[name].array for name in names}
        frame = pd.DataFrame(cells, frame.index, copy=False)  # frame[names] would copy them
        frame.attrs = attrs
    values = np.empty(frame.shape, order="F")
    written: dict[int, pa.Array] = {}
    for at, (name, column) in enumerate(frame.items()):
        if name not in skip and is_numeric_dtype(column) and not is_complex_dtype(column):
            values[:, at] = column.to_numpy(np.float64, na_value=np.nan)
            continue
        values[:, at] = np.nan
        if name in skip:
            continue
        if column.dtype == object:  # as from a spreadsheet: true numbers among text
            true = column.map(lambda cell: isinstance(cell, float) or _is_small(cell)).to_numpy(
                bool
            )
            values[true, at] = column[true]
            column = column.mask(true)
        written[at] = pa.array(as_strings(column)).cast(pa.large_string())
    if written and len(frame):
        try:  # the usual case, at a fraction of the cost
            parsed = [_plain_numbers(cells) for cells in written.values()]
        except pa.ArrowInvalid:
            parsed = list(_Numerals(frame, written).parse(advice).reshape(len(written), -1))
        for at, numbers in zip(written, parsed, strict=True):
            np.copyto(values[:, at], numbers, where=~np.isnan(numbers))
        _check_thousands(frame, written, values)
    if (too_large := (values > _LARGEST) | (values < -_LARGEST)).any():
        row, at = np.argwhere(too_large)[0]
        raise InputError(
            f"{_cell(frame, row, at)} is infinite or too large; leave a failed reading blank"
        )
    return values


def _is_small(cell: object) -> bool:
    """A whole number that no float can hold is read as text, and refused as too large."""
    return isinstance(cell, int) and abs(cell) <= _LARGEST


def _plain_numbers(cells: pa.Array) -> np.ndarray:
    blank = pc.is_in(cells, pa.array(["", "NA"]))
    return pc.if_else(blank, None, cells).cast(pa.float64()).to_numpy(zero_copy_only=False)


def loose_numbers(column: pd.Series) -> np.ndarray:
    """The cells that are plain numbers, with either decimal mark; NaN for all others."""
    if is_numeric_dtype(column) and not is_complex_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    cells = pc.utf8_trim_whitespace(pa.array(as_strings(column)))
    cells = pc.replace_substring(pc.replace_substring(cells, "\N{MINUS SIGN}", "-"), ",", ".")
    cells = pc.if_else(pc.match_substring_regex(cells, NUMERAL), cells, None)
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _check_thousands(frame: pd.DataFrame, written: dict[int, pa.Array], values: np.ndarray) -> None:
    """Refuse 1.020 beside 850, unless some number in the table shows that the mark is decimal."""
    suspect = None
    for at, cells in written.items():
        marked = pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ","))
        marked = marked.fill_null(False).to_numpy(zero_copy_only=False)
        if not marked.any():
            continue
        if not pc.all(pc.match_substring_regex(cells.filter(marked), _EITHER_WAY)).as_py():
            return
        sizes = np.abs(values[:, at])
        plain = sizes[~marked & (sizes < 1000)].max(initial=0)
        row = int(np.where(marked, sizes, np.inf).argmin())
        # On a logarithmic scale, is the column's largest plain number nearer to 1020 than to 1.02?
        if suspect is None and plain >= max(100, sizes[row] * 1000**0.5):
            suspect = _cell(frame, row, at), plain
    if suspect:
        raise InputError(
            f"{suspect[0]} could have a decimal mark or a thousands separator, beside "
            f"{suspect[1]:g}; save the table without separators, or if these are decimals, write "
            "one of them with a fourth digit after the mark"
        )


def warn_of_points(frame: pd.DataFrame, variables: list[str]) -> None:
    """Semicolons go with decimal commas, so among them 1.556 may well be 1556. A table that has no
    other kind of number to show what its points are is read with decimal points."""
    if frame.attrs.get("separator") != ";":
        return
    frame, first = frame[variables], None
    for at in range(frame.shape[1]):
        cells = as_strings(frame.iloc[:, at])
        either = cells.str.contains(_EITHER_WAY.replace("[.,]", "[.]")).to_numpy(
            bool, na_value=False
        )
        if cells[~either].str.contains(r"[.,][0-9]|[0-9]{4}").any():
            return
        # A column that also has plain numbers is judged by their size, in `_check_thousands`.
        if first is None and either.any() and not cells[~either].str.contains("[0-9]").any():
            first = _cell(frame, int(either.argmax()), at)
    if first:
        warnings.warn(
            f"{first} and its like are read as decimals, but in a table with semicolons the point "
            "may stand between thousands; if so, save the table without separators, and if not, "
            "write one number with a fourth digit after the point",
            MfcdWarning,
            stacklevel=4,
        )


class _Numerals:
    """All of a table's numbers that are written as text. They share one decimal mark."""

    def __init__(self, frame: pd.DataFrame, columns: dict[int, pa.Array]) -> None:
        self._frame = frame
        self._columns = list(columns)
        chunks = [chunk for each in columns.values() for chunk in getattr(each, "chunks", [each])]
        self._cells = pa.chunked_array(chunks)

    def parse(self, advice: str) -> np.ndarray:
        """The numbers, column after column."""
        cells = pc.utf8_trim_whitespace(pc.replace_substring(self._cells, "\N{MINUS SIGN}", "-"))
        self._cells = pc.if_else(
            pc.is_in(pc.utf8_lower(cells), pa.array(MISSING + ERRORS)), None, cells
        )
        if self._first(NUMERAL, False) >= 0:
            self._read_truth()
            self._remove_thousands_separators()
            self._check_numerals(advice)
        self._check_decimal_commas()
        return pc.replace_substring(self._cells, ",", ".").cast(pa.float64()).to_numpy()

    def _read_truth(self) -> None:
        """TRUE and FALSE are 1 and 0, in a column that holds nothing else. Elsewhere, slips."""
        lower = pc.utf8_lower(self._cells)
        fits = pc.match_substring_regex(lower, _TRUTH_OR_BIT).fill_null(True).to_numpy()
        words = pc.is_in(lower, pa.array(list(TRUTH))).to_numpy()
        fits, words = (each.reshape(len(self._columns), -1) for each in (fits, words))
        # Where they are the most, it is the other cell that the error has to name.
        switches = fits.all(axis=1) | (words.sum(axis=1) > (~fits).sum(axis=1))
        for column, row in np.argwhere(switches[:, None] & ~fits)[:1]:
            raise InputError(
                f"{_cell(self._frame, row, self._columns[column])} is neither true nor false, as "
                "the rest of its column is; mend it, or declare the column categorical in `kinds`"
            )
        bits = pc.if_else(pc.equal(lower, "true"), "1", "0").cast(pa.large_string())
        self._cells = pc.if_else((words & switches[:, None]).ravel(), bits, self._cells)

    def _remove_thousands_separators(self) -> None:
        """1,234 is taken for 1234 only beside a number such as 1,234.5 or 1,234,567."""
        for separator, mark in ((GROUPING, ".,"), (",", "."), (".", ",")):
            grouped = f"^[+-]?[1-9][0-9]{{0,2}}([{separator}][0-9]{{3}})+([{mark}][0-9]+)?$"
            found = pc.match_substring_regex(self._cells, grouped)
            could_be_decimal = pc.match_substring_regex(self._cells.filter(found), NUMERAL)
            if not pc.all(could_be_decimal, min_count=0).as_py():
                plain = pc.replace_substring_regex(self._cells, f"[{separator}]", "")
                self._cells = pc.if_else(found, plain, self._cells)

    def _check_numerals(self, advice: str) -> None:
        first = self._first(NUMERAL, False)
        if first < 0:
            return
        column, row = divmod(first, len(self._frame))
        name, where = self._frame.columns[self._columns[column]], place(self._frame, row)
        found = f"{self._cells[first].as_py()!r:.60}"
        cells = self._frame.iloc[:, self._columns[column]].head(100).dropna().map(text)
        if not cells.map(is_number).any():
            if is_amount(self._cells[first].as_py()):
                raise InputError(
                    f"column {name!r} holds text, such as {found} in {where}; remove the unit or "
                    f"other marks, so that each cell is a plain number{advice}"
                )
            raise InputError(
                f"column {name!r} holds text, such as {found} in {where}, "
                f"where numbers are expected{advice}"
            )
        raise InputError(
            f"{where}, column {name!r}: {found} is not a number; "
            "write numbers without units or remarks, and leave a missing one blank or list "
            "its code under `missing`"
        )

    def _check_decimal_commas(self) -> None:
        comma = self._first(",")
        if comma < 0:
            return
        if (point := self._first(r"\.")) >= 0:
            raise InputError(
                f"{self._describe(comma)} has a comma, but {self._describe(point)} has a point; "
                "use one decimal mark, and no thousands separators"
            )
        certain = r"^[+-]?(0?|[0-9]{4,}),|,([0-9]{0,2}|[0-9]{4,})$|,.*[eE]"
        if self._frame.attrs.get("separator") != ";" and self._first(certain) < 0:
            raise InputError(
                f"{self._describe(comma)} could have a decimal comma or a thousands separator; "
                "write it with a decimal point, or without the separator"
            )

    def _first(self, pattern: str, matches: bool = True) -> int:
        """The position of the first cell that matches, or does not; -1 if there is none."""
        return pc.index(pc.match_substring_regex(self._cells, pattern), matches).as_py()

    def _describe(self, position: int) -> str:
        column, row = divmod(position, len(self._frame))
        return _cell(self._frame, row, self._columns[column])


def _cell(frame: pd.DataFrame, row: int, at: int) -> str:
    return f"{text(frame.iat[row, at])!r} ({place(frame, row)}, column {frame.columns[at]!r})"
