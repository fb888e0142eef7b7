"""The differences between posterior draws, cut into parts that can be judged one by one.

A *duel* sets a particle that is taken for the truth against a rival. Their families can be mixed
freely, without making a cycle, as long as each strongly connected component of the union of their
graphs stays whole. The families of one component in which the two differ are a *contrast*: a local
alternative to the truth, such as one more parent, or a path of reversed edges.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mfcd import _native
from mfcd.core.threads import thread_count
from mfcd.kernels import Particles
from mfcd.kernels.residuals import Tests

TRUTHS, RIVALS = 48, 24  # the second for each of the first
FORWARD, BACKWARD, ABSENT = range(3)  # the states of a pair i < j: i → j, j → i, and neither


@dataclass(frozen=True, eq=False)
class Duels:
    """N duels among particles of d variables. A *site* is duel × d + variable."""

    truth: np.ndarray  # (N,) particles, ascending
    rival: np.ndarray  # (N,)
    truth_weight: np.ndarray  # (N,) they add up to 1 over the distinct truths
    rival_weight: np.ndarray  # (N,) and these over each truth's rivals
    probability: np.ndarray  # (d, d) of each edge
    # Records (duel, i, j, truth, rival): the pairs i < j whose two states differ, by duel.
    differences: np.ndarray
    component: np.ndarray  # (N × d,) each site's, named by one of its sites
    # (N × d,) bool: the components that reverse edges, yet leave the two graphs Markov equivalent
    # on the pairs that both join.
    only_turned: np.ndarray

    @property
    def d(self) -> int:
        return len(self.probability)


def draw_duels(particles: Particles, random: np.random.Generator) -> Duels:
    """All pairs of a few particles, or else a systematic sample of the pairs."""
    arrays, size = particles._layout, particles._group_size
    d = arrays.index.shape[2]
    weights = arrays.weights.reshape(-1, size).sum(axis=1)  # a group's first stands for it
    order = random.permutation(len(weights))
    truths, shares = _sample(weights, order, TRUTHS, random)
    rivals = [_sample(weights, random.permutation(order), RIVALS, random) for _ in truths]
    counts = [len(own) for own, _ in rivals]
    truth, (rival, rival_weight) = truths.repeat(counts), map(np.hstack, zip(*rivals, strict=True))
    truth, rival = truth * size, rival * size

    probability = np.zeros((d, d))
    _native.cpu.add_edge_weights(arrays, probability)
    differences, component, turned = _native.cpu.compare(arrays, truth, rival, thread_count())
    weight, probability = shares.repeat(counts), probability.clip(0, 1, out=probability)
    return Duels(
        truth, rival, weight, rival_weight, probability, differences, component, turned.view(bool)
    )


def numbered(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct name first stands, in the order of the names, and each one's number.

    `np.unique` gives the same with a stable sort, which takes three times as long.
    """
    distinct, number = np.unique(names, return_inverse=True)
    first = np.full(len(distinct), len(names))
    np.minimum.at(first, number, np.arange(len(names)))
    return first, number


def _sample(
    weights: np.ndarray, order: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` particles, ascending, with the weights that they then carry."""
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    points = (np.arange(count) + random.random()) / count
    drawn = np.bincount(order[np.searchsorted(weights[order].cumsum()[:-1], points)])
    chosen = np.flatnonzero(drawn)
    return chosen, drawn[chosen] / count


def tests_of(
    particles: Particles, duels: Duels, differing: np.ndarray, wanted: np.ndarray
) -> tuple[Tests, csr_array, np.ndarray]:
    """The tests of the rivals' families at the sites `differing`, in the components `wanted`.

    Also returns a matrix (tests, contrasts) of which make up which, and the contrast of each of
    `wanted`. Rivals that offer one truth the same families share their tests and their contrast.
    """
    families = particles._layout.index[-1]
    is_wanted = np.zeros(len(duels.component), bool)
    is_wanted[wanted] = True
    sites = differing[is_wanted[duels.component[differing]]]
    duel, variable = np.divmod(sites, duels.d)
    truth, rival = duels.truth[duel], duels.rival[duel]
    name = (truth * (families.max() + 1) + families[rival, variable]) * duels.d + variable
    first, test = numbered(name)

    number = is_wanted.cumsum() - 1  # every wanted component has a differing site
    member = number[duels.component[sites]]
    codes = np.random.default_rng(0).integers(2**63, size=len(first), dtype=np.uint64)
    digest = np.zeros(number[-1] + 1, np.uint64)
    np.add.at(digest, member, codes[test])
    kept, contrast = numbered(digest)
    own = kept[contrast[member]] == member
    members = csr_array(
        (np.ones(own.sum(), bool), (test[own], contrast[member[own]])),
        shape=(len(first), len(kept)),
    )
    return Tests(truth[first], variable[first], rival[first]), members, contrast[number[wanted]]
