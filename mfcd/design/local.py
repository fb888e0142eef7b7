"""Information as a sum over local features, which no number of experiments saturates.

A mixture's entropy is estimated from the distances between its components, here for each feature
with only the contrasts that dispute it. docs/planning.md has the formulas.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array, diags, hstack

from mfcd.design.contrasts import draw_duels
from mfcd.design.distances import Distances
from mfcd.design.edges import most_tested
from mfcd.design.features import features_of
from mfcd.design.gain import designs_of, padded
from mfcd.design.missed import MissedEdges
from mfcd.design.question import Question
from mfcd.design.space import Edges, Experiment
from mfcd.kernels import Designs
from mfcd.posterior.base import Posterior
from mfcd.profiling import stage

PARTICLES = 512
CHUNK = 128  # candidates whose distances are held at once


def survival(distance: np.ndarray) -> np.ndarray:
    """What is left of a false alternative's odds, at this Bhattacharyya distance from the truth.

    With it, two equally likely normal distributions get their information to within 0.005 nats.
    """
    return np.asarray(np.exp(-distance) / np.sqrt(1 + 2 * distance))


class _State(NamedTuple):
    """What some experiments leave open."""

    distance: np.ndarray  # (contrasts,)
    survival: np.ndarray  # (contrasts,)
    total: np.ndarray  # (features,) 1 + the odds against the truth


class LocalGain:
    """Distances add up over a batch, so one number for each contrast says what it has tested."""

    _extended: tuple[Experiment, _State] | None  # the last base of `extending`, and what it leaves

    def __init__(
        self, posterior: Posterior, question: Question, repeats: int, seed: int, backend: str
    ) -> None:
        particles = posterior.planning_particles(PARTICLES, question.about, seed, all_levels=True)
        self._particles = particles
        self.curved = bool(particles._layout.families["unit_count"].any())
        with stage("sample"):
            duels = draw_duels(particles, np.random.default_rng(seed))
            features = features_of(question, particles, duels)
            self._sampled = Distances(particles, duels, features, repeats, seed, backend)
        self._missed = MissedEdges(posterior, question, particles._layout.reading_std, repeats)
        self._probability, self._pair = duels.probability, features.pair

        # A missed edge is a feature twice: where the truth lacks it, and where it has it.
        shape = self._sampled.count, len(features.weight)
        sampled = csr_array(
            (features.odds, (self._sampled.contrast, features.feature)), shape=shape
        )
        chance = self._missed.chance
        missed = hstack([diags(chance / (1 - chance)), diags((1 - chance) / chance)])
        self._odds = csr_array(block_diag([sampled, missed]))  # (contrasts, features)
        self._disputes = self._odds.T
        self._weight = np.concatenate([features.weight, 1 - chance, chance])
        self.condition([])

    @property
    def remaining(self) -> float:
        return float(self._weight @ np.log(self._state.total))

    def __call__(self, variables: np.ndarray, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self._gains(self._state, designs_of(self._particles, variables, values, levels), 0)

    def extending(self, base: Experiment, variables: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(C,) the nats that one more target would add to the experiment `base`."""
        if self._extended is None or self._extended[0] != base:
            self._extended = base, self._after(self._state, [base])
        targets, settings, levels = (each.repeat(len(values), axis=0) for each in padded([base]))
        targets, settings = (
            np.column_stack([targets, variables]),
            np.column_stack([settings, values]),
        )
        designs = designs_of(self._particles, targets, settings, levels)
        return self._gains(self._extended[1], designs, len(base.variables))

    def condition(self, experiments: Sequence[Experiment]) -> None:
        self._state = self._after(self._state_at(np.zeros(self._odds.shape[0])), experiments)
        self._extended = None

    def add(self, experiment: Experiment, gain: float) -> None:
        self._before, self._state = self._state, self._after(self._state, [experiment])
        self._extended = None

    def last_settled(self) -> Edges | None:
        """The edges that the experiment last added says most about, if edges are the question."""
        if self._pair is None:
            return None
        gains, p = self._weight * np.log(self._before.total / self._state.total), self._probability
        return most_tested(self._pair, gains[: len(self._pair)], p)

    def _state_at(self, distance: np.ndarray) -> _State:
        left = survival(distance)
        return _State(distance, left, 1 + self._disputes @ left)

    def _after(self, state: _State, experiments: Sequence[Experiment]) -> _State:
        distance = state.distance
        for first in range(0, len(experiments), CHUNK):
            designs = designs_of(self._particles, *padded(experiments[first : first + CHUNK]))
            distance = distance + self._distances(designs, 0).sum(axis=0)
        return self._state_at(distance) if experiments else state

    def _distances(self, designs: Designs, shared: int) -> csr_array:
        """(C, contrasts) what the targets after the first `shared` add."""
        parts = [self._sampled(designs, shared), self._missed.distances(designs, shared)]
        return hstack(parts, format="csr")

    def _gains(self, state: _State, designs: Designs, shared: int) -> np.ndarray:
        """(C,) the fall of Σ weight · log(total) from `state`."""
        gains = np.empty(len(designs))
        for part in (slice(first, first + CHUNK) for first in range(0, len(designs), CHUNK)):
            some = Designs(designs.targets[part], designs.values[part], designs.level[part])
            refuted = self._distances(some, shared)
            after = (state.distance[refuted.indices] + refuted.data).clip(0)
            refuted.data = state.survival[refuted.indices] - survival(after)
            fall = refuted @ self._odds
            total = state.total[fall.indices]
            fall.data = np.log(total / np.maximum(total - fall.data, 1))
            gains[part] = fall @ self._weight
        return gains
