"""What is believed about a set's effect before any experiment on it."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import RBFInterpolator

from mfcd.cbo.novelty import gap_to_nearest
from mfcd.cbo.problem import Names, Problem, fill_cube

Draws = Callable[[Names, np.ndarray], np.ndarray | None]  # settings (C, k) → effects (C, draws)
_STEPS = 64  # between the anchors of one variable; those of several lie closer along each axis
RANK = 12  # principal components kept of the draws' covariance


@dataclass(frozen=True, eq=False)
class Prior:
    """The effect's mean and covariance, tabulated once, because estimating them takes far
    longer than a suggestion may."""

    anchors: np.ndarray  # (A, k) in the unit cube
    moments: np.ndarray  # (A, 1 + RANK) the mean, then σ, a root of the covariance; in user's units
    box: np.ndarray  # (2, k) the low corner and widths of that cube; the ranges may change later

    @staticmethod
    def tabulate(
        problem: Problem, names: Names, draws: Draws, seed: int, discrete: Container[str] = ()
    ) -> Prior | None:
        """None where the effect is not identifiable.

        The `discrete` variables are anchored at their own values, since the effect has steps
        between those, around which an interpolant would swing.
        """
        width = len(names)
        if width == 1:
            anchors = np.linspace(0, 1, _STEPS + 1)[:, None]
        else:
            anchors = fill_cube(width, max(256, 4 << width.bit_length()), seed)
        for at, name in enumerate(names):
            if name in discrete:
                values = problem.allowed((name,), problem.from_unit((name,), anchors[:, [at]]))
                if np.ptp(values):  # the interpolant needs a spread along every axis
                    anchors[:, [at]] = problem.to_unit((name,), values)
        anchors = np.unique(anchors, axis=0)
        effects = draws(names, problem.from_unit(names, anchors))
        if effects is None or not np.isfinite(effects).all():
            return None
        mean = effects.mean(1, keepdims=True)
        modes, sizes, _ = np.linalg.svd((effects - mean) / effects.shape[1] ** 0.5, False)
        return Prior(anchors, np.hstack([mean, (modes * sizes)[:, :RANK]]), problem.box(names))

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean (C,) and σ (C, RANK) at settings, as they are modelled. Beyond the ranges
        that it was tabulated for, they are those of the nearest setting within."""
        moments = self._interpolant(np.clip(self._unit(values), *self._ends))
        return moments[:, 0], moments[:, 1:]

    def novelty(self, values: np.ndarray) -> np.ndarray:
        """From 0, where each value is among those tabulated, to 1, where one is far from them."""
        pairs = zip(self._unit(values).T, self._axes, strict=True)
        gap = np.max([gap_to_nearest(column, axis) for column, axis in pairs], axis=0)
        return np.clip(gap * _STEPS - 1, 0, 1)

    def _unit(self, values: np.ndarray) -> np.ndarray:
        return (values - self.box[0]) / self.box[1]

    @cached_property
    def _axes(self) -> np.ndarray:
        return np.sort(self.anchors, axis=0).T

    @property
    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self._axes[:, 0], self._axes[:, -1]

    @cached_property
    def _interpolant(self) -> RBFInterpolator:
        return RBFInterpolator(self.anchors, self.moments, kernel="cubic", smoothing=1e-9)
