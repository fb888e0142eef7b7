"""The kinds of variable, and the values that each can take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args

import numpy as np

from mfcd.core.errors import InputError

Kind = Literal["continuous", "binary", "ordinal", "categorical", "count"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# Every category has effects of its own to learn. An order shares them, and may run from 0 to 100.
MOST_LEVELS: dict[Kind | None, int] = {"binary": 2, "categorical": 32, "ordinal": 128}
TRUTH = {"false": 0.0, "true": 1.0}
MOST_INFERRED_LEVELS = 10
_FIRST_LOOK = 32  # values, which settle most columns without a sort
ROWS_PER_LEVEL = 3  # with fewer, a few distinct values are just a few rows


@dataclass(frozen=True)
class Domain:
    """A variable's kind. Categories written as text are held as the numbers 0, 1, 2 and so on."""

    kind: Kind = "continuous"
    levels: tuple[float, ...] = ()  # ascending: all values of a binary, ordinal or categorical one
    labels: tuple[str, ...] = ()  # the text for each level, if it was written as text
    declared: bool = False

    @property
    def is_numeric(self) -> bool:
        """Whether the values are amounts, which have a mean, rather than names."""
        return self.kind != "categorical" and not self.labels

    @property
    def choices(self) -> tuple[float, ...]:
        """The levels that it can be set to. A switch has two, even if only one has been seen."""
        is_switch = self.kind == "binary" and not self.labels and {*self.levels} <= {0, 1}
        return (0.0, 1.0) if is_switch else self.levels

    def allows(self, number: float) -> bool:
        """Whether it may be set to this. An inferred kind is only a guess, and refuses nothing."""
        if not self.declared or self.kind == "continuous":
            return True
        return number >= 0 and number % 1 == 0 if self.kind == "count" else number in self.choices

    def encode(self, name: str, value: object) -> float:
        """A value or label that the user gives the variable `name`, as a number that it allows."""
        if self.labels:
            label = f"{value:.15g}" if isinstance(value, float) else str(value)
            alike = [each for each in self.labels if each.casefold() == label.casefold()]
            label = alike[0] if len(alike) == 1 else label
            if label not in self.labels:
                raise InputError(f"{self._describe(name)}, so it cannot be {label!r}")
            return self.levels[self.labels.index(label)]
        if isinstance(value, str | np.bool_):
            value = TRUTH.get(str(value).casefold(), value)
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"the value of {name!r} must be a finite number, not {value!r}")
        number = float(value)
        if not self.allows(number):
            raise InputError(f"{self._describe(name)}, so it cannot be {number:.15g}")
        return number

    def decode(self, value: float) -> float | str:
        """A value as the user writes it."""
        return self.labels[self.levels.index(value)] if self.labels else float(value)

    def shares(self, outcomes: np.ndarray) -> dict[float | str, float] | None:
        """How often each level comes out, if they are names. An outcome counts for the nearest."""
        if self.is_numeric or not self.levels:
            return None
        nearest = nearest_level(outcomes, self.levels)
        return {self.decode(level): float(np.mean(nearest == level)) for level in self.levels}

    def within(self, name: str, low: float, high: float) -> tuple[list[float] | None, bool]:
        """What it can be set to in a range: the only values, if few, and whether only counts.

        A range that holds none overrules an inferred kind, and is an error for a declared one.
        """
        if self.kind == "count" and max(math.ceil(low), 0) <= high:
            return None, True
        if inside := [level for level in self.choices if low <= level <= high]:
            return inside, False
        if self.declared and self.kind != "continuous":
            raise InputError(f"{self._describe(name)}, so it has no value from {low:g} to {high:g}")
        return None, False

    def narrowing(self, name: str, low: float, high: float) -> str | None:
        """A remark, if levels that were only inferred leave an end of the user's range unused."""
        inside = [level for level in self.levels if low <= level <= high]
        if self.declared or self.levels == (0, 1) or not inside:
            return None
        if self.levels[0] <= low and high <= self.levels[-1]:
            return None
        values = ", ".join(f"{level:g}" for level in inside)
        return (
            f"{name!r} looks {self.kind}, so it is set only to {values}; "
            f"to use all of {low:g} to {high:g}, declare it continuous or a count in `kinds`"
        )

    def _describe(self, name: str) -> str:
        if self.kind == "count":
            return f"{name!r} is a count"
        values = list(map(repr, self.labels)) or [f"{level:.15g}" for level in self.choices]
        return f"{name!r} is {self.kind} (its values so far are {', '.join(values) or 'none'})"


def nearest_count(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """The nearest whole numbers, 0 or more, within a range."""
    return np.clip(np.round(values), max(math.ceil(low), 0), math.floor(high)) + 0.0  # never -0


def nearest_level(values: np.ndarray, levels: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.take(levels, np.abs(np.subtract.outer(values, levels)).argmin(axis=-1))


def infer_domain(values: np.ndarray) -> Domain:
    """The kind that a variable's own values suggest: those that were neither set nor missing."""
    first = np.unique(values[:_FIRST_LOOK])
    if len(first) > MOST_INFERRED_LEVELS and (first % 1).any():
        return Domain("continuous")
    levels = np.unique(values)
    few = 2 <= len(levels) <= min(MOST_INFERRED_LEVELS, len(values) / ROWS_PER_LEVEL)
    if few or np.array_equal(levels, (0, 1)):  # false and true are binary in however few rows
        return Domain("binary" if len(levels) == 2 else "ordinal", tuple(levels.tolist()))
    whole = len(levels) > 1 and levels[0] >= 0 and not (levels % 1).any()
    return Domain("count" if whole else "continuous")
