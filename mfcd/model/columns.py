"""Looking at each variable before a fit: its scale, and whether it can be modelled at all."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy.linalg import lapack, solve_triangular

from mfcd.core.blocks import at_most, blocks, compact, quantiles, row_digests, tall_blocks
from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError
from mfcd.core.scaling import Scaling

ENOUGH_ROWS = 10  # to estimate a scale
FEWEST_PEERS = 30  # among which a value can stand out
SMALL = 0.01  # of a variable's spread
FAR = 2  # lengths of the range that holds the middle 96% of a variable's values
# A variable with less than this share of its variance unexplained is a function of the others, to
# the six digits that files tend to keep.
EXACT_FIT = 1e-10
# Two values that no other row has can tie in a few rows by chance, but not in this share of them.
COPIED = 1 / 6


def logged(data: Dataset) -> np.ndarray:
    """The values, with logarithms taken where the user asked for them."""
    return np.log(data.values, out=data.values.copy("K"), where=data.log)


def typical_cells(data: Dataset) -> np.ndarray:
    """(n, d) bool: the cells that best show the real system's undisturbed spread."""
    cells = ~np.isnan(data.values)
    better = cells.copy("K")
    real = data.level == data.level.max()
    for kept in (~data.hard, real[:, None], ~data.intervened[:, None]):
        if not kept.all():
            better &= kept
            np.copyto(cells, better, where=better.sum(axis=0) >= ENOUGH_ROWS)
    return compact(cells)


def is_constant(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """(d,) bool: whether a column takes no more than one value in `cells`."""
    low, high = np.full(values.shape[1], np.inf), np.full(values.shape[1], -np.inf)
    for rows in blocks(*values.shape):
        low = np.minimum(low, values[rows].min(0, where=cells[rows], initial=np.inf))
        high = np.maximum(high, values[rows].max(0, where=cells[rows], initial=-np.inf))
        if (high > low).all():
            break
    return np.asarray(high <= low)


def far_cells(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """(n, d) bool: the `cells` that are so far from the others that they would set the units."""
    far = np.zeros(cells.shape, bool, order="F")
    for some in blocks(*values.T.shape):
        own = np.where(cells[:, some], values[:, some], np.nan)
        few = (
            at_most(own) if (np.count_nonzero(cells[:, some], axis=0) > len(own) / 2).all() else own
        )
        low, high = quantiles(few, [0.02, 0.98], nearest=True)
        beyond = (own > high + FAR * (high - low)) | (own < low - FAR * (high - low))
        if beyond.any():
            far[:, some] = beyond & (high > low) & (cells[:, some].sum(axis=0) >= FEWEST_PEERS)
    return compact(far)


def lone_cells(data: Dataset, cells: np.ndarray) -> np.ndarray:
    """(n, d) bool: the `cells` of experiments that lie as far from all their replicates."""
    lone, rows = np.zeros(cells.shape, bool), np.flatnonzero(data.disturbed)
    for own in replicates(data, rows):
        if len(own) <= ENOUGH_ROWS:
            continue
        values = np.where(cells[own], logged(data.take(own)), np.nan)
        enough = cells[own].sum(axis=0) > ENOUGH_ROWS
        for signed in (values, -values):
            lowest, second = np.sort(signed, axis=0)[:2]
            spread = np.fmax.reduce(signed) - second
            lone[own] |= (
                (signed == lowest) & enough & (second - lowest > FAR * spread) & (spread > 0)
            )
    return compact(lone)


def replicates(data: Dataset, rows: np.ndarray) -> list[np.ndarray]:
    """Some rows, by number, in sets that have the same fidelity, batch and settings."""
    flagged, variables = np.nonzero((data.hard | data.soft)[rows])
    at = rows[flagged], variables
    settings = np.where(data.hard[at], data.values[at] + 0.0, np.inf)  # −0 is 0
    digest = _digest(data.level[rows], data.batch[rows])
    np.add.at(digest, flagged, _digest(variables, settings))
    order = np.argsort(digest, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(digest[order])) + 1)


def _digest(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each pair."""
    return np.asarray(hash_array(hash_array(first + 1) + second.astype(float).view(np.uint64)))


def standardising(data: Dataset) -> Scaling:
    """The affine scaling that gives each variable's typical cells mean 0 and variance 1."""
    return _standardising(data, typical_cells(data))


def _standardising(data: Dataset, cells: np.ndarray) -> Scaling:
    values, blank = logged(data), np.isnan(data.values)
    values[blank] = 0
    cells = cells & ~far_cells(values, cells)
    if (constant := is_constant(values, cells)).any():
        cells = np.where(constant, ~blank, cells)
    count = np.maximum(cells.sum(axis=0), 1)
    center = (values * cells).sum(axis=0) / count
    scale = np.sqrt((((values - center) * cells) ** 2).sum(axis=0) / count)
    negligible = 1e-6 * np.maximum(np.abs(center), 1)
    return Scaling.affine(center, np.where(is_constant(values, cells), negligible, scale), data.log)


def working_values(data: Dataset, typical: np.ndarray) -> tuple[Scaling, np.ndarray]:
    """The standardising map, and the values under it as a fit reads them. A positive amount that
    is close to zero keeps its leading digits, which its logarithm needs."""
    values, parts = np.empty(data.values.shape, order="F"), []
    for some in blocks(len(data.variables), len(values)):
        working, values[:, some] = _working_values(data.of_variables(some), typical[:, some])
        parts.append((working.knots, working.images))
    return Scaling(data.log, *map(np.vstack, zip(*parts, strict=True))), values


def _working_values(data: Dataset, typical: np.ndarray) -> tuple[Scaling, np.ndarray]:
    working = _standardising(data, typical)
    center, unit = working.knots[:, 0], np.diff(working.knots)[:, 0]
    amounts = np.array([each.kind == "continuous" for each in data.domains]) & ~data.log
    small = (data.values < SMALL * unit) & (amounts & ~(data.values <= 0).any(axis=0))
    origin = (center / unit).astype(np.float32)
    working = Scaling.affine(np.where(small.any(axis=0), origin * unit, center), unit, data.log)
    values, columns = working.to_fit(data.values), np.nonzero(small)[1]
    above_zero = (data.values[small] / unit[columns]).astype(np.float32).astype(float)
    values[small] = above_zero - origin[columns]
    return working, values


def refuse_redundant(data: Dataset, varying: np.ndarray) -> None:
    """Raise if one of the `varying` variables is an exact linear function of others."""
    names = np.array(data.variables, object)[varying]
    cells = typical_cells(data)
    typical, rows = np.ones((2, len(cells)), bool)
    for some in blocks(*cells.T.shape):
        values = logged(data.of_variables(some))
        typical &= (cells[:, some] & ~far_cells(values, cells[:, some]))[:, varying[some]].all(1)
        rows &= ~np.isnan(values[:, varying[some]]).any(axis=1)
    rows = typical if typical.sum() > len(names) + 2 else rows
    if rows.sum() < 4:
        return
    moving = varying & ~is_constant(data.values, np.broadcast_to(rows[:, None], cells.shape))
    names = names[moving[varying]]
    if len(names) < 2:
        return
    correlation = correlations(
        lambda some: logged(data.take(some))[:, moving], np.flatnonzero(rows), len(names)
    )

    related = np.argwhere(np.triu(1 - correlation**2 < EXACT_FIT, 1))[:1].ravel()
    if not len(related) and rows.sum() > len(names) + 2:
        factor, pivots, rank, _ = lapack.dpstrf(correlation, tol=EXACT_FIT)
        if rank < len(names):
            weights = solve_triangular(factor[:rank, :rank], factor[:rank, rank])
            related = np.sort(np.append(pivots[:rank][np.abs(weights) > 1e-4], pivots[rank]) - 1)
    if len(related):
        *others, last = (repr(name) for name in names[related])
        raise InputError(
            f"column {last} is an exact linear function of {' and '.join(others)}, so no data can "
            "tell their effects apart; leave one of them out"
        )


def correlations(
    values: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, d: int
) -> np.ndarray:
    """(d, d): of the columns of `values(rows)`, which is asked for a block of rows at a time."""
    parts = [rows[some] for some in tall_blocks(len(rows), d)]
    origin = values(parts[0]).mean(axis=0)  # near enough to the mean for no digits to cancel
    sums, squares = np.zeros(d), np.zeros((d, d))
    for some in parts:
        x = values(some) - origin
        sums += x.sum(axis=0)
        squares += x.T @ x
    squares -= np.outer(sums, sums / len(rows))
    spread = np.sqrt(squares.diagonal())
    return np.asarray(squares / spread / spread[:, None])


def inert_variables(data: Dataset, notes: list[str]) -> np.ndarray:
    """(cause, effect) bool: edges that cannot show, because a variable never varies by itself."""
    measured = ~np.isnan(data.values)
    dead = is_constant(data.values, measured)
    unmoved = is_constant(data.values, measured & ~data.hard)
    if unmoved.any():
        unmoved &= (typical_cells(data) & ~data.hard).sum(axis=0) > 1
    for v in np.flatnonzero(dead):
        state = "is constant" if measured[:, v].any() else "has no values"
        notes.append(f"column {data.variables[v]!r} {state}, so it gets no edges")
    return dead[:, None] | (dead | unmoved)[None, :]


def copies(data: Dataset) -> np.ndarray:
    """(n,) bool: the rows that repeat an earlier one, in values too fine for chance."""
    none = np.zeros(len(data.values), bool)
    digest = row_digests(data.values) + data.level.astype(np.uint64)
    if len(digest) - len(np.unique(digest, return_counts=True)[0]) <= COPIED * len(digest):
        return none
    values = np.nan_to_num(data.values, nan=np.pi)
    table = np.column_stack([values, data.level])
    _, first, original = np.unique(table, axis=0, return_index=True, return_inverse=True)
    unshared = sum(~pd.Index(column).duplicated(keep=False) for column in values[first].T)
    copied = (np.asarray(unshared) >= 2)[original.ravel()] & ~np.isin(np.arange(len(values)), first)
    return copied if len(first) >= FEWEST_PEERS and copied.mean() > COPIED else none
