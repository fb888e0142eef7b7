"""The fitted collapsed cascade: its particles, its account of the fidelities, its stored form."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mfcd.core.dataset import Dataset
from mfcd.core.threads import thread_count
from mfcd.model.hidden import Lines, leg_model
from mfcd.model.model import Graph, Model
from mfcd.posterior.base import About, Diagnostics, Posterior, Simulator, State
from mfcd.posterior.collapsed import fidelities, reading, storage
from mfcd.posterior.collapsed.checkpoint import Checkpoint
from mfcd.posterior.collapsed.graphs import Graphs
from mfcd.posterior.knowledge import Knowledge
from mfcd.profiling import stage

if TYPE_CHECKING:
    from mfcd.kernels import Particles

GROUP_SIZE = 4  # draws of the lower fidelities' mechanisms for each draw of the real system's


class CollapsedPosterior(Posterior):
    def __init__(
        self,
        model: Model,
        trusted: np.ndarray,
        edges: np.ndarray,
        diagnostics: Diagnostics,
        best: Graph,
        legs: tuple[Lines, ...],
        checkpoint: Checkpoint | None,
    ) -> None:
        """With hidden causes, the draws come in equally long `legs`, and `edges` has theirs too."""
        d, edges = len(best), edges.astype(np.intp)
        shown = edges[edges[:, 1] < d] if legs else edges
        super().__init__(model.samples.whole, model.cells.scaling, shown, diagnostics)
        self._graphs = Graphs(edges, self._draws, d)
        self._legs, self._width = legs, max((leg.count for leg in legs), default=0)
        self._model = model
        self._trust = trusted
        self._best = best
        self._checkpoint = checkpoint

    @property
    def trusted(self) -> np.ndarray:
        return self._trust

    def fidelities(self) -> pd.DataFrame:
        """What each fidelity is worth: one row for each, indexed by name.

        `noise_std` is the mean reading noise, declared or learned, in the variables' own units.
        `offset` and `departure` say how far its intercepts and slopes typically are from those of
        the next fidelity up, for standardised variables, and `departed_edges` is the share of edges
        that lead into mechanisms unlike the real system's. What has no data to go by is NaN.
        """
        table, cascade = super().fidelities(), self._model.cascade
        known = np.append(table["rows"].to_numpy()[:-1] > 0, True)
        measured = ~np.isinf(fidelities.declared(self._model.samples))
        noise = cascade.reading_std / fidelities.model_units(self._model.samples)
        learned = np.where(known, noise.mean(axis=1, where=measured), np.nan)
        bias = np.sqrt((self._model.samples.bias**2).mean(axis=1, where=measured))
        parents = np.array([len(each) for each in self._best])
        departed = np.where(self._trust, cascade.loose @ parents / max(parents.sum(), 1), 1)
        return table.assign(
            noise_std=table["noise_std"].fillna(pd.Series(learned, table.index)),
            offset=np.where(known, np.hypot(cascade.offset, bias), np.nan),
            departure=np.where(known, cascade.departure, np.nan),
            departed_edges=np.where(known, departed, np.nan),
        )

    def _confounded(self) -> np.ndarray:
        return self._graphs.confounded()

    def planning_particles(
        self, count: int, about: About, seed: int, all_levels: bool
    ) -> Particles:
        """With all levels, or about the graph, hidden causes are further, unmeasured variables."""
        from mfcd.kernels import Particles

        cascade, d = self._model.cascade, len(self.variables)
        lowest = 0 if all_levels else len(cascade.offset) - 1
        uncertain = cascade.departure[lowest:].any() or cascade.offset[lowest:].any()
        uncertain |= cascade.loose[lowest:].any()
        group_size = 0 if about == "graph" else GROUP_SIZE if uncertain else 1
        members, hidden = max(group_size, 1), self._width * (all_levels or about == "graph")
        with stage("sample"):
            draws, weights = self._choose(max(count // members, 1), seed), None
            if about == "graph":
                draws, weights = self._graphs.distinct(draws)
            parts, places = [], []
            for model, edges, own in self._by_leg(draws):
                shape = len(own), lowest, group_size, d + hidden
                parts.append(model.scorer.particles(edges, *shape, seed % 2**64, thread_count()))
                places.append(np.add.outer(own * members, np.arange(members)).ravel())
        unmeasured = np.isinf(fidelities.declared(self._model.samples))
        reading_std = np.where(unmeasured, np.inf, cascade.reading_std)
        reading_std = reading_std if all_levels else np.zeros((1, d))
        return Particles._basis(
            **_merged(parts, np.concatenate(places)),
            scaling=model.cells.scaling if hidden else self.scaling,
            reading_std=np.pad(reading_std, [(0, 0), (0, hidden)], constant_values=np.inf),
            weights=weights,
            group_size=members,
        )

    def simulator(self, count: int, seed: int = 0) -> Simulator:
        cells, columns, d = self._model.cells, self._model.cells.columns, len(self.variables)
        learned = self._model.cascade.reading_std[-1] * reading.undeclared(self._model)
        if learned.any():
            return self._read_with(learned, super().simulator(count, seed))
        counts = [each.kind == "count" for each in self.data.domains]
        gaussian = not (self._model.shapes or self._model.samples.y or columns.censored.any())
        # Particles correct slopes for reading noise, but have no finer basis for curves.
        curves = self._model.curves and not self._model.cascade.reading_std.any()
        if gaussian and not (any(counts) or self._legs or curves):
            return super().simulator(count, seed)
        systems = [None] * count
        for model, edges, own in self._by_leg(self._choose(count, seed)):
            stream = (seed + int(own[0])) % 2**64
            drawn = model.scorer.systems(edges, len(own), stream, thread_count())
            for place, system in zip(own, drawn, strict=True):
                systems[place] = system

        def simulate(settings: np.ndarray, samples: int, seed: int) -> np.ndarray:
            inputs = self.scaling.to_model(settings)
            inputs = np.pad(inputs, [(0, 0), (0, self._width)], constant_values=np.nan)
            drawn = model.scorer.outcomes(systems, inputs, samples, seed % 2**64, thread_count())
            drawn = drawn[..., :d]
            for v in range(d):
                drawn[..., v] = columns.readings(v, cells.value(v, drawn[..., v]))
            return np.where(np.isnan(settings)[:, None, None], drawn, settings[:, None, None])

        return simulate

    def _read_with(self, noise_std: np.ndarray, exact: Simulator) -> Simulator:
        """A user who declared no reading noise knows the system only by its readings."""
        cells = self._model.cells

        def simulate(settings: np.ndarray, samples: int, seed: int) -> np.ndarray:
            drawn = self.scaling.to_model(exact(settings, samples, seed))
            drawn += noise_std * np.random.default_rng(seed).standard_normal(drawn.shape[1:])
            for v in range(len(self.variables)):
                drawn[..., v] = cells.columns.readings(v, cells.value(v, drawn[..., v]))
            return np.where(np.isnan(settings)[:, None, None], drawn, settings[:, None, None])

        return simulate

    def _by_leg(self, draws: np.ndarray) -> Iterator[tuple[Model, np.ndarray, np.ndarray]]:
        """Each model that some of the draws need, their edges, and their places among `draws`."""
        counts = [leg.count for leg in self._legs] or [0]
        # The legs without hidden causes share one model.
        first = np.array([number if k else counts.index(0) for number, k in enumerate(counts)])
        legs = first[draws * len(self._legs) // self._draws]
        for number in np.unique(legs).tolist():
            own, model = np.flatnonzero(legs == number), self._model
            model = leg_model(model, self._legs, number, self._width) if self._legs else model
            yield model, self._graphs.edges_of(draws[own]), own

    def state(self) -> State:
        draws = self._graphs.edges, self.diagnostics, self._best, self._legs
        return storage.pack(self._model, self._trust, *draws, self._checkpoint)

    def __reduce__(self) -> tuple[Any, ...]:
        """The model holds native objects, so a copy is rebuilt from the plain arrays."""
        return _from_state, (self.data, self.state())


def _merged(parts: list[dict[str, Any]], places: np.ndarray) -> dict[str, Any]:
    """Several tables of families as one, with their particles at these places."""
    starts = np.cumsum([0, *(len(part["noise_std"]) for part in parts)])
    index = np.hstack([part["index"] + start for part, start in zip(parts, starts, strict=False)])
    return {
        name: None if first is None else np.concatenate([part[name] for part in parts])
        for name, first in parts[0].items()
        if name != "index"
    } | {"index": index[:, np.argsort(places)]}


def restore(data: Dataset, knowledge: Knowledge, state: State) -> CollapsedPosterior:
    return _from_state(data, state)


def _from_state(data: Dataset, state: State) -> CollapsedPosterior:
    return CollapsedPosterior(*storage.unpack(data, state))
