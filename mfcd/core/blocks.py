"""Working through a large table without a second array of its size."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

BLOCK_CELLS = 2**18  # 2 MB of float64, so that a few such arrays stay in the cache
MOST_LOOKED_AT = 50_000  # values, for a column's shape; they place a percentile to 0.02 spreads


def blocks(count: int, cells_each: int) -> Iterator[slice]:
    """Consecutive parts of `count` rows or columns. A small table is one part."""
    step = max(BLOCK_CELLS // max(cells_each, 1), 1)
    return (slice(start, start + step) for start in range(0, max(count, 1), step))


def tall_blocks(rows: int, columns: int) -> Iterator[slice]:
    """The same for rows that go into a square matrix, which pays only if they outnumber its own."""
    return blocks(rows, min(columns, BLOCK_CELLS // (4 * max(columns, 1))))


def compact(mask: np.ndarray) -> np.ndarray:
    """The mask; as a read-only array that takes no memory, if it is the same everywhere."""
    everywhere = mask.all()
    return np.broadcast_to(everywhere, mask.shape) if everywhere or not mask.any() else mask


def part(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The `rows` of a mask. If that is all of them, it is the table itself and not a copy."""
    return table if rows.all() else table[rows]


def at_most(values: np.ndarray, count: int = MOST_LOOKED_AT) -> np.ndarray:
    """The values, or a random `count` of them that is always the same."""
    if len(values) <= count:
        return values
    return np.asarray(values[_some(len(values), count)])


@lru_cache(maxsize=4)
def _some(total: int, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(total, count, replace=False))


def quantiles(values: np.ndarray, shares: list[float], nearest: bool = False) -> np.ndarray:
    """(shares, d): `np.nanquantile` of each column, which takes them one by one, in one sort."""
    if not len(values):
        return np.full((len(shares), values.shape[1]), np.nan)
    ranked = np.sort(values.T).T  # blanks last
    places = np.outer(shares, np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0))
    places = np.round(places) if nearest else places
    low, high = (np.take_along_axis(ranked, f(places).astype(int), 0) for f in (np.floor, np.ceil))
    return np.asarray(low + (high - low) * (places % 1))


def row_digests(values: np.ndarray) -> np.ndarray:
    """(n,) a 64-bit hash of each row, the same for rows of equal numbers and blanks."""
    factors = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64) | 1
    digests = np.empty(len(values), np.uint64)
    for rows in blocks(*values.shape):
        cells = np.where(np.isnan(values[rows]), np.nan, values[rows] + 0.0).view(np.uint64)
        digests[rows] = (cells ^ cells >> 31 ^ cells >> 47) @ factors
    return digests
