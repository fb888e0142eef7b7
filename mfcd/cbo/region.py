"""The settings of one set that the constraints allow, and the way to them from any other."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import islice, product

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from mfcd.cbo.expressions import ROUNDING, Columns, Comparison, parse
from mfcd.cbo.problem import Names, Predicate, Problem, Setting, fill_cube
from mfcd.core.errors import InputError

_PROBES = 1024  # settings tried in search of one that is allowed
_UNSET_PROBES = 32  # values tried for the unset variables of a comparison
_ALONE_PROBES, _JOINT_PROBES = (
    16,
    4,
)  # and for one or several of a function, which takes a call each
_NEWTON_STEPS = 30
_NUDGE = 1e-7  # of a range, for derivatives
_INSIDE = 1e-9  # of a range: how far within a boundary a projection aims
_HALVINGS = 12  # of the way to a boundary that has no formula


class Region:
    """Settings are arrays (C, len(names)). A variable that the set leaves unset gets the benefit of
    the doubt: a constraint holds if it would at some value in that variable's domain."""

    def __init__(self, problem: Problem, names: Names) -> None:
        self._problem, self._names = problem, names
        self._probed: dict[tuple[Names, int], Columns] = {}
        self._conditions = [
            parse(each, problem.levers, problem.labels, self._probes)
            for each in problem.constraints
            if isinstance(each, str)
        ]
        self._predicates = [each for each in problem.constraints if callable(each)]
        self._is_continuous = np.array([not problem.levers[name].is_discrete for name in names])

    @cached_property
    def examples(self) -> np.ndarray:
        """Allowed settings from all over the region. There are none if it seems to be empty."""
        problem, names = self._problem, self._names
        probes = problem.grid(names, 4 * _PROBES)
        if probes is None:
            probes = problem.from_unit(names, fill_cube(len(names), _PROBES, 0))
            probes = self._projected(problem.allowed(names, probes))
        return probes[self.contains(probes)]

    def contains(self, values: np.ndarray, rounding: float = 0.0) -> np.ndarray:
        """`rounding` is the relative error of each value. Functions are given them as they are."""
        inside = np.ones(len(values), bool)
        for condition in self._conditions:
            inside &= condition.holds(self._columns(values), self._errors(rounding))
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
        if outside.all() and not len(self.examples):
            return values[:0]
        values[outside] = self._projected(values[outside])
        outside[outside] = ~self.contains(values[outside])
        if outside.any():
            values[outside] = self._bisected(values[outside], values[~outside])
        return values

    def _probes(self, variables: Iterable[str], count: int = _UNSET_PROBES) -> Columns:
        """Values for those of `variables` that are unset: the lowest, the highest, up to `count`
        corners of their ranges, and as many other settings."""
        problem, unset = self._problem, tuple(n for n in variables if n not in self._names)
        if unset and (unset, count) not in self._probed:
            values = problem.grid(unset, 2 * _UNSET_PROBES)
            if values is None:
                corners = np.array([*islice(product((0, 1), repeat=len(unset)), count)])
                inner = qmc.Sobol(len(unset), scramble=False).random(count)[1:]
                unit = np.vstack([corners[0], np.ones(len(unset)), corners[1:], inner])
                values = problem.allowed(unset, problem.from_unit(unset, unit))
            self._probed[unset, count] = dict(zip(unset, values.T, strict=True))
        return self._probed.get((unset, count), {})

    def _satisfies(self, predicate: Predicate, row: list[float]) -> bool:
        """The function is given unset variables only as it asks for them."""
        setting = dict(zip(self._names, row, strict=True))
        asked: list[str] = []
        while True:
            probes = self._probes(asked, _ALONE_PROBES if len(asked) == 1 else _JOINT_PROBES)
            for values in zip(*probes.values(), strict=True) if asked else [()]:
                answer = self._answer(predicate, setting | dict(zip(asked, values, strict=True)))
                if answer is not False:
                    break
            if isinstance(answer, bool) or not setting:  # with nothing set, nothing is to judge
                return bool(answer)
            asked.append(answer)

    def _answer(self, predicate: Predicate, values: Setting) -> bool | str:
        """The function's answer, or else the unset variable that it looked up."""
        setting = self._problem.shown(values)
        try:
            answer = predicate(setting)
        except KeyError as error:
            name = str(error.args[0]) if error.args else ""
            if name in self._problem.levers and name not in values:
                return name
            raise InputError(
                f"a constraint asked for {error}, which is not a variable with a domain"
            ) from error
        except Exception as error:
            raise InputError(f"a constraint failed at {setting}: {error!r}") from error
        if not isinstance(answer, bool | np.bool_):
            raise InputError(f"a constraint must return True or False, not {answer!r:.80}")
        return bool(answer)

    def _columns(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self._names, np.moveaxis(values, -1, 0), strict=True))

    def _errors(self, rounding: float) -> dict[str, float]:
        """Doses of 0.1 and 0.2 sum to at most 0.3, but a continuous value can be made to comply."""
        errors = np.maximum(np.where(self._is_continuous, 0, ROUNDING), rounding)
        return dict(zip(self._names, errors.tolist(), strict=True))

    def _projected(self, values: np.ndarray) -> np.ndarray:
        """Nearby settings that satisfy the comparisons, where Newton's method finds any. It reaches
        regions too thin for random settings to hit, such as an equality's."""
        problem, names = self._problem, self._names
        values = self._solved(values, self._is_continuous)
        is_ordered = np.array([not problem.levers[name].is_categorical for name in names])
        if self._conditions and (is_ordered & ~self._is_continuous).any():
            outside = ~self.contains(values)
            rounded = problem.allowed(names, self._solved(values[outside], is_ordered))
            values[outside] = self._solved(rounded, self._is_continuous)
        return values

    def _solved(self, values: np.ndarray, is_free: np.ndarray) -> np.ndarray:
        """Newton's method in the unit cube, on the variables that are free to take any value."""
        problem, names, values = self._problem, self._names, values.copy()
        comparisons = [c for each in self._conditions for c in each.required if c.relation != "!="]
        if not comparisons or not is_free.any():
            return values
        is_equality = np.array([each.relation == "==" for each in comparisons])
        low, high = np.array([(problem.levers[n].low, problem.levers[n].high) for n in names]).T
        rows, errors = np.arange(len(values)), self._errors(0.0)
        for _ in range(_NEWTON_STEPS):
            columns = self._columns(values[rows])
            fails = ~np.column_stack([each.holds(columns, errors) for each in comparisons])
            rows, fails = rows[fails.any(1)], fails[fails.any(1)]
            if not len(rows):
                break
            unit = problem.to_unit(names, values[rows])
            excess, slope = self._linearised(comparisons, unit)
            margin = _INSIDE * np.linalg.norm(slope * is_free, axis=2) * ~is_equality
            # A boundary that has just been reached is kept to, or the steps would zigzag.
            active = fails | is_equality | (np.abs(excess) < 2 * margin)
            excess, slope = (excess + margin) * active, slope * is_free * active[..., None]
            step = _newton_step(excess, slope)
            is_stuck = (values[rows] <= low) & (step < 0) | (values[rows] >= high) & (step > 0)
            step = _newton_step(excess, slope * ~is_stuck[:, None]) * (is_free & ~is_stuck)
            moved = np.clip(problem.from_unit(names, np.clip(unit + step, -1, 2)), low, high)
            values[rows] = np.where(step != 0, moved, values[rows])
        return values

    def _linearised(
        self, comparisons: list[Comparison], unit: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each comparison's excess (C, m) and its gradient (C, m, k); zero where undefined."""
        width = unit.shape[1]
        nudged = unit + _NUDGE * np.eye(width + 1, width, -1)[:, None]
        columns = self._columns(self._problem.from_unit(self._names, nudged))
        excess = np.stack([each.excess(columns) for each in comparisons], -1)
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
