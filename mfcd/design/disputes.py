"""How far experiments put each contrast from its truth, and what that tells about the features.

The loops are in csrc/cpu/disputes.cpp.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mfcd import _native
from mfcd.design.contrasts import Duels, tests_of
from mfcd.design.features import Features
from mfcd.kernels import Designs, Particles
from mfcd.kernels.layout import checked_designs
from mfcd.kernels.residuals import ResidualTests

CHUNK = 256  # candidates whose distances are held at once
MOST_KEPT = 1 << 24  # distances of 8 bytes, kept for the later picks of a batch


def survival(distance: np.ndarray) -> np.ndarray:
    """What is left of a false alternative's odds, at this Bhattacharyya distance from the truth.

    With it, two equally likely normal distributions get their information to within 0.005 nats.
    """
    return np.asarray(np.exp(-distance) / np.sqrt(1 + 2 * distance))


class Standing(NamedTuple):
    """What some experiments leave open."""

    distance: np.ndarray  # (contrasts,)
    survival: np.ndarray  # (contrasts,)
    total: np.ndarray  # (features,) 1 + the odds against the truth


class Disputes:
    """A contrast's distance is the sum of those of its families.

    Shapes of mechanisms can tell Markov-equivalent graphs apart, but the posterior keeps doubting
    them until one of the variables concerned is set. So a contrast that only turns edges round
    counts only the experiments that set one of its variables.
    """

    def __init__(
        self,
        particles: Particles,
        duels: Duels,
        features: Features,
        repeats: int,
        seed: int,
        backend: str,
    ) -> None:
        tests, members, contrast = tests_of(
            particles, duels, features.differing, features.component
        )
        self._layout, self._repeats, self.weight = particles._layout, repeats, features.weight
        self._tests = ResidualTests(self._layout, tests, duels.probability, seed, backend)
        count = members.shape[1]
        turned = np.zeros(count, bool)
        if features.pair is not None:
            turned[contrast] = duels.only_turned[features.component]
        test, column = members.nonzero()
        held = tests.variable[test[turned[column]]], column[turned[column]]
        holds = csr_array((np.ones(len(held[0]), bool), held), (duels.d, count))
        odds = csr_array((features.odds, (contrast, features.feature)), (count, len(self.weight)))
        self._native = _native.cpu.Disputes(turned, members, holds, odds, self.weight)
        self._odds_by_feature, self._test_count = odds.T, len(tests.variable)
        self._kept: dict[tuple[int, float, int], tuple[np.ndarray, np.ndarray]] = {}
        self._room = MOST_KEPT
        self.start = self._standing(np.zeros(count))

    def after(self, standing: Standing, designs: Designs) -> tuple[Standing, np.ndarray]:
        """What is left after all these experiments, and (contrasts,) the distances that they show
        but that do not count."""
        distance, withheld = standing.distance.copy(), np.zeros(len(standing.distance))
        for some, tests in self._distances(designs, 0):
            self._native.add(some, tests, distance, withheld)
        return self._standing(distance), withheld

    def gains(
        self, standing: Standing, designs: Designs, shared: int, withheld: np.ndarray | None
    ) -> np.ndarray:
        """(C,) the fall of Σ weight · log(total) that the targets after the first `shared` bring.

        What the shared ones have `withheld` begins to count where a new target is concerned.
        """
        parts = self._distances(designs, shared)
        return np.hstack([[], *(self._native.gains(*part, standing, withheld) for part in parts)])

    def _standing(self, distance: np.ndarray) -> Standing:
        left = survival(distance)
        return Standing(distance, left, 1 + self._odds_by_feature @ left)

    def _distances(self, designs: Designs, shared: int) -> Iterator[tuple[Designs, csr_array]]:
        designs = checked_designs(designs, self._layout)
        for first in range(0, len(designs), CHUNK):
            some = designs[first : first + CHUNK]
            if shared or some.targets.shape[1] > 1:
                yield some, self._tests.distances(some, self._repeats, shared)
            else:
                yield some, self._single_distances(some)

    def _single_distances(self, designs: Designs) -> csr_array:
        """Distances do not depend on the rest of a batch, so each design's are found once."""
        columns = designs.targets[:, 0], designs.values[:, 0], designs.level
        keys = list(zip(*(each.tolist() for each in columns), strict=True))
        new = np.array([at for at, key in enumerate(keys) if key not in self._kept], int)
        rows = {}
        if len(new):
            found = self._tests.distances(designs[new], self._repeats)
            for at, start, end in zip(new, found.indptr[:-1], found.indptr[1:], strict=True):
                rows[keys[at]] = found.data[start:end], found.indices[start:end]
            if found.nnz <= self._room:
                self._kept, self._room = self._kept | rows, self._room - found.nnz
            if len(new) == len(designs):
                return found
        data, tests = zip(*(rows.get(key) or self._kept[key] for key in keys), strict=True)
        first = np.cumsum([0, *map(len, data)], dtype=tests[0].dtype)
        return csr_array((np.hstack(data), np.hstack(tests), first), (len(keys), self._test_count))
