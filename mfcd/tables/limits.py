"""How large a table may be. Each limit is checked before the memory for it is taken."""

from mfcd.core.errors import InputError

MAX_VARIABLES = 2_000
MAX_ROWS = 5_000_000
MAX_CELLS = 50_000_000  # 400 MB of float64, of which a fit holds a few copies
ROOM_FOR_LABELS = 20  # columns, while it is not yet known which are variables


def check_shape(rows: int, variables: int) -> None:
    if variables > MAX_VARIABLES:
        raise _too_wide(f"{variables:,} variables")
    check_length(rows, variables)


def check_width(columns: int) -> None:
    if columns > MAX_VARIABLES + ROOM_FOR_LABELS:
        raise _too_wide(f"{columns:,} columns")


def check_length(rows: int, variables: int) -> None:
    if rows > MAX_ROWS or rows * variables > MAX_CELLS:
        raise InputError(
            f"too many rows ({rows:,} or more): the limit is {MAX_ROWS:,} rows and {MAX_CELLS:,} "
            "cells; use a random subset"
        )


def _too_wide(found: str) -> InputError:
    return InputError(
        f"the table has {found}, and the limit is {MAX_VARIABLES} variables; choose some with "
        "the option `variables`, or change `transpose` if it is the wrong way round"
    )
