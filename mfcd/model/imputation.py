"""First values for blank cells, as if the variables were jointly Gaussian."""

import numpy as np

SWEEPS, AVERAGED, MATCHING = 30, 60, 50
MOST_MATCHED_ROWS = 5000  # with more, the blanks are either few or drawn anew by the chains


def impute(x: np.ndarray, missing: np.ndarray, random: np.random.Generator) -> None:
    """Draw the missing cells of x in place, by stochastic EM.

    One draw adds its own noise to the table's moments. So the cells are then moved until those are
    the mean of many draws, which is about EM's estimate.
    """
    (n, d), complete = x.shape, ~missing.any(axis=1)
    for sweep in range(SWEEPS):
        _sweep(x, missing, x[complete] if sweep < 10 and complete.sum() > 2 * d else x, random)
    if not 2 * d < n <= MOST_MATCHED_ROWS:
        return
    target = np.zeros((d + 1, d + 1))
    for _ in range(AVERAGED):
        _sweep(x, missing, x, random)
        target += _moments(x) / AVERAGED
    _match(x, missing, target)


def precision_of(x: np.ndarray) -> np.ndarray:
    n, d = x.shape
    centred, ridge = x - x.mean(axis=0), 1e-8 * n if n > 2 * d else d
    return np.asarray(n * np.linalg.inv(centred.T @ centred + ridge * np.eye(d)))


def _sweep(
    x: np.ndarray, missing: np.ndarray, basis: np.ndarray, random: np.random.Generator
) -> None:
    mean, precision = basis.mean(axis=0), precision_of(basis)
    for v in np.flatnonzero(missing.any(axis=0)):
        rows = missing[:, v]
        pull = (x[rows] - mean) @ precision[v] / precision[v, v]
        x[rows, v] += random.standard_normal(rows.sum()) / np.sqrt(precision[v, v]) - pull


def _moments(x: np.ndarray) -> np.ndarray:
    """Of the variables, and then of a constant."""
    z = np.column_stack([x, np.ones(len(x))])
    return np.asarray(z.T @ z / len(z))


def _match(x: np.ndarray, missing: np.ndarray, target: np.ndarray) -> None:
    """Gradient descent on the whitened gap between the moments. Each cell's step is in proportion
    to its variance given its row, and short enough never to overshoot."""
    precision = np.linalg.inv(target + 1e-8 * np.eye(len(target)))
    spread = precision.diagonal() ** -0.5
    steps = spread**2 / np.linalg.eigvalsh(precision * np.outer(spread, spread))[-1] / 2
    for _ in range(MATCHING):
        slopes = (precision @ (target - _moments(x)) @ precision * steps)[:, :-1]
        x += missing * (x @ slopes[:-1] + slopes[-1])
