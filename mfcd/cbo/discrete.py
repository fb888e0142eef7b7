"""What the kinds of a learned graph's variables mean for an optimisation."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from mfcd.cbo import problem
from mfcd.cbo.problem import Cost, Lever, Problem
from mfcd.cbo.unseen import Unseen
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
    domains = _domains(data, ranges)
    if isinstance(ranges, Mapping) and isinstance(doses or {}, Mapping):  # or it is refused below
        ranges, doses = _in_codes(domains, ranges, doses or {})
    levers = problem.make_levers(ranges, doses, costs, cost_per_unit)
    for name in levers:
        known = _domain(data, name).labels
        if new := domains[name].labels[len(known) :]:
            warnings.warn(
                f"no row has the labels {list(new)} of {name!r}, only {list(known)!r:.200}; "
                "they will be tried, so check their spelling",
                MfcdWarning,
                stacklevel=3,
            )
    return {name: _restricted(name, lever, domains[name]) for name, lever in levers.items()}


def check_target(data: Dataset, target: str) -> None:
    if data.treatments[position("variable", target, data.variables)]:
        raise InputError(f"the target {target!r} is a treatment, which nothing acts on")
    if _domain(data, target).kind == "categorical":
        raise InputError(
            f"the target {target!r} is categorical, so it has no mean to improve; declare it "
            "binary or ordinal, or add a true/false column for the category that is wanted"
        )


def labels(data: Dataset, ranges: Mapping | None = None) -> dict[str, list[str]]:
    """Each variable's label for every code up to its last. Those that only `ranges` lists
    come after the data's own, and a code that neither has is empty."""
    found = {}
    for name, domain in _domains(data, ranges).items():
        if domain.labels:
            known = dict(zip(domain.levels, domain.labels, strict=True))
            found[name] = [known.get(code, "") for code in range(int(domain.levels[-1]) + 1)]
    return found


def with_unseen_values(data: Dataset, task: Problem) -> list[str]:
    """The levers that can take a value of which the rows say nothing."""
    return Unseen(data, task).levers


def _domain(data: Dataset, name: object) -> Domain:
    return data.domains[position("variable", name, data.variables)]


def _domains(data: Dataset, ranges: Mapping | None) -> dict[str, Domain]:
    """Every variable's, with any new labels that `ranges` lists."""
    domains = dict(zip(data.variables, data.domains, strict=True))
    for name, span in ranges.items() if isinstance(ranges, Mapping) else ():
        domain = _domain(data, name)
        can_grow = domain.labels and not (domain.kind == "binary" and len(domain.labels) == 2)
        if can_grow and isinstance(span, Collection) and not isinstance(span, str):
            domains[str(name)] = _with_labels(domain, span)
    return domains


def _with_labels(domain: Domain, given: Iterable[object]) -> Domain:
    """A new label's place in an order is unknown, so it makes the variable categorical."""
    for label in given:
        known = {each.casefold() for each in domain.labels}
        if isinstance(label, str) and label.strip() and label.casefold() not in known:
            levels = (*domain.levels, domain.levels[-1] + 1)
            domain = Domain("categorical", levels, (*domain.labels, str(label)), declared=True)
    return domain


def _in_codes(domains: Mapping[str, Domain], ranges: Mapping, doses: Mapping) -> tuple[dict, dict]:
    """A variable with labels has a list of them for a range, which are then its doses."""
    spans, listed = dict(ranges), dict(doses)
    for name, values in doses.items():
        if name in ranges and (domain := domains[str(name)]).kind != "continuous":
            listed[name] = _codes("doses", str(name), domain, values)
    for name, span in ranges.items():
        if (domain := domains[str(name)]).labels:
            codes = _codes("domains", str(name), domain, span)
            spans[name] = min(codes), max(codes)
            if not {*listed.setdefault(name, codes)} <= {*codes}:
                raise InputError(f"the doses of {name!r} must be among the labels in its domain")
    return spans, listed


def _codes(option: str, name: str, domain: Domain, values: object) -> list[float]:
    given = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not given:
        raise InputError(f"{option}: {name!r} needs a list of one or more values, not {values!r}")
    if domain.kind in ("ordinal", "categorical") and not domain.labels:  # a new level may be tried
        domain = replace(domain, declared=False)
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
