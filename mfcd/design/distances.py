"""How far an experiment puts each contrast from its truth."""

import numpy as np
from scipy.sparse import csr_array, hstack

from mfcd.design.contrasts import Duels, tests_of
from mfcd.design.features import Features
from mfcd.kernels import Designs, Particles
from mfcd.kernels.residuals import ResidualTests


class Distances:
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
        self._tests = ResidualTests(particles._layout, tests, duels.probability, seed, backend)
        self._repeats, self.count = repeats, members.shape[1]
        turned = np.zeros(self.count, bool)
        if features.pair is not None:
            turned[contrast] = duels.only_turned()[features.component]
        # The contrasts that only turn edges come last.
        self.contrast = np.argsort(np.argsort(turned, kind="stable"))[contrast]  # of each entry
        self._plain, self._turned = (members[:, np.flatnonzero(own)] for own in (~turned, turned))
        test, column = self._turned.nonzero()
        self._holds = _marks(tests.variable[test], column, (duels.d, self._turned.shape[1]))

    def __call__(self, designs: Designs, shared: int) -> csr_array:
        """(C, contrasts) what the targets after the first `shared`, which all have, add."""
        tests = self._tests.distances(designs, self._repeats, shared)
        counted = self._counted(designs.targets)
        turned = (tests @ self._turned).multiply(counted)
        if shared:  # what the shared targets show begins to count where a new one is concerned
            base = Designs(
                designs.targets[:1, :shared], designs.values[:1, :shared], designs.level[:1]
            )
            shown = (self._tests.distances(base, self._repeats) @ self._turned).toarray()
            turned += counted.multiply(shown * ~self._counted(base.targets).toarray())
        return hstack([tests @ self._plain, csr_array(turned)], format="csr")

    def _counted(self, targets: np.ndarray) -> csr_array:
        """(C, contrasts that only turn edges) bool: where a design sets one of their variables."""
        design, place = np.nonzero(targets >= 0)
        sets = _marks(design, targets[design, place], (len(targets), self._holds.shape[0]))
        return sets @ self._holds


def _marks(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)
