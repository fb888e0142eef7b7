"""The gene networks of the DREAM challenges, simulated as GeneNetWeaver does.

Schaffter, Marbach and Floreano, Bioinformatics 27(16), 2011. A state is an array (2, d, n): the
mRNA and then the protein of d genes in n cells.
"""

import math
import warnings
from collections.abc import Mapping
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.simulate.oracles import System
from mfcd.simulate.sbml import Gene, read_genes

MOLECULAR_NOISE = 0.05
TRANSCRIPTION_LEFT = {"knockout": 0.0, "knockdown": 0.5}
LOOK_EVERY = 50  # time units between GeneNetWeaver's checks for a steady state
SHORTEST_RUN = 100  # time units of molecular noise before a sample is taken


def load_network(path: str | Path, *, knockdowns: bool = True) -> "GeneNetwork":
    """The simulator that a GeneNetWeaver `network.xml` defines.

    A gene's intervention is "knockout" or "knockdown", or the matching level in `doses`. With
    `knockdowns=False` a study is offered knockouts only.
    """
    return GeneNetwork(read_genes(Path(path)), knockdowns)


class GeneNetwork(System):
    """Transcription and translation with molecular noise. The mRNA levels are what is read."""

    def __init__(self, genes: list[Gene], knockdowns: bool) -> None:
        adjacency = np.zeros((len(genes), len(genes)), bool)
        for index, gene in enumerate(genes):
            for module in gene.modules:
                adjacency[module.regulators, index] = True
        super().__init__([gene.name for gene in genes], adjacency)
        self._activation = _Promoters(genes)
        self._synthesis = np.array([[g.transcription, g.translation] for g in genes]).T[..., None]
        self._decay = np.array([[g.decay, g.protein_decay] for g in genes]).T[..., None]

        ratio = self._synthesis / self._decay
        unregulated = ratio[0] * self._activation(np.zeros((len(genes), 1)))
        self._wild = self._settle(np.stack([unregulated, ratio[1] * unregulated]), {})[0]
        # A planner thinks in levels, so each experiment is named by about the level it leaves.
        shares = list(TRANSCRIPTION_LEFT.values()) if knockdowns else [0.0]
        self.doses = {
            name: sorted({float(share * level) for share in shares})
            for name, level in zip(self.variables, self._wild[0, :, 0], strict=True)
        }

    def steady_state(self, intervention: Mapping[str, float | str] | None = None) -> pd.Series:
        """The noise-free mRNA levels, reached from the wild type."""
        state, _, settled = self._settle(
            self._wild, self._settings(intervention), absolute=1e-9, relative=0, limit=20_000
        )
        if not settled:
            message = "the network does not settle; these are its last levels"
            warnings.warn(message, MfcdWarning, stacklevel=2)
        return pd.Series(state[0, :, 0], self.variables)

    def is_soft(self, variable: str, value: float | str) -> bool:
        return all(share > 0 for share in self._settings({variable: value}).values())

    def _setting(self, index: int, value: float | str) -> float:
        """The share of the gene's transcription that the experiment leaves."""
        wild = self._wild[0, index, 0]
        for kind, share in TRANSCRIPTION_LEFT.items():
            if value == kind or (
                isinstance(value, Real) and math.isclose(value, share * wild, rel_tol=1e-3)
            ):
                return share
        raise InputError(
            f"{self.variables[index]!r} can only get a 'knockout' (0) or a 'knockdown' "
            f"({wild * TRANSCRIPTION_LEFT['knockdown']:.4g}), not {value!r}"
        )

    def _draw(self, n: int, settings: dict[int, float], random: np.random.Generator) -> np.ndarray:
        """The derivative-free Milstein scheme for a Stratonovich equation, with steps of 1."""
        steps = max(SHORTEST_RUN, self._settle(self._wild, settings)[1] if settings else 0)
        synthesis, state = self._perturbed(settings), np.repeat(self._wild, n, axis=2)
        for _ in range(steps):
            drift, spread = self._change(state, synthesis)
            support = state + drift + spread
            noise = random.standard_normal(state.shape)
            correction = (self._change(support, synthesis)[1] - spread) * noise**2 / 2
            state = np.maximum(state + drift + spread * noise + correction, 0)
        # GeneNetWeaver reports the last support point, about a quarter of a standard deviation
        # above the state. Published DREAM data have that offset, so it is kept.
        return support[0].T.copy()

    def _perturbed(self, settings: dict[int, float]) -> np.ndarray:
        synthesis = self._synthesis.copy()
        synthesis[0, list(settings), 0] *= list(settings.values())
        return synthesis

    def _change(self, state: np.ndarray, synthesis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The drift, and the standard deviation of the molecular noise."""
        state = np.maximum(state, 0)
        made = synthesis * np.stack([self._activation(state[1]), state[0]])
        lost = self._decay * state
        return made - lost, MOLECULAR_NOISE * np.sqrt(made + lost)

    def _settle(
        self,
        state: np.ndarray,
        settings: dict[int, float],
        absolute: float = 1e-5,
        relative: float = 1e-3,
        limit: int = 2000,
    ) -> tuple[np.ndarray, int, bool]:
        """Integrate until nothing moves: the state, the time, and whether it came to rest.

        The default tolerances are GeneNetWeaver's. They decide how long a noisy experiment runs.
        """
        synthesis, shape = self._perturbed(settings), state.shape

        def drift(_: float, flat: np.ndarray) -> np.ndarray:
            return self._change(flat.reshape(shape), synthesis)[0].ravel()

        for time in range(LOOK_EVERY, limit + 1, LOOK_EVERY):
            path = solve_ivp(drift, (0, LOOK_EVERY), state.ravel(), rtol=1e-6, atol=1e-9)
            before, state = state, np.maximum(path.y[:, -1].reshape(shape), 0)
            if np.allclose(before, state, relative, absolute):
                return state, time, True
        return state, limit, False


class _Promoters:
    """The relative activation of every gene at once, from the proteins (d, n)."""

    def __init__(self, genes: list[Gene]) -> None:
        modules = [module for gene in genes for module in gene.modules]
        # Each module is padded to the same number of inputs, and each gene to the same number of
        # modules, with entries that leave every product as it is.
        shape = (len(modules), max((len(m.regulators) for m in modules), default=0), 1)
        self._regulator = np.zeros(shape[:2], int)
        self._dissociation, self._hill = np.ones(shape), np.ones(shape)
        self._activates, self._deactivates = np.zeros(shape, bool), np.zeros(shape, bool)
        for row, module in enumerate(modules):
            inputs = len(module.regulators)
            self._regulator[row, :inputs] = module.regulators
            self._dissociation[row, :inputs, 0] = module.dissociation
            self._hill[row, :inputs, 0] = module.hill
            self._activates[row, : module.activators] = True
            self._deactivates[row, module.activators : inputs] = True
        self._binds = self._activates | self._deactivates
        self._repressible = self._deactivates.any(axis=1)
        self._complex = np.array([module.complex for module in modules], bool)[:, None]

        # A row per promoter state. Its entries point into [inactive…, active…, 1].
        self._level = np.concatenate([gene.activation for gene in genes])[:, None]
        self._first_state = np.cumsum([0] + [len(gene.activation) for gene in genes[:-1]])
        self._factors = np.full((len(self._level), max(len(g.modules) for g in genes)), -1)
        first_module = 0
        for gene, first in zip(genes, self._first_state, strict=True):
            j, states = np.arange(len(gene.modules)), np.arange(len(gene.activation))
            active = states[:, None] >> j & 1
            self._factors[first + states, : len(j)] = first_module + j + active * len(modules)
            first_module += len(j)

    def __call__(self, protein: np.ndarray) -> np.ndarray:
        bound = (protein[self._regulator] / self._dissociation) ** self._hill
        on = bound.prod(axis=1, where=self._activates)
        off = bound.prod(axis=1, where=self._deactivates) * self._repressible
        independent = (1 + bound).prod(axis=1, where=self._binds)
        active = on / np.where(self._complex, 1 + on + on * off, independent)
        chances = np.concatenate([1 - active, active, np.ones((1, protein.shape[1]))])
        return np.add.reduceat(self._level * chances[self._factors].prod(axis=1), self._first_state)
