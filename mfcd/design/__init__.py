"""Choosing experiments. Internal: users reach it through `Study.ask`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral

from mfcd.core.errors import InputError, position
from mfcd.design import baselines, rules
from mfcd.design.batch import information_per_cost
from mfcd.design.custom import Strategy, follow
from mfcd.design.problem import Problem
from mfcd.design.question import (
    Aim,
    Progress,
    SettledError,
    open_question,
    progress,
    read_question,
)
from mfcd.design.space import Basket, Experiment, Pick, Plan, Space
from mfcd.design.treatments import ByLabel, first_trials
from mfcd.posterior.base import Posterior
from mfcd.posterior.treated import LabelledPosterior

__all__ = [
    "STRATEGIES",
    "Aim",
    "Experiment",
    "Pick",
    "Plan",
    "Progress",
    "SettledError",
    "Space",
    "Strategy",
    "check",
    "check_targets",
    "plan",
    "progress",
    "read_question",
]

_BY_NAME: dict[str, Callable[[Problem, Basket], None]] = {
    "information-per-cost": information_per_cost,
    "round-robin": rules.round_robin,
    "most-doubted": rules.most_doubted,
    "soft": baselines.soft,
    "cbed-real": partial(baselines.cbed, real=True),
    "cbed-random": partial(baselines.cbed, real=False),
    "ait-real": partial(baselines.ait, real=True),
    "ait-random": partial(baselines.ait, real=False),
    "random": baselines.random,
    "none": baselines.none,
}
STRATEGIES = tuple(_BY_NAME)


def check(strategy: str | Strategy) -> None:
    """Refuse a strategy that `plan` could not follow."""
    if isinstance(strategy, str):
        position("strategy", strategy, STRATEGIES)
    elif isinstance(strategy, type) or not callable(getattr(strategy, "choose", strategy)):
        raise InputError(
            "strategy must be a name, a function or an object with a method choose(request), "
            f"not {strategy!r}"
        )


def check_targets(max_targets: int, settable: int) -> None:
    """Refuse more targets than there are variables that can be set."""
    if not isinstance(max_targets, Integral) or max_targets < 1:
        raise InputError(f"max_targets must be a positive whole number, not {max_targets!r}")
    if max_targets > max(settable, 1):
        variables = "1 variable" if settable == 1 else f"{settable} variables"
        raise InputError(f"max_targets is {max_targets}, but only {variables} can be set")


def plan(
    posterior: Posterior,
    space: Space,
    *,
    budget: float,
    n: int | None = None,
    pending: Iterable[Experiment] = (),
    strategy: str | Strategy = "information-per-cost",
    max_targets: int = 1,
    about: Aim = "graph",
    seed: int = 0,
    backend: str = "auto",
) -> Plan:
    """At most `n` experiments that together cost at most `budget`, to run beside the pending ones.

    With an infinite budget and no `n`, there are at most as many as variables that can be set.
    Raises `SettledError` if `about` is an aimed question that the data have settled.
    """
    check(strategy)
    check_targets(max_targets, len(space.variables))
    question = open_question(about, posterior)
    problem = Problem(posterior, space, tuple(pending), question, seed, backend)
    if isinstance(strategy, str):  # an experiment that sets every variable measures none
        max_targets = min(max_targets, max(len(posterior.variables) - 1, 1))
    basket = Basket(space, budget, n, max_targets)
    if isinstance(posterior, LabelledPosterior) and isinstance(strategy, str):
        return _plan_by_label(ByLabel(posterior), problem, basket, strategy)
    return _plan(problem, basket, strategy)


def _plan_by_label(labels: ByLabel, problem: Problem, limits: Basket, strategy: str) -> Plan:
    problem = labels.problem(problem)
    trials, first = Basket(problem.space, limits.budget, limits.n, limits.max_targets), []
    if strategy == "information-per-cost":
        first = first_trials(labels.posterior, trials, problem.pending, problem.question)
    problem = replace(problem, pending=(*problem.pending, *trials.experiments))
    rest = _plan(problem, trials.remainder(), strategy)
    picks = tuple(map(labels.pick, [*first, *rest.picks]))
    return replace(rest, picks=picks, exhausted=rest.exhausted and not first)


def _plan(problem: Problem, basket: Basket, strategy: str | Strategy) -> Plan:
    if not basket.affordable().any():
        return Plan(())
    fill = _BY_NAME[strategy] if isinstance(strategy, str) else partial(follow, strategy)
    fill(problem, basket)

    picks = []
    for experiment, cost, information, settles in zip(
        basket.experiments, basket.costs, basket.information, basket.settles, strict=True
    ):
        if settles is None:
            settles = problem.edges.settled_by(experiment.variables)
        picks.append(Pick(*experiment, cost, information, settles))
    return Plan(tuple(picks), basket.saturated, 0 < basket.checks == len(picks), basket.checks)
