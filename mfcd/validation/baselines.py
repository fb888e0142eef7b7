"""Predictions that use no graph. Each gives a mean and a standard deviation for every reading."""

import numpy as np

from mfcd.core.dataset import Dataset

PENALTIES = np.geomspace(1e-3, 1e5, 17)
MOST_INNER_FOLDS = 50
CONTROL_FOLDS = 5


def features(data: Dataset) -> np.ndarray:
    """(n, p): each treatment's dose as a share of its largest, or an indicator of each label."""
    columns = [np.zeros((len(data.values), 0))]
    for v in np.flatnonzero(data.treatments):
        dose, domain = data.values[:, [v]], data.domains[v]
        columns.append(
            dose == domain.levels[1:] if domain.labels else dose / (abs(dose).max() or 1)
        )
    return np.hstack(columns)


def ridge(
    x: np.ndarray, y: np.ndarray, condition: np.ndarray, new: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress each column of y (n, d; NaN where unread) on x (n, p), and predict at `new` (m, p).

    One penalty serves all columns: the one that best predicts each `condition` from the others.
    Rows whose condition is negative are controls, and are left out a few at a time. The standard
    deviations (d,) are those of these predictions' errors.
    """
    labels = np.where(condition < 0, -1 - np.arange(len(x)) % CONTROL_FOLDS, condition)
    fold = np.unique(labels, return_inverse=True)[1] % MOST_INNER_FOLDS
    x, new = (np.column_stack([np.ones(len(each)), each]) for each in (x, new))
    read, y = ~np.isnan(y), np.nan_to_num(y)
    parts = [fold == each for each in np.unique(fold)]
    grams = np.array([[(x[rows].T * each) @ x[rows] for each in read[rows].T] for rows in parts])
    moments = np.array([y[rows].T @ x[rows] for rows in parts])  # (folds, d, p)
    gram, moment = grams.sum(axis=0), moments.sum(axis=0)

    def slopes(gram: np.ndarray, moment: np.ndarray, penalty: float) -> np.ndarray:
        diagonal = np.diag([1e-9, *[penalty] * (x.shape[1] - 1)])  # the intercept is free
        return np.linalg.solve(gram + diagonal, moment[..., None])[..., 0]

    squares = np.zeros((len(PENALTIES), y.shape[1]))
    for at, penalty in enumerate(PENALTIES):
        for rows, each in zip(parts, slopes(gram - grams, moment - moments, penalty), strict=True):
            squares[at] += ((y[rows] - x[rows] @ each.T) ** 2).sum(axis=0, where=read[rows])
    best = squares.sum(axis=1).argmin()
    std = np.sqrt(squares[best] / np.maximum(read.sum(axis=0), 1))
    return new @ slopes(gram, moment, PENALTIES[best]).T, std


def column_means(y: np.ndarray) -> np.ndarray:
    """(d,) of the cells that were read; NaN where none was."""
    count = (~np.isnan(y)).sum(axis=0)
    return np.where(count > 0, np.nansum(y, axis=0) / np.maximum(count, 1), np.nan)
