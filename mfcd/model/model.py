"""One value of everything but the graph, and the scores of graphs under it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mfcd._native import sampler
from mfcd.core.threads import thread_count
from mfcd.model.cells import Cells
from mfcd.model.prior import GraphPrior
from mfcd.model.samples import Samples

Graph = list[list[int]]  # each variable's parents, sorted
Network = tuple[int, list[int], np.ndarray]  # child, parents, units

FEWEST_EXACT_ROWS = 20
SWITCH_PRIOR = 0.1  # that some mechanisms are curved; and the same that some noise has a shape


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
    prior: GraphPrior
    cascade: Cascade
    curves: bool = False  # whether mechanisms may be curved
    shapes: bool = False  # whether noise may be skewed, heavy-tailed or uneven
    networks: tuple[Network, ...] = ()
    gaussian: bool = False  # take every input for a continuous outcome: a quick guide, no more

    @cached_property
    def scorer(self) -> sampler.Scorer:
        return self._new_scorer(score_networks=False)

    def _new_scorer(self, score_networks: bool) -> sampler.Scorer:
        cascade, samples = self.cascade, self.samples
        native = sampler.Cascade(
            cascade.departure,
            cascade.offset,
            cascade.noise_ratio,
            cascade.reading_std**2,
            cascade.loose,
        )
        data = samples.native_gaussian if self.gaussian else samples.native
        scorer = sampler.Scorer(
            data, native, self._readings[0], self.prior.native, self.curves, self.shapes
        )
        if self.curves:
            scorer.set_networks(self.networks, score_networks, thread_count())
        return scorer

    _learning = False  # whether the scorer knows its networks' scores

    @property
    def cells(self) -> Cells:
        return self.samples.cells

    @property
    def rich(self) -> bool:
        """Whether a family's score needs a pass over the rows. If not, equivalent graphs tie."""
        return self.curves or self.shapes or (bool(self.samples.y) and not self.gaussian)

    def switched(self, curves: bool, shapes: bool) -> "Model":
        """This model with other switches. Asking again gives the same one, with its scores."""
        if (curves, shapes) == (self.curves, self.shapes):
            return self
        if (curves, shapes) not in self._switched:
            self._switched[curves, shapes] = replace(self, curves=curves, shapes=shapes)
        return self._switched[curves, shapes]

    @cached_property
    def _switched(self) -> dict[tuple[bool, bool], "Model"]:
        return {}

    @property
    def log_switch_prior(self) -> float:
        return (self.curves + self.shapes) * float(np.log(SWITCH_PRIOR / (1 - SWITCH_PRIOR)))

    def log_scale_terms(self) -> np.ndarray:
        """(d,): each scale's log prior and log Jacobian."""
        scales = enumerate(self.cells.scales)
        return np.array([scale.log_prior + self.samples.log_jacobian(v) for v, scale in scales])

    @cached_property
    def exact_part(self) -> "Model | None":
        """This model of the rows without reading noise, if there are enough, and others too."""
        exact = ~self.cascade.noisy[self.samples.whole.level]
        count = (exact & self.samples.rows).sum()
        if not FEWEST_EXACT_ROWS <= count < self.samples.rows.sum():
            return None
        return self.on_rows(exact & self.samples.rows)

    @cached_property
    def cautious(self) -> "Model":
        """This model for a search, whose scores take filled cells for read ones. An edge shows in
        the rows that have its ends and about one more parent, so its evidence is overstated by the
        inverse of their share. Raising its price by as much makes up for that."""
        if not self.samples.filled or self.curves:
            return self
        price = np.log(len(self.samples.x)) / 2 - self.prior.reference
        caution = price * ((1 - self.samples.filled) ** -3 - 1)
        return replace(self, prior=replace(self.prior, caution=caution))

    @property
    def reading_cost(self) -> int:
        """Roughly how many samples each move must visit; 0 if the score splits by family."""
        return self._readings[1]

    @property
    def _readings(self) -> tuple[sampler.Readings, int]:
        return self.samples.readings(self.cascade.noisy, self.curves)

    def with_networks(self, graph: Graph, children: list[int], seed: int) -> "Model":
        """This model after fitting networks around `graph`. It hands its cache of scores on."""
        known = self._learning or not self.networks
        scorer = self.scorer if known else self._new_scorer(score_networks=True)
        scorer.learn_networks(graph, children, seed, thread_count())
        model = replace(self, networks=tuple(scorer.networks()))
        model.__dict__.update(scorer=scorer, _learning=True)
        for name in ("scorer", "_learning"):
            self.__dict__.pop(name, None)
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

    def on_cells(self, cells: Cells) -> "Model":
        return replace(self, samples=Samples(cells, self.samples.rows, self.samples.bias))

    def score(self, graph: Graph) -> float:
        """The graph's log prior and log evidence."""
        return float(self.scorer.log_posterior(graph))

    def family_scores(self, graph: Graph, children: Iterable[int] | None = None) -> np.ndarray:
        families = [(v, graph[v]) for v in (range(len(graph)) if children is None else children)]
        return np.asarray(self.scorer.scores(families, thread_count()))

    def climbed_score(self, graph: Graph) -> float:
        """About the best score of the graphs near one: after greedy changes of each family, or
        after turning one edge round."""
        scores = self.family_scores(graph)
        edges = [(u, v) for v, parents in enumerate(graph) for u in parents]
        edges = [(u, v) for u, v in edges if not np.isneginf(self.prior.log_odds[v, u])]
        families = [(v, [p for p in graph[v] if p != u]) for u, v in edges]
        families += [(u, sorted([*graph[u], v])) for u, v in edges]
        gains = self.scorer.scores(families, thread_count()) - scores[[v for v, _ in families]]
        turned = scores.sum() + gains.reshape(2, -1).sum(axis=0).max(initial=0)
        return float(max(self.scorer.climbed_scores(graph, thread_count()).sum(), turned))

    def mechanisms(self, graph: Graph) -> list[sampler.Mechanism]:
        return list(self.scorer.mechanisms(list(enumerate(graph)), thread_count()))


def graph_of(edges: np.ndarray, draw: int, d: int) -> Graph:
    """One graph from rows (draw, cause, effect)."""
    adjacency = np.zeros((d, d), bool)
    _, causes, effects = edges[edges[:, 0] == draw].T
    adjacency[causes, effects] = True
    return parents_of(adjacency)


def parents_of(adjacency: np.ndarray) -> Graph:
    return [np.flatnonzero(column).tolist() for column in adjacency.T]


def adjacency_of(graph: Graph) -> np.ndarray:
    adjacency = np.zeros((len(graph), len(graph)), bool)
    for child, parents in enumerate(graph):
        adjacency[parents, child] = True
    return adjacency


def children_of(graph: Graph) -> Graph:
    children: Graph = [[] for _ in graph]
    for child, parents in enumerate(graph):
        for parent in parents:
            children[parent].append(child)
    return children
