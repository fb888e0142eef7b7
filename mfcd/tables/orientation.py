"""Tables that have a row for each variable: turning them round, and noticing that they need it."""

import re
import warnings
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.tables.cells import fold, is_number, text, to_text
from mfcd.tables.header import Header
from mfcd.tables.limits import check_length, check_width
from mfcd.tables.numerals import loose_numbers
from mfcd.tables.row_names import row_names
from mfcd.tables.selection import Selection, column_names

_SAMPLE = re.compile(
    r"(s|sample|cell|patient|subject|donor|mouse|rep|replicate|run|obs|gsm|srr)[ _.-]?\d+"
    r"|\d+[-/.:]\d+[-/.:]\d+.*"  # a date or a time
)
_LOOKED_AT = 200  # rows and columns
_ADVICE = (
    "if each row is a variable, pass transpose=True (--transpose); "
    "if each is a sample, pass transpose=False (--no-transpose)"
)


def transposed(frame: pd.DataFrame, selection: Selection) -> pd.DataFrame:
    """A frame whose index or first column names the variables, the usual way round."""
    header = column_names(frame)
    first = frame.iloc[:, 0] if header else pd.Series()
    named = frame.index.dtype.kind not in "iuf"
    in_file = frame.index.name == "line"
    if header and (in_file or not named and not all(map(is_number, filter(None, to_text(first))))):
        names, frame, header = to_text(first), frame.iloc[:, 1:], header[1:]
    else:
        names = to_text(frame.index.to_series())
    chosen = selection.positions(list(names), frame.shape[1])
    turned = frame.iloc[chosen].T.infer_objects()
    turned.index, turned.columns = pd.Index(header), names[chosen]
    turned.attrs = {"header": Header(names)}
    return turned


def from_rows(rows: Iterable[list[str]], samples: list[str], selection: Selection) -> pd.DataFrame:
    """The same from rows of text, each starting with its name."""
    header, names, columns, variables = [], [], {}, 0
    for row in rows:
        header.append(name := text(row[0]))
        if selection.wants(name):
            names.append(name)
            check_width(len(names))
            check_length(len(samples), variables := variables + selection.counts(name))
            columns[len(names)] = pd.arrays.ArrowStringArray(pa.array(row[1:], pa.large_string()))
    frame = pd.DataFrame(columns, pd.Index(samples))
    frame.columns, frame.attrs = names, {"header": Header(header)}
    return frame


def check_orientation(frame: pd.DataFrame, expected: Collection[str]) -> None:
    """Object if the named rows of a frame seem to be variables.

    They are if one has an `expected` name that no column has. Otherwise there are three signs: the
    table is wide, its columns are named like samples, and its rows differ in size more than its
    columns do. Any one is ordinary. Two are worth a warning, and all three a refusal.
    """
    column = row_names(frame)
    if column is None or len(frame) < 2:
        return
    names = [name for name in to_text(column.head(100 * _LOOKED_AT)) if name]
    header = frame.attrs["header"][column.name == frame.columns[0] :]
    if 2 * len(set(names)) <= len(names) or _name_samples(names):
        return
    absent = set(map(fold, expected)) - set(map(fold, frame.attrs["header"]))
    for name in names:
        if fold(name) in absent:
            raise InputError(f"{name!r} names a row, not a column; {_ADVICE}")
    signs = (len(header) > len(frame)) + _name_samples(header)
    if signs and _rows_differ(frame):
        signs += 1
    message = f"the rows, such as {names[0]!r:.40}, look like variables; {_ADVICE}"
    if signs == 3:
        raise InputError(message)
    if signs == 2:
        warnings.warn(message, MfcdWarning, stacklevel=5)


def _name_samples(names: Sequence[str]) -> bool:
    """Whether most are like `S12` or a date, or simply count from 0 or 1."""
    counted = any(list(names) == [str(start + at) for at in range(len(names))] for start in (0, 1))
    return counted or 2 * sum(bool(_SAMPLE.fullmatch(fold(name))) for name in names) > len(names)


def _rows_differ(frame: pd.DataFrame) -> bool:
    """Whether its row says more of a cell's rank than its column and chance together do."""
    corner = frame.iloc[:_LOOKED_AT, :_LOOKED_AT]
    values = np.column_stack([loose_numbers(column) for _, column in corner.items()])
    ranks = pd.DataFrame(pd.Series(values.ravel()).rank().to_numpy().reshape(values.shape))
    ranks = ranks.dropna(how="all").dropna(how="all", axis=1)
    if min(ranks.shape) < 2:
        return False
    within = ranks.var(axis=1).mean()
    return bool(ranks.mean(axis=1).var() > within)
