"""Finding the table on a sheet: its header among titles and notes, and its end."""

import re
from collections.abc import Callable, Collection, Sequence

import pandas as pd

from mfcd.core.errors import InputError
from mfcd.tables.cells import fold, is_number, place, text, to_text
from mfcd.tables.limits import check_raw_shape

HEAD_ROWS = 60  # how far down the header may lie
_FEW_ROWS = 10  # in which a category may well occur only once
_SUMMARY = re.compile(r"(grand |sub ?)?total|sum|mean|average|median|sd|std")


def find_header(head: Sequence[Sequence[str]]) -> int:
    """The position of the first row that has a name above all the data."""
    filled = [{index for index, cell in enumerate(row) if cell} for row in head]
    numbers = [sum(map(is_number, row)) for row in head]
    widest = max(map(len, filled), default=0)
    if not widest:
        raise InputError("there is no table in it")
    # A title or a note may hold a number too, so only rows that are mostly full count as data.
    data = [at for at in range(len(head)) if numbers[at] and 2 * len(filled[at]) > widest]
    fullest = 0
    for at, row in enumerate(head):
        if row and row[0].startswith("# "):
            continue
        used = set().union(*(filled[below] for below in data if below > at))
        # Exported tables leave their first column, the index, unnamed.
        named = used - {min(used)} <= filled[at] if used else len(filled[at]) == widest
        if named and len(filled[at]) >= min(2, widest):
            return _check_names(head, at)
        if 2 * numbers[at] > widest and filled[fullest]:
            break  # the data have begun
        fullest = at if len(filled[at]) > len(filled[fullest]) else fullest
    return _check_names(head, fullest)


def _check_names(head: Sequence[Sequence[str]], at: int) -> int:
    """Whole numbers can be names, as gene identifiers are. Other numbers are data."""
    names = [cell for cell in head[at] if cell]
    numerals = [name for name in names if is_number(name)]
    if 2 * len(numerals) > len(names) and (
        not all(map(str.isdecimal, numerals)) or len(set(numerals)) < len(numerals)
    ):
        raise InputError(f"line {at + 1} holds numbers, but no header above it names the columns")
    return at


def choose_columns(names: Sequence[str], only: Collection[str] | None) -> list[int]:
    """The positions of the columns to load, if they are not too many."""
    wanted = None if only is None else set(map(fold, only))
    chosen = [at for at, name in enumerate(names) if wanted is None or fold(name) in wanted]
    check_raw_shape(0, len(chosen))
    return chosen


def refuse_totals(frame: pd.DataFrame, categories: Callable[[str], bool]) -> None:
    """A last row of totals would pass for a sample. But "average" and "SD" can be categories."""
    if not len(frame):
        return
    cells = frame.iloc[-1].reset_index(drop=True).dropna().items()
    at, label = next(((at, text(cell)) for at, cell in cells if text(cell)), (0, ""))
    if not _SUMMARY.fullmatch(fold(label).rstrip(":")) or label in frame.columns:
        return
    column = frame.iloc[:, at]
    if categories(frame.columns[at]) or isinstance(column.dtype, pd.CategoricalDtype):
        if len(frame) <= _FEW_ROWS or label in to_text(column)[:-1]:
            return
    raise InputError(f"{place(frame, -1)} ({label!r}) is not a sample; remove it")
