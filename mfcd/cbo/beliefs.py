"""Turn what the user knows of the system into the settings and first records of an optimisation."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from mfcd.cbo import discrete
from mfcd.cbo.choosing import choose_sets, with_each_of
from mfcd.cbo.diagram import Diagram
from mfcd.cbo.discovery import Discovery
from mfcd.cbo.effects import Effects
from mfcd.cbo.prior import Prior
from mfcd.cbo.problem import Lever, Names, Problem
from mfcd.cbo.sets import TooManySets
from mfcd.core.errors import InputError, MfcdWarning, position
from mfcd.journal import Ledger, Record, journal_of
from mfcd.journal.records import data_record, readings_of, real_samples
from mfcd.posterior import Posterior
from mfcd.study import Study
from mfcd.study.study import space_of
from mfcd.tables import Samples

Reader = Callable[[list[str]], Samples]  # the user's first table, for these variables
_FEWEST_ROWS = 10  # below which observations give no prior


@dataclass(frozen=True)
class Beliefs:
    """`graph` is kept so that priors can be refitted; a posterior's priors are in `records`."""

    variables: list[str]
    sets: dict[Names, float]
    records: list[Record]
    inert: list[str]  # the levers that are not believed to affect the target
    graph: dict[str, list] | None = None
    sample_std: dict[Names, float] = field(default_factory=dict)  # the least noise of each set


def from_graph(
    graph: nx.DiGraph,
    confounded: Iterable[Collection[Any]],
    problem: Problem,
    read: Reader | None,
    kind: str | None,
    max_size: int | None,
) -> Beliefs:
    given = Diagram.from_graph(graph, confounded)
    variables = list(map(str, given.parents))
    if len(set(variables)) < len(variables):
        raise InputError("two of the graph's variables have the same name when written as text")
    for name in (problem.target, *problem.levers):
        position("variable", name, variables)
    stored = {
        key: sorted([str(other), str(node)] for node in links for other in links[node])
        for key, links in (("edges", given.parents), ("confounded", given.spouses))
    }
    first = read(variables) if read else real_samples(np.empty((0, len(variables))))
    observations = pd.DataFrame(first.values[~first.hard.any(axis=1)], columns=variables)
    _check_observations(_diagram(variables, stored), problem, observations)
    sets, inert = explored(stored, problem, observations, kind, max_size)
    return Beliefs(variables, sets, [data_record(first)], inert, stored)


def explored(
    graph: Mapping[str, list],
    problem: Problem,
    observations: pd.DataFrame,
    kind: str | None,
    max_size: int | None,
) -> tuple[dict[Names, float], list[str]]:
    """The sets to explore in a stored graph, and the levers that do not affect the target."""
    diagram = _diagram(list(observations), graph)
    sets = choose_sets({diagram: 1.0}, problem, observations, kind, max_size)
    return sets, sorted(
        problem.levers.keys() - diagram.ancestors([problem.target], diagram.parents)
    )


def from_posterior(
    posterior: Posterior,
    problem: Problem,
    read: Reader | None,
    kind: str | None,
    max_size: int | None,
    seed: int,
    with_results: bool,
) -> Beliefs:
    """What `read` gives stands in for the posterior's own observations. `with_results` counts the
    posterior's real experiments, which are single samples, as results."""
    if read and posterior.data.treatments.any():
        raise InputError("with treatments, give the observations to `fit` or to the study instead")
    discovery = Discovery(posterior, problem, seed)
    variables, observations = posterior.variables, discovery.observations()
    choice, confounded = (problem, observations, kind, max_size), discovery.confounded()
    try:
        sets = choose_sets(discovery.diagrams(confounded), *choice)
    except TooManySets:
        sets = choose_sets(discovery.diagrams([]), *choice)
        warnings.warn(
            "with the hidden causes, too many sets could be best, so they count only in the "
            "predicted outcomes; max_size tries all sets up to a size",
            MfcdWarning,
            stacklevel=2,
        )
    if kind is None and max_size is None:
        for names, probability in discovery.promising_sets().items():
            sets[names] = max(sets.get(names, 0.0), probability)
    unseen = discrete.with_unseen_values(posterior.data, problem)
    sets = with_each_of(unseen, sets, max_size)
    first = read(variables) if read else real_samples(observations.to_numpy())
    readings = discovery.readings() if with_results else {}
    earlier = [readings_of(variables, [*n, problem.target], rows) for n, rows in readings.items()]
    records = [data_record(Samples.join([first, *earlier]))]
    modelled = [names for names in sets | readings if names]
    records += [_prior_record(n, prior) for n in modelled if (prior := discovery.prior(n))]
    sample_std = {names: discovery.sample_std(names) for names in modelled if with_results}
    inert = [name for name in discovery.inert() if name not in unseen]
    return Beliefs(variables, sets, records, inert, sample_std=sample_std)


def study_levers(study: Study, target: str) -> dict[str, Lever]:
    """What the study can set to a value, at the real system's prices."""
    space, layout, domains = (
        space_of(study),
        journal_of(study).terms.layout,
        study.posterior.data.domains,
    )
    levers = {
        layout.variables[at]: Lever(
            float(space.low[row]),
            float(space.high[row]),
            None if doses is None else doses.tolist(),
            float(space.cost[row, -1]),
            is_count=row in space.counts,
            is_categorical=domains[at].kind == "categorical",
        )
        for row, (at, doses) in enumerate(zip(space.variables, space.doses, strict=True))
        if layout.variables[at] != target and not layout.always_soft[at]
    }
    if not levers:
        raise InputError(f"the study has no variable but {target!r} that can be set to a value")
    return levers


def priors(
    ledger: Ledger, first_settings: Mapping[str, Any], problem: Problem, observations: pd.DataFrame
) -> Callable[[Names], Prior | None]:
    """Each set's prior: a posterior's as stored, and a graph's estimated when first wanted."""
    settings = ledger.settings
    if not settings["causal_prior"]:
        return lambda names: None
    if settings["graph"] is None:
        return _stored_priors(ledger, Problem.from_stored(first_settings["problem"])).get
    diagram, seed = _diagram(settings["variables"], settings["graph"]), settings["seed"]
    usable = _usable(diagram, problem, observations)
    if len(usable) < _FEWEST_ROWS:
        return lambda names: None
    effects = Effects(diagram.project(set(usable.columns)), problem.target, usable, seed)

    @cache
    def prior(names: Names) -> Prior | None:
        known = set(names) <= set(usable.columns)
        return Prior.tabulate(problem, names, effects.draws, seed) if known else None

    return prior


def _diagram(variables: list[str], stored: Mapping[str, list]) -> Diagram:
    graph = nx.DiGraph()
    graph.add_nodes_from(variables)
    graph.add_edges_from(stored["edges"])
    return Diagram.from_graph(graph, stored["confounded"])


def _prior_record(names: Names, prior: Prior) -> Record:
    arrays = {"anchors": prior.anchors, "moments": prior.moments, "box": prior.box}
    return Record("prior", {"names": names}, arrays)


def _stored_priors(ledger: Ledger, first: Problem) -> dict[Names, Prior]:
    """One of format 1 has no box: it spans the `first` ranges."""
    found = {tuple(record.body["names"]): record.arrays for record in ledger.notes["prior"]}
    return {names: Prior(**{"box": first.box(names)} | arrays) for names, arrays in found.items()}


def _usable(diagram: Diagram, problem: Problem, observations: pd.DataFrame) -> pd.DataFrame:
    """The complete rows of the target and its causes. One that was never measured is hidden."""
    causes = diagram.ordered(diagram.ancestors([problem.target], diagram.parents))
    return observations[causes].dropna(axis=1, how="all").dropna()


def _check_observations(diagram: Diagram, problem: Problem, observations: pd.DataFrame) -> None:
    if observations.empty:
        return
    usable = _usable(diagram, problem, observations)
    causes = diagram.ancestors([problem.target], diagram.parents)
    unmeasured = sorted(causes - set(usable.columns))
    for name in unmeasured:
        if name == problem.target or name in problem.levers:
            raise InputError(f"the observations have no values of {name!r}")
    remarks = []
    if unmeasured:
        remarks.append(f"the observations have no values of {unmeasured}, so they count as hidden")
    if len(usable) < len(observations):
        remarks.append(f"the priors leave out {len(observations) - len(usable)} incomplete rows")
    if len(usable) < _FEWEST_ROWS:
        remarks.append(f"the priors are uninformative below {_FEWEST_ROWS} complete observations")
    for remark in remarks:
        warnings.warn(remark, MfcdWarning, stacklevel=4)
