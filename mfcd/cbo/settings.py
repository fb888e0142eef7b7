"""An optimisation's options: how they are checked, stored and amended."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from mfcd.cbo.constraints import constrain
from mfcd.cbo.problem import Lever, Problem, amount, make_levers, whole
from mfcd.core.errors import InputError, position
from mfcd.options import FitOptions

_CHECKS: dict[str, Callable[[Any], object]] = {
    "seed": lambda given: whole("seed", given, 0),
    "budget": lambda given: None if given is None else amount("budget", given, zero=False),
    "noise_std": lambda given: None if given is None else amount("noise_std", given),
    "max_observations": lambda given: whole("max_observations", given, 0),
    "causal_prior": lambda given: truth("causal_prior", given),
    "missing": lambda given: FitOptions.check({"missing": given}).missing,
}
_PER_VARIABLE = ("domains", "doses", "costs", "cost_per_unit")
AMENDABLE = (*_CHECKS, *_PER_VARIABLE, "constraints")


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that are single values."""
    return {name: check(options[name]) for name, check in _CHECKS.items() if name in options}


def truth(option: str, given: object) -> bool:
    """Text is refused, since "False" would count as true."""
    if isinstance(given, Collection):
        raise InputError(f"{option} must be True or False, not {given!r:.80}")
    return bool(given)


def has_functions(problem: Problem) -> bool:
    return any(map(callable, [*problem.constraints, *(x.cost for x in problem.levers.values())]))


def refuse_functions(problem: Problem) -> None:
    if any(callable(lever.cost) for lever in problem.levers.values()):
        raise InputError("a cost function cannot be kept in a file; use cost_per_unit")
    if any(map(callable, problem.constraints)):
        raise InputError("a function cannot be kept in a file; write the constraint as text")


def stored(problem: Problem) -> dict[str, Any]:
    """Without its functions, which only an optimisation in memory has, and holds apart."""
    levers = {
        name: replace(lever, cost=math.nan) if callable(lever.cost) else lever
        for name, lever in problem.levers.items()
    }
    texts = [each for each in problem.constraints if isinstance(each, str)]
    return asdict(replace(problem, levers=levers, constraints=texts))


def in_force(settings: Mapping[str, Any], problem: Problem) -> dict[str, Any]:
    """The options as the user would give them to `amend`."""
    options: dict[str, Any] = {name: settings.get(name) for name in _CHECKS}
    options["missing"] = options["missing"] or []  # which format 1 lacks
    options |= {name: {} for name in _PER_VARIABLE} | {"constraints": list(problem.constraints)}
    for name, lever in problem.levers.items():
        if name in problem.labels:
            options["domains"][name] = [problem.labels[name][int(c)] for c in lever.choices()]
        else:
            options["domains"][name] = [lever.low, lever.high]
            if lever.doses is not None:
                options["doses"][name] = lever.doses
        options["costs"][name], options["cost_per_unit"][name] = lever.cost, lever.cost_per_unit
    return options


def amended(problem: Problem, changes: Mapping[str, Any]) -> Problem:
    """The problem with these options. One that maps variables changes only those that it names."""
    given = {}
    for option in _PER_VARIABLE:
        if not isinstance(each := changes.get(option, {}), Mapping):
            raise InputError(f"{option} must be a mapping from variables, not {each!r:.80}")
        given[option] = {str(name): value for name, value in each.items()}
    names = list(dict.fromkeys([*problem.levers, *given["domains"]]))
    if problem.target in names:
        raise InputError(f"the target {problem.target!r} cannot be set, so it has no domain")
    for option, each in given.items():
        for name in each:
            position(f"variable in {option}", name, names)
    levers = {
        name: _amended_lever(name, problem, {o: e[name] for o, e in given.items() if name in e})
        for name in names
    }
    constraints = changes.get("constraints", problem.constraints)
    return constrain(replace(problem, levers=levers), constraints)


def _amended_lever(name: str, problem: Problem, given: Mapping[str, Any]) -> Lever:
    old = problem.levers.get(name, Lever(-math.inf, math.inf))
    span, doses = given.get("domains", (old.low, old.high)), given.get("doses", old.doses)
    cost = given.get("costs", old.cost)
    if labels := problem.labels.get(name):
        if given.get("cost_per_unit"):
            raise InputError(f"cost_per_unit: {name!r} has labels, not units")
        if given.keys() & {"domains", "doses"}:
            doses = _codes(name, given.get("doses", span), list(labels))
            span = min(doses), max(doses)
        if callable(of_label := given.get("costs")):
            cost = lambda code: of_label(labels[int(code)])  # noqa: E731
    elif doses is not None and "doses" not in given and "domains" in given:
        ends = make_levers({name: span}, None, None, None)[name]
        doses = [each for each in doses if ends.low <= each <= ends.high]
    listed, rate = (
        None if doses is None else {name: doses},
        given.get("cost_per_unit", old.cost_per_unit),
    )
    new = make_levers({name: span}, listed, {name: cost}, {name: rate})[name]
    new = replace(new, is_count=old.is_count, is_categorical=old.is_categorical)
    if (new.is_count and not new.choices()) or (new.is_categorical and new.doses is None):
        raise InputError(f"that leaves {name!r} with no list of values that its kind allows")
    return new


def _codes(name: str, given: object, labels: list[str]) -> list[float]:
    if isinstance(given, str) or not isinstance(given, Iterable) or not (listed := list(given)):
        raise InputError(f"{name!r} needs a list of one or more labels, not {given!r:.80}")
    return [float(position(f"label of {name!r}:", each, labels)) for each in listed]
