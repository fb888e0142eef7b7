"""Information as a sum over local features, which no number of experiments saturates.

A mixture's entropy is estimated from the distances between its components, here for each feature
with only the contrasts that dispute it. docs/planning.md has the formulas.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mfcd.design.contrasts import draw_duels
from mfcd.design.disputes import Disputes, Standing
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


class _State(NamedTuple):
    """What some experiments leave open."""

    sampled: Standing
    missed: np.ndarray  # (2 d,) distances


class LocalGain:
    """Distances add up over a batch, so one number for each contrast says what it has tested."""

    # The last base of `extending`, what it leaves, and what it shows that does not count yet.
    _extended: tuple[Experiment, _State, np.ndarray] | None

    def __init__(
        self, posterior: Posterior, question: Question, repeats: int, seed: int, backend: str
    ) -> None:
        particles = posterior.planning_particles(PARTICLES, question.about, seed, all_levels=True)
        self._particles = particles
        self.curved = bool(particles._layout.families["unit_count"].any())
        with stage("sample"):
            duels = draw_duels(particles, np.random.default_rng(seed))
            features = features_of(question, particles, duels)
            self._sampled = Disputes(particles, duels, features, repeats, seed, backend)
        self._missed = MissedEdges(posterior, question, particles._layout.reading_std, repeats)
        self._probability, self._pair = duels.probability, features.pair
        self.condition([])

    @property
    def remaining(self) -> float:
        missed = self._missed.uncertainty(self._state.missed, slice(None)).sum()
        return float(self._sampled.weight @ np.log(self._state.sampled.total) + missed)

    def __call__(self, variables: np.ndarray, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self._gains(self._state, designs_of(self._particles, variables, values, levels))

    def extending(self, base: Experiment, variables: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(C,) the nats that one more target would add to the experiment `base`."""
        if self._extended is None or self._extended[0] != base:
            self._extended = base, *self._after(self._state, [base])
        targets, settings, levels = (each.repeat(len(values), axis=0) for each in padded([base]))
        targets, settings = (
            np.column_stack([targets, variables]),
            np.column_stack([settings, values]),
        )
        designs = designs_of(self._particles, targets, settings, levels)
        _, state, withheld = self._extended
        return self._gains(state, designs, len(base.variables), withheld)

    def condition(self, experiments: Sequence[Experiment]) -> None:
        start = _State(self._sampled.start, np.zeros(len(self._missed.chance)))
        self._state = self._after(start, experiments)[0] if experiments else start
        self._extended = None

    def add(self, experiment: Experiment, gain: float) -> None:
        self._before, self._state = self._state, self._after(self._state, [experiment])[0]
        self._extended = None

    def last_settled(self) -> Edges | None:
        """The edges that the experiment last added says most about, if edges are the question."""
        if self._pair is None:
            return None
        fall = np.log(self._before.sampled.total / self._state.sampled.total)
        return most_tested(self._pair, self._sampled.weight * fall, self._probability)

    def _after(self, state: _State, experiments: Sequence[Experiment]) -> tuple[_State, np.ndarray]:
        designs = designs_of(self._particles, *padded(experiments))
        sampled, withheld = self._sampled.after(state.sampled, designs)
        return _State(sampled, self._missed.after(state.missed, designs)), withheld

    def _gains(
        self, state: _State, designs: Designs, shared: int = 0, withheld: np.ndarray | None = None
    ) -> np.ndarray:
        sampled = self._sampled.gains(state.sampled, designs, shared, withheld)
        return np.asarray(sampled + self._missed.gains(state.missed, designs, shared))
