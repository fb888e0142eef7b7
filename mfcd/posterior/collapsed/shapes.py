"""Straightening skewed and bounded variables, where that shows their dependence better.

A warp is one of Johnson's curves, log(x − low) − log(high − x). Far bounds make it affine, and one
near bound a logarithm.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from mfcd.posterior.collapsed import columns, fidelities
from mfcd.posterior.collapsed.model import Graph, Model
from mfcd.posterior.collapsed.samples import Samples
from mfcd.scaling import Scaling
from mfcd.threads import thread_count

FEWEST_CELLS = 50
GAPS = np.append(np.logspace(-6, 0, 13), 1e3)  # from the data to a bound, in the data's ranges
LEVELS = np.linspace(0.025, 0.975, 39)  # the quantiles matched to a Gaussian's; outliers lie beyond
# A warp must raise their squared correlation by this much, and by this much over the sample size.
# Gaussian samples stay below the second.
LEAST_GAIN, CHANCE_GAIN = 0.004, 6.0
KNOTS = 49
MOST_TOGGLED = 40  # with more candidates than this, it is all or none
MARGIN = 3.0  # nats


class Warps:
    """For each variable its affine scaling and, if it is far from Gaussian, a curved one."""

    def __init__(self, samples: Samples) -> None:
        data = samples.data
        affine = columns.standardising(data)
        d = len(data.variables)
        self._plain = np.linspace(-3, 3, KNOTS) + np.zeros((d, 1))
        self._affine = affine
        knots, images = self._plain.copy(), self._plain.copy()
        self.candidates = np.zeros(d, bool)
        x, typical = affine.to_model(data.values), columns.typical_cells(data)
        for v in np.flatnonzero(typical.sum(axis=0) >= FEWEST_CELLS):
            curve = _curve(x[typical[:, v], v], x[~np.isnan(x[:, v]), v])
            if curve is not None:
                self.candidates[v] = True
                knots[v], images[v] = curve
        self._knots, self._images = knots, images

    def scaling(self, warped: np.ndarray) -> Scaling:
        if not warped.any():
            return self._affine
        knots = np.where(warped[:, None], self._knots, self._plain)
        images = np.where(warped[:, None], self._images, self._plain)
        center, unit = self._affine.knots[:, :1], np.diff(self._affine.knots)
        return Scaling(self._affine.log, center + unit * knots, images)

    def choose(self, model: Model, graph: Graph, warped: np.ndarray) -> np.ndarray:
        """The variables to warp: `warped`, but for the changes that pay under `graph`."""

        def worth(choice: np.ndarray) -> float:
            trial = rescaled(model, self.scaling(choice))
            return trial.family_scores(graph).sum() - _unconnected(trial) - MARGIN * choice.sum()

        best = worth(warped)
        changes = [warped, self.candidates & ~warped]  # to none, and to all
        if self.candidates.sum() <= MOST_TOGGLED:
            changes += list(np.eye(len(warped), dtype=bool)[self.candidates])
        for change in changes:
            if change.any() and (score := worth(warped ^ change)) > best:
                best, warped = score, warped ^ change
        return warped


def rescaled(model: Model, scaling: Scaling, rows: np.ndarray | None = None) -> Model:
    """The model on another scale, without what it had learned on the old one."""
    samples = Samples(model.samples.whole, scaling, model.samples.rows if rows is None else rows)
    cascade = fidelities.first_guess(samples)
    return fidelities.affordable(replace(model, samples=samples, cascade=cascade, networks=()))


def dependence(model: Model, graph: Graph) -> float:
    """The nats that nonlinear families near `graph`'s gain over no edges at all.

    This compares scales. On the scale where noise is additive it is at least the variables' mutual
    information, and with Gaussian marginals it is at most that. So a variable that is skewed only
    because of its parents is left as it is.
    """
    return sum(model.curved.scorer.climbed_scores(graph, thread_count())) - _unconnected(model)


def _unconnected(model: Model) -> float:
    return float(model.family_scores([[] for _ in model.log_odds]).sum())


def _curve(typical: np.ndarray, everything: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The knots and images of the warp that makes `typical` most nearly standard normal."""
    quantiles = np.quantile(typical, LEVELS)
    if len(np.unique(quantiles)) < len(LEVELS) / 3:
        return None
    lows = typical.min() - GAPS * np.ptp(typical)
    highs = typical.max() + GAPS * np.ptp(typical)
    curves = np.log(quantiles - lows[:, None, None]) - np.log(highs[:, None] - quantiles)
    curves -= curves.mean(axis=2, keepdims=True)
    normal = ndtri(LEVELS)
    fit = (curves @ normal) ** 2 / ((curves**2).sum(axis=2) * (normal @ normal))
    i, j = np.unravel_index(fit.argmax(), fit.shape)
    if fit[i, j] - fit[-1, -1] < max(LEAST_GAIN, CHANCE_GAIN / len(typical)):
        return None

    low, high = lows[i], highs[j]
    # Experiments may go beyond a bound. From near it, the map goes on in a straight line.
    first = max(everything.min(), (low + typical.min()) / 2)
    last = min(everything.max(), (high + typical.max()) / 2)
    start, end = (np.log((each - low) / (high - each)) for each in (first, last))
    images = np.linspace(start, end, KNOTS)
    knots = low + (high - low) / (1 + np.exp(-images))
    warped = np.interp(typical, knots, images)
    return knots, (images - warped.mean()) / warped.std()
