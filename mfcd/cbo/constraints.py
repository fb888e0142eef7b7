"""Constraints between settings. `Region` says what they mean for each set."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from mfcd.cbo.expressions import parse
from mfcd.cbo.problem import Constraint, Names, Problem
from mfcd.cbo.region import Region
from mfcd.core.errors import InputError, MfcdWarning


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
    """Refuse constraints that nothing satisfies, and point out one that no set has in full."""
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
                f"no exploration set has all the variables of the constraint {text!r}, so it "
                "holds wherever some value of the unset ones would satisfy it",
                MfcdWarning,
                stacklevel=3,
            )
