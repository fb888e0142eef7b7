"""What the kinds of a learned graph's variables mean for an optimisation."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mfcd.cbo import problem
from mfcd.cbo.problem import Cost, Lever, Problem
from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError, MfcdWarning, position
from mfcd.core.kinds import Domain


def make_levers(
    data: Dataset,
    ranges: Mapping[str, Collection[float | str]] | None,
    doses: Mapping[str, Iterable[float | str]] | None,
    costs: Mapping[str, Cost] | None,
    cost_per_unit: Mapping[str, float] | None,
) -> dict[str, Lever]:
    """The user's description of what can be set, in codes and kept to each variable's kind."""
    if isinstance(ranges, Mapping) and isinstance(doses or {}, Mapping):  # or it is refused below
        ranges, doses = _in_codes(data, ranges, doses or {})
    levers = problem.make_levers(ranges, doses, costs, cost_per_unit)
    return {name: _restricted(name, lever, _domain(data, name)) for name, lever in levers.items()}


def check_target(data: Dataset, target: str) -> None:
    if data.treatments[position("variable", target, data.variables)]:
        raise InputError(f"the target {target!r} is a treatment, which nothing acts on")
    if _domain(data, target).kind == "categorical":
        raise InputError(
            f"the target {target!r} is categorical, so it has no mean to improve; declare it "
            "binary or ordinal, or add a true/false column for the category that is wanted"
        )


def labels(data: Dataset, ranges: Mapping | None = None) -> dict[str, list[str]]:
    """Each variable's label for every code up to its last. One that no row has is empty."""
    found = {}
    for name, domain in zip(data.variables, data.domains, strict=True):
        if domain.labels:
            known = dict(zip(domain.levels, domain.labels, strict=True))
            found[name] = [known.get(code, "") for code in range(int(domain.levels[-1]) + 1)]
    return found


def with_unseen_values(data: Dataset, task: Problem) -> list[str]:
    """The levers that can take a level or label that no row has, or that never varied at all."""
    found = []
    for name, lever in task.levers.items():
        at = position("variable", name, data.variables)
        seen = np.unique(data.values[~np.isnan(data.values[:, at]), at])
        if lever.doses is None:
            is_unseen = len(seen) == 1
        else:
            has_levels = bool(data.domains[at].levels) or len(seen) == 1
            is_unseen = has_levels and not np.isin(lever.doses, seen).all()
        if is_unseen:
            found.append(name)
    return found


def _domain(data: Dataset, name: object) -> Domain:
    return data.domains[position("variable", name, data.variables)]


def _in_codes(data: Dataset, ranges: Mapping, doses: Mapping) -> tuple[dict, dict]:
    """A variable with labels has a list of them for a range, which are then its doses."""
    spans, listed = dict(ranges), dict(doses)
    for name, values in doses.items():
        if name in ranges and (domain := _domain(data, name)).kind != "continuous":
            listed[name] = _codes("doses", str(name), domain, values)
    for name, span in ranges.items():
        if (domain := _domain(data, name)).labels:
            codes = _codes("domains", str(name), domain, span)
            spans[name] = min(codes), max(codes)
            if not {*listed.setdefault(name, codes)} <= {*codes}:
                raise InputError(f"the doses of {name!r} must be among the labels in its domain")
    return spans, listed


def _codes(option: str, name: str, domain: Domain, values: object) -> list[float]:
    given = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not given:
        raise InputError(f"{option}: {name!r} needs a list of one or more values, not {values!r}")
    try:
        return [domain.encode(name, value) for value in given]
    except InputError as error:
        raise InputError(f"{option}: {error}") from None


def _restricted(name: str, lever: Lever, domain: Domain) -> Lever:
    if domain.labels and lever.cost_per_unit:
        raise InputError(f"cost_per_unit: {name!r} has labels, not units")
    if domain.labels and callable(lever.cost):
        of_label: Callable[[Any], float] = lever.cost
        lever = replace(lever, cost=lambda code: of_label(domain.decode(code)))
    lever = replace(lever, is_categorical=domain.kind == "categorical")
    if lever.doses is not None:
        return lever
    if remark := domain.narrowing(name, lever.low, lever.high):
        warnings.warn(remark, MfcdWarning, stacklevel=5)
    doses, is_count = domain.within(name, lever.low, lever.high)
    return replace(lever, doses=doses, is_count=is_count)
