"""A weighted set of causal models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mfcd.core.errors import InputError
from mfcd.core.scaling import Scaling
from mfcd.kernels import backends, checks, cpu, dense, layout
from mfcd.kernels.handles import Keyed
from mfcd.kernels.layout import Designs, Layout


class Particles(Keyed):
    """Causal models of the same variables, each an acyclic graph with Gaussian mechanisms.

    Make them with `Particles.linear`, `Particles.mlp` or `posterior.particles`. Arrays may come
    from NumPy, torch, JAX or anything with DLPack. They are read in place, and only what the
    edges need is kept. `len(particles)` is their number.
    """

    def __init__(self, arrays: Layout, scaling: Scaling, table: dense.Table | None = None) -> None:
        self._layout = arrays
        self._scaling = scaling
        self._table = table  # in the user's units, where the particles came from dense arrays

    @classmethod
    def linear(
        cls, weights: Any, noise_std: Any, bias: Any = None, *, particle_weights: Any = None
    ) -> Particles:
        """x_j = Σ_i x_i · weights[p, i, j] + bias[p, j] + noise_std[p, j] · N(0, 1).

        `weights` is (P, d, d), zero where there is no edge; `noise_std` and `bias` are (P, d).
        `particle_weights` (P,) are relative probabilities, equal by default.
        """
        arrays = weights, noise_std, bias
        made = cls._from_table(dense.linear(*arrays), particle_weights)
        return made._made_from(*arrays, particle_weights)

    @classmethod
    def mlp(
        cls,
        adjacency: Any,
        w1: Any,
        b1: Any,
        w2: Any,
        b2: Any,
        noise_std: Any,
        *,
        particle_weights: Any = None,
    ) -> Particles:
        """x_j has mean w2[j] · relu(Σ_i adjacency[i, j] · x_i · w1[j, i] + b1[j]) + b2[j].

        `adjacency` is (P, d, d), `w1` is (P, child, parent, H), `b1` and `w2` are (P, d, H), and
        `b2` and `noise_std` are (P, d). `particle_weights` (P,) are relative probabilities.
        """
        arrays = adjacency, w1, b1, w2, b2, noise_std
        made = cls._from_table(dense.mlp(*arrays), particle_weights)
        return made._made_from(*arrays, particle_weights)

    @property
    def weights(self) -> np.ndarray:
        """(P,) the particles' probabilities."""
        return self._layout.weights.copy()

    @property
    def adjacency(self) -> np.ndarray:
        """(P, d, d) bool: [p, i, j] is whether particle p has the edge i → j."""
        return self._adjacency()

    def sample(
        self, n: int, intervention: Mapping[int, float] | None = None, seed: int = 0
    ) -> np.ndarray:
        """(P, n, d) samples of each particle, with the variables of `intervention`, by index, set
        to its values. With one seed, all interventions share their noise."""
        d = self._layout.index.shape[2]
        if not isinstance(settings := {} if intervention is None else intervention, Mapping):
            raise InputError(f"intervention must be like {{0: 1.5}}, not {intervention!r:.80}")
        targets = [checks.whole("each key of intervention", key, 0, d - 1) for key in settings]
        values = np.full((1, d), np.nan)
        values[0, targets] = checks.array("intervention", list(settings.values()), (len(targets),))
        return self._simulate(values, checks.whole("n", n, 1, backends.MAX_SAMPLES), seed)[0]

    @property
    def _group_size(self) -> int:
        return self._layout.group_size

    def __len__(self) -> int:
        return self._layout.index.shape[1]

    def __repr__(self) -> str:
        return f"<Particles: {len(self)} models of {self._layout.index.shape[2]} variables>"

    @classmethod
    def _from_table(cls, table: dense.Table, weights: Any) -> Particles:
        center, scale = table.frame()
        arrays = layout.assemble(*dense.pack([table], center, scale), weights=weights)
        return cls(arrays, Scaling.affine(center, scale), table)

    @classmethod
    def _basis(
        cls,
        parent_count: np.ndarray,
        parents: np.ndarray,
        unit_count: np.ndarray,
        units: np.ndarray,
        coefficients: np.ndarray,
        noise_std: np.ndarray,
        spread: np.ndarray | None,
        index: np.ndarray,
        scaling: Scaling,
        reading_std: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        group_size: int = 1,
    ) -> Particles:
        """From a table of families with smooth units, in model scale: see csrc/common/layout.h."""
        parent_count = checks.array("parent_count", parent_count, ("F",))
        unit_count = checks.array("unit_count", unit_count, parent_count.shape)
        noise_std = checks.array("noise_std", noise_std, parent_count.shape)
        families, numbers = layout.pack(
            layout.SMOOTH, parent_count, unit_count, units, coefficients, noise_std, spread
        )
        arrays = layout.assemble(
            families, parents, numbers, index, reading_std, weights, group_size
        )
        return cls(arrays, scaling)

    @classmethod
    def _stack(
        cls,
        levels: Sequence[Particles],
        scaling: Scaling,
        reading_std: np.ndarray | None = None,
        group_size: int = 1,
    ) -> Particles:
        """One level from each of `levels`, whose own units are the model scale of `scaling`."""
        tables = [level._table for level in levels if level._table is not None]
        if len(tables) != len(levels) or len({table.noise_std.shape for table in tables}) != 1:
            raise InputError(
                "levels must be linear or MLP particles, equal in number and variables"
            )
        d = tables[0].noise_std.shape[1]
        packed = dense.pack(tables, np.zeros(d), np.ones(d))
        weights = levels[-1]._layout.weights
        return cls(layout.assemble(*packed, reading_std, weights, group_size), scaling)

    def _simulate(self, values: np.ndarray, samples: int, seed: int, level: int = -1) -> np.ndarray:
        """(C, P, samples, d) outcomes, not readings. `values` (C, d) is NaN if not set."""
        levels, _, d = self._layout.index.shape
        values = checks.array("values", values, ("C", d), finite=False)
        free = np.isnan(values)
        designs = Designs(
            np.where(free, -1, np.arange(d)),
            self._scaling.to_model(values),
            np.full(len(values), range(levels)[level]),
        )
        outcomes = cpu.simulate(
            self._layout,
            layout.checked_designs(designs, self._layout),
            checks.whole("samples", samples, 1, backends.MAX_SAMPLES),
            checks.whole("seed", seed, 0, backends.MAX_SEED),
        )
        return np.where(free[:, None, None], self._scaling.to_user(outcomes), values[:, None, None])

    def _adjacency(self, level: int = -1) -> np.ndarray:
        """(P, d, d) bool."""
        index = self._layout.index[level]
        count, d = index.shape
        cause, effect = layout.edges(self._layout.families, self._layout.parents, index)
        adjacency = np.zeros((count * d, d), bool)
        adjacency[cause, effect % d] = True
        return adjacency.reshape(count, d, d)

    def _ceiling(self) -> float:
        """The entropy of the groups' weights, which no estimate of information exceeds."""
        groups = self._layout.weights.reshape(-1, self._layout.group_size).sum(axis=1)
        return max(0.0, float(-groups @ np.log(groups)))
