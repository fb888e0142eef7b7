"""Which uncertain edges an experiment bears on, judged from the edge probabilities alone."""

from copy import copy

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.special import entr

# Setting a variable tests the edges that leave it and, less sharply, those that leave its effects.
FADING = 0.5  # per edge on the way
SETTLED_SHARE = 0.75  # of an edge's doubt, by one experiment on its cause
# Nats of doubt left at every variable when the graph is certain, so that experiments still rank by
# how much of the system they move.
RESIDUAL_DOUBT = 0.02
WORTH_NAMING = 0.05  # nats: an edge with a probability of 1%
MOST_NAMED = 3


class OpenEdges:
    """The doubt about each edge, which shrinks as experiments are planned.

    Cruder than information, but it cannot saturate.
    """

    def __init__(self, probability: np.ndarray) -> None:
        p = self._probability = probability
        causes, effects = np.nonzero(p)
        steps = csr_array((-np.log(FADING * p[causes, effects]), (causes, effects)), p.shape)
        self._reach = np.exp(-dijkstra(steps))  # [j, a]: how strongly setting j moves a
        self._entropy = entr(p) + entr(1 - p)
        self._doubt = self._entropy + RESIDUAL_DOUBT * np.eye(len(p))
        # [a, b]: the chance that the edge runs the other way, if it does not run from a to b
        self._turned = np.divide(p.T, 1 - p, out=np.zeros_like(p), where=p < 1).clip(0, 1)

    def at_stake(self) -> np.ndarray:
        """(d,) the remaining doubt that an experiment on each variable addresses."""
        return self._reach @ self._doubt.sum(axis=1)

    def after(self, variable: int) -> "OpenEdges":
        """With less doubt about what an experiment on `variable` addresses."""
        moved, later = SETTLED_SHARE * self._reach[variable], copy(self)
        later._doubt = self._doubt * (1 - moved[:, None]) * (1 - moved * self._turned)
        return later

    def settled_by(self, variable: int) -> tuple[tuple[int, int], ...]:
        """The edges that an experiment on `variable` says most about, each in its likelier
        direction."""
        p = self._probability
        tested = self._reach[variable][:, None] * self._entropy
        tested = np.maximum(tested, tested.T) * ((p > p.T) | np.triu(p == p.T))
        causes, effects = np.nonzero(tested > max(WORTH_NAMING, tested.max() / 4))
        order = np.argsort(-tested[causes, effects], kind="stable")[:MOST_NAMED]
        return tuple(zip(causes[order].tolist(), effects[order].tolist(), strict=True))
