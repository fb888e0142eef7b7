"""Calling the user's function, and checking what it returns."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, MfcdWarning, unknown
from mfcd.core.graphs import depth_orders, find_cycle
from mfcd.core.imports import described, name_of
from mfcd.kernels import Particles, checks
from mfcd.posterior.knowledge import Knowledge
from mfcd.profiling import stage


@dataclass(frozen=True, eq=False)
class Draws:
    """The graphs that obey what is known, and where they stood among those returned."""

    graphs: np.ndarray  # (G, d, d) bool
    kept: np.ndarray  # (G,)
    particles: Particles | None  # all that were returned, if they came with mechanisms
    notes: tuple[str, ...]

    def among(self, variables: np.ndarray) -> "Draws":
        """The graphs of other columns, each of which stands for one of the variables."""
        return replace(self, graphs=self.graphs[:, variables[:, None], variables])


def draw(
    function: Callable[..., Any],
    table: pd.DataFrame,
    names: Sequence[str],
    knowledge: Knowledge,
    seed: int,
    options: Mapping[str, Any],
) -> Draws:
    """The function also gets `options` as keywords, and `seed` if it has such a parameter."""
    table, who = table.copy(), f"the method {name_of(function)}"
    table.attrs = {"variables": list(names)}
    try:
        seeded = {"seed": seed} if "seed" in inspect.signature(function).parameters else {}
        with stage("fit"):
            result = function(table, **seeded, **options)
    except (Exception, SystemExit) as error:
        raise InputError(f"{who} raised {described(error)}") from error
    try:
        graphs = _graphs(result, names)
        kept, notes = _obeying(graphs, knowledge, names)
    except InputError as error:
        raise InputError(f"{who} returned what mfcd cannot use: {error}") from None
    notes = [f"{who} {note}" for note in notes]
    for note in notes:
        warnings.warn(note, MfcdWarning, stacklevel=4)
    particles = result if isinstance(result, Particles) else None
    return Draws(graphs[kept], kept, particles, tuple(notes))


def _graphs(result: Any, names: Sequence[str]) -> np.ndarray:
    if result is None:
        raise InputError("None, in place of an array of graphs or Particles")
    d = len(names)
    given = result.adjacency if isinstance(result, Particles) else result
    if isinstance(given, list | tuple):
        given = [_in_order(graph, names) for graph in given]
    graphs = checks.mask("graphs", given, ("G", d, d))
    if not len(graphs):
        raise InputError("there must be at least one graph")
    number, cause, effect = np.nonzero(graphs)
    try:
        depth_orders(number * d + cause, number * d + effect, graphs.shape[:2])
    except InputError:
        for at, graph in enumerate(graphs):
            if cycle := find_cycle((names[i], names[j]) for i, j in np.argwhere(graph)):
                raise InputError(f"graph {at} has the cycle {cycle}") from None
    return graphs


def _in_order(graph: Any, names: Sequence[str]) -> Any:
    """A labelled graph as an array in the order of `names`. Any other is in that order already."""
    if isinstance(graph, nx.Graph):
        graph = nx.to_pandas_adjacency(graph, weight=None)
    if not isinstance(graph, pd.DataFrame):
        return graph
    graph = graph.rename(index=str, columns=str)
    for labels in graph.axes:
        for label in labels.difference(names):
            raise unknown("variable", label, names)
        for name in pd.Index(names).difference(labels):
            raise InputError(f"a graph lacks the variable {name!r}")
        for name in labels[labels.duplicated()]:
            raise InputError(f"a graph has the variable {name!r} twice")
    return graph.loc[list(names), list(names)].to_numpy()


def _obeying(
    graphs: np.ndarray, knowledge: Knowledge, names: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """Leaving the other graphs out conditions the posterior on what is known."""
    broken = np.where(graphs, knowledge.forbidden, knowledge.required)
    kept, notes = np.flatnonzero(~broken.any(axis=(1, 2))), []
    if len(kept) < len(graphs):
        _, i, j = np.argwhere(broken)[0]
        fault = "lacks the required" if knowledge.required[i, j] else "has the forbidden"
        example = f"one {fault} edge {names[i]} → {names[j]}"
        if not len(kept):
            raise InputError(f"every graph goes against what is known; {example}")
        notes.append(
            f"returned {len(graphs) - len(kept)} of {len(graphs)} graphs that go against what is "
            f"known, and those are left out; {example}"
        )
    if not np.isnan(knowledge.probability).all():
        notes.append("has its own prior, so edge_priors other than 0 and 1 are ignored")
    return kept, notes
