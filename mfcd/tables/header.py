"""Finding a table's header among titles and notes."""

from collections.abc import Sequence

from mfcd.core.errors import InputError
from mfcd.tables.cells import is_number

HEAD_ROWS = 60  # how far down the header may lie


class Header(tuple[str, ...]):
    """Every column's name, as a frame's `attrs["header"]`."""

    def __deepcopy__(self, memo: object) -> "Header":
        return self  # pandas copies the attrs whenever a column is looked up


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
        raise InputError(
            f"line {at + 1} holds numbers, but no header above it names the columns; add one"
        )
    return at
