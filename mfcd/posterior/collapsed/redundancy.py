"""Columns that others determine, but for the rounding of their last digits."""

from collections.abc import Iterator

import numpy as np

from mfcd.model.variables import Columns

FEWEST_ROWS = 10
MOST_UNEXPLAINED = 1e-3  # of a column's variance; coarser rounding could hide real noise
ROUNDING_MARGIN = 2


def determined(columns: Columns, rows: np.ndarray) -> Iterator[str]:
    """A warning for each such column, judged by the undisturbed ones among some `rows`."""
    data = columns.data
    undisturbed = ~data.intervened & ~columns.blank.any(axis=1)
    values = columns.values[rows & undisturbed & (data.level == data.level.max())]
    if len(values) < FEWEST_ROWS:
        return
    moving = np.flatnonzero(np.ptp(values, axis=0) > 0)
    values = (values[:, moving] - values[:, moving].mean(axis=0)) / values[:, moving].std(axis=0)
    correlation = values.T @ values / len(values)
    gaps = np.diff(np.sort(values.T)).T
    # Rounding to a step adds a twelfth of its square to a variance.
    rounding = gaps.min(axis=0, where=gaps > 0, initial=np.inf) ** 2 / 12
    rounding[columns.discrete[moving]] = 0

    for column, others in _relations(correlation, rounding, len(values)):
        name, *names = (repr(data.variables[v]) for v in moving[[column, *others]])
        if len(names) == 1:
            yield (
                f"columns {names[0]} and {name} are the same but for units and rounding, so no "
                "data can tell their effects apart; leave one of them out"
            )
        else:
            yield (
                f"column {name} is determined by {' and '.join(names)}, but for rounding, so the "
                "edges among them mean nothing; leave one of them out"
            )


def _relations(
    correlation: np.ndarray, rounding: np.ndarray, rows: int
) -> Iterator[tuple[int, list[int]]]:
    """Each column that some earlier ones determine, with those. Few rows show only pairs."""

    def within_rounding(left: float, column: int, others: list[int], slopes: np.ndarray) -> bool:
        expected = rounding[column] + slopes**2 @ rounding[others]
        return bool(left < min(MOST_UNEXPLAINED, ROUNDING_MARGIN * expected + 1e-10))

    d = len(correlation)
    if rows < 2 * d + FEWEST_ROWS:
        for column, other in np.argwhere(np.tril(1 - correlation**2 < MOST_UNEXPLAINED, -1)):
            if within_rounding(1 - correlation[column, other] ** 2, column, [other], np.ones(1)):
                yield column, [other]
        return
    # Row j of the inverse factor holds column j's regression on those before it.
    inverse = np.linalg.inv(np.linalg.cholesky(correlation + 1e-11 * np.eye(d)))
    for column in np.flatnonzero(inverse.diagonal() ** -2 < MOST_UNEXPLAINED).tolist():
        slopes, left = (
            inverse[column, :column] / inverse[column, column],
            inverse[column, column] ** -2,
        )
        if within_rounding(left, column, list(range(column)), slopes):
            yield column, np.flatnonzero(np.abs(slopes) > 2 * np.sqrt(left) + 1e-3).tolist()
