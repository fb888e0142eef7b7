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
        tested = np.triu(np.maximum(tested, tested.T)).ravel()
        return most_tested(np.flatnonzero(tested), tested[tested > 0], self._probability)


def most_tested(pairs: np.ndarray, nats: np.ndarray, probability: np.ndarray) -> Edges:
    """Of the `pairs` i × d + j, those whose `nats` add up to most, in their likelier directions."""
    pairs, which = np.unique(pairs[nats != 0], return_inverse=True)
    nats = np.bincount(which, nats[nats != 0])
    best = np.argsort(-nats, kind="stable")[:MOST_NAMED]
    best = best[nats[best] > max(WORTH_NAMING, nats.max(initial=0) / 4)]
    named = (divmod(pair, len(probability)) for pair in pairs[best].tolist())
    return tuple((i, j) if probability[i, j] >= probability[j, i] else (j, i) for i, j in named)
