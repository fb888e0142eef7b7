"""Which uncertain edges an experiment bears on, judged from the edge probabilities alone."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.special import entr

from mfcd.design.space import Edges

# Setting a variable tests the edges that leave it and, less sharply, those that leave its effects.
FADING = 0.5  # per edge on the way
# Nats of doubt left at every variable when the graph is certain, so that experiments still rank by
# how much of the system they move.
RESIDUAL_DOUBT = 0.02
WORTH_NAMING = 0.05  # nats: an edge with a probability of 1%
MOST_NAMED = 3


class OpenEdges:
    """For the strategies that estimate no information about each edge."""

    def __init__(self, probability: np.ndarray) -> None:
        p = self._probability = probability
        causes, effects = np.nonzero(p)
        steps = csr_array((-np.log(FADING * p[causes, effects]), (causes, effects)), p.shape)
        self._reach = np.exp(-dijkstra(steps))  # [j, a]: how strongly setting j moves a
        self._entropy = entr(p) + entr(1 - p)

    def at_stake(self) -> np.ndarray:
        """(d,) the entropy of the edges that an experiment on each variable addresses."""
        return self._reach @ (self._entropy.sum(axis=1) + RESIDUAL_DOUBT)

    def settled_by(self, variables: Sequence[int]) -> Edges:
        """The edges that an experiment on `variables` says most about."""
        tested = self._reach[list(variables)].max(axis=0)[:, None] * self._entropy
        return most_tested(np.maximum(tested, tested.T), self._probability)


def most_tested(nats: np.ndarray, probability: np.ndarray) -> Edges:
    """The pairs that stand out in the symmetric `nats` (d, d), each in its likelier direction."""
    causes, effects = np.nonzero(nats > max(WORTH_NAMING, nats.max() / 4))
    forward, reverse = probability[causes, effects], probability[effects, causes]
    likelier = (forward > reverse) | (forward == reverse) & (causes < effects)
    causes, effects = causes[likelier], effects[likelier]
    order = np.argsort(-nats[causes, effects], kind="stable")[:MOST_NAMED]
    return tuple(zip(causes[order].tolist(), effects[order].tolist(), strict=True))
