"""Causal Bayesian Optimization in one call."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import networkx as nx

from mfcd.cbo.constraints import listed
from mfcd.cbo.optimizer import Optimizer
from mfcd.cbo.problem import Shown, amount
from mfcd.cbo.result import Result
from mfcd.cbo.running import Experiment
from mfcd.posterior import Posterior
from mfcd.study import Study
from mfcd.tables import Table

_MAX_OBSERVATIONS = 150  # as in the code of Aglietti et al.


def minimize(
    experiment: Experiment,
    graph: nx.DiGraph | Posterior | Study,
    target: str,
    domains: Mapping[str, Collection[float | str]] | None = None,
    observations: Table | None = None,
    confounded: Iterable[Collection[str]] = (),
    budget: float = 40,
    seed: int = 0,
    *,
    observe: Callable[[int], Table] | None = None,
    **options: Any,
) -> Result:
    """Find the intervention that gives `target` its lowest mean, at a cost of at most `budget`.

    `experiment({"Z": -3.0})` sets those variables and returns the measured target. If it raises or
    returns NaN, that experiment is recorded as failed and the search goes on. `observe(n)` returns
    n more observations; without it none is sought. The other arguments are those of `Optimizer`.
    """
    amount("budget", budget)
    if observe is not None:
        options.setdefault("max_observations", _MAX_OBSERVATIONS)
    # Tables and files name variables by text, but the caller's own keys may be numbers.
    keys = {str(key): key for key in domains} if isinstance(domains, Mapping) else {}
    has_own_keys = any(name != key for name, key in keys.items())

    def rekeyed(setting: Shown) -> Shown:
        return {keys[name]: value for name, value in setting.items()}

    def with_own_keys(given: Any) -> Any:
        return (lambda setting: given(rekeyed(setting))) if callable(given) else given

    if has_own_keys:
        options["constraints"] = list(map(with_own_keys, listed(options.get("constraints"))))
    optimizer = Optimizer(graph, target, domains, observations, confounded, seed=seed, **options)
    if not has_own_keys:
        return optimizer.run(experiment, budget, observe=observe)
    result = optimizer.run(with_own_keys(experiment), budget, observe=observe)
    for column in ("intervention", "best_intervention"):
        result.history[column] = result.history[column].map(rekeyed)
    return replace(result, intervention=rekeyed(result.intervention))


def maximize(
    experiment: Experiment,
    graph: nx.DiGraph | Posterior | Study,
    target: str,
    domains: Mapping[str, Collection[float | str]] | None = None,
    observations: Table | None = None,
    confounded: Iterable[Collection[str]] = (),
    budget: float = 40,
    seed: int = 0,
    **options: Any,
) -> Result:
    """As `minimize`, for the highest mean."""
    arguments = experiment, graph, target, domains, observations, confounded, budget, seed
    return minimize(*arguments, maximize=True, **options)
