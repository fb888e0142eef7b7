"""How far a setting lies from all that was observed, and so how little a prior can know of it."""

import numpy as np
import pandas as pd

from mfcd.cbo.problem import Names, Problem


class Novelty:
    """From 0, where each variable has been observed at its value, to 1, where one never came near.

    Near means within the bandwidth that a kernel density estimate would use (Scott's rule).
    """

    def __init__(self, problem: Problem, observations: pd.DataFrame) -> None:
        self._problem = problem
        self._seen: dict[str, tuple[np.ndarray, float]] = {}
        for name, lever in problem.levers.items():
            seen = problem.to_model((name,), observations[name].dropna().to_numpy(float))
            distinct = np.unique(seen)
            # Categories have no distances, and a treatment is only ever observed at rest. The
            # priors of those say themselves what they do not know.
            if len(distinct) > 1 and not lever.is_categorical:
                self._seen[name] = distinct, seen.std() * len(seen) ** -0.2

    def __call__(self, names: Names, values: np.ndarray) -> np.ndarray:
        squares = np.zeros(len(values))
        for name, column in zip(names, self._problem.to_model(names, values).T, strict=True):
            if name in self._seen:
                seen, bandwidth = self._seen[name]
                squares += np.square(gap_to_nearest(column, seen) / bandwidth)
        return -np.expm1(-0.5 * squares)


def gap_to_nearest(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    above = np.searchsorted(ascending, values)
    neighbours = np.take(ascending, [above - 1, above], mode="clip")
    return np.abs(neighbours - values).min(0)
