"""Information about whole particles, by nested Monte Carlo. P particles cap it at log P nats."""

from collections.abc import Sequence

import numpy as np

from mfcd.design.gain import designs_of, padded
from mfcd.design.space import Experiment
from mfcd.kernels import Particles, information
from mfcd.posterior.base import About, Posterior

PARTICLES = 64
# Likelihood terms per candidate (particles² × outcomes). Fewer particles get more outcomes each.
WORK = 64 * 64 * 16
FEWEST_OUTCOMES, MOST_OUTCOMES = 16, 512
# Estimates cannot exceed the entropy of the particles, and flatten well before they reach it.
SATURATED_SHARE = 0.8
# With this much weight on models that were drawn only once, the posterior holds many more than the
# particles show (Good, 1953). Below it, reaching their entropy means that the question is answered.
UNSEEN_SHARE = 0.3


class JointGain:
    """Estimates from one set of particles, with the same random numbers for every candidate."""

    def __init__(
        self,
        particles: Particles,
        *,
        samples: int,
        seed: int,
        repeats: int = 1,
        backend: str = "auto",
        undersampled: bool = True,
    ) -> None:
        self._particles = particles
        self._samples, self._seed, self._repeats, self._backend = samples, seed, repeats, backend
        self._undersampled = undersampled
        self.ceiling = particles._ceiling()
        self.given: list[Experiment] = []
        self.known = 0.0  # the joint information of `given`

    @staticmethod
    def of(
        posterior: Posterior, about: About, repeats: int, seed: int, backend: str
    ) -> "JointGain":
        """With as many particles and outcomes as a quick suggestion allows."""
        drawn = PARTICLES
        particles = posterior.planning_particles(drawn, about, seed, all_levels=True)
        if len(particles) <= PARTICLES // 4:  # equal graphs merged, so rarer ones can be afforded
            drawn *= 4
            particles = posterior.planning_particles(drawn, about, seed, all_levels=True)
        groups = np.reshape(particles.weights, (-1, particles._group_size)).sum(axis=1)
        once = groups < 1.5 * particles._group_size / max(drawn, len(particles))
        samples = WORK // len(particles) ** 2 // FEWEST_OUTCOMES * FEWEST_OUTCOMES
        return JointGain(
            particles,
            samples=min(max(samples, FEWEST_OUTCOMES), MOST_OUTCOMES),
            seed=seed,
            repeats=repeats,
            backend=backend,
            undersampled=groups[once].sum() > UNSEEN_SHARE,
        )

    @property
    def remaining(self) -> float:
        return self.ceiling - self.known

    def __call__(self, variables: np.ndarray, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Noise can make a gain slightly negative."""
        joint = information(
            self._particles,
            designs_of(self._particles, variables, values, levels),
            given=designs_of(self._particles, *padded(self.given)) if self.given else None,
            samples=self._samples,
            seed=self._seed,
            repeats=self._repeats,
            backend=self._backend,
        )
        return joint - self.known

    def condition(self, experiments: Sequence[Experiment]) -> None:
        self.given, self.known = list(experiments[:-1]), 0.0
        if experiments:
            self.add(experiments[-1], float(self(*padded(experiments[-1:]))[0]))

    def add(self, experiment: Experiment, gain: float) -> None:
        self.given.append(experiment)
        self.known += gain

    def saturates(self, joint: float) -> bool:
        """Whether so much information reflects the number of particles, not the experiments."""
        return bool(self._undersampled and joint > SATURATED_SHARE * self.ceiling)
