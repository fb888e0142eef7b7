"""Information as a sum over local features, which no number of experiments saturates.

It is the pairwise-distance estimate of a mixture's entropy (Kolchinsky and Tracey, 2017), applied
to each feature with only the contrasts that dispute it. docs/planning.md has the formulas.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import block_diag, csr_array, eye_array, hstack

from mfcd.design.contrasts import draw_duels, tests_of
from mfcd.design.edges import most_tested
from mfcd.design.features import features_of
from mfcd.design.gain import designs_of, padded
from mfcd.design.missed import MissedEdges
from mfcd.design.question import Question
from mfcd.design.space import Edges, Experiment
from mfcd.kernels.residuals import ResidualTests
from mfcd.posterior.base import Posterior
from mfcd.profiling import stage

PARTICLES = 512
CHUNK = 128  # candidates whose distances are held at once


def survival(distance: np.ndarray) -> np.ndarray:
    """What is left of a false alternative's odds, at this Bhattacharyya distance from the truth.

    With it, two equally likely normal distributions get their information to within 0.005 nats.
    """
    return np.asarray(np.exp(-distance) / np.sqrt(1 + 2 * distance))


class LocalGain:
    """Distances add up over a batch, so one number for each contrast says what it has tested."""

    def __init__(
        self, posterior: Posterior, question: Question, repeats: int, seed: int, backend: str
    ) -> None:
        particles = posterior.planning_particles(PARTICLES, question.about, seed, all_levels=True)
        self._particles, self._repeats = particles, repeats
        with stage("sample"):
            duels = draw_duels(particles, np.random.default_rng(seed))
            features = features_of(question, particles, duels)
            tests, self._members, contrast = tests_of(
                particles, duels, features.differing, features.component
            )
        self._tests = ResidualTests(particles._layout, tests, duels.probability, seed, backend)
        self._missed = MissedEdges(posterior, question, particles._layout.reading_std, repeats)
        self._probability, self._pair = duels.probability, features.pair

        # A missed edge is a feature twice: where the truth lacks it, and where it has it.
        shape = self._members.shape[1], len(features.weight)
        sampled = csr_array((features.odds, (contrast, features.feature)), shape=shape)
        chance, each = self._missed.chance, eye_array(len(self._missed.chance), format="csr")
        missed = hstack([each * (chance / (1 - chance)), each * ((1 - chance) / chance)])
        self._odds = csr_array(block_diag([sampled, missed]))  # (contrasts, features)
        self._weight = np.concatenate([features.weight, 1 - chance, chance])
        self.condition([])

    @property
    def remaining(self) -> float:
        return float(self._weight @ np.log(self._total))

    def __call__(self, variables: np.ndarray, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        parts = (slice(first, first + CHUNK) for first in range(0, len(levels), CHUNK))
        gains = [self._gains(self._distances(variables[c], values[c], levels[c])) for c in parts]
        return np.concatenate([each @ self._weight for each in gains])

    def condition(self, experiments: Sequence[Experiment]) -> None:
        self._distance = np.zeros(self._odds.shape[0])
        self._update(experiments)

    def add(self, experiment: Experiment, gain: float) -> None:
        self._update([experiment])

    def settled_by(self, experiment: Experiment) -> Edges | None:
        """The edges that the experiment would add most about; None if edges are not the question."""
        if self._pair is None:
            return None
        gains = self._gains(self._distances(*padded([experiment]))).toarray()[0] * self._weight
        p = self._probability
        nats = np.bincount(self._pair, gains[: len(self._pair)], p.size).reshape(p.shape)
        return most_tested(nats + nats.T, p)

    def _update(self, experiments: Sequence[Experiment]) -> None:
        for first in range(0, len(experiments), CHUNK):
            self._distance += self._distances(*padded(experiments[first : first + CHUNK])).sum(0)
        self._survival = survival(self._distance)
        self._total = 1 + self._survival @ self._odds

    def _distances(
        self, variables: np.ndarray, values: np.ndarray, levels: np.ndarray
    ) -> csr_array:
        """(C, contrasts)"""
        designs = designs_of(self._particles, variables, values, levels)
        sampled = self._tests.distances(designs, self._repeats) @ self._members
        return hstack([sampled, self._missed.distances(designs)], format="csr")

    def _gains(self, distances: csr_array) -> csr_array:
        """(C, features) the fall of each log(1 + odds)."""
        refuted, contrast = distances, distances.indices
        refuted.data = self._survival[contrast] - survival(self._distance[contrast] + refuted.data)
        gains = refuted @ self._odds
        total = self._total[gains.indices]
        gains.data = np.log(total / np.maximum(total - gains.data, 1))
        return gains
