"""Choose the next intervention, by expected improvement per cost over all exploration sets.

Every answer is a function of the evidence alone. Caches only spare the sets that got no new result.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from mfcd.cbo import noise
from mfcd.cbo.acquisition import log_clearance, log_improvement
from mfcd.cbo.candidates import Candidates
from mfcd.cbo.novelty import Novelty
from mfcd.cbo.prior import Prior
from mfcd.cbo.problem import Names, Problem, Setting
from mfcd.cbo.region import Region
from mfcd.cbo.success import Success
from mfcd.cbo.surrogate import Surrogate

Readings = Mapping[Names, np.ndarray]  # per set, rows of its variables' values and then the target
_Moments = tuple[np.ndarray, np.ndarray]  # as `Surrogate.predict` gives them
# The power of the probability of success. At 1 the search gambles on long shots, as it does not
# count what a success teaches about the target, while a failure teaches nothing.
_CAUTION = 2
_ZOOMS = (0.05, 0.01)  # the spread of each round of local search, as a share of the range


@dataclass(frozen=True)
class Estimate:
    """The posterior of the target's mean under an intervention."""

    intervention: Setting
    mean: float
    std: float


@dataclass(frozen=True, order=True)
class _Pick:
    score: float
    names: Names = field(compare=False)
    values: np.ndarray = field(compare=False)
    mean: np.ndarray = field(compare=False)
    std: np.ndarray = field(compare=False)


@dataclass
class _Fit:
    """One set's surrogate, and its predictions at its tried and candidate points by noise level."""

    key: tuple
    surrogate: Surrogate
    tried: np.ndarray
    is_allowed: np.ndarray  # which of those may be recommended
    candidates: np.ndarray
    predictions: dict[tuple[int, bool], _Moments] = field(default_factory=dict)


class Search:
    """`sets` gives the probability that each exploration set is possibly optimal. `observations`
    has the target and the levers. Inside, the target is centred, scaled and minimised."""

    def __init__(
        self,
        problem: Problem,
        sets: Mapping[Names, float],
        prior: Callable[[Names], Prior | None],
        observations: pd.DataFrame,
        noise_std: float | None,
        least_noise: Mapping[Names, float],
        seed: int,
    ) -> None:
        self._problem, self._sets, self._prior = problem, sets, prior
        observed = observations[problem.target].dropna().to_numpy()
        self._observed, self._noise_std, self._seed = self._modelled(observed), noise_std, seed
        self._least_noise = least_noise
        self._novelty = Novelty(problem, observations)
        self._may_leave_alone = Region(problem, ()).contains(np.empty((1, 0)))[0]
        self._by_set: dict[Names, Candidates] = {}
        self._fits: dict[Names, _Fit] = {}

    def update(
        self, readings: Readings, barred: Collection[Names], failed: Sequence[Setting] = ()
    ) -> None:
        """The sets in `barred` are fitted, but never reported as the best."""
        self._barred, self._failed = barred, failed
        self._success_model: Success | None = None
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

    def best(self) -> Estimate | None:
        """Of all that has been tried, and doing nothing, what has the best posterior mean."""
        return self._reported(self._best())

    def suggest(self, budget: float, avoid: Sequence[Setting]) -> Estimate | None:
        """The best experiment that costs at most `budget`, away from failures and from `avoid`."""
        return self._reported(self._suggest(budget, [*avoid, *self._failed]))

    def _modelled(self, target: np.ndarray) -> np.ndarray:
        return self._problem.to_model((self._problem.target,), target)

    def _reported(self, found: Estimate | None) -> Estimate | None:
        """In the user's units, where the mean of a logarithm becomes a geometric mean."""
        if found is None or self._problem.target not in self._problem.logged:
            return found
        mean = float(np.exp(found.mean))
        return Estimate(found.intervention, mean, mean * found.std)

    def _best(self) -> Estimate | None:
        found = [each for each in [self._untouched()] if each and self._may_leave_alone]
        for names, fit in self._fits.items():
            # What was run outside the ranges or constraints informs the fit, but is never the best.
            if fit.is_allowed.any() and names not in self._barred:
                mean, std = self._predictions(names, of_tried=True)
                index = np.where(fit.is_allowed, mean.mean(0), np.inf).argmin()
                found.append(self._estimate(names, fit.tried[index], mean[:, index], std[:, index]))
        return min(found, key=lambda each: self._problem.sign * each.mean, default=None)

    def _suggest(self, budget: float, avoid: Sequence[Setting]) -> Estimate | None:
        best = self._best()
        control = self._untouched() or Estimate({}, np.nan, np.nan)
        if {} not in avoid and self._needs_control(best, is_last=False):
            return control
        bar = 0.0 if best is None else float(self._standard(best.mean))
        pick = partial(self._pick, bar, budget, avoid)

        explored = [names for names in self._sets if names]
        offered = [n for n in explored if len(self._fits[n].candidates)]
        picks = [pick(n, self._fits[n].candidates, self._predictions(n)) for n in offered]
        if not any(picks):  # a few settings may be left that were not among the candidates
            picks = [pick(n, self._candidates(n).region.examples) for n in explored]
        winner = max(filter(None, picks), default=None)
        if winner is None:
            is_last = self._noise_std == 0 and {} not in avoid
            return control if is_last and self._needs_control(best, is_last) else None

        names, random = winner.names, np.random.default_rng(self._seed)
        candidates, score = self._candidates(names), partial(self._score, bar, budget, avoid, names)
        for zoom in _ZOOMS:
            values = candidates.around(winner.values, zoom, random)
            if len(names) > 2:
                values = np.vstack([candidates.climb(winner.values, score), values])
            winner = max(winner, pick(names, values) or winner)
        return self._estimate(names, winner.values, winner.mean, winner.std)

    def _pick(
        self,
        bar: float,
        budget: float,
        avoid: Sequence[Setting],
        names: Names,
        values: np.ndarray,
        predicted: _Moments | None = None,
    ) -> _Pick | None:
        """The best of `values`, if any may be run."""
        if not len(values):
            return None
        mean, std = predicted = predicted or self._predict(names, values)
        scores = self._score(bar, budget, avoid, names, values, predicted)
        index = scores.argmax()
        if scores[index] == -np.inf:
            return None
        return _Pick(scores[index], names, values[index], mean[:, index], std[:, index])

    def _score(
        self,
        bar: float,
        budget: float,
        avoid: Sequence[Setting],
        names: Names,
        values: np.ndarray,
        predicted: _Moments | None = None,
    ) -> np.ndarray:
        """The logarithm of the expected improvement per cost; −∞ for what may not be run."""
        mean, std = predicted or self._predict(names, values)
        costs = self._problem.costs(names, values)
        total = log_improvement(bar, mean, std, noise.LEVELS[self._levels[names]])
        total += np.log(self._sets[names] / costs) + self._log_clearance(names, values, avoid)
        if any(self._failed):
            total += _CAUTION * self._success().log_probability(names, values)
        may_run = costs <= budget + 1e-9
        if self._noise_std == 0 and names in self._readings:
            may_run &= ~self._candidates(names).repeats(values, self._readings[names][:, :-1])
        return np.where(may_run, total, -np.inf)

    def _success(self) -> Success:
        if self._success_model is None:
            worked = [
                dict(zip(names, row, strict=True))
                for names, fit in self._fits.items()
                for row in fit.tried.tolist()
            ]
            self._success_model = Success(self._problem, worked, list(filter(None, self._failed)))
        return self._success_model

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

    def _standard(self, value: np.ndarray | float) -> np.ndarray:
        return self._problem.sign * (np.asarray(value) - self._center) / self._scale

    def _estimate(
        self, names: Names, values: np.ndarray, mean: np.ndarray, std: np.ndarray
    ) -> Estimate:
        return Estimate(
            dict(zip(names, values.tolist(), strict=True)),
            float(self._center + self._problem.sign * self._scale * mean.mean()),
            float(self._scale * np.sqrt(np.square(std).mean() + mean.var())),
        )

    def _inputs(self, names: Names, values: np.ndarray) -> np.ndarray:
        """The rows that `CausalKernel` takes."""
        unit, prior = self._problem.to_unit(names, values), self._prior(names)
        if prior is None or not len(unit):
            return np.column_stack([unit, np.zeros((len(unit), 2))])
        modelled = self._problem.to_model(names, values)
        mean, sigma = prior(modelled)
        mean = self._standard(mean)
        # Where nothing was observed, all the harm that the prior predicts may be its own error.
        novelty = np.maximum(self._novelty(names, values), prior.novelty(modelled))
        error = novelty * np.hypot(1, np.maximum(mean, 0))
        return np.column_stack([unit, error, sigma / self._scale, mean])

    def _fit(self, names: Names) -> _Fit:
        rows = self._readings.get(names, np.empty((0, len(names) + 1)))
        key = (rows.tobytes(), self._center, self._scale)
        if names in self._fits and self._fits[names].key == key:
            return self._fits[names]
        values, y = rows[:, :-1], self._standard(rows[:, -1])
        unordered = [i for i, name in enumerate(names) if self._problem.levers[name].is_categorical]
        surrogate = Surrogate(self._inputs(names, values), y, len(names), unordered)
        tried = values[surrogate.representatives]
        candidates = self._candidates(names)
        fresh = [candidates.spread(self._seed + len(rows))]
        if len(rows):
            random = np.random.default_rng([self._seed, len(rows)])
            fresh.append(candidates.around(values[y.argmin()], _ZOOMS[0], random))
        if self._prior(names) is not None:
            for middle in candidates.from_unit(np.full((1, len(names)), 0.5)):
                fresh.append(candidates.climb(middle, lambda x: -self._inputs(names, x)[:, -1]))
        fresh.append(candidates.cheapest())  # for when the budget is nearly spent
        again = candidates.region.moved_inside(tried)
        is_allowed = candidates.can_be_recommended(tried)
        return _Fit(key, surrogate, tried, is_allowed, np.vstack([again, *fresh]))

    def _candidates(self, names: Names) -> Candidates:
        if names not in self._by_set:
            self._by_set[names] = Candidates(self._problem, names)
        return self._by_set[names]

    def _predictions(self, names: Names, of_tried: bool = False) -> _Moments:
        """At a set's candidates, or at the settings that have been tried."""
        fit, key = self._fits[names], (self._levels[names], of_tried)
        if key not in fit.predictions:
            fit.predictions[key] = self._predict(names, fit.tried if of_tried else fit.candidates)
        return fit.predictions[key]

    def _predict(self, names: Names, values: np.ndarray) -> _Moments:
        return self._fits[names].surrogate.predict(self._inputs(names, values), self._levels[names])

    def _untouched(self) -> Estimate | None:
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

    def _needs_control(self, best: Estimate | None, is_last: bool) -> bool:
        """Setting nothing is free, so a gain per cost cannot rank it. It is run once, if it may
        still be the best after as many results as the other sets could each have had three, or
        when it `is_last` of all that can be run."""
        if () not in self._sets or () in self._readings or not self._may_leave_alone:
            return False
        untouched = self._untouched()
        if untouched is None or best is None:
            return True
        results = sum(map(len, self._readings.values()))
        close = abs(untouched.mean - best.mean) <= 2 * untouched.std
        return close and (is_last or results >= 3 * (len(self._sets) - 1))

    def _log_clearance(
        self, names: Names, values: np.ndarray, avoid: Sequence[Setting]
    ) -> np.ndarray:
        blocked = [[each[name] for name in names] for each in avoid if each.keys() == set(names)]
        if not blocked:
            return np.zeros(len(values))
        here, there, tried = (
            self._problem.to_unit(names, np.asarray(each))
            for each in (values, blocked, self._fits[names].tried)
        )
        return log_clearance(here, there, tried)


def _first_two(values: np.ndarray) -> np.ndarray:
    return values[np.sort(np.unique(values, return_index=True)[1])[:2]]
