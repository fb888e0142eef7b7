"""A fitted cascade, behind the interface that all posteriors share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mfcd.core.dataset import Dataset
from mfcd.core.scaling import Scaling
from mfcd.kernels import Particles
from mfcd.posterior.base import About, Diagnostics, Posterior, State, declared_reading_std
from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.licence.chain import Chain, Prior
from mfcd.posterior.licence.model import Model
from mfcd.posterior.licence.noise import Noise
from mfcd.posterior.licence.options import Options

DRAWS = 1000  # graphs behind the edge probabilities
MOST_REPAIRED = 0.5  # beyond this share, the repair shapes the result more than the fit does
CHUNK = 2**22  # numbers drawn at once
GROUP_SIZE = 4  # L, the models drawn under each one of the real system


def draw_graphs(model: Model, psi: Tensor, scores: Tensor, seed: int) -> tuple[np.ndarray, float]:
    """A row (draw, cause, effect) per edge of the real system's graphs, and the share repaired."""
    noise = Noise(seed, purpose=5)
    size = model.mechanisms.graph_size
    prior = Prior(*(part[-1:, :size] for part in model.prior))
    graphs, repaired = [], []
    for restart, count in _shares(scores, DRAWS, size, noise):
        phi = Chain(prior, psi[restart, :, -1:, :size]).draw(noise.normal(count, 1, size))
        drawn, cyclic = model.graphs.acyclic(model.mechanisms.logits(phi[:, 0]), noise)
        graphs.append(drawn)
        repaired.append(cyclic)
    return torch.cat(graphs).nonzero().int().numpy(), float(torch.cat(repaired).double().mean())


class LicencePosterior(Posterior):
    """The restarts' chains, each with a weight proportional to exp(score)."""

    def __init__(self, data: Dataset, model: Model, state: State, notes: list[str]) -> None:
        self._model, self._saved, self._notes = model, state, notes
        self._psi, self._scores = torch.tensor(state["psi"]), torch.tensor(state["scores"])
        figures = {
            "draws": DRAWS,
            "effective_restarts": float(1 / self._scores.softmax(0).square().sum()),
            "repair_rate": float(state["repair_rate"]),
        }
        if figures["repair_rate"] > MOST_REPAIRED:
            share = f"{figures['repair_rate']:.0%}"
            notes = [*notes, f"{share} of the sampled graphs had cycles cut: raise beta or steps"]
        scaling = Scaling(data.log, state["knots"], state["images"])
        edges = state["edges"].astype(np.intp)
        super().__init__(data, scaling, edges, Diagnostics(figures, tuple(notes)))

    def state(self) -> State:
        return dict(self._saved)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without tensors, which a worker would send as shared memory that ends when it does."""
        model = self._model
        return _from_state, (self.data, model.knowledge, model.options, self._saved, self._notes)

    def planning_particles(
        self, count: int, about: About, seed: int, all_levels: bool
    ) -> Particles:
        model, noise = self._model, Noise(seed, purpose=6)
        levels = list(range(model.levels)) if all_levels else [model.levels - 1]
        size = GROUP_SIZE if about == "graph" or len(levels) > 1 else 1
        parts = _shares(self._scores, max(count // size, 1), size * model.prior.std.numel(), noise)
        drawn = [self._groups(restart, groups, size, about, noise) for restart, groups in parts]
        phi, graphs = (torch.cat(part) for part in zip(*drawn, strict=True))
        weights = torch.ones(len(phi))
        if about == "graph":  # groups with one graph must not be told apart by their mechanisms
            tops = graphs[:, 0, -1].flatten(1).numpy()
            _, first, repeats = np.unique(tops, axis=0, return_index=True, return_counts=True)
            phi, graphs, weights = phi[first], graphs[first], torch.from_numpy(repeats)
        phi, graphs, weights = (
            phi.flatten(0, 1),
            graphs.flatten(0, 1),
            weights.repeat_interleave(size),
        )
        stack = [
            model.mechanisms.particles(model.mechanisms.split(phi[:, m]), graphs[:, m], weights)
            for m in levels
        ]
        reading_std = declared_reading_std(self.data, self.scaling)[levels] if all_levels else None
        return Particles._stack(stack, self.scaling, reading_std, size)

    def _simulated_graphs(self, count: int, seed: int) -> np.ndarray:
        return self.particles(count, seed).adjacency

    def _groups(
        self, restart: int, groups: int, size: int, about: About, noise: Noise
    ) -> tuple[Tensor, Tensor]:
        """φ (groups, size, M, D) and its graphs. A group shares the real system's graph, and for
        information about the model its mechanisms too."""
        model = self._model
        shocks = noise.normal(groups, size, *model.prior.std.shape)
        shared = model.mechanisms.graph_size if about == "graph" else None
        shocks[:, :, -1, :shared] = shocks[:, :1, -1, :shared].clone()
        phi = Chain(model.prior, self._psi[restart]).draw(shocks)
        graphs, _ = model.graphs.acyclic(model.mechanisms.logits(phi), noise)
        graphs[:, :, -1] = graphs[:, :1, -1].clone()
        return phi, graphs


def _from_state(
    data: Dataset, knowledge: Knowledge, options: Options, state: State, notes: list[str]
) -> LicencePosterior:
    return LicencePosterior(data, Model(data, knowledge, options, "cpu"), state, notes)


def _shares(scores: Tensor, total: int, numbers: int, noise: Noise) -> Iterator[tuple[int, int]]:
    """Pairs (restart, count) that divide `total` draws by weight, in pieces that bound memory."""
    bounds = scores.double().softmax(0).cumsum(0)[:-1]
    owners = torch.bucketize((torch.arange(total) + noise.uniform().double()) / total, bounds)
    piece = max(CHUNK // numbers, 1)
    for restart, count in enumerate(owners.bincount().tolist()):
        for done in range(0, count, piece):
            yield restart, min(piece, count - done)
