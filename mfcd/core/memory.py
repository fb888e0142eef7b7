"""Running out of memory, as one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from mfcd.core.errors import InputError

# The peak address space of reading a text table and fitting it, rounded up. See docs/tables.md.
_BASE_GB = 2
_BYTES_PER_CELL = 360
_LARGEST_TABLE = 50_000_000  # cells


@contextmanager
def enough_memory(doing: str, cells: int | None = None) -> Iterator[None]:
    """Turn a `MemoryError` into advice. `cells` is the table's size, if that is known yet."""
    try:
        yield
    except MemoryError:
        need = _BASE_GB + _BYTES_PER_CELL * (cells or _LARGEST_TABLE) / 1e9
        size = f"{cells:,} cells need about" if cells else "the largest tables need about"
        raise InputError(
            f"out of memory while {doing}: {size} {need:.0f} GB; use fewer rows or `variables`"
        ) from None
