"""Edges that no sampled graph has, because they act too weakly where the data lie."""

import numpy as np
from scipy.sparse import csr_array

from mfcd.design.question import Question
from mfcd.kernels import Designs
from mfcd.posterior.base import Posterior

# The chance that a variable has a missed effect on one side of its centre. Each side has its own,
# since a curve can be flat on one.
MISSED = 0.05
HIDDEN_Z = 2.0  # standard errors: the size of the largest slope that a fit would still leave out
# A question that names no edge from a variable may still turn on one.
UNASKED_SHARE = 1e-3


class MissedEdges:
    """Two further contrasts for each variable, which setting it low and high would refute."""

    def __init__(
        self, posterior: Posterior, question: Question, reading_std: np.ndarray, repeats: int
    ) -> None:
        data, d = posterior.data, len(posterior.variables)
        self._centre = np.nan_to_num(posterior.scaling.to_model(data.rest))
        x = np.nan_to_num(posterior.scaling.to_model(data.values) - self._centre)
        squares = np.column_stack([(x.clip(max=0) ** 2).sum(0), (x.clip(min=0) ** 2).sum(0)])
        # The slope is HIDDEN_Z / √squares noise deviations, and a shift of s is s² / 8 away.
        self._distance = repeats * HIDDEN_Z**2 / 8 / (squares.ravel() + 1)
        self._clarity = (1 / (1 + reading_std[:, :d].astype(float) ** 2)).mean(axis=1)
        share = question.edges.sum(axis=1) / max(d - 1, 1)
        self.chance = MISSED * np.maximum(share, UNASKED_SHARE).repeat(2)  # (2 d,)

    def distances(self, designs: Designs, shared: int) -> csr_array:
        """(C, 2 d) Bhattacharyya distances between having each edge and lacking it, from
        the targets after the first `shared`."""
        design, place = np.nonzero(designs.targets[:, shared:] >= 0)
        place += shared
        variable = designs.targets[design, place]
        move = designs.values[design, place] - self._centre[variable]
        contrast = 2 * variable + (move > 0)
        distance = self._distance[contrast] * move**2 * self._clarity[designs.level[design]]
        return csr_array((distance, (design, contrast)), shape=(len(designs), len(self.chance)))
