"""Causal Bayesian Optimization as a loop of asking and telling, kept in one file."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, astuple, replace
from itertools import compress
from numbers import Real
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from mfcd.cbo import beliefs, discrete, observing, running
from mfcd.cbo.constraints import check_constraints, constrain
from mfcd.cbo.forms import Forms
from mfcd.cbo.ledger import Ledger, Trial, best_record, group_readings, observations_record
from mfcd.cbo.problem import Constraint, Cost, Problem, amount, make_levers, whole
from mfcd.cbo.result import Result, history
from mfcd.cbo.search import Search
from mfcd.core.errors import InputError, position
from mfcd.posterior import Posterior
from mfcd.study import Study
from mfcd.study.store import KINDS_FORMAT, PLAIN_FORMAT, Store, refuse_existing
from mfcd.tables import Table

_KIND = "CBO"


class MissingExtra(InputError, ImportError):
    """Never raised, as optimisation needs no extra. It is kept for callers that catch it."""


class Optimizer:
    """Suggests interventions that improve the mean of `target`, and keeps their results.

    Args:
        graph: a `networkx.DiGraph`; or a posterior from `mfcd.fit`; or a `Study`, whose real
            experiments then count as results, and whose ranges and costs are the default.
        domains: the variables that can be set, each with its range (low, high). With a learned
            graph, one that has labels lists those instead, and each keeps to its kind's values.
        observations: a table, from which the priors are estimated if `graph` is a DiGraph. Rows
            with an `intervention` label count as results that cost nothing.
        confounded: pairs of variables with a hidden common cause.
        path: a new file to keep everything in; see `load`. By default it lives in memory.
        costs: the cost of setting each variable: a number (1 by default) or a function of value.
        cost_per_unit: a further cost, per unit of each variable's absolute value.
        doses: the only values that some variables can be set to.
        constraints: what settings must satisfy, each as text such as "A + B <= 1" or as a function
            of the setting. One binds only the experiments that set all of its variables.
        kind: explore the "pomis" or the "mis". By default the former, unless `max_size` or a
            narrow range could lose the optimum.
        max_size: the most variables to set at once.
        noise_std: the noise of one reading of the target. By default it is learned. With 0, no
            setting is run twice.
        max_observations: ask for more observations, while they pay, up to this many in all.
        causal_prior: False gives every set a flat prior.
    """

    def __init__(
        self,
        graph: nx.DiGraph | Posterior | Study,
        target: str,
        domains: Mapping[str, Collection[float | str]] | None = None,
        observations: Table | None = None,
        confounded: Iterable[Collection[str]] = (),
        *,
        maximize: bool = False,
        path: str | PathLike[str] | None = None,
        seed: int = 0,
        costs: Mapping[str, Cost] | None = None,
        cost_per_unit: Mapping[str, float] | None = None,
        doses: Mapping[str, Iterable[float | str]] | None = None,
        constraints: Constraint | Iterable[Constraint] | None = None,
        kind: str | None = None,
        max_size: int | None = None,
        noise_std: float | None = None,
        max_observations: int = 0,
        causal_prior: bool = True,
    ) -> None:
        if path is not None:
            refuse_existing(path)
        target, seed = str(target), whole("seed", seed, 0)
        if isinstance(graph, Study) and domains is None and not (doses or costs or cost_per_unit):
            position("variable", target, graph._layout.variables)
            levers = beliefs.study_levers(graph, target)
            problem = Problem(target, bool(maximize), levers, costs_add=False)
        elif isinstance(graph, Posterior | Study):
            data = (graph.posterior if isinstance(graph, Study) else graph).data
            levers = discrete.make_levers(data, domains, doses, costs, cost_per_unit)
            problem = Problem(target, bool(maximize), levers)
        else:
            levers = make_levers(domains, doses, costs, cost_per_unit)
            problem = Problem(target, bool(maximize), levers)
        if isinstance(graph, Posterior | Study):
            data = (graph.posterior if isinstance(graph, Study) else graph).data
            discrete.check_target(data, target)
            logged = list(compress(data.variables, data.log))
            problem = replace(problem, logged=logged, labels=discrete.labels(data, domains))
        problem = constrain(problem, constraints)
        if path is not None and any(callable(lever.cost) for lever in levers.values()):
            raise InputError("a cost function cannot be kept in a file; use cost_per_unit")
        if path is not None and any(map(callable, problem.constraints)):
            raise InputError("a function cannot be kept in a file; write the constraint as text")
        options = {
            "seed": seed,
            "noise_std": None if noise_std is None else amount("noise_std", noise_std),
            "max_observations": whole("max_observations", max_observations, 0),
            "causal_prior": bool(causal_prior),
        }

        if not isinstance(graph, Posterior | Study):
            known = beliefs.from_graph(graph, confounded, problem, observations, kind, max_size)
        elif list(confounded) or max_observations:
            raise InputError("confounded and max_observations need a DiGraph, not a learned graph")
        else:
            posterior = graph.posterior if isinstance(graph, Study) else graph
            known = beliefs.from_posterior(
                posterior, problem, observations, kind, max_size, seed, posterior is not graph
            )
        check_constraints(problem, known.sets)
        settings = options | {
            "problem": _stored(problem),
            "variables": known.variables,
            "graph": known.graph,
            "sets": list(known.sets.items()),
            "inert": known.inert,
            "sample_std": list(known.sample_std.items()),
        }
        self._set_up(Store.create(path, _KIND, settings, known.records, _format(problem)), problem)

    def _set_up(self, store: Store, problem: Problem) -> None:
        self._store, self._settings, self._problem = store, store.settings, problem
        self._ledger = Ledger(store)
        self._forms = Forms(store.settings["variables"], problem)
        self._fitted: tuple[int, Search, float] | None = None

    def ask(self, budget: float | None = None, n: int | None = None) -> pd.DataFrame:
        """Plan at most `n` experiments, which together cost at most `budget`; with neither, one.

        Each row has an `id`, the values to set, and a blank for the target. Several rows with one
        id and no intervention ask for observations. Later plans keep away from pending experiments.
        """
        return self._forms.plan(self._ask(*limits(budget, n), may_observe=True))

    def tell(self, results: Table, *, correct: bool = False) -> None:
        """Record a table of results, all of it or nothing.

        A row with an `id` answers that experiment, as it was really run; its `status` may say
        `failed` or `cancelled`, and with a blank target it stays pending. Other rows are extra
        results or observations. Rows told before are skipped; `correct=True` replaces a result.
        """
        self._change(lambda: self._forms.results(results, self._ledger, correct))

    def cancel(self, ids: int | Iterable[int], *, failed: bool = False) -> None:
        """Withdraw pending experiments. If they `failed`, they are charged and not tried again."""

        def withdrawn() -> tuple[np.ndarray, list[Trial]]:
            pending = {trial.id: trial for trial in self._ledger.having("pending")}
            chosen = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
            for id in chosen:
                if not isinstance(id, Real) or id not in pending:
                    raise InputError(f"there is no pending experiment {id!r}")
            return np.empty(0), [pending[id].withdrawn(failed) for id in chosen]

        self._change(withdrawn)

    def run(
        self,
        experiment: running.Experiment,
        budget: float,
        *,
        observe: Callable[[int], Table] | None = None,
    ) -> Result:
        """Ask, call `experiment` and tell, until the total spent, earlier runs included, would pass
        `budget`. Pending experiments go first. `observe(n)` returns n new observations."""
        return running.run(self, experiment, amount("budget", budget), observe)

    @property
    def result(self) -> Result:
        """The best intervention so far, and the history."""
        self._ledger.sync()
        best = self._search().best()
        setting, mean, std = ({}, math.nan, math.nan) if best is None else astuple(best)
        problem, spent = self._problem, self._ledger.spent
        past = history(self._ledger, problem)
        return Result(problem.target, problem.shown(setting), mean, std, spent, past)

    @property
    def pending(self) -> pd.DataFrame:
        """The experiments that await results, as `ask` gave them."""
        self._ledger.sync()
        return self._forms.plan(self._ledger.having("pending"))

    @property
    def sets(self) -> dict[frozenset[str], float]:
        """The exploration sets, each with the probability that it is worth exploring."""
        return {frozenset(names): probability for names, probability in self._settings["sets"]}

    def _ask(
        self, budget: float, count: float, may_observe: bool, controls: bool = True
    ) -> list[Trial]:
        with self._store.writing():
            self._ledger.sync()
            search, first = self._search(), self._ledger.next_id
            pending, failed = self._ledger.having("pending"), self._ledger.having("failed")
            trials: list[Trial] = []
            if may_observe and not any(trial.observations for trial in pending + failed):
                trials += self._observation(first)
            while len(trials) < count:
                avoid = [each.intervention for each in pending + trials if not each.observations]
                avoid += [] if controls else [{}]
                found = search.suggest(budget - sum(trial.cost for trial in trials), avoid)
                if found is None:
                    break
                cost = self._problem.cost(found.intervention)
                trial = Trial(first + len(trials), found.intervention, cost)
                trials.append(replace(trial, predicted=found.mean, predicted_std=found.std))
            self._ledger.write(trials)
        return trials

    def _observation(self, id: int) -> list[Trial]:
        """The ε rule. The draw follows from the log alone, so reopening changes nothing."""
        assert self._fitted is not None
        if np.random.default_rng([self._settings["seed"], id]).random() >= self._fitted[2]:
            return []
        room = self._settings["max_observations"] - len(self._ledger.observations)
        return [Trial(id, {}, 0.0, observations=min(observing.ROWS, room))]

    def _change(self, read: Callable[[], tuple[np.ndarray, list[Trial]]]) -> None:
        """Commit the observations and trials that `read` finds, and only then refit."""
        with self._store.writing():
            self._ledger.sync()
            observations, trials = read()
            if len(observations):
                self._store.append(observations_record(observations))
            self._ledger.write(trials)
        self._ledger.sync()
        done = [trial for trial in trials if trial.state != "cancelled"]
        if done and (best := self._search().best()):
            self._store.append(best_record(done[-1].id, best.intervention, best.mean))

    def _search(self) -> Search:
        """The search, up to date with the ledger. New observations refit every prior."""
        rows, settings, problem = self._ledger.observations, self._settings, self._problem
        if self._fitted is None or self._fitted[0] != len(rows):
            prior = beliefs.priors(settings, problem, self._ledger)
            table = pd.DataFrame(rows, columns=settings["variables"])
            sets, sample_std = (
                {tuple(names): value for names, value in settings[key]}
                for key in ("sets", "sample_std")
            )
            search = Search(
                problem, sets, prior, table, settings["noise_std"], sample_std, settings["seed"]
            )
            names = tuple(problem.levers)
            unit = problem.to_unit(names, table[list(names)].to_numpy())
            epsilon = observing.observing_probability(unit, settings["max_observations"])
            self._fitted = len(rows), search, epsilon
        # Among earlier results on variables with no effect, the best is only the luckiest.
        inert, own = set(settings["inert"]), group_readings(self._ledger.having("done"))
        barred = {names for names in self._ledger.earlier if names not in own and inert >= {*names}}
        failed = [t.intervention for t in self._ledger.having("failed") if not t.observations]
        self._fitted[1].update(self._ledger.readings(), barred, failed)
        return self._fitted[1]


def load(path: str | PathLike[str]) -> Optimizer:
    """Open an optimisation's file. It suggests just what it would have, had it stayed open."""
    store = Store.open(path, _KIND)
    optimizer = Optimizer.__new__(Optimizer)
    optimizer._set_up(store, Problem.from_stored(store.settings["problem"]))
    optimizer._ledger.sync()
    return optimizer


def limits(budget: float | None, n: int | None) -> tuple[float, float]:
    """The most that a plan may cost, and the most experiments that it may have."""
    if budget is None:
        return math.inf, 1 if n is None else whole("n", n, 1)
    return amount("budget", budget), math.inf if n is None else whole("n", n, 1)


def _stored(problem: Problem) -> dict[str, Any]:
    """Only an optimisation in memory has functions, and its settings are never read back."""
    levers = {
        name: replace(lever, cost=math.nan) if callable(lever.cost) else lever
        for name, lever in problem.levers.items()
    }
    texts = [each for each in problem.constraints if isinstance(each, str)]
    stored = asdict(replace(problem, levers=levers, constraints=texts))
    if not texts:
        del stored["constraints"]
    if _format(problem) == PLAIN_FORMAT:
        del stored["labels"]
        for fields in stored["levers"].values():
            del fields["is_count"], fields["is_categorical"]
    return stored


def _format(problem: Problem) -> int:
    has_kinds = any(lever.is_count or lever.is_categorical for lever in problem.levers.values())
    return KINDS_FORMAT if problem.labels or has_kinds else PLAIN_FORMAT
