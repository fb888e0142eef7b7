"""The probability that an experiment will work, learned from those that did and did not.

Either failures come by chance alone, or there is also a region where every experiment fails: that
in which a Gaussian process g is negative. So P(success | x) = (1 − ε) 1[g(x) > 0]. Models with and
without a region are averaged by their evidence. Without a region the probability is the same
everywhere, so failures by chance do little to steer the search.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import betaln, logsumexp, ndtri, softmax
from scipy.stats import qmc

from mfcd.cbo.classifier import classify
from mfcd.cbo.problem import Names, Problem, Setting

_SAMPLED, _KEPT = 32, 8  # hyperparameters weighed, and used to predict
_MOST = 64  # failures that are modelled, and as many successes
_RARELY = 3  # ε has the prior Beta(1, _RARELY)


class Success:
    """One model serves all sets, so a value that ruins one set's experiments counts in others."""

    def __init__(
        self, problem: Problem, worked: Sequence[Setting], failed: Sequence[Setting]
    ) -> None:
        self._problem = problem
        failed = failed[-_MOST:]
        self._names = tuple(sorted({name for each in failed for name in each}))
        self._unordered = [problem.levers[name].is_categorical for name in self._names]
        self._sets: dict[Names, int] = {}
        bad, good = self._rows(failed), self._rows(worked)
        if len(good) > _MOST:  # those nearest to a failure say the most about the boundary
            distance = cdist(*(np.nan_to_num(each[:, :-1], nan=-1) for each in (good, bad)))
            good = good[np.argsort(distance.min(1), kind="stable")[:_MOST]]
        self._x = np.vstack([good, bad])

        sampled = _hyperparameters(len(self._names))
        classifier = classify(
            self._mean(sampled, self._x),
            self._kernel(sampled, self._x[:, None], self._x[None]),
            worked=np.arange(len(self._x)) < len(good),
            chance=sampled[:, 0],
        )
        evidence = classifier.log_evidence
        by_chance = betaln(1 + len(bad), _RARELY + len(good)) - betaln(1, _RARELY)
        both = np.array([by_chance, logsumexp(evidence) - np.log(_SAMPLED)])
        self._log_shares = both - logsumexp(both)
        self._rate = (_RARELY + len(good)) / (1 + _RARELY + len(self._x))
        kept = np.searchsorted(softmax(evidence).cumsum(), (np.arange(_KEPT) + 0.5) / _KEPT)
        self._kept, self._classifier = sampled[kept], classifier.take(kept)

    def log_probability(self, names: Names, values: np.ndarray) -> np.ndarray:
        x = self._inputs(names, values)
        each = self._classifier.log_probability(
            self._mean(self._kept, x),
            self._kernel(self._kept, x[:, None], x[:, None])[..., 0],
            self._kernel(self._kept, self._x[:, None], x[None]),
        )
        with_region = logsumexp(each, axis=0) - np.log(_KEPT)
        chance, region = self._log_shares
        return np.logaddexp(chance + np.log(self._rate), region + with_region)

    def _inputs(self, names: Names, values: np.ndarray) -> np.ndarray:
        """Rows of each variable's place in its range, or NaN if unset, and the set's number."""
        rows = np.full((len(values), len(self._names) + 1), np.nan)
        for name, column in zip(names, self._problem.to_unit(names, values).T, strict=True):
            if name in self._names:
                rows[:, self._names.index(name)] = column
        rows[:, -1] = self._sets.setdefault(names, len(self._sets))
        return rows

    def _rows(self, settings: Sequence[Setting]) -> np.ndarray:
        rows = [self._inputs(tuple(each), np.array([[*each.values()]])) for each in settings]
        return np.vstack([np.empty((0, len(self._names) + 1)), *rows])

    def _mean(self, hyperparameters: np.ndarray, x: np.ndarray) -> np.ndarray:
        """A dome, since experiments may fail more often at the ends of their ranges."""
        height = 0.5 - np.square(2 * x[:, :-1] - 1)
        counted = ~np.isnan(height) & ~np.array(self._unordered, bool)
        dome = np.sum(height, axis=1, where=counted) / np.maximum(counted.sum(1), 1)
        return hyperparameters[:, 1:2] * dome

    def _kernel(self, hyperparameters: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """A plane, and a curved part: a term for each variable that both sides set, and one in all
        variables where the sets are the same."""
        _, _, curved, length, *relevances = hyperparameters.T[:, :, None, None]
        plane = alone = squares = np.zeros(())
        for i, relevance in enumerate(relevances):
            u, v = 2 * a[..., i] - 1, 2 * b[..., i] - 1
            is_shared = ~np.isnan(u + v)
            gap = np.nan_to_num(np.sign(u - v) if self._unordered[i] else u - v)
            slope = u == v if self._unordered[i] else np.nan_to_num(u * v)
            square = np.square(gap / (2 * length))
            plane = plane + relevance * slope
            alone = alone + relevance * is_shared * np.exp(-0.5 * square)
            squares = squares + relevance * len(relevances) * square
        joint = (a[..., -1] == b[..., -1]) * np.exp(-0.5 * squares)
        return 0.5 + (1 - curved) * plane + curved * (alone + joint)


@cache
def _hyperparameters(width: int) -> np.ndarray:
    """Rows [ε, the dome's height, the curved share, its length scale, each variable's share].

    Half have no failures by chance, as in a simulation, and half have no dome. Boundaries run from
    all but flat to wholly curved, and may depend on few of the variables.
    """
    u = qmc.Sobol(4 + width, seed=0).random(_SAMPLED)
    chance = 1 - np.minimum(2 * u[:, 0], 1) ** (1 / _RARELY)
    curved = np.minimum(10 ** (4 * u[:, 1] - 3), 1)
    length = 0.4 * np.exp(0.5 * ndtri(u[:, 2]))
    dome = np.maximum(2 * ndtri(u[:, 3]), 0)
    return np.column_stack([chance, dome, curved, length, softmax(1.5 * ndtri(u[:, 4:]), axis=1)])
