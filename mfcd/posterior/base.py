"""What every posterior offers, whichever method inferred it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Literal

import networkx as nx
import numpy as np
import pandas as pd

from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError, position
from mfcd.core.fidelity import declared_noise
from mfcd.core.graphs import reached, without_cycle
from mfcd.core.scaling import Scaling
from mfcd.model.columns import ENOUGH_ROWS, is_constant, typical_cells
from mfcd.posterior.effects import effect_table, usual_comparison
from mfcd.posterior.strength import edge_strengths

if TYPE_CHECKING:
    from mfcd.kernels import Particles

_LARGEST_SETTING = 1e100  # as for a table's cells
_MOST_DRAWS = 10**9

About = Literal["graph", "model"]
State = dict[str, np.ndarray]
# (settings (C, d), NaN where not set; samples; seed) → outcomes (C, models, samples, d)
Simulator = Callable[[np.ndarray, int, int], np.ndarray]


@dataclass(frozen=True)
class Diagnostics:
    """Figures on how well inference went, and the warnings that they gave rise to."""

    figures: dict[str, float]
    warnings: tuple[str, ...]


class Posterior(ABC):
    """A distribution over causal graphs and their mechanisms. Edge [i, j] is i → j."""

    def __init__(
        self,
        data: Dataset,
        scaling: Scaling,
        edges: np.ndarray,
        diagnostics: Diagnostics,
        weights: np.ndarray | None = None,
    ) -> None:
        """`edges` has a row (draw, cause, effect) per edge of each sampled graph, and
        `diagnostics.figures["draws"]` counts the graphs, which weigh the same unless they have
        `weights` that add up to 1."""
        self.variables = list(data.variables)
        self.diagnostics = diagnostics
        self.data = data
        self.scaling = scaling
        self._edges = edges
        self._weights = weights
        self._draws = int(diagnostics.figures["draws"])

    @abstractmethod
    def planning_particles(
        self, count: int, about: About, seed: int, all_levels: bool
    ) -> Particles:
        """About `count` particles, for the real system alone or with a level per fidelity.

        Information computed from them is about the graph alone, or about the model (graph and
        mechanisms). For the real system alone and `about="model"` there are exactly `count`.
        """

    @abstractmethod
    def state(self) -> State:
        """Plain arrays from which `restore` rebuilds this posterior exactly."""

    @property
    def kinds(self) -> pd.Series:
        """Each variable's kind, declared or inferred."""
        return pd.Series([each.kind for each in self.data.domains], self.variables, name="kind")

    @property
    def trusted(self) -> np.ndarray:
        """(M,) bool: the fidelities whose data say something about the real system."""
        return np.ones(len(self.data.fidelities), bool)

    def fidelities(self) -> pd.DataFrame:
        """What each fidelity is worth: one row for each, indexed by name."""
        data = self.data
        noise = pd.DataFrame([declared_noise(each, data.variables) for each in data.fidelities])
        return pd.DataFrame(
            {
                "cost": [each.cost for each in data.fidelities],
                "rows": np.bincount(data.level, minlength=len(data.fidelities)),
                "noise_std": noise.replace(np.inf, np.nan).mean(axis=1).to_numpy(),
                "trusted": self.trusted,
            },
            index=pd.Index([each.name for each in data.fidelities], name="fidelity"),
        )

    def edge_probabilities(self) -> pd.DataFrame:
        """The probability that the row's variable directly causes the column's."""
        d = len(self.variables)
        draw, cause, effect = self._edges.T
        if self._weights is None:
            shares = np.bincount(cause * d + effect, minlength=d * d) / self._draws
        else:
            shares = np.bincount(cause * d + effect, self._weights[draw], d * d).clip(0.0, 1.0)
        return pd.DataFrame(shares.reshape(d, d), self.variables, self.variables)

    def confounding(self) -> pd.DataFrame:
        """The probability that the row's and the column's variable share a hidden cause."""
        return pd.DataFrame(self._confounded(), self.variables, self.variables)

    def _confounded(self) -> np.ndarray:
        return np.zeros((len(self.variables), len(self.variables)))

    def sample_graphs(self, count: int, seed: int = 0) -> np.ndarray:
        """A bool array (count, d, d) of acyclic graphs."""
        draws, back = np.unique(self._choose(count, seed), return_inverse=True)
        edges = self._edges[np.isin(self._edges[:, 0], draws)]
        graphs = np.zeros((len(draws), len(self.variables), len(self.variables)), bool)
        graphs[np.searchsorted(draws, edges[:, 0]), edges[:, 1], edges[:, 2]] = True
        return graphs[back]

    def graph(self) -> nx.DiGraph:
        """One acyclic summary, whose edges carry their `probability` and `strength`.

        Two variables are joined if they more likely than not are, in the likelier direction. Edges
        are taken from the most probable down, and one that would close a cycle is turned round, or
        left out if no sampled graph has it that way.

        The strength is the direct effect, averaged over the graphs that have the edge: the standard
        deviations that the effect moves for one of the cause, or when a switch or treatment is on.
        """
        graph = likely_graph(self)
        nx.set_edge_attributes(graph, self._strengths, "strength")
        return graph

    @cached_property
    def _strengths(self) -> dict[tuple[str, str], float]:
        names = self.variables
        index = {name: v for v, name in enumerate(names)}
        found = edge_strengths(self, [(index[a], index[b]) for a, b in likely_graph(self).edges])
        return {(names[i], names[j]): strength for (i, j), strength in found.items()}

    def particles(self, count: int, seed: int = 0) -> Particles:
        """`count` models of the real system, each a graph with mechanisms drawn for it."""
        return self.planning_particles(
            _check_count(count), "model", _check_seed(seed), all_levels=False
        )

    def simulator(self, count: int, seed: int = 0) -> Simulator:
        """Draws outcomes of the real system from `count` models. Settings share their noise."""
        return self.particles(count, seed)._simulate

    def _simulated_graphs(self, count: int, seed: int) -> np.ndarray:
        """(count, d, d) bool: the graphs of the models behind `simulator(count, seed)`."""
        return self.sample_graphs(count, seed)

    def ancestor_probability(self, cause: str, effect: str) -> float:
        """The probability that a directed path leads from `cause` to `effect`."""
        start, end = (position("variable", name, self.variables) for name in (cause, effect))
        return float(self._descendants(start)[end])

    def _descendants(self, cause: int) -> np.ndarray:
        """(d,) the probability of a directed path from `cause` to each variable."""
        draw, source, target = self._edges.T
        d = len(self.variables)
        starts = np.tile(np.arange(d) == cause, (self._draws, 1))
        paths = reached(draw * d + source, draw * d + target, starts)
        return np.asarray(np.average(paths, axis=0, weights=self._weights))

    def effects(
        self,
        cause: str | None = None,
        effect: str | None = None,
        level: float = 0.9,
        seed: int = 0,
    ) -> pd.DataFrame:
        """How far the mean of `effect` moves when `cause` is set to `value` instead of `baseline`.

        There is a row for each comparison, with the `probability` of a directed path, and the
        `mean` change with its central interval from `lower` to `upper` that has probability
        `level`. These are averaged over graphs and mechanisms, and are in the effect's units.

        A treatment or category compares each level with its control or first level, and another
        variable its upper with its lower quartile. An effect that has no mean gets a row for the
        probability of each of its levels, which the further column `category` names.
        """
        return effect_table(self, cause, effect, _check_level(level), _check_seed(seed))

    def _comparisons(self, cause: int) -> tuple[float, list[float]]:
        """The baseline, and the values that `effects` compares with it, as numbers."""
        values = self.data.values[self._typical[:, cause], cause]
        return usual_comparison(values, self.data.domains[cause])

    def _is_switched(self, cause: int) -> bool:
        """Whether a cause goes from one level to another, rather than along a scale."""
        kind = self.data.domains[cause].kind
        return kind in ("binary", "categorical") or bool(self.data.treatments[cause])

    def _path_probability(self, cause: int, value: float) -> np.ndarray:
        """(d,) the probability that setting `cause` to `value` can move each variable."""
        return self._descendants(cause)

    @cached_property
    def _typical(self) -> np.ndarray:
        """(n, d) bool: the cells that show each variable's usual values, or else all it has."""
        values, cells = self.data.values, typical_cells(self.data)
        controls = cells & ~self.data.disturbed[:, None]
        enough = (controls.sum(axis=0) >= ENOUGH_ROWS) & ~self.data.treatments
        cells = np.where(enough & ~is_constant(values, controls), controls, cells)
        return np.where(is_constant(values, cells), ~np.isnan(values), cells)

    def predict(
        self,
        intervention: Mapping[str, float | str] | None = None,
        level: float = 0.9,
        seed: int = 0,
    ) -> pd.DataFrame:
        """One new sample of the real system with some variables set: per variable, the `mean`, the
        `std` and the central interval from `lower` to `upper` that has probability `level`.

        Categories and labels have no mean. Their rows are NaN, and a further column holds the
        `probabilities` of their levels, as a dict.
        """
        _check_level(level)
        settings = {} if intervention is None else intervention
        if not hasattr(settings, "items"):  # a Series will do
            raise InputError(
                f"intervention must map variables to their values, as in "
                f"{{{self.variables[0]!r}: 0}}, not {intervention!r:.80}"
            )
        values = np.full((1, len(self.variables)), np.nan)
        for name, value in settings.items():
            index = position("variable", name, self.variables)
            values[0, index] = self.data.domains[index].encode(name, value)
            if abs(values[0, index]) > _LARGEST_SETTING:
                raise InputError(f"{name!r} cannot be set to {value}, which is too large")
            if self.data.log[index] and values[0, index] <= 0:
                raise InputError(f"{name!r} is modelled by its logarithm, so it cannot be {value}")
        outcomes = self.simulator(256, _check_seed(seed))(values, 32, seed)
        outcomes = outcomes.reshape(-1, len(self.variables))
        ends = [(1 - level) / 2, (1 + level) / 2]
        lower, upper = np.quantile(outcomes, ends, axis=0, method="nearest")  # possible values
        table = pd.DataFrame(
            {"mean": outcomes.mean(0), "std": outcomes.std(0), "lower": lower, "upper": upper},
            index=self.variables,
        )
        shares = [each.shares(outcomes[:, at]) for at, each in enumerate(self.data.domains)]
        if any(shares):
            table.loc[list(map(bool, shares))] = np.nan
            table["probabilities"] = shares
        return table

    def _choose(self, count: int, seed: int) -> np.ndarray:
        """`count` of the sampled graphs, spread evenly over the chains, in random order."""
        random = np.random.default_rng(_check_seed(seed))
        grid = (np.arange(_check_count(count)) + random.random()) * self._draws / count
        if self._weights is None:
            return random.permutation(grid.astype(np.intp))
        ends = self._weights.cumsum()[:-1] * self._draws
        return random.permutation(np.searchsorted(ends, grid, "right"))


def _check_count(count: int) -> int:
    if not isinstance(count, Integral) or count < 1:
        raise InputError(f"count must be a positive whole number, not {count!r}")
    if int(count) > _MOST_DRAWS:
        raise InputError(f"count must be at most {_MOST_DRAWS:,}, not {count!r}")
    return int(count)


def _check_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number, 0 or more, not {seed!r:.80}")
    return int(seed)


def _check_level(level: float) -> float:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}")
    return float(level)


def declared_reading_std(data: Dataset, scaling: Scaling) -> np.ndarray:
    """(M, d) in model scale, at each variable's centre: 0 if undeclared, inf if unmeasured."""
    declared = np.array([declared_noise(each, data.variables) for each in data.fidelities])
    slope = scaling.slope(scaling.to_user(np.zeros(len(data.variables))))
    return np.where(np.isnan(declared), 0, declared) * slope


def likely_graph(posterior: Posterior) -> nx.DiGraph:
    """`posterior.graph()` without the strengths, which take a simulation."""
    p, names = posterior.edge_probabilities().to_numpy(), posterior.variables
    graph = nx.empty_graph(len(names), create_using=nx.DiGraph)
    pairs = [
        (i, j) if p[i, j] >= p[j, i] else (j, i) for i, j in np.argwhere(np.triu(p + p.T > 0.5))
    ]
    for pair in sorted(pairs, key=lambda pair: -p[pair]):
        edge = without_cycle(graph, *pair)
        if p[edge] > 0:
            graph.add_edge(*edge, probability=float(p[edge]))
    return nx.relabel_nodes(graph, dict(enumerate(names)))
