"""Rows that the noise of the others would not give.

Only a row among many of the same condition can be one. A lone experiment with a surprising result
is what the planner was looking for.
"""

import numpy as np

from mfcd.posterior.collapsed.model import Graph, Model
from mfcd.posterior.collapsed.samples import Samples

FEWEST_PEERS = 30
FAR = 5.5  # robust standard deviations; Gaussian noise goes beyond once in 26 million
WILD = 10  # lengths of the range that holds the middle 96% of a variable's values
MOST_LEFT_OUT = 0.25  # of a condition's rows


def wild_rows(samples: Samples) -> np.ndarray:
    """A mask over all rows: those with a value so far from the rest that it would set the scale."""
    wild = np.zeros(len(samples.x), bool)
    for rows in _large(samples):
        x = samples.x[rows]
        low, high = np.quantile(x, [0.02, 0.98], axis=0, method="nearest")
        beyond = np.maximum(x - high, low - x) > WILD * (high - low)
        wild[rows] = (beyond & (high > low) & ~samples.data.hard[rows]).any(axis=1)
    return _over_all_rows(samples, wild)


def stray_rows(model: Model, graph: Graph) -> np.ndarray:
    """A mask over all rows: those with a residual far from their condition's other residuals."""
    samples = model.samples
    residuals = model.residuals(graph)[0]
    stray = np.zeros(len(residuals), bool)
    for rows in _large(samples):
        rows = rows[~samples.incomplete[rows]]
        if len(rows) < FEWEST_PEERS:
            continue
        gaps = np.abs(residuals[rows] - np.median(residuals[rows], axis=0))
        lower, upper, ninth = np.quantile(gaps, [0.25, 0.75, 0.9], axis=0)
        # Where an exponential tail through the last two would leave one residual in 10,000.
        tail = ninth + (ninth - upper) * np.log(0.1 / 1e-4) / np.log(0.25 / 0.1)
        limit = np.where(
            lower > 0, np.maximum(FAR * upper / 1.15, tail), np.inf
        )  # ties are no noise
        worst = (gaps / limit).max(axis=1)
        stray[rows] = worst > max(1, np.quantile(worst, 1 - MOST_LEFT_OUT))
    return _over_all_rows(samples, stray)


def _large(samples: Samples) -> list[np.ndarray]:
    return [rows for rows in samples.conditions if len(rows) >= FEWEST_PEERS]


def _over_all_rows(samples: Samples, chosen: np.ndarray) -> np.ndarray:
    mask = np.zeros(len(samples.rows), bool)
    mask[samples.rows] = chosen
    return mask
