"""Choosing experiments. Internal: users reach it through `Study.ask`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from mfcd.core.errors import InputError, position
from mfcd.design import baselines
from mfcd.design.custom import Strategy, follow
from mfcd.design.greedy import information_per_cost
from mfcd.design.problem import Problem
from mfcd.design.space import Basket, Experiment, Pick, Plan, Space
from mfcd.design.treatments import ByLabel, first_trials
from mfcd.posterior.base import About, Posterior
from mfcd.posterior.treated import LabelledPosterior

__all__ = ["STRATEGIES", "Experiment", "Pick", "Plan", "Space", "Strategy", "check", "plan"]

_BY_NAME: dict[str, Callable[[Problem, Basket], None]] = {
    "information-per-cost": information_per_cost,
    "soft": baselines.soft,
    "cbed-real": partial(baselines.cbed, real=True),
    "cbed-random": partial(baselines.cbed, real=False),
    "ait-real": partial(baselines.ait, real=True),
    "ait-random": partial(baselines.ait, real=False),
    "random": baselines.random,
    "none": baselines.none,
}
STRATEGIES = tuple(_BY_NAME)


def check(strategy: str | Strategy, about: str = "graph") -> None:
    """Refuse a strategy or an `about` that `plan` could not follow."""
    position("about", about, ("graph", "model"))
    if isinstance(strategy, str):
        position("strategy", strategy, STRATEGIES)
    elif isinstance(strategy, type) or not isinstance(strategy, Strategy):
        raise InputError(
            f"strategy must be a name or an object with a method choose(request), not {strategy!r}"
        )


def plan(
    posterior: Posterior,
    space: Space,
    *,
    budget: float,
    n: int | None = None,
    pending: Iterable[Experiment] = (),
    strategy: str | Strategy = "information-per-cost",
    about: About = "graph",
    seed: int = 0,
    backend: str = "auto",
) -> Plan:
    """At most `n` experiments that together cost at most `budget`, to run beside the pending ones.

    With an infinite budget and no `n`, there are at most as many as variables that can be set.
    """
    check(strategy, about)
    problem = Problem(posterior, space, tuple(pending), about, seed, backend)
    if isinstance(posterior, LabelledPosterior) and isinstance(strategy, str):
        return _plan_by_label(ByLabel(posterior), problem, budget, n, strategy)
    return _plan(problem, Basket(space, budget, n), strategy)


def _plan_by_label(
    labels: ByLabel, problem: Problem, budget: float, n: int | None, strategy: str
) -> Plan:
    space, pending = labels.space(problem.space), labels.experiments(problem.pending)
    trials, first = Basket(space, budget, n), []
    if strategy == "information-per-cost":
        first = first_trials(labels.posterior, trials, pending)
    pending += trials.experiments
    problem = replace(problem, posterior=labels.posterior, space=space, pending=tuple(pending))
    rest = _plan(problem, trials.remainder(), strategy)
    picks = tuple(map(labels.pick, [*first, *rest.picks]))
    return replace(rest, picks=picks, exhausted=rest.exhausted and not first)


def _plan(problem: Problem, basket: Basket, strategy: str | Strategy) -> Plan:
    if not basket.affordable().any():
        return Plan(())
    fill = _BY_NAME[strategy] if isinstance(strategy, str) else partial(follow, strategy)
    fill(problem, basket)

    picks = tuple(
        Pick(*experiment, cost, information, problem.edges.settled_by(experiment.variable))
        for experiment, cost, information in zip(
            basket.experiments, basket.costs, basket.information, strict=True
        )
    )
    return Plan(picks, basket.saturated, 0 < basket.checks == len(picks), basket.checks)
