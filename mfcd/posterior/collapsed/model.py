"""One choice of everything that the graphs are sampled under."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mfcd._native import sampler
from mfcd.core.threads import thread_count
from mfcd.posterior.collapsed.samples import Samples

Graph = list[list[int]]  # each variable's parents, sorted
Network = tuple[int, list[int], np.ndarray]  # child, parents, units

FEWEST_EXACT_ROWS = 20


@dataclass(frozen=True, eq=False)
class Cascade:
    """How each fidelity differs from the next one up, on the model's scale."""

    departure: np.ndarray  # (M,) spread of the slopes' differences
    offset: np.ndarray  # (M,) spread of the intercepts' differences
    noise_ratio: np.ndarray  # (M,) structural noise variance over the real system's
    reading_std: np.ndarray  # (M, d)
    loose: np.ndarray  # (M, d) bool: mechanisms that are not the real system's at all

    @property
    def noisy(self) -> np.ndarray:
        """(M,) bool: the levels with reading noise."""
        return self.reading_std.max(axis=1) > 0

    def at(self, level: int, **values: Any) -> "Cascade":
        """The same, but for some of one level's values."""
        changed = {name: getattr(self, name).copy() for name in values}
        for name, value in values.items():
            changed[name][level] = value
        return replace(self, **changed)


@dataclass(frozen=True, eq=False)
class Model:
    samples: Samples
    log_odds: np.ndarray  # (cause, effect): −inf forbids an edge and inf requires it
    cascade: Cascade
    nonlinear: bool = False
    temperature: float = 1.0
    networks: tuple[Network, ...] = ()

    @cached_property
    def scorer(self) -> sampler.Scorer:
        cascade = self.cascade
        native = sampler.Cascade(
            cascade.departure,
            cascade.offset,
            cascade.noise_ratio,
            cascade.reading_std**2,
            cascade.loose,
            self.temperature,
        )
        scorer = sampler.Scorer(
            self.samples.native, native, self._readings[0], self.log_odds.T, self.nonlinear
        )
        scorer.set_networks(self.networks, thread_count())
        return scorer

    @cached_property
    def curved(self) -> "Model":
        """This model, with nonlinear mechanisms allowed."""
        return replace(self, nonlinear=True)

    @cached_property
    def exact_part(self) -> "Model | None":
        """This model of the rows without reading noise, if there are enough, and others too."""
        exact = ~self.cascade.noisy[self.samples.whole.level]
        count = (exact & self.samples.rows).sum()
        if not FEWEST_EXACT_ROWS <= count < self.samples.rows.sum():
            return None
        return self.on_rows(exact & self.samples.rows)

    @property
    def reading_cost(self) -> int:
        """Roughly how many samples each move must visit; 0 if the score splits by family."""
        return self._readings[1]

    @property
    def _readings(self) -> tuple[sampler.Readings, int]:
        return self.samples.readings(self.cascade.noisy, self.nonlinear)

    def with_networks(self, graph: Graph, children: list[int], seed: int) -> "Model":
        """This model after fitting networks around `graph`. It hands its cache of scores on."""
        scorer = self.scorer
        del self.__dict__["scorer"]
        scorer.learn_networks(graph, children, seed, thread_count())
        model = replace(self, networks=tuple(scorer.networks()))
        model.__dict__["scorer"] = scorer
        return model

    def for_graph(self, graph: Graph) -> "Model":
        """A model that scores `graph` as this one does, and is quicker to vary."""
        used: dict[int, Network] = {}
        for network in self.networks:  # best first
            if set(network[1]) <= set(graph[network[0]]):
                used.setdefault(network[0], network)
        return replace(self, networks=tuple(used.values()))

    def on_rows(self, rows: np.ndarray) -> "Model":
        """This model of other rows of the same data set."""
        if np.array_equal(rows, self.samples.rows):
            return self
        return replace(self, samples=self.samples.take(rows))

    def score(self, graph: Graph) -> float:
        """The graph's log prior and log evidence."""
        return float(self.scorer.assess(graph)[1])

    def family_scores(self, graph: Graph) -> np.ndarray:
        return np.asarray(self.scorer.assess(graph)[0])

    def residuals(self, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
        """(n, d) standardised residuals, zero where there is none, and (d,) their variances."""
        residuals, variances = self.scorer.residuals(graph, thread_count())
        return residuals, variances


def graph_of(edges: np.ndarray, draw: int, d: int) -> Graph:
    """One graph from rows (draw, cause, effect)."""
    adjacency = np.zeros((d, d), bool)
    _, causes, effects = edges[edges[:, 0] == draw].T
    adjacency[causes, effects] = True
    return parents_of(adjacency)


def parents_of(adjacency: np.ndarray) -> Graph:
    return [np.flatnonzero(column).tolist() for column in adjacency.T]
