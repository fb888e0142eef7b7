"""Choose the next intervention, by expected improvement per cost over all exploration sets.

Every answer is a function of the evidence alone, whatever has been cached.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from mfcd.cbo.acquisition import log_clearance, log_improvement
from mfcd.cbo.fits import Estimate, Fits, Moments, Readings
from mfcd.cbo.prior import Prior
from mfcd.cbo.problem import Names, Problem, Setting
from mfcd.cbo.region import Region
from mfcd.cbo.success import Success

# The power of the probability of success. At 1 the search gambles on long shots, as it does not
# count what a success teaches about the target, while a failure teaches nothing.
_CAUTION = 2
_ZOOMS = (0.05, 0.01)  # the spread of each round of local search, as a share of the range


@dataclass(frozen=True, order=True)
class _Pick:
    score: float
    names: Names = field(compare=False)
    values: np.ndarray = field(compare=False)
    mean: np.ndarray = field(compare=False)
    std: np.ndarray = field(compare=False)


class Search:
    """`sets` gives the probability that each exploration set is possibly optimal. `observations`
    has the target and the levers."""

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
        self._problem, self._sets, self._seed = problem, sets, seed
        self._is_noise_free = noise_std == 0
        self._fits = Fits(problem, sets, prior, observations, noise_std, least_noise, seed)
        self._may_leave_alone = Region(problem, ()).contains(np.empty((1, 0)))[0]

    def update(
        self, readings: Readings, barred: Collection[Names], failed: Sequence[Setting] = ()
    ) -> None:
        """The sets in `barred` are fitted, but never reported as the best."""
        self._readings, self._failed = readings, failed
        self._barred = barred if self._may_leave_alone else {(), *barred}
        self._success_model: Success | None = None
        self._fits.update(readings)

    def best(self) -> Estimate | None:
        """Of all that has been tried, and doing nothing, what has the best posterior mean."""
        return self._reported(self._fits.best(self._barred))

    def suggest(self, budget: float, avoid: Sequence[Setting]) -> Estimate | None:
        """The best experiment that costs at most `budget`, away from failures and from `avoid`."""
        return self._reported(self._suggest(budget, [*avoid, *self._failed]))

    def _reported(self, found: Estimate | None) -> Estimate | None:
        """In the user's units, where the mean of a logarithm becomes a geometric mean."""
        if found is None or self._problem.target not in self._problem.logged:
            return found
        mean = float(np.exp(found.mean))
        return Estimate(found.intervention, mean, mean * found.std)

    def _suggest(self, budget: float, avoid: Sequence[Setting]) -> Estimate | None:
        best = self._fits.best(self._barred)
        control = self._fits.untouched() or Estimate({}, np.nan, np.nan)
        if {} not in avoid and self._needs_control(best, is_last=False):
            return control
        bar = 0.0 if best is None else float(self._fits.standard(best.mean))
        pick = partial(self._pick, bar, budget, avoid)

        explored = [names for names in self._sets if names]
        offered = [n for n in explored if len(self._fits.offered(n))]
        picks = [pick(n, self._fits.offered(n), self._fits.predictions(n)) for n in offered]
        if not any(picks):  # a few settings may be left that were not among the candidates
            picks = [pick(n, self._fits.candidates(n).region.examples) for n in explored]
        winner = max(filter(None, picks), default=None)
        if winner is None:
            is_last = self._is_noise_free and {} not in avoid
            return control if is_last and self._needs_control(best, is_last) else None

        names, random = winner.names, np.random.default_rng(self._seed)
        candidates, score = (
            self._fits.candidates(names),
            partial(self._score, bar, budget, avoid, names),
        )
        for zoom in _ZOOMS:
            values = candidates.around(winner.values, zoom, random)
            if len(names) > 2:
                values = np.vstack([candidates.climb(winner.values, score), values])
            winner = max(winner, pick(names, values) or winner)
        return self._fits.estimate(names, winner.values, winner.mean, winner.std)

    def _pick(
        self,
        bar: float,
        budget: float,
        avoid: Sequence[Setting],
        names: Names,
        values: np.ndarray,
        predicted: Moments | None = None,
    ) -> _Pick | None:
        """The best of `values`, if any may be run."""
        if not len(values):
            return None
        mean, std = predicted = predicted or self._fits.predict(names, values)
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
        predicted: Moments | None = None,
    ) -> np.ndarray:
        """The logarithm of the expected improvement per cost; −∞ for what may not be run."""
        mean, std = predicted or self._fits.predict(names, values)
        costs = self._problem.costs(names, values)
        total = log_improvement(bar, mean, std, self._fits.noise_std(names))
        total += np.log(self._sets[names] / costs) + self._log_clearance(names, values, avoid)
        if any(self._failed):
            total += _CAUTION * self._success().log_probability(names, values)
        may_run = costs <= budget + 1e-9
        if self._is_noise_free and names in self._readings:
            may_run &= ~self._fits.candidates(names).repeats(values, self._readings[names][:, :-1])
        return np.where(may_run, total, -np.inf)

    def _success(self) -> Success:
        if self._success_model is None:
            worked = [
                dict(zip(names, row, strict=True))
                for names, rows in self._fits.tried().items()
                for row in rows.tolist()
            ]
            self._success_model = Success(self._problem, worked, list(filter(None, self._failed)))
        return self._success_model

    def _needs_control(self, best: Estimate | None, is_last: bool) -> bool:
        """Setting nothing is free, so a gain per cost cannot rank it. It is run once, if it may
        still be the best after as many results as the other sets could each have had three, or
        when it `is_last` of all that can be run."""
        if () not in self._sets or () in self._readings or not self._may_leave_alone:
            return False
        untouched = self._fits.untouched()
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
            for each in (values, blocked, self._fits.tried()[names])
        )
        return log_clearance(here, there, tried)
