"""The fitted collapsed cascade: its particles, its account of the fidelities, its stored form."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mfcd.core.dataset import Dataset
from mfcd.core.threads import thread_count
from mfcd.model.model import Graph, Model
from mfcd.posterior.base import About, Diagnostics, Posterior, Simulator, State
from mfcd.posterior.collapsed import fidelities, storage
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
    ) -> None:
        super().__init__(
            model.samples.whole, model.cells.scaling, edges.astype(np.intp), diagnostics
        )
        self._model = model
        self._trust = trusted
        self._best = best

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

    def planning_particles(
        self, count: int, about: About, seed: int, all_levels: bool
    ) -> Particles:
        from mfcd.kernels import Particles

        cascade = self._model.cascade
        lowest = 0 if all_levels else len(cascade.offset) - 1
        uncertain = cascade.departure[lowest:].any() or cascade.offset[lowest:].any()
        uncertain |= cascade.loose[lowest:].any()
        group_size = 0 if about == "graph" else GROUP_SIZE if uncertain else 1
        with stage("sample"):
            draws = self._choose(max(count // max(group_size, 1), 1), seed)
            weights = None
            if about == "graph":
                draws, weights = self._distinct(draws)
            arrays = self._model.scorer.particles(
                self._edges_of(draws), len(draws), lowest, group_size, seed % 2**64, thread_count()
            )
        unmeasured = np.isinf(fidelities.declared(self._model.samples))
        return Particles._basis(
            **arrays,
            scaling=self.scaling,
            reading_std=np.where(unmeasured, np.inf, cascade.reading_std) if all_levels else None,
            weights=weights,
            group_size=max(group_size, 1),
        )

    def simulator(self, count: int, seed: int = 0) -> Simulator:
        model, columns = self._model, self._model.cells.columns
        counts = [each.kind == "count" for each in self.data.domains]
        if not (model.shapes or model.samples.y or columns.censored.any() or any(counts)):
            return super().simulator(count, seed)
        edges = self._edges_of(self._choose(count, seed))
        systems = model.scorer.systems(edges, count, seed % 2**64, thread_count())

        def simulate(settings: np.ndarray, samples: int, seed: int) -> np.ndarray:
            inputs = self.scaling.to_model(settings)
            drawn = model.scorer.outcomes(systems, inputs, samples, seed % 2**64, thread_count())
            for v in range(len(self.variables)):
                drawn[..., v] = columns.readings(v, model.cells.value(v, drawn[..., v]))
            return np.where(np.isnan(settings)[:, None, None], drawn, settings[:, None, None])

        return simulate

    def _distinct(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One of the draws for each graph among them, and the share that are that graph."""
        d = len(self.variables)
        code = np.random.default_rng(0).integers(2**63, size=(d, d), dtype=np.uint64)
        digest = np.zeros(self._draws, np.uint64)
        np.add.at(digest, self._edges[:, 0], code[self._edges[:, 1], self._edges[:, 2]])
        _, first, counts = np.unique(digest[draws], return_index=True, return_counts=True)
        return draws[first], counts / len(draws)

    def _edges_of(self, draws: np.ndarray) -> np.ndarray:
        """The edges of some draws, numbered anew."""
        bounds = np.searchsorted(self._edges[:, 0], np.arange(self._draws + 1))
        sizes = np.diff(bounds)[draws]
        starts = np.repeat(bounds[draws] - (np.cumsum(sizes) - sizes), sizes)
        edges = self._edges[starts + np.arange(sizes.sum())]
        edges[:, 0] = np.repeat(np.arange(len(draws)), sizes)
        return edges

    def state(self) -> State:
        return storage.pack(self._model, self._trust, self._edges, self.diagnostics, self._best)


def restore(data: Dataset, knowledge: Knowledge, state: State) -> CollapsedPosterior:
    return CollapsedPosterior(*storage.unpack(data, state))
