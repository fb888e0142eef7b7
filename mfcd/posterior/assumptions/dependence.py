"""A test for rows that resemble their neighbours: a time series, or groups that have no label."""

import numpy as np
from scipy.special import ndtri

from mfcd.core.dataset import Dataset
from mfcd.model.columns import replicates
from mfcd.posterior.assumptions.feedback import normal_scores

FALSE_ALARM = 1e-4
WINDOWS = (1, 4, 16, 64)  # rows; the longer ones see slow drift and large groups
FEWEST_ROWS = 10  # in a condition, for each row of a window
SORTED = 10  # a column that rises this many times as often as it falls, or the reverse, is sorted
KNOTS = 8  # of the curves by which a variable may follow a sorted column
LEAST_LEFT = 0.02  # of a variable's variance by those curves; less may be their own error


def dependent_variables(data: Dataset, residuals: np.ndarray) -> list[int]:
    """The variables whose `residuals` (n, d; zero where unknown) follow those of the rows just
    before them under the same condition, the clearest first.

    With independent rows, the products of each residual and the sum of those before it have mean
    zero given the past, so their total over the root of their squares is about Gaussian.
    """
    totals, squares = np.zeros((2, len(WINDOWS), len(data.variables)))
    for rows in replicates(data, np.arange(len(residuals))):
        if len(rows) < FEWEST_ROWS:
            continue
        z = _unsorted(data.values[rows], residuals[rows])
        before = np.cumsum(z, axis=0) - z
        for at, window in enumerate(WINDOWS):
            if len(rows) >= FEWEST_ROWS * window:
                products = z * (before - before[np.maximum(np.arange(len(z)) - window, 0)])
                totals[at] += products.sum(axis=0)
                squares[at] += (products**2).sum(axis=0)
    tests = (totals / np.sqrt(squares + 1e-12)).max(axis=0)
    ranked = np.argsort(-tests, kind="stable")
    return [int(v) for v in ranked if tests[v] > -ndtri(FALSE_ALARM / totals.size)]


def _unsorted(values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The residuals' normal scores, less what they owe to columns that the rows were sorted by."""
    z = np.nan_to_num(normal_scores(np.where(residuals == 0, np.nan, residuals)))
    keys = _sort_keys(values)
    if not keys:
        return z
    curves = [np.ones(len(z))]
    for key in normal_scores(values[:, keys]).T:
        knots = np.nanquantile(key, np.arange(KNOTS + 1) / KNOTS, method="nearest")
        curves += [np.nan_to_num(key - knot).clip(0) for knot in np.unique(knots)]
        curves += [key == knots[0], key == knots[-1], np.isnan(key)]  # limits and blanks
    basis = np.column_stack(curves)
    left = np.zeros(z.shape)
    for v in np.setdiff1d(np.flatnonzero(residuals.any(axis=0)), keys):
        rows = residuals[:, v] != 0
        left[rows, v] = z[rows, v] - basis[rows] @ np.linalg.lstsq(basis[rows], z[rows, v], None)[0]
    return np.asarray(left * (left.var(axis=0) > LEAST_LEFT * z.var(axis=0)))


def _sort_keys(values: np.ndarray) -> list[int]:
    """The columns that only rise or only fall, then those that do so within their ties, and on."""
    steps = np.diff(values, axis=0)
    keys: list[int] = []
    while True:
        fewer, more = np.sort([(steps > 0).sum(axis=0), (steps < 0).sum(axis=0)], axis=0)
        found = np.flatnonzero(more > SORTED * fewer)
        if not len(found):
            return keys
        keys += found.tolist()
        steps = steps[~(np.abs(steps[:, found]) > 0).any(axis=1)]
