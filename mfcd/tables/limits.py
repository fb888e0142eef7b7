"""How large a table may be. Each limit is checked before the memory for it is taken."""

from mfcd.core.errors import InputError

MAX_VARIABLES = 2_000
MAX_ROWS = 5_000_000
MAX_CELLS = 50_000_000  # 400 MB of float64, of which a fit holds a few copies
_ROOM_FOR_LABELS = 20


def check_shape(rows: int, variables: int) -> None:
    if variables > MAX_VARIABLES:
        raise _too_wide(f"{variables:,} variables")
    _check_length(rows, variables)


def check_raw_shape(rows: int, columns: int) -> None:
    """The same, while it is not yet known which columns are labels."""
    if columns > MAX_VARIABLES + _ROOM_FOR_LABELS:
        raise _too_wide(f"{columns:,} columns")
    _check_length(rows, columns - _ROOM_FOR_LABELS)


def _too_wide(found: str) -> InputError:
    return InputError(
        f"the table has {found}, and the limit is {MAX_VARIABLES} variables; "
        "choose some with the option `variables`"
    )


def _check_length(rows: int, variables: int) -> None:
    if rows > MAX_ROWS or rows * variables > MAX_CELLS:
        raise InputError(
            f"too many rows ({rows:,} or more): the limit is {MAX_ROWS:,} rows and {MAX_CELLS:,} "
            "cells; use a random subset"
        )
