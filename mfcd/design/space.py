"""The experiments that can be run, and the plans made of them."""

import math
from collections.abc import Sequence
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
    extra_target_cost: float = 0.0  # the share of its own cost that each further target adds
    owners: tuple[int, ...] = ()  # (V,) rows with one owner exclude each other, as a drug's labels

    def price(self, rows: Sequence[int]) -> np.ndarray:
        """(M,) the cost of one experiment on these rows."""
        own = self.cost[list(rows)]
        return joint_cost(own.max(axis=0), own.sum(axis=0), self.extra_target_cost)

    def price_with(self, rows: Sequence[int]) -> np.ndarray:
        """(V, M) the cost of an experiment on `rows` and one more; infinite if they clash."""
        own, owners = self.cost[list(rows)], np.array(self.owners or self.variables)
        dearest = np.maximum(own.max(axis=0, initial=0), self.cost)
        cost = joint_cost(dearest, own.sum(axis=0) + self.cost, self.extra_target_cost)
        return np.where(np.isin(owners, owners[list(rows)])[:, None], np.inf, cost)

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


def joint_cost(dearest: np.ndarray, total: np.ndarray, extra_target_cost: float) -> np.ndarray:
    """An experiment costs what its dearest target does, plus a share of what the others do."""
    return dearest + extra_target_cost * (total - dearest)


class Experiment(NamedTuple):
    """Set `variables` to `values` at fidelity `level`. An untreated control sets none."""

    variables: tuple[int, ...]
    values: tuple[float, ...]
    level: int


class Choice(NamedTuple):
    """An experiment on some rows of a space."""

    rows: tuple[int, ...]
    values: tuple[float, ...]
    level: int

    def with_target(self, row: int, value: float) -> "Choice":
        return Choice((*self.rows, int(row)), (*self.values, float(value)), int(self.level))

    def on(self, variables: Sequence[int] | np.ndarray) -> Experiment:
        """The experiment, given each row's variable. Its targets are in ascending order."""
        own = [int(variables[row]) for row in self.rows]
        ordered = sorted(zip(own, map(float, self.values), strict=True))
        return Experiment(tuple(v for v, _ in ordered), tuple(x for _, x in ordered), self.level)


def single(row: int, value: float, level: int) -> Choice:
    return Choice((), (), level).with_target(row, value)


Edges = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Pick:
    """A planned experiment."""

    variables: tuple[int, ...]
    values: tuple[float, ...]
    level: int
    cost: float
    information: float  # nats, beyond pending and earlier picks; NaN if the strategy does not say
    settles: Edges  # uncertain edges (cause, effect) that it bears on most


@dataclass(frozen=True)
class Plan:
    """Experiments in the order in which they were chosen."""

    picks: tuple[Pick, ...]
    saturated: bool = False  # a joint estimate ran out of particles: `information` is rough
    exhausted: bool = False  # no affordable experiment is worth its cost
    checks: int = 0  # the last so many picks only test what the posterior already believes


class Basket:
    """A plan being filled, which knows what it still has room and money for."""

    def __init__(self, space: Space, budget: float, n: int | None, max_targets: int = 1) -> None:
        self.space = space
        self.budget = budget
        self.n = n
        self.max_targets = max_targets
        self.open_ended = n is None and math.isinf(budget)
        self._room = n if n is not None else LONGEST_PLAN
        if self.open_ended:
            self._room = len(space.variables)
        self.saturated = False
        self.checks = 0
        self.clear()

    def affordable(self, rows: Sequence[int] = ()) -> np.ndarray:
        """(V, M) bool: the experiments that could be added, on `rows` and one more."""
        cost = self.space.price_with(rows)
        fits = np.isfinite(cost) & (math.fsum(self.costs) + cost <= self.budget * (1 + ROUNDING))
        return fits & (len(self.experiments) < self._room and len(rows) < self.max_targets)

    def add(
        self, choice: Choice, information: float = math.nan, settles: Edges | None = None
    ) -> Experiment:
        """Buy an experiment."""
        self.experiments.append(choice.on(self.space.variables))
        self.costs.append(float(self.space.price(choice.rows)[choice.level]))
        self.information.append(float(information))
        self.settles.append(settles)
        return self.experiments[-1]

    def remainder(self) -> "Basket":
        """An empty basket with the room and the money that this one has left."""
        taken, money = len(self.experiments), self.budget - math.fsum(self.costs)
        rest = Basket(self.space, money, self.n and self.n - taken, self.max_targets)
        rest._room = self._room - taken
        return rest

    def clear(self) -> None:
        self.experiments: list[Experiment] = []
        self.costs: list[float] = []
        self.information: list[float] = []
        self.settles: list[Edges | None] = []  # None if the strategy does not say
