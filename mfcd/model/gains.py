"""Rows that read too low by one common factor.

A gain is a shift on the log scale. On the plain scale, a high one takes readings far out and far
apart, while a low one crowds them against zero, which may be only a few standard deviations away.
So a low row is reflected on the log scale, and then judged like the row that is as much too high.
"""

import numpy as np
from scipy.special import ndtri

from mfcd.core.blocks import quantiles
from mfcd.core.dataset import Dataset
from mfcd.model.columns import ENOUGH_ROWS

FAR_OUT = 10  # standard deviations; at a gain of 100 or more, over nine readings in ten are so far
AGREES = FAR_OUT / 2
NEARLY_ALL = 0.9


def low_gains(data: Dataset, peers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) bool: the cells that are too low by their row's common factor, as against the rows
    `peers`; and the values with those cells reflected, unless an experiment may explain them."""
    values, free = data.values, ~data.hard & ~data.treatments
    seen = np.where(free[peers], values[peers], np.nan)
    amounts = np.array([each.kind in ("continuous", "count") for each in data.domains])
    amounts &= ((seen > 0).sum(axis=0) >= ENOUGH_ROWS) & ~(seen < 0).any(axis=0)
    low = np.zeros_like(free)
    if amounts.sum() < 2:
        return low, values
    logs = np.log(values, out=np.full(values.shape, np.nan), where=amounts & (values > 0))
    middle, spread = np.zeros((2, len(amounts)))
    middle[amounts], spread[amounts] = middle_and_spread(
        np.where(free, logs, np.nan)[peers][:, amounts]
    )
    amounts &= spread > 0
    if amounts.sum() < 2:
        return low, values

    logs -= middle
    read = free & amounts & ~np.isnan(logs)
    shift = quantiles(np.where(read, logs, np.nan).T, [0.5])[0]
    # Rows may share a factor by nature, such as a cell's size. Few readings give a rough one.
    error = np.maximum(
        middle_and_spread(shift[peers, None])[1],
        np.sqrt(read @ spread**2) / np.maximum(read.sum(axis=1), 1),
    )
    rows = np.flatnonzero(shift < -FAR_OUT * error)
    tolerance = AGREES * np.hypot(spread, error[rows, None])
    shared = amounts & (np.abs(logs[rows] - shift[rows, None]) < tolerance)
    count = (read[rows] | free[rows] & amounts & (values[rows] < 0)).sum(axis=1)
    common = (shared & read[rows]).sum(axis=1) >= np.maximum(NEARLY_ALL * count, 2)
    low[rows] = shared & common[:, None]

    # A knockout, a knock-down or a drug can lower everything. A setting of a usual size cannot.
    least, most = (each.reduce(values[peers]) for each in (np.fmin, np.fmax))
    usual = np.where(amounts, np.abs(logs) < AGREES * spread, (least <= values) & (values <= most))
    treated = data.treatments & (values != 0) & ~np.isnan(values)
    explained = (data.soft & ~data.treatments | treated | data.hard & ~usual & ~low).any(axis=1)
    return low, np.exp(middle - logs, out=values.copy(), where=low & ~explained[:, None])


def middle_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median and standard deviation, by measures that a few rows cannot move."""
    low, middle, high = quantiles(values, [0.25, 0.5, 0.75])
    return middle, (high - low) / (2 * ndtri(0.75))
