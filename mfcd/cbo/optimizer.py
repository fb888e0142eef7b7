"""Causal Bayesian Optimization as a loop of asking and telling, kept in one file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from os import PathLike
from typing import Any

import networkx as nx
import pandas as pd

from mfcd.cbo import beliefs, discrete, evidence, running, settings
from mfcd.cbo.advisor import Advisor
from mfcd.cbo.constraints import check_constraints, constrain
from mfcd.cbo.diagram import listed_pairs
from mfcd.cbo.problem import Constraint, Cost, Problem, amount, make_levers
from mfcd.cbo.result import Result
from mfcd.cbo.terms import OptimizerTerms
from mfcd.core.errors import InputError, position
from mfcd.journal import Client, Journal, Ledger, Store, plan_limits
from mfcd.journal.records import amend_record
from mfcd.journal.store import refuse_existing
from mfcd.journal.views import plan_table
from mfcd.posterior import Posterior
from mfcd.study import Study
from mfcd.tables import Samples, Table

KIND = "CBO"


class MissingExtra(InputError, ImportError):
    """Never raised, as optimisation needs no extra. It is kept for callers that catch it."""


class Optimizer(Client[OptimizerTerms]):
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
            of the setting. An unset variable counts as having any value in its domain.
        kind: explore the "pomis" or the "mis". By default the former, unless `max_size` or a
            narrow range could lose the optimum.
        max_size: the most variables to set at once.
        noise_std: the noise of one reading of the target. By default it is learned. With 0, no
            setting is run twice.
        max_observations: ask for more observations, while they pay, up to this many in all.
        budget: the most that may be spent in all.
        missing: more ways of writing "not measured" in tables, such as -999.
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
        budget: float | None = None,
        missing: Iterable[float | str] = (),
    ) -> None:
        if path is not None:
            refuse_existing(path)
        given = dict(seed=seed, budget=budget, noise_std=noise_std, causal_prior=causal_prior)
        options = settings.checked(
            given | {"max_observations": max_observations, "missing": missing}
        )
        maximize = settings.truth("maximize", maximize)
        target, seed = str(target), options["seed"]
        if isinstance(graph, Study) and domains is None and not (doses or costs or cost_per_unit):
            position("variable", target, graph.posterior.variables)
            levers = beliefs.study_levers(graph, target)
            problem = Problem(target, maximize, levers, costs_add=False)
        elif isinstance(graph, Posterior | Study):
            data = (graph.posterior if isinstance(graph, Study) else graph).data
            levers = discrete.make_levers(data, domains, doses, costs, cost_per_unit)
            problem = Problem(target, maximize, levers)
        else:
            levers = make_levers(domains, doses, costs, cost_per_unit)
            problem = Problem(target, maximize, levers)
        if isinstance(graph, Posterior | Study):
            data = (graph.posterior if isinstance(graph, Study) else graph).data
            discrete.check_target(data, target)
            logged = list(compress(data.variables, data.log))
            problem = replace(problem, logged=logged, labels=discrete.labels(data, domains))
        problem = constrain(problem, constraints)
        if path is not None:
            settings.refuse_functions(problem)

        def first_rows(variables: list[str]) -> Samples:
            assert observations is not None
            return OptimizerTerms(variables, problem, None, options["missing"]).first_table(
                observations
            )

        read = None if observations is None else first_rows
        if not isinstance(graph, Posterior | Study):
            known = beliefs.from_graph(graph, confounded, problem, read, kind, max_size)
        elif listed_pairs(confounded) or max_observations:
            raise InputError("confounded and max_observations need a DiGraph, not a learned graph")
        else:
            posterior = graph.posterior if isinstance(graph, Study) else graph
            known = beliefs.from_posterior(
                posterior, problem, read, kind, max_size, seed, posterior is not graph
            )
        check_constraints(problem, known.sets)
        stored = options | {
            "problem": settings.stored(problem),
            "variables": known.variables,
            "graph": known.graph,
            "choice": [kind, None if max_size is None else int(max_size)],
            "sets": list(known.sets.items()),
            "inert": known.inert,
            "sample_std": list(known.sample_std.items()),
        }
        store = Store.create(KIND, stored, known.records)
        if path is not None:
            store.move_to(path)
        self._set_up(store, {0: problem} if settings.has_functions(problem) else {})

    def _set_up(self, store: Store, unstored: dict[int, Problem]) -> None:
        self._unstored = unstored  # the problems that have functions, after so many amendments
        self._journal = Journal(store, partial(_terms, unstored))
        self._advisor = Advisor(self._journal)

    def __repr__(self) -> str:
        ledger, target = self._journal.sync(), self._journal.terms.problem.target
        return f"<Optimizer of {target}: {ledger.spent:g} spent, {len(ledger.pending)} pending>"

    def ask(
        self,
        budget: float | None = None,
        n: int | None = None,
        *,
        output: str | PathLike[str] | None = None,
    ) -> pd.DataFrame:
        """Plan at most `n` experiments, which together cost at most `budget`; with neither, one.

        Each row has an `id`, the values to set, and a blank for the target. Several rows with one
        id and no intervention ask for observations. Later plans keep away from pending experiments.
        `output` names a file for the plan.
        """
        limits = plan_limits(None if budget is None else amount("budget", budget), n)
        requests = self._advisor.ask(*limits, may_observe=True, output=self._form_path(output))
        return plan_table(requests, self._journal.terms)

    def amend(self, **options: Any) -> pd.DataFrame:
        """Change options, and keep the results, the spending and the pending experiments.

        They are `budget`, `constraints`, `noise_std`, `max_observations`, `causal_prior`, `missing`
        and `seed`; and `domains`, `doses`, `costs` and `cost_per_unit`, for the variables that they
        name. Returns a row per option changed.
        """
        for name in options:
            position("option of amend:", name, settings.AMENDABLE)
        with self._journal.writing() as ledger:
            known, old = len(self.amendments), self._journal.terms.problem
            problem = settings.amended(old, options)
            if self.path:
                settings.refuse_functions(problem)
            new: dict[str, Any] = (
                ledger.settings | settings.checked(options) | {"problem": settings.stored(problem)}
            )
            if new["graph"] is None and (
                new["max_observations"] or {*problem.levers} - {*old.levers}
            ):
                raise InputError(
                    "more variables or observations need a DiGraph, not a learned graph"
                )
            if new["graph"] is not None and problem.levers != old.levers:
                new |= self._explored_under(problem)
            check_constraints(problem, [tuple(each[0]) for each in new["sets"]])
            before, after = self.options, settings.in_force(new, problem)
            changes = {
                name: [before[name], after[name]] for name in after if after[name] != before[name]
            }
            if changes:
                self._unstored.pop(count := len(ledger.amendments) + 1, None)
                self._unstored |= {count: problem} if settings.has_functions(problem) else {}
                self._journal.write(amend_record(new, changes, refit=False))
        return self._amended(known)

    def _explored_under(self, problem: Problem) -> dict[str, Any]:
        """Other ranges may make other sets worth exploring in a known graph."""
        ledger, terms = self._journal.sync(), self._journal.terms
        for name in problem.levers:
            position("variable", name, terms.variables)
        # Format 1 did not keep `kind` and `max_size`.
        if "choice" not in ledger.settings and problem.levers.keys() == terms.problem.levers.keys():
            return {}
        rows = pd.DataFrame(evidence.observations(ledger, terms), columns=terms.variables)
        choice = ledger.settings.get("choice", (None, None))
        sets, inert = beliefs.explored(ledger.settings["graph"], problem, rows, *choice)
        return {"sets": list(sets.items()), "inert": inert}

    def run(
        self,
        experiment: running.Experiment,
        budget: float,
        *,
        observe: Callable[[int], Table] | None = None,
    ) -> Result:
        """Ask, call `experiment` and tell, until the total spent, earlier runs included, would pass
        `budget`. Pending experiments go first. `observe(n)` returns n new observations."""
        budget = amount("budget", budget)
        try:
            running.run(self._advisor, experiment, budget, observe)
            return self.result
        except BaseException as stop:  # Ctrl-C above all
            stop.optimizer = self  # type: ignore[attr-defined]
            stop.add_note("The results so far are in this exception's `optimizer` attribute.")
            raise

    @property
    def result(self) -> Result:
        """The best intervention so far, and the history."""
        return self._advisor.result()

    @property
    def options(self) -> dict[str, Any]:
        """The options in force, as keywords of `amend`."""
        return settings.in_force(self._journal.sync().settings, self._journal.terms.problem)

    @property
    def sets(self) -> dict[frozenset[str], float]:
        """The exploration sets, each with the probability that it is worth exploring."""
        return {frozenset(names): weight for names, weight in self._advisor.sets.items()}


def load(path: str | PathLike[str]) -> Optimizer:
    """Open an optimisation's file. It suggests just what it would have, had it stayed open."""
    return from_store(Store.open(path, KIND))


def from_store(store: Store) -> Optimizer:
    optimizer = Optimizer.__new__(Optimizer)
    optimizer._set_up(store, {})
    return optimizer


def advisor_of(optimizer: Optimizer) -> Advisor:
    """For mfcd's own command line."""
    return optimizer._advisor


def _terms(unstored: Mapping[int, Problem], ledger: Ledger) -> OptimizerTerms:
    stored = ledger.settings
    problem = unstored.get(len(ledger.amendments)) or Problem.from_stored(stored["problem"])
    return OptimizerTerms(
        stored["variables"], problem, stored.get("budget"), stored.get("missing", ())
    )
