"""What is to be optimised: the target, the variables that can be set, and their costs."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.stats import qmc

from mfcd.core.errors import InputError, position
from mfcd.core.fidelity import LARGEST_COST
from mfcd.core.kinds import nearest_count, nearest_level

Names = tuple[str, ...]  # a set of variables, sorted
Setting = dict[str, float]
Shown = dict[str, Any]  # a setting as the user writes it, with labels in place of their codes
Cost = float | Callable[[float], float]
Predicate = Callable[[Shown], bool]  # whether a setting is allowed
Constraint = str | Predicate


@dataclass(frozen=True)
class Lever:
    """A variable that can be set, to any value in its range or else to one of `doses`."""

    low: float
    high: float
    doses: list[float] | None = None
    cost: Cost = 1.0
    cost_per_unit: float = 0.0
    is_count: bool = False  # it takes only whole numbers, 0 or more
    is_categorical: bool = False  # its doses have no order

    @property
    def is_discrete(self) -> bool:
        return self.doses is not None or self.is_count

    def choices(self) -> Sequence[float]:
        """All the values of a discrete lever."""
        if self.doses is not None:
            return sorted(set(self.doses))
        return range(max(math.ceil(self.low), 0), math.floor(self.high) + 1)

    def price(self, values: np.ndarray) -> np.ndarray:
        base = np.vectorize(self.cost, [float])(values) if callable(self.cost) else self.cost
        return base + self.cost_per_unit * np.abs(values)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        if self.doses is not None:
            return nearest_level(values, self.doses)
        if self.is_count:
            return nearest_count(values, self.low, self.high)
        return np.clip(values, self.low, self.high)


@dataclass(frozen=True)
class Problem:
    target: str
    maximize: bool
    levers: dict[str, Lever]
    costs_add: bool = True  # or else an experiment costs what its dearest variable does
    logged: Sequence[str] = ()  # the variables that are modelled by their logarithms
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the text for each code
    constraints: Sequence[Constraint] = ()  # see `constraints.constrain`

    @staticmethod
    def from_stored(stored: Mapping[str, Any]) -> Problem:
        levers = {name: Lever(**fields) for name, fields in stored["levers"].items()}
        return Problem(**{**stored, "levers": levers})

    @property
    def sign(self) -> int:
        """The search minimises `sign` times the target."""
        return -1 if self.maximize else 1

    def shown(self, setting: Setting) -> Shown:
        return {
            name: self.labels[name][int(value)] if name in self.labels else value
            for name, value in setting.items()
        }

    def to_model(self, names: Names, values: np.ndarray) -> np.ndarray:
        """`values` (..., len(names)), with logarithms where those are modelled."""
        return np.log(values, out=np.array(values, float), where=self._logs(names))

    def to_unit(self, names: Names, values: np.ndarray) -> np.ndarray:
        low, width = self.box(names)
        return (self.to_model(names, values) - low) / width

    def from_unit(self, names: Names, unit: np.ndarray) -> np.ndarray:
        low, width = self.box(names)
        values = low + unit * width
        return np.exp(values, out=values, where=self._logs(names))

    def _logs(self, names: Names) -> list[bool]:
        return [name in self.logged for name in names]

    def box(self, names: Names) -> np.ndarray:
        """The low corner and the widths, as modelled. A single dose is given a width."""
        ends = np.array([(self.levers[n].low, self.levers[n].high) for n in names]).T
        low, high = self.to_model(names, ends)
        return np.array([low, np.where(high > low, high - low, 1.0)])

    def allowed(self, names: Names, values: np.ndarray) -> np.ndarray:
        """The nearest settings within the ranges and doses, whatever the constraints say."""
        return np.column_stack([self.levers[n].nearest(values[:, i]) for i, n in enumerate(names)])

    def grid(self, names: Names, most: int) -> np.ndarray | None:
        """Every setting within the ranges and doses, if there are at most `most`."""
        levers = [self.levers[name] for name in names]
        if not all(lever.is_discrete for lever in levers):
            return None
        choices = [lever.choices() for lever in levers]
        if math.prod(len(each[: most + 1]) for each in choices) > most:
            return None
        return np.array(list(product(*choices)), float)

    def costs(self, names: Names, values: np.ndarray) -> np.ndarray:
        total = np.zeros(len(values))
        for name, column in zip(names, values.T, strict=True):
            price = self.levers[name].price(column)
            if not np.all(np.isfinite(price) & (price > 0)):
                raise InputError(f"the cost of {name!r} must be positive and finite at every value")
            total = total + price if self.costs_add else np.maximum(total, price)
        return total

    def cost(self, setting: Setting) -> float:
        return float(self.costs(tuple(setting), np.array([list(setting.values())]))[0])


def fill_cube(width: int, count: int, seed: int) -> np.ndarray:
    """Up to `count` (a power of 2) points of the unit cube, some on its faces and corners, where
    optima often lie."""
    points = qmc.Sobol(width, seed=seed).random(count)
    corners = points[: count // 8].round()
    return np.unique(
        np.vstack([np.clip(1.2 * points[len(corners) :] - 0.1, 0, 1), corners]), axis=0
    )


def make_levers(
    domains: Mapping[str, Collection[float | str]] | None,
    doses: Mapping[str, Iterable[float | str]] | None,
    costs: Mapping[str, Cost] | None,
    cost_per_unit: Mapping[str, float] | None,
) -> dict[str, Lever]:
    """Check the user's description of what can be set."""
    if not isinstance(domains, Mapping) or not domains:
        raise InputError("domains must map at least one variable to its range, as in {'A': (0, 1)}")
    names = [str(name) for name in domains]

    def by_name(option: str, given: Mapping | None) -> dict:
        if given is not None and not isinstance(given, Mapping):
            raise InputError(f"{option} must be a mapping from variables, not {given!r}")
        kind = f"variable in {option}"
        return {names[position(kind, name, names)]: each for name, each in (given or {}).items()}

    listed, fixed = by_name("doses", doses), by_name("costs", costs)
    rates = by_name("cost_per_unit", cost_per_unit)
    levers = {}
    for name, span in zip(names, domains.values(), strict=True):
        ends = _numbers(f"the range of {name!r}", span)
        if len(ends) != 2:
            raise InputError(f"the range of {name!r} must be a pair (low, high), not {span!r}")
        low, high = ends
        allowed = _numbers(f"the doses of {name!r}", listed[name]) if name in listed else None
        if low > high or (low == high and allowed is None):
            raise InputError(f"the range of {name!r} is empty: {low:g} is not below {high:g}")
        if allowed is not None and not (allowed and low <= min(allowed) <= max(allowed) <= high):
            raise InputError(f"the doses of {name!r} must be one or more values within its range")
        cost = fixed.get(name, 1.0)
        levers[name] = Lever(
            low,
            high,
            allowed,
            cost if callable(cost) else amount(f"the cost of {name!r}", cost, zero=False),
            amount(f"the cost per unit of {name!r}", rates.get(name, 0.0)),
        )
    return levers


def amount(what: str, value: object, zero: bool = True) -> float:
    """`value`, if it is a finite number above zero, or at it where `zero` allows."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or not (value or zero):
        least = "0 or more" if zero else "above 0"
        raise InputError(f"{what} must be a finite number, {least}, not {value!r}")
    if float(value) > LARGEST_COST:
        raise InputError(f"{what} is above the limit of {LARGEST_COST:g}; use a larger unit")
    return float(value)


def whole(what: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def _numbers(what: str, values: object) -> list[float]:
    items: list = list(values) if isinstance(values, Iterable) else [None]
    if not all(isinstance(item, Real) and math.isfinite(item) for item in items):
        raise InputError(f"{what} must list finite numbers, not {values!r}")
    return [float(item) for item in items]
