"""What the results say of every set's effect. A set is refitted only if it has a new result."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mfcd.cbo import noise
from mfcd.cbo.candidates import Candidates
from mfcd.cbo.novelty import Novelty
from mfcd.cbo.prior import Prior
from mfcd.cbo.problem import Names, Problem, Setting
from mfcd.cbo.surrogate import Surrogate

Readings = Mapping[Names, np.ndarray]  # per set, rows of its variables' values and then the target
Moments = tuple[np.ndarray, np.ndarray]  # as `Surrogate.predict` gives them
_NEAR_BEST = (
    0.05  # the spread of the candidates around a set's best result, as a share of the range
)


@dataclass(frozen=True)
class Estimate:
    """The posterior of the target's mean under an intervention."""

    intervention: Setting
    mean: float
    std: float


@dataclass
class _Fit:
    """One set's surrogate, and its predictions at its tried and candidate points by noise level."""

    key: tuple
    surrogate: Surrogate
    tried: np.ndarray
    is_allowed: np.ndarray  # which of those may be recommended
    candidates: np.ndarray
    predictions: dict[tuple[int, bool], Moments] = field(default_factory=dict)


class Fits:
    """A surrogate for each of `sets`, and for any other that has results. Predictions are of the
    target centred, scaled and to be minimised; estimates are of the target as it is modelled."""

    def __init__(
        self,
        problem: Problem,
        sets: Collection[Names],
        prior: Callable[[Names], Prior | None],
        observations: pd.DataFrame,
        noise_std: float | None,
        least_noise: Mapping[Names, float],
        seed: int,
    ) -> None:
        self._problem, self._sets, self._prior = problem, sets, prior
        self._observed = self._modelled(observations[problem.target].dropna().to_numpy())
        self._noise_std, self._least_noise, self._seed = noise_std, least_noise, seed
        self._novelty = Novelty(problem, observations)
        self._by_set: dict[Names, Candidates] = {}
        self._fits: dict[Names, _Fit] = {}

    def update(self, readings: Readings) -> None:
        self._readings = {
            names: np.column_stack([rows[:, :-1], self._modelled(rows[:, -1])])
            for names, rows in readings.items()
        }
        self._center, self._scale = self._units()
        self._fits = {
            names: self._fit(names) for names in dict.fromkeys([*self._sets, *readings]) if names
        }
        evidence = {names: fit.surrogate.noise_evidence for names, fit in self._fits.items()}
        self._levels = {
            names: max(level, noise.nearest_level(self._least_noise.get(names, 0) / self._scale))
            if self._noise_std is None
            else noise.nearest_level(self._noise_std / self._scale)
            for names, level in noise.likely_levels(
                {(): np.zeros(len(noise.LEVELS))} | evidence
            ).items()
        }

    def best(self, barred: Collection[Names]) -> Estimate | None:
        """Of all that has been tried, and doing nothing, what has the best posterior mean."""
        found = [each for each in [self.untouched()] if each and () not in barred]
        for names, fit in self._fits.items():
            # What was run outside the ranges or constraints informs the fit, but is never the best.
            if fit.is_allowed.any() and names not in barred:
                mean, std = self.predictions(names, of_tried=True)
                index = np.where(fit.is_allowed, mean.mean(0), np.inf).argmin()
                found.append(self.estimate(names, fit.tried[index], mean[:, index], std[:, index]))
        return min(found, key=lambda each: self._problem.sign * each.mean, default=None)

    def tried(self) -> dict[Names, np.ndarray]:
        return {names: fit.tried for names, fit in self._fits.items()}

    def offered(self, names: Names) -> np.ndarray:
        """The candidates at which `predictions` are made."""
        return self._fits[names].candidates

    def noise_std(self, names: Names) -> float:
        return float(noise.LEVELS[self._levels[names]])

    def predictions(self, names: Names, of_tried: bool = False) -> Moments:
        """At a set's candidates, or at the settings that have been tried."""
        fit, key = self._fits[names], (self._levels[names], of_tried)
        if key not in fit.predictions:
            fit.predictions[key] = self.predict(names, fit.tried if of_tried else fit.candidates)
        return fit.predictions[key]

    def predict(self, names: Names, values: np.ndarray) -> Moments:
        return self._fits[names].surrogate.predict(self._inputs(names, values), self._levels[names])

    def untouched(self) -> Estimate | None:
        """The target's mean with nothing set, from observations and control experiments."""
        controls = self._readings.get((), np.empty((0, 1)))[:, 0]
        means, precisions = [], []
        if len(controls):
            means.append(controls.mean())
            precisions.append(len(controls) / (noise.LEVELS[self._levels[()]] * self._scale) ** 2)
        if len(self._observed) > 1:
            means.append(self._observed.mean())
            variance = max(self._observed.var(ddof=1), (noise.LEVELS[0] * self._scale) ** 2)
            precisions.append(len(self._observed) / variance)
        if not means:
            return None
        return Estimate({}, float(np.average(means, weights=precisions)), sum(precisions) ** -0.5)

    def estimate(
        self, names: Names, values: np.ndarray, mean: np.ndarray, std: np.ndarray
    ) -> Estimate:
        return Estimate(
            dict(zip(names, values.tolist(), strict=True)),
            float(self._center + self._problem.sign * self._scale * mean.mean()),
            float(self._scale * np.sqrt(np.square(std).mean() + mean.var())),
        )

    def standard(self, value: np.ndarray | float) -> np.ndarray:
        return self._problem.sign * (np.asarray(value) - self._center) / self._scale

    def candidates(self, names: Names) -> Candidates:
        if names not in self._by_set:
            self._by_set[names] = Candidates(self._problem, names)
        return self._by_set[names]

    def _modelled(self, target: np.ndarray) -> np.ndarray:
        return self._problem.to_model((self._problem.target,), target)

    def _units(self) -> tuple[float, float]:
        """The target's centre, and how far it typically is from a prior's mean. The latter moves in
        factors of 2, so that most results leave the other sets' fits as they are."""
        results = np.concatenate([[], *(rows[:, -1] for rows in self._readings.values())])
        known = self._observed
        if len(np.unique(known)) < 2:  # as when only cheaper fidelities have been observed
            priors = [prior for names in self._sets if names and (prior := self._prior(names))]
            known = np.concatenate([p.moments[:, 0] for p in priors] or [_first_two(results)])
        center, base = (known.mean(), known.std() or 1.0) if len(known) else (0.0, 1.0)
        surprises = [np.ones(2)]
        for names, rows in self._readings.items():
            prior = self._prior(names) if names else None
            if prior is None:
                surprises.append((rows[:, -1] - center) / base)
            else:
                mean, sigma = prior(self._problem.to_model(names, rows[:, :-1]))
                surprises.append((rows[:, -1] - mean) / np.sqrt(base**2 + (sigma**2).sum(1)))
        spread = np.sqrt(np.square(np.concatenate(surprises)).mean())
        return center, base * 2.0 ** max(round(np.log2(spread)), -1)

    def _inputs(self, names: Names, values: np.ndarray) -> np.ndarray:
        """The rows that `CausalKernel` takes."""
        unit, prior = self._problem.to_unit(names, values), self._prior(names)
        if prior is None or not len(unit):
            return np.column_stack([unit, np.zeros((len(unit), 2))])
        modelled = self._problem.to_model(names, values)
        mean, sigma = prior(modelled)
        mean = self.standard(mean)
        # Where nothing was observed, all the harm that the prior predicts may be its own error.
        novelty = np.maximum(self._novelty(names, values), prior.novelty(modelled))
        error = novelty * np.hypot(1, np.maximum(mean, 0))
        return np.column_stack([unit, error, sigma / self._scale, mean])

    def _fit(self, names: Names) -> _Fit:
        rows = self._readings.get(names, np.empty((0, len(names) + 1)))
        key = (rows.tobytes(), self._center, self._scale)
        if names in self._fits and self._fits[names].key == key:
            return self._fits[names]
        values, y = rows[:, :-1], self.standard(rows[:, -1])
        unordered = [i for i, name in enumerate(names) if self._problem.levers[name].is_categorical]
        surrogate = Surrogate(self._inputs(names, values), y, len(names), unordered)
        tried = values[surrogate.representatives]
        candidates = self.candidates(names)
        fresh = [candidates.spread(self._seed + len(rows))]
        if len(rows):
            random = np.random.default_rng([self._seed, len(rows)])
            fresh.append(candidates.around(values[y.argmin()], _NEAR_BEST, random))
        if self._prior(names) is not None:
            for middle in candidates.from_unit(np.full((1, len(names)), 0.5)):
                fresh.append(candidates.climb(middle, lambda x: -self._inputs(names, x)[:, -1]))
        fresh.append(candidates.cheapest())  # for when the budget is nearly spent
        again = candidates.region.moved_inside(tried)
        is_allowed = candidates.can_be_recommended(tried)
        return _Fit(key, surrogate, tried, is_allowed, np.vstack([again, *fresh]))


def _first_two(values: np.ndarray) -> np.ndarray:
    return values[np.sort(np.unique(values, return_index=True)[1])[:2]]
