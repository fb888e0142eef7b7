"""The settings of one exploration set that are put forward to be scored. All are allowed."""

from collections.abc import Callable

import numpy as np

from mfcd.cbo.problem import Names, Problem, fill_cube
from mfcd.cbo.region import Region

_NEARBY = 64  # candidates per round of local search
_STOPS = 7  # values tried along each axis
_LISTED = 512  # a set with at most so many settings has them all scored
_SAME = 1e-6  # relative; a value told back as a float32 is within this


class Candidates:
    def __init__(self, problem: Problem, names: Names) -> None:
        self._problem, self._names = problem, names
        self.region = Region(problem, names)

    def spread(self, seed: int) -> np.ndarray:
        """Settings from all over the set's region."""
        width = len(self._names)
        grid = self._problem.grid(self._names, _LISTED)
        if grid is not None:
            return grid[self.region.contains(grid)]
        return self.from_unit(fill_cube(width, 128 if width == 1 else 256, seed))

    def cheapest(self) -> np.ndarray:
        return self.region.moved_inside(np.zeros((1, len(self._names))))

    def around(self, center: np.ndarray, zoom: float, random: np.random.Generator) -> np.ndarray:
        steps = zoom * random.normal(size=(_NEARBY, len(self._names)))
        return self.from_unit(self._problem.to_unit(self._names, center) + steps)

    def climb(self, start: np.ndarray, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Settings that make the 1, 2, ... best moves along single axes from `start`. With many
        variables, random candidates would never come near the corner where an optimum lies."""
        problem, names, width = self._problem, self._names, len(self._names)
        stops = problem.from_unit(names, np.linspace(0, 1, _STOPS)[:, None])
        stops = np.vstack([start, problem.allowed(names, stops)])
        moves = np.where(np.eye(width, dtype=bool)[:, None], stops, start)
        scores = score(moves.reshape(-1, width)).reshape(width, -1)
        rank = np.argsort(np.argsort(-scores.max(1)))
        best = stops[scores.argmax(1), np.arange(width)]
        return self.region.moved_inside(np.where(rank <= np.arange(width)[:, None], best, start))

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        return self.region.moved_inside(self._problem.from_unit(self._names, unit))

    def can_be_recommended(self, told: np.ndarray) -> np.ndarray:
        """Which of the settings that were run are allowed, but for the rounding of their digits."""
        is_within = np.isclose(self._problem.allowed(self._names, told), told, atol=0).all(1)
        is_within[is_within] = self.region.contains(told[is_within], rounding=_SAME)
        return is_within

    def repeats(self, values: np.ndarray, told: np.ndarray) -> np.ndarray:
        """Which of `values` are among the settings `told`, but for the rounding of their digits."""
        same = np.ones((len(values), len(told)), bool)
        for name, new, old in zip(self._names, values.T, told.T, strict=True):
            lever = self._problem.levers[name]
            if lever.is_discrete:
                nearest = lever.nearest(old)
                same &= (new[:, None] == nearest) & np.isclose(nearest, old, atol=0)
            else:
                same &= np.abs(new[:, None] - old) <= _SAME * (lever.high - lever.low)
        return np.asarray(same.any(1))
