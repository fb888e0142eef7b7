"""The differences between posterior draws, cut into parts that can be judged one by one.

A *duel* sets a particle that is taken for the truth against a rival. Their families can be mixed
freely, without making a cycle, as long as each strongly connected component of the union of their
graphs stays whole. The families of one component in which the two differ are a *contrast*: a local
alternative to the truth, such as one more parent, or a path of reversed edges.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from mfcd.kernels import Particles, layout
from mfcd.kernels.residuals import Tests

TRUTHS, RIVALS = 48, 24  # the second for each of the first


@dataclass(frozen=True, eq=False)
class Duels:
    """N duels among particles of d variables. A *site* is duel × d + variable."""

    truth: np.ndarray  # (N,) particles, ascending
    rival: np.ndarray  # (N,)
    truth_weight: np.ndarray  # (N,) they add up to 1 over the distinct truths
    rival_weight: np.ndarray  # (N,) and these over each truth's rivals
    graphs: csr_array  # (P, d²) each particle's edges, at cause × d + effect
    probability: np.ndarray  # (d, d) of each edge
    union: tuple[np.ndarray, np.ndarray]  # the edges of either graph, from site to site
    component: np.ndarray  # (N × d,) each site's

    @property
    def d(self) -> int:
        return len(self.probability)

    def differences(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The duel, cause and effect of each edge that only one of the two graphs has."""
        duel, edge = (self.graphs[self.truth] != self.graphs[self.rival]).nonzero()
        return duel.astype(np.int64), *np.divmod(edge.astype(np.int64), self.d)

    def only_turned(self) -> np.ndarray:
        """(components,) bool: those that reverse edges, yet leave the two graphs Markov equivalent
        on the pairs that both join.

        Equivalent graphs tie under every score of the form Σ f(family) − f(parents), and others do
        not if f is a hash.
        """
        d, (holder, edge) = self.d, self.graphs.nonzero()
        reverse = csr_array(
            (self.graphs.data, (holder, edge % d * d + edge // d)), self.graphs.shape
        )
        joined = self.graphs + reverse
        code = np.random.default_rng(0).integers(2**63, size=d, dtype=np.uint64)
        parents = np.zeros((2, len(self.component)), np.uint64)
        for sums, (own, other) in zip(parents, permutations([self.truth, self.rival]), strict=True):
            duel, edge = self.graphs[own].multiply(joined[other]).nonzero()
            np.add.at(sums, duel * d + edge % d, code[edge // d])
        sites = np.flatnonzero(parents[0] != parents[1])
        scores = _hash(parents[:, sites] + code[sites % d]) - _hash(parents[:, sites])
        gap = np.zeros(self.component.max() + 1, np.uint64)
        np.add.at(gap, self.component[sites], scores[0] - scores[1])
        return (gap == 0) & (np.bincount(self.component[sites], minlength=len(gap)) > 0)


def _hash(words: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ words >> np.uint64(31))


def draw_duels(particles: Particles, random: np.random.Generator) -> Duels:
    """All pairs of a few particles, or else a systematic sample of the pairs."""
    arrays, size = particles._layout, particles._group_size
    count, d = arrays.index.shape[1:]
    weights = arrays.weights.reshape(-1, size).sum(axis=1)  # a group's first stands for it
    order = random.permutation(len(weights))
    truths, shares = _sample(weights, order, TRUTHS, random)
    rivals = [_sample(weights, random.permutation(order), RIVALS, random) for _ in truths]
    counts = [len(own) for own, _ in rivals]
    truth, (rival, rival_weight) = truths.repeat(counts), map(np.hstack, zip(*rivals, strict=True))
    truth, rival = truth * size, rival * size

    cause, effect = layout.edges(arrays.families, arrays.parents, arrays.index[-1])
    places = cause // d, cause % d * d + effect % d
    graphs = csr_array((np.ones(len(cause), bool), places), shape=(count, d * d))
    probability = np.bincount(places[1], arrays.weights[places[0]], d * d).reshape(d, d).clip(0, 1)

    duel, edge = (graphs[truth] + graphs[rival]).nonzero()
    union = duel * d + edge // d, duel * d + edge % d
    both = csr_array((np.ones(len(duel), bool), union), shape=(len(truth) * d,) * 2)
    component = connected_components(both, connection="strong")[1]
    return Duels(
        truth, rival, shares.repeat(counts), rival_weight, graphs, probability, union, component
    )


def _sample(
    weights: np.ndarray, order: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` particles, ascending, with the weights that they then carry."""
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    points = (np.arange(count) + random.random()) / count
    chosen, copies = np.unique(
        order[np.searchsorted(weights[order].cumsum()[:-1], points)], return_counts=True
    )
    return chosen, copies / count


def tests_of(
    particles: Particles, duels: Duels, differing: np.ndarray, wanted: np.ndarray
) -> tuple[Tests, csr_array, np.ndarray]:
    """The tests of the rivals' families at the sites `differing`, in the components `wanted`.

    Also returns a matrix (tests, contrasts) of which make up which, and the contrast of each of
    `wanted`. Rivals that offer one truth the same families share their tests and their contrast.
    """
    families = particles._layout.index[-1]
    sites = differing[np.isin(duels.component[differing], wanted)]
    duel, variable = np.divmod(sites, duels.d)
    truth, rival = duels.truth[duel], duels.rival[duel]
    name = (truth * (families.max() + 1) + families[rival, variable]) * duels.d + variable
    _, first, test = np.unique(name, return_index=True, return_inverse=True)

    components, member = np.unique(duels.component[sites], return_inverse=True)
    codes = np.random.default_rng(0).integers(2**63, size=len(first), dtype=np.uint64)
    digest = np.zeros(len(components), np.uint64)
    np.add.at(digest, member, codes[test])
    _, kept, contrast = np.unique(digest, return_index=True, return_inverse=True)
    own = kept[contrast[member]] == member
    members = csr_array(
        (np.ones(own.sum(), np.float32), (test[own], contrast[member[own]])),
        shape=(len(first), len(kept)),
    )
    tests = Tests(truth[first], variable[first], rival[first])
    return tests, members, contrast[np.searchsorted(components, wanted)]
