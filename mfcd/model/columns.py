"""Looking at each variable before a fit: its scale, and whether it can be modelled at all."""

import numpy as np
import pandas as pd
from scipy.linalg import lapack, solve_triangular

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


def logged(data: Dataset) -> np.ndarray:
    """The values, with logarithms taken where the user asked for them."""
    return np.log(data.values, out=data.values.copy(), where=data.log)


def typical_cells(data: Dataset) -> np.ndarray:
    """(n, d) bool: the cells that best show the real system's undisturbed spread."""
    measured = ~np.isnan(data.values)
    free = measured & ~data.hard
    real = free & (data.level == data.level.max())[:, None]
    observed = real & ~((data.hard | data.soft) & ~data.treatments).any(axis=1)[:, None]
    cells = measured
    for better in (free, real, observed):
        cells = np.where(better.sum(axis=0) >= ENOUGH_ROWS, better, cells)
    return cells


def is_constant(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """(d,) bool: whether a column takes no more than one value in `cells`."""
    return values.max(0, where=cells, initial=-np.inf) <= values.min(0, where=cells, initial=np.inf)


def far_cells(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """(n, d) bool: the `cells` that are so far from the others that they would set the units."""
    far = np.zeros_like(cells)
    for v in np.flatnonzero(cells.sum(axis=0) >= FEWEST_PEERS):
        low, high = np.quantile(values[cells[:, v], v], [0.02, 0.98], method="nearest")
        beyond = np.maximum(values[:, v] - high, low - values[:, v]) > FAR * (high - low)
        far[:, v] = cells[:, v] & beyond & (high > low)
    return far


def lone_cells(data: Dataset, cells: np.ndarray) -> np.ndarray:
    """(n, d) bool: the `cells` of experiments that lie as far from all their replicates."""
    lone, rows = np.zeros_like(cells), np.flatnonzero(data.disturbed)
    settings = np.where(
        data.hard[rows], data.values[rows], np.where(data.soft[rows], np.inf, -np.inf)
    )
    labels = pd.DataFrame(np.column_stack([settings, data.level[rows], data.batch[rows]]))
    for own in (
        pd.Series(rows).groupby(pd.util.hash_pandas_object(labels, index=False)).indices.values()
    ):
        if len(own) <= ENOUGH_ROWS:
            continue
        own = rows[own]
        values = np.where(cells[own], logged(data.take(own)), np.nan)
        enough = cells[own].sum(axis=0) > ENOUGH_ROWS
        for signed in (values, -values):
            lowest, second = np.sort(signed, axis=0)[:2]
            spread = np.fmax.reduce(signed) - second
            lone[own] |= (
                (signed == lowest) & enough & (second - lowest > FAR * spread) & (spread > 0)
            )
    return lone


def standardising(data: Dataset) -> Scaling:
    """The affine scaling that gives each variable's typical cells mean 0 and variance 1."""
    values = np.nan_to_num(logged(data))
    cells = typical_cells(data)
    cells = cells & ~far_cells(values, cells)
    cells = np.where(is_constant(values, cells), ~np.isnan(data.values), cells)
    count = np.maximum(cells.sum(axis=0), 1)
    center = values.sum(axis=0, where=cells) / count
    scale = np.sqrt(((values - center) ** 2).sum(axis=0, where=cells) / count)
    negligible = 1e-6 * np.maximum(np.abs(center), 1)
    return Scaling.affine(center, np.where(is_constant(values, cells), negligible, scale), data.log)


def working_values(data: Dataset) -> tuple[Scaling, np.ndarray]:
    """The standardising map, and the values under it as a fit reads them. A positive amount that
    is close to zero keeps its leading digits, which its logarithm needs."""
    working = standardising(data)
    center, unit = working.knots[:, 0], np.diff(working.knots)[:, 0]
    amounts = np.array([each.kind == "continuous" for each in data.domains]) & ~data.log
    small = (data.values < SMALL * unit) & amounts & ~(data.values <= 0).any(axis=0)
    origin = (center / unit).astype(np.float32)
    working = Scaling.affine(np.where(small.any(axis=0), origin * unit, center), unit, data.log)
    values, columns = working.to_fit(data.values), np.nonzero(small)[1]
    above_zero = (data.values[small] / unit[columns]).astype(np.float32).astype(float)
    values[small] = above_zero - origin[columns]
    return working, values


def refuse_redundant(data: Dataset, varying: np.ndarray) -> None:
    """Raise if one of the `varying` variables is an exact linear function of others."""
    names = np.array(data.variables, object)[varying]
    values = logged(data)[:, varying]
    rows = ~np.isnan(values).any(axis=1)
    cells = typical_cells(data)[:, varying]
    typical = (cells & ~far_cells(values, cells)).all(axis=1)
    values = values[typical if typical.sum() > len(names) + 2 else rows]
    if len(values) < 4:
        return
    moving = np.ptp(values, axis=0) > 0
    names, values = names[moving], values[:, moving]
    if len(names) < 2:
        return
    correlation = np.corrcoef(values, rowvar=False)

    related = np.argwhere(np.triu(1 - correlation**2 < EXACT_FIT, 1))[:1].ravel()
    if not len(related) and len(values) > len(names) + 2:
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


def inert_variables(data: Dataset, notes: list[str]) -> np.ndarray:
    """(cause, effect) bool: edges that cannot show, because a variable never varies by itself."""
    measured = ~np.isnan(data.values)
    dead = is_constant(data.values, measured)
    free = typical_cells(data) & ~data.hard
    unmoved = is_constant(data.values, measured & ~data.hard) & (free.sum(axis=0) > 1)
    for v in np.flatnonzero(dead):
        state = "is constant" if measured[:, v].any() else "has no values"
        notes.append(f"column {data.variables[v]!r} {state}, so it gets no edges")
    return dead[:, None] | (dead | unmoved)[None, :]


def copies(data: Dataset) -> np.ndarray:
    """(n,) bool: the rows that repeat an earlier one, in values too fine for chance."""
    none = np.zeros(len(data.values), bool)
    values = np.nan_to_num(data.values, nan=np.pi)
    if len(np.unique(values[:, 0])) == len(values):
        return none
    table = np.column_stack([values, data.level])
    _, first, original = np.unique(table, axis=0, return_index=True, return_inverse=True)
    unshared = sum(~pd.Index(column).duplicated(keep=False) for column in values[first].T)
    # Two values that no other row has can tie in a few rows by chance, but not in a sixth of them.
    copied = (np.asarray(unshared) >= 2)[original.ravel()] & ~np.isin(np.arange(len(values)), first)
    return copied if len(first) >= FEWEST_PEERS and copied.mean() > 1 / 6 else none
