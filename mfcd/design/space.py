"""The experiments that can be run, and the plans made of them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mfcd.core.kinds import nearest_count, nearest_level
from mfcd.core.scaling import Scaling

# Values tried within a range. Neighbours lie 1.6% of the range apart.
GRID_POINTS = 65
# Costs are decimal amounts held in binary: three at 0.1 must fit a budget of 0.3.
ROUNDING = 1e-12
# The length of a plan whose budget is vast and whose `n` is not given.
LONGEST_PLAN = 1000


@dataclass(frozen=True, eq=False)
class Space:
    """V variables that can be set, at M fidelities. Values are in the user's units."""

    variables: tuple[int, ...]  # indices into the posterior's variables
    low: np.ndarray  # (V,)
    high: np.ndarray  # (V,)
    doses: tuple[np.ndarray | None, ...]  # the only allowed values, or None for the whole range
    cost: np.ndarray  # (V, M), of a whole experiment
    repeats: int = 1  # samples per experiment
    counts: frozenset[int] = frozenset()  # the rows that take only whole numbers, 0 or more
    inferred: frozenset[int] = frozenset()  # the rows that an inferred kind alone restricts

    def nearest(self, row: int, values: np.ndarray) -> np.ndarray:
        """The allowed values that are nearest to these, which lie in the row's range."""
        if (doses := self.doses[row]) is not None:
            return nearest_level(values, doses)
        if row in self.counts:
            return nearest_count(values, self.low[row], self.high[row])
        return values

    def grid(self, scaling: Scaling) -> np.ndarray:
        """(V, G) allowed values, ascending; a short row repeats its last one.

        A range is spaced evenly on the model's scale, so that units do not matter.
        """
        columns = np.array(self.variables)[:, None]
        ends = np.column_stack([self.low, self.high]).astype(float)
        low, high = scaling.to_model(ends, columns).T
        spread = scaling.to_user(np.linspace(low, high, GRID_POINTS, axis=1), columns)
        spread = spread.clip(ends[:, :1], ends[:, 1:])
        spread[:, [0, -1]] = ends
        rows = [
            row if doses is None else np.unique(doses)
            for row, doses in zip(spread, self.doses, strict=True)
        ]
        for row in self.counts:
            rows[row] = np.unique(self.nearest(row, rows[row]))
        width = np.arange(max(map(len, rows)))
        return np.array([row.take(width, mode="clip") for row in rows], float)


class Experiment(NamedTuple):
    """Set `variable` to `value` at fidelity `level`."""

    variable: int
    value: float
    level: int


@dataclass(frozen=True)
class Pick:
    """A planned experiment."""

    variable: int
    value: float
    level: int
    cost: float
    information: float  # nats, beyond pending and earlier picks; NaN if the strategy does not say
    settles: tuple[tuple[int, int], ...]  # uncertain edges (cause, effect) that it bears on most


@dataclass(frozen=True)
class Plan:
    """Experiments in the order in which they were chosen."""

    picks: tuple[Pick, ...]
    saturated: bool = False  # the particles ran out of resolution: `information` is rough
    exhausted: bool = False  # no affordable experiment is worth its cost
    checks: int = 0  # the last so many picks only test what the posterior already believes


class Basket:
    """A plan being filled, which knows what it still has room and money for."""

    def __init__(self, space: Space, budget: float, n: int | None) -> None:
        self.space = space
        self.budget = budget
        self.n = n
        self.open_ended = n is None and math.isinf(budget)
        self._room = n if n is not None else LONGEST_PLAN
        if self.open_ended:
            self._room = len(space.variables)
        self.experiments: list[Experiment] = []
        self.costs: list[float] = []
        self.information: list[float] = []
        self.saturated = False
        self.checks = 0

    def affordable(self) -> np.ndarray:
        """(V, M) bool: the experiments that could be added."""
        fits = math.fsum(self.costs) + self.space.cost <= self.budget * (1 + ROUNDING)
        return fits & (len(self.experiments) < self._room)

    def add(self, row: int, value: float, level: int, information: float = math.nan) -> Experiment:
        """Buy an experiment on the space's variable number `row`."""
        self.experiments.append(
            Experiment(int(self.space.variables[row]), float(value), int(level))
        )
        self.costs.append(float(self.space.cost[row, level]))
        self.information.append(float(information))
        return self.experiments[-1]

    def remainder(self) -> "Basket":
        """An empty basket with the room and the money that this one has left."""
        taken = len(self.experiments)
        rest = Basket(self.space, self.budget - math.fsum(self.costs), self.n and self.n - taken)
        rest._room = self._room - taken
        return rest

    def clear(self) -> None:
        self.experiments, self.costs, self.information = [], [], []
