"""The user's particles, which bring their own mechanisms and weights."""

from dataclasses import replace

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.scaling import Scaling
from mfcd.kernels import Particles, dense, layout
from mfcd.model.columns import standardising
from mfcd.posterior.base import About, Diagnostics, Posterior, State, declared_reading_std
from mfcd.posterior.collapsed import VERSION
from mfcd.posterior.own.draws import Draws

GROUP_SIZE = 4  # particles that stand for the mechanisms under one graph


def state_of(data: Dataset, draws: Draws) -> State:
    """The particles on standardised variables, as the planner expects them."""
    assert draws.particles
    arrays, scaling = draws.particles._layout, draws.particles._scaling
    packed = arrays.families, arrays.parents, arrays.numbers, arrays.index
    if table := draws.particles._table:  # any others come from a posterior, and are so already
        scaling = standardising(replace(data, log=np.zeros_like(data.log)))
        packed = dense.pack([table], scaling.knots[:, 0], np.diff(scaling.knots)[:, 0])
    families, parents, numbers, index = packed
    weights = arrays.weights[draws.kept]
    return {
        "families": families,
        "parents": parents,
        "numbers": numbers,
        **vars(scaling),
        "index": index[-1, draws.kept],
        "weights": weights / weights.sum(),
        "edges": np.argwhere(draws.graphs),
        "warnings": np.array(draws.notes, str),
        "version": np.array(VERSION),
    }


class ModelsPosterior(Posterior):
    """Every fidelity has the real system's mechanisms, and its declared reading noise."""

    def __init__(self, data: Dataset, state: State) -> None:
        self._saved, weights = state, state["weights"]
        diagnostics = Diagnostics({"draws": len(weights)}, tuple(state["warnings"].tolist()))
        scaling = Scaling(state["log"], state["knots"], state["images"])
        super().__init__(data, scaling, state["edges"], diagnostics, weights)

    def state(self) -> State:
        return dict(self._saved)

    def planning_particles(
        self, count: int, about: About, seed: int, all_levels: bool
    ) -> Particles:
        chosen, weights, size = self._choose(count, seed), None, 1
        if about == "graph":
            chosen, weights, size = *self._by_graph(count, seed), GROUP_SIZE
        reading_std = declared_reading_std(self.data, self.scaling) if all_levels else None
        levels = len(self.data.fidelities) if all_levels else 1
        arrays = layout.assemble(
            self._saved["families"],
            self._saved["parents"],
            self._saved["numbers"],
            np.tile(self._saved["index"][chosen], (levels, 1, 1)),
            reading_std,
            weights,
            size,
        )
        return Particles(arrays, self.scaling)

    def _by_graph(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """A group of particles for each graph drawn, so that no two groups differ in their
        mechanisms alone; and their weights."""
        weights, random = self._saved["weights"], np.random.default_rng(seed)
        own = np.split(
            self._edges[:, 1:], np.searchsorted(self._edges[:, 0], range(1, self._draws))
        )
        numbers: dict[bytes, int] = {}
        graph = np.array([numbers.setdefault(each.tobytes(), len(numbers)) for each in own])
        chosen = self._choose(max(count // GROUP_SIZE, 1), seed)
        drawn, repeats = np.unique(graph[chosen], return_counts=True)
        alike = [np.flatnonzero(graph == each) for each in drawn]
        groups = [random.choice(at, GROUP_SIZE, p=weights[at] / weights[at].sum()) for at in alike]
        return np.concatenate(groups), repeats.repeat(GROUP_SIZE)
