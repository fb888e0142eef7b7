"""Edges that no sampled graph has, because they act too weakly where the data lie."""

import numpy as np

from mfcd.design.disputes import survival
from mfcd.design.question import Question
from mfcd.kernels import Designs
from mfcd.posterior.base import Posterior

# The chance that a variable has a missed effect on one side of its centre. Each side has its own,
# since a curve can be flat on one.
MISSED = 0.05
HIDDEN_Z = 2.0  # standard errors: the size of the largest slope that a fit would still leave out
# A question that names no edge from a variable may still turn on one.
UNASKED_SHARE = 1e-3
BLOCK = 1 << 20  # cells of the table that are copied at a time


class MissedEdges:
    """Two further contrasts for each variable, which setting it low and high would refute."""

    def __init__(
        self, posterior: Posterior, question: Question, reading_std: np.ndarray, repeats: int
    ) -> None:
        data, d = posterior.data, len(posterior.variables)
        self._centre = np.nan_to_num(posterior.scaling.to_model(data.rest))
        squares, rows = np.zeros((d, 2)), max(BLOCK // d, 1)
        for first in range(0, len(data.values), rows):
            x = posterior.scaling.to_model(data.values[first : first + rows]) - self._centre
            for column, side in enumerate([np.fmin(x, 0), np.fmax(x, 0)]):  # NaN becomes 0
                squares[:, column] += np.einsum("nd,nd->d", side, side)
        # The slope is HIDDEN_Z / √squares noise deviations, and a shift of s is s² / 8 away.
        self._distance = repeats * HIDDEN_Z**2 / 8 / (squares.ravel() + 1)
        self._clarity = (1 / (1 + reading_std[:, :d].astype(float) ** 2)).mean(axis=1)
        share = question.edges.sum(axis=1) / max(d - 1, 1)
        self.chance = MISSED * np.maximum(share, UNASKED_SHARE).repeat(2)  # (2 d,)

    def uncertainty(self, distance: np.ndarray, contrast: np.ndarray | slice) -> np.ndarray:
        """The nats left about these contrasts: each is a feature twice, once where the truth lacks
        the edge and once where it has it."""
        chance, left = self.chance[contrast], survival(distance)
        odds = chance / (1 - chance)
        return np.asarray((1 - chance) * np.log1p(odds * left) + chance * np.log1p(left / odds))

    def after(self, distance: np.ndarray, designs: Designs) -> np.ndarray:
        """`distance` (2 d,) with that of all these experiments."""
        _, contrast, added = self._distances(designs, 0)
        return distance + np.bincount(contrast, added, len(distance))

    def gains(self, distance: np.ndarray, designs: Designs, shared: int) -> np.ndarray:
        """(C,) the nats that the targets after the first `shared` add to `distance` (2 d,)."""
        design, contrast, added = self._distances(designs, shared)
        before = distance[contrast]
        falls = self.uncertainty(before, contrast) - self.uncertainty(before + added, contrast)
        return np.bincount(design, falls, len(designs))

    def _distances(self, designs: Designs, shared: int) -> tuple[np.ndarray, ...]:
        """Each target's design, its contrast, and the Bhattacharyya distance between having that
        edge and lacking it."""
        design, place = np.nonzero(designs.targets[:, shared:] >= 0)
        place += shared
        variable = designs.targets[design, place]
        move = designs.values[design, place] - self._centre[variable]
        contrast = 2 * variable + (move > 0)
        distance = self._distance[contrast] * move**2 * self._clarity[designs.level[design]]
        return design, contrast, distance
