"""The information that one more experiment adds to those already planned."""

from collections.abc import Sequence

import numpy as np

from mfcd.design.space import Experiment
from mfcd.kernels import Designs, Particles, information
from mfcd.posterior.base import About, Posterior

PARTICLES = 64
# Likelihood terms per candidate (particles² × outcomes). Fewer particles get more outcomes each.
WORK = 64 * 64 * 16
FEWEST_OUTCOMES, MOST_OUTCOMES = 16, 512
ROUGH_SHARE = 8  # a rough estimate draws one in this many of the outcomes
SAME_NOISE = 0.9  # structural noise down to this share of the top level's counts as no less
# An estimate of a small information I from N outcomes has a standard error near sqrt(2 I / N). At
# N = 1,000, gains below this are within two standard errors of nothing.
NEGLIGIBLE = 0.01
# Estimates cannot exceed the entropy of the particles, and flatten well before they reach it.
SATURATED_SHARE = 0.8
# With this much weight on models that were drawn only once, the posterior holds many more than the
# particles show (Good, 1953). Below it, reaching their entropy means that the question is answered.
UNSEEN_SHARE = 0.3


class Gain:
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
    def of(posterior: Posterior, about: About, repeats: int, seed: int, backend: str) -> "Gain":
        """With as many particles and outcomes as a quick suggestion allows."""
        drawn = PARTICLES
        particles = posterior.planning_particles(drawn, about, seed, all_levels=True)
        if len(particles) <= PARTICLES // 4:  # equal graphs merged, so rarer ones can be afforded
            drawn *= 4
            particles = posterior.planning_particles(drawn, about, seed, all_levels=True)
        groups = np.reshape(particles.weights, (-1, particles._group_size)).sum(axis=1)
        once = groups < 1.5 * particles._group_size / max(drawn, len(particles))
        samples = WORK // len(particles) ** 2 // FEWEST_OUTCOMES * FEWEST_OUTCOMES
        return Gain(
            particles,
            samples=min(max(samples, FEWEST_OUTCOMES), MOST_OUTCOMES),
            seed=seed,
            repeats=repeats,
            backend=backend,
            undersampled=groups[once].sum() > UNSEEN_SHARE,
        )

    def __call__(self, variables: np.ndarray, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(C,) nats, for values in the user's units. Noise can make a gain slightly negative."""
        given = self._designs(*map(np.array, zip(*self.given, strict=True))) if self.given else None
        return (
            self._joint(self._designs(variables, values, levels), given, self._samples) - self.known
        )

    def bound(self, variables: np.ndarray, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(C,) nats that each experiment is unlikely to exceed, alone or after others: a rough
        estimate plus two standard errors, at a fraction of the work."""
        samples = max(self._samples // ROUGH_SHARE, 1)
        rough = self._joint(self._designs(variables, values, levels), None, samples).clip(0)
        outcomes = samples / np.square(self._particles.weights).sum()
        return rough + 2 * np.sqrt(2 * rough / outcomes) + 2 / outcomes

    def blurred_levels(self) -> np.ndarray:
        """(M,) bool: the levels at least as noisy as the top one, which tell no more than it."""
        layout = self._particles._layout
        noise_std = layout.families["noise_std"][layout.index].mean(axis=1)
        reads_worse = (layout.reading_std >= layout.reading_std[-1]).all(axis=1)
        return np.asarray(reads_worse & (noise_std >= SAME_NOISE * noise_std[-1]).all(axis=1))

    def condition(self, experiments: Sequence[Experiment]) -> None:
        """From now on, measure gains beyond exactly these experiments."""
        self.given, self.known = list(experiments[:-1]), 0.0
        if experiments:
            self.add(experiments[-1], float(self(*(np.array([x]) for x in experiments[-1]))[0]))

    def add(self, experiment: Experiment, gain: float) -> None:
        """Condition on one more experiment, whose gain has just been estimated."""
        self.given.append(experiment)
        self.known += gain

    def saturates(self, joint: float) -> bool:
        """Whether so much information reflects the number of particles, not the experiments."""
        return bool(self._undersampled and joint > SATURATED_SHARE * self.ceiling)

    def _joint(self, designs: Designs, given: Designs | None, samples: int) -> np.ndarray:
        return information(
            self._particles,
            designs,
            given=given,
            samples=samples,
            seed=self._seed,
            repeats=self._repeats,
            backend=self._backend,
        )

    def _designs(self, variables: np.ndarray, values: np.ndarray, levels: np.ndarray) -> Designs:
        model = self._particles._scaling.to_model(values, variables)
        return Designs(variables[:, None], model[:, None], levels)
