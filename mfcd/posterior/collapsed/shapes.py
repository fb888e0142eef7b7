"""Straightening skewed and bounded variables, where that shows their dependence better."""

from dataclasses import replace

import numpy as np

from mfcd.core.scaling import Scaling
from mfcd.core.threads import thread_count
from mfcd.posterior.collapsed import columns, fidelities, johnson
from mfcd.posterior.collapsed.model import Graph, Model
from mfcd.posterior.collapsed.samples import Samples

FEWEST_CELLS = 50
MOST_TOGGLED = 40  # with more candidates than this, it is all or none
MARGIN = 3.0  # nats


class Warps:
    """For each variable its affine scaling and, if it is far from Gaussian, a curved one."""

    def __init__(self, samples: Samples) -> None:
        data = samples.data
        affine = columns.standardising(data)
        d = len(data.variables)
        self._plain = np.linspace(-3, 3, johnson.KNOTS) + np.zeros((d, 1))
        self._affine = affine
        knots, images = self._plain.copy(), self._plain.copy()
        x, typical = affine.to_fit(data.values), columns.typical_cells(data)
        bounds = np.full((d, 2), np.nan)
        for v in np.flatnonzero(typical.sum(axis=0) >= FEWEST_CELLS):
            bounds[v] = johnson.marginal_bounds(x[typical[:, v], v])
        self.candidates = ~np.isnan(bounds[:, 0])
        bounds = johnson.joint_bounds(x, typical, bounds)
        for v in np.flatnonzero(self.candidates):
            knots[v], images[v] = johnson.curve(x[typical[:, v], v], x[:, v], *bounds[v])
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

    No warp changes the variables' mutual information, and this estimate of it is highest on the
    scale that suits the model. So a variable that is skewed only by its parents is left as it is.
    """
    return sum(model.curved.scorer.climbed_scores(graph, thread_count())) - _unconnected(
        model.curved
    )


def _unconnected(model: Model) -> float:
    return float(model.family_scores([[] for _ in model.log_odds]).sum())
