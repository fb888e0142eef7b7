"""Constraints between settings. Each binds the experiments that set all of its variables."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from mfcd.cbo.expressions import Comparison, Condition, parse
from mfcd.cbo.problem import Constraint, Names, Predicate, Problem, fill_cube
from mfcd.core.errors import InputError, MfcdWarning

_PROBES = 1024  # settings tried in search of one that is allowed
_NEWTON_STEPS = 30
_NUDGE = 1e-7  # of a range, for derivatives
_INSIDE = 1e-9  # of a range: how far within a boundary a projection aims
_HALVINGS = 12  # of the way to a boundary that has no formula


def constrain(problem: Problem, constraints: Constraint | Iterable[Constraint] | None) -> Problem:
    """`problem` with the user's constraints in place of its own, once they have been read."""
    given = listed(constraints)
    for each in given:
        if isinstance(each, str):
            parse(each, problem.levers, problem.labels)
        elif not callable(each):
            raise InputError(
                "each constraint must be text such as 'A + B <= 1', or a function of the setting, "
                f"not {each!r:.80}"
            )
    return replace(problem, constraints=given)


def listed(constraints: Any) -> list:
    """One constraint may be given by itself."""
    if isinstance(constraints, Iterable) and not isinstance(constraints, str | bytes | Mapping):
        return list(constraints)
    return [] if constraints is None else [constraints]


def check_constraints(problem: Problem, sets: Collection[Names]) -> None:
    """Refuse constraints that nothing satisfies, and point out one that binds none of `sets`."""
    if not problem.constraints:
        return
    texts = [each for each in problem.constraints if isinstance(each, str)]
    read = {text: parse(text, problem.levers, problem.labels).names for text in texts}
    for count in range(1, len(texts) + 1):
        names = tuple(sorted(frozenset().union(*(read[text] for text in texts[:count]))))
        if not len(Region(replace(problem, constraints=texts[:count]), names).examples):
            others = " and those before it" if count > 1 else ""
            raise InputError(
                f"nothing within the domains satisfies the constraint {texts[count - 1]!r}{others}"
            )
    explored = [names for names in sets if names]
    if explored and not any(len(Region(problem, names).examples) for names in explored):
        raise InputError("no setting that was tried within the domains satisfies the constraints")
    for text in texts:
        if not any(read[text] <= set(names) for names in explored):
            warnings.warn(
                f"the constraint {text!r} has no effect, as no exploration set has all of "
                f"{sorted(read[text])}",
                MfcdWarning,
                stacklevel=3,
            )


class Region:
    """The settings (C, len(names)) of one set that the constraints allow."""

    def __init__(self, problem: Problem, names: Names) -> None:
        self._problem, self._names = problem, names
        conditions = [
            parse(each, problem.levers, problem.labels)
            for each in problem.constraints
            if isinstance(each, str)
        ]
        self._conditions: list[Condition] = [c for c in conditions if c.names <= set(names)]
        self._predicates = [each for each in problem.constraints if callable(each)]
        self._examples: np.ndarray | None = None

    @property
    def examples(self) -> np.ndarray:
        """Allowed settings from all over the region. There are none if it seems to be empty."""
        if self._examples is None:
            problem, names = self._problem, self._names
            probes = problem.grid(names, 4 * _PROBES)
            if probes is None:
                probes = problem.from_unit(names, fill_cube(len(names), _PROBES, 0))
                probes = self._projected(problem.allowed(names, probes))
            self._examples = probes[self.contains(probes)]
        return self._examples

    def contains(self, values: np.ndarray) -> np.ndarray:
        inside = np.ones(len(values), bool)
        for condition in self._conditions:
            inside &= condition.holds(dict(zip(self._names, values.T, strict=True)))
        for predicate in self._predicates:
            inside[inside] = [self._satisfies(predicate, row) for row in values[inside].tolist()]
        return inside

    def moved_inside(self, values: np.ndarray) -> np.ndarray:
        """An allowed setting near each of `values`, or none at all if the region is empty. Those
        that had to move lie on the boundary, where a constrained optimum usually is."""
        values = self._problem.allowed(self._names, values)
        outside = ~self.contains(values)
        if not outside.any():
            return values
        if not len(self.examples):
            return values[~outside]
        values[outside] = self._projected(values[outside])
        outside[outside] = ~self.contains(values[outside])
        if outside.any():
            values[outside] = self._bisected(values[outside], values[~outside])
        return values

    def _satisfies(self, predicate: Predicate, row: list[float]) -> bool:
        setting = self._problem.shown(dict(zip(self._names, row, strict=True)))
        try:
            answer = predicate(setting)
        except KeyError as error:
            name = str(error.args[0]) if error.args else None
            if name in self._problem.levers and name not in self._names:
                return True
            raise InputError(
                f"a constraint asked for {error}, which is not a variable with a domain"
            ) from error
        except Exception as error:
            raise InputError(f"a constraint failed at {setting}: {error!r}") from error
        if not isinstance(answer, bool | np.bool_):
            raise InputError(f"a constraint must return True or False, not {answer!r:.80}")
        return bool(answer)

    def _projected(self, values: np.ndarray) -> np.ndarray:
        """Newton's method on the comparisons that fail, in the unit cube. It finds regions too thin
        for random settings to hit, such as an equality's. Discrete variables stay as they are."""
        problem, names = self._problem, self._names
        comparisons = [c for each in self._conditions for c in each.required if c.relation != "!="]
        is_free = np.array([not problem.levers[name].is_discrete for name in names])
        if not comparisons or not is_free.any():
            return values
        values = values.copy()
        is_equality = np.array([each.relation == "==" for each in comparisons])
        for _ in range(_NEWTON_STEPS):
            columns = dict(zip(names, values.T, strict=True))
            fails = ~np.column_stack(
                np.broadcast_arrays(values[:, 0], *(c.holds(columns) for c in comparisons))[1:]
            )
            rows = np.flatnonzero(fails.any(1))
            if not len(rows):
                break
            unit = problem.to_unit(names, values[rows])
            excess, slope = self._linearised(comparisons, unit)
            length = np.linalg.norm(slope * is_free, axis=2)
            # A boundary that has just been reached is kept to, or the steps would zigzag.
            active = fails[rows] | is_equality | (excess > -2 * _INSIDE * length)
            excess = np.where(active, excess + _INSIDE * length * ~is_equality, 0)
            slope = slope * is_free * active[..., None]
            step = _newton_step(excess, slope)
            is_stuck = (unit <= 0) & (step < 0) | (unit >= 1) & (step > 0)
            step = _newton_step(excess, slope * ~is_stuck[:, None])
            moved = problem.allowed(names, problem.from_unit(names, np.clip(unit + step, 0, 1)))
            values[rows] = np.where(step != 0, moved, values[rows])
        return values

    def _linearised(
        self, comparisons: list[Comparison], unit: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each comparison's excess (C, m) and its gradient (C, m, k); zero where undefined."""
        width = unit.shape[1]
        nudged = unit + _NUDGE * np.eye(width + 1, width, -1)[:, None]
        values = np.moveaxis(self._problem.from_unit(self._names, nudged), -1, 0)
        columns = dict(zip(self._names, values, strict=True))
        excess = np.stack(
            [np.broadcast_to(each.excess(columns), values.shape[1:]) for each in comparisons], -1
        )
        excess = np.where(np.isfinite(excess).all(0), excess, 0)
        return excess[0], np.moveaxis(excess[1:] - excess[0], 0, -1) / _NUDGE

    def _bisected(self, outer: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The last allowed setting on the way to each of `outer` from the nearest allowed one."""
        problem, names = self._problem, self._names
        known = np.vstack([known, self.examples])
        there, anchors = problem.to_unit(names, outer), problem.to_unit(names, known)
        nearest = cdist(there, anchors).argmin(1)
        here, found = anchors[nearest], known[nearest]
        for _ in range(_HALVINGS):
            middle = (here + there) / 2
            values = problem.allowed(names, problem.from_unit(names, middle))
            inside = self.contains(values)
            here[inside], found[inside] = middle[inside], values[inside]
            there[~inside] = middle[~inside]
        return found


def _newton_step(excess: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The shortest steps (C, k) that bring every linearised excess to zero."""
    length = np.linalg.norm(slope, axis=2, keepdims=True)
    length[length == 0] = 1
    return -(np.linalg.pinv(slope / length, 1e-6) @ (excess[..., None] / length))[..., 0]
