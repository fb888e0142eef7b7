"""From a posterior over causal graphs to the exploration sets and priors of an optimisation."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd

from mfcd.cbo.diagram import Diagram
from mfcd.cbo.prior import Prior
from mfcd.cbo.problem import Names, Problem
from mfcd.cbo.unseen import Unseen
from mfcd.core.errors import InputError, position
from mfcd.core.fidelity import declared_noise
from mfcd.core.graphs import ordered_nodes, reached
from mfcd.posterior.base import likely_graph

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior

_GRAPHS = 200  # sampled to find the sets
_PARTICLES = 64  # sampled to find their effects
_FEW, _MANY = 4, 256  # outcomes simulated per particle
_FEW_DISCRETE = 32  # shared noise cancels less well between outcomes that jump
_CHUNK = 2**21  # simulated values held at once
_LEVELS = 7  # values tried for each variable when the posterior's own optimum is sought
_SWEEPS = 3
_WORTHWHILE = 0.02  # the gain, in the target's standard deviations, that earns a place in a set


class Discovery:
    """What `posterior` says about `problem`. Only the real system's data are used directly: the
    cheaper fidelities have had their say in the posterior."""

    def __init__(self, posterior: Posterior, problem: Problem, seed: int) -> None:
        self._posterior, self._problem, self._seed = posterior, problem, seed
        self._variables = posterior.variables
        self._target = position("variable", problem.target, self._variables)
        self._index = {name: position("variable", name, self._variables) for name in problem.levers}
        data = posterior.data
        for name, index in self._index.items():
            if data.log[index] and problem.levers[name].low <= 0:
                raise InputError(
                    f"{name!r} is modelled by its logarithm: its range must be above 0"
                )
        self._discrete = {
            name for name, at in self._index.items() if data.domains[at].kind != "continuous"
        }
        self._unseen = Unseen(data, problem)
        self._discrete |= {n for n in self._unseen.levers if problem.levers[n].doses is not None}
        self._few = _FEW_DISCRETE if any(domain.levels for domain in data.domains) else _FEW
        self._real = data.take((data.level == len(data.fidelities) - 1) & ~data.soft.any(axis=1))
        self._influence = {
            name: posterior.ancestor_probability(name, problem.target) for name in problem.levers
        }
        self._simulate = posterior.simulator(_PARTICLES, seed)
        untouched = self._outcomes(np.full((1, len(self._variables)), np.nan), _MANY)
        self._spread = float(untouched.std())

    def observations(self) -> pd.DataFrame:
        rows = self._real.values[~self._real.hard.any(axis=1)]
        return pd.DataFrame(rows, columns=self._variables)

    def readings(self) -> dict[Names, np.ndarray]:
        """The real experiments that measured the target and set only what may be set."""
        values, hard = self._real.values, self._real.hard
        usable = hard.any(axis=1) & ~np.isnan(values[:, self._target])
        usable &= ~np.delete(hard, list(self._index.values()), axis=1).any(axis=1)
        readings = {}
        for pattern in np.unique(hard[usable], axis=0):
            names = tuple(sorted(self._variables[index] for index in np.flatnonzero(pattern)))
            columns = [*(self._index[name] for name in names), self._target]
            readings[names] = values[usable & (hard == pattern).all(axis=1)][:, columns]
        return readings

    def confounded(self) -> list[list[str]]:
        """The pairs that more likely than not share a hidden cause."""
        pairs = np.argwhere(np.triu(self._posterior.confounding() > 0.5, 1))
        return [[self._variables[v] for v in pair] for pair in pairs]

    def diagrams(self, confounded: list[list[str]]) -> dict[Diagram, float]:
        """The sampled graphs with their probabilities, merged where the target's causes agree."""
        graphs = self._posterior.sample_graphs(_GRAPHS, self._seed)
        causes = np.tile(np.arange(len(self._variables)) == self._target, (_GRAPHS, 1))
        draw, cause, effect = graphs.nonzero()
        first = draw * len(self._variables)
        causes |= reached(first + effect, first + cause, causes)  # against the arrows
        distinct, counts = np.unique(graphs & causes[:, None], axis=0, return_counts=True)
        return {
            Diagram.from_graph(
                nx.from_numpy_array(graph, create_using=nx.DiGraph, nodelist=self._variables),
                confounded,
            ): count / _GRAPHS
            for graph, count in zip(distinct, counts.tolist(), strict=True)
        }

    def promising_sets(self) -> dict[Names, float]:
        """The empty set, two found by searching the posterior, and those two less any one member,
        with the chance that each wins.

        Within limited ranges the best set need not be a POMIS: setting a variable's causes can push
        it further than it may itself be set. Setting an effect hides its causes, so one search
        takes effects first and the other takes causes first.
        """
        order = ordered_nodes(likely_graph(self._posterior), sorted(self._variables))
        names = [name for name in order if self._influence.get(name, 0) > 0]
        best = np.array([self._descend(each) for each in ([], names[::-1], names)])
        # A member that helps much in a few models is worth its place in those alone.
        at, member = np.nonzero(~np.isnan(best))
        fewer = best[at]
        fewer[np.arange(len(at)), member] = np.nan
        designs = np.vstack([best, fewer])
        loss = self._problem.sign * self._outcomes(designs, _MANY).mean(axis=2)
        loss += _WORTHWHILE * self._spread * (~np.isnan(designs)).sum(axis=1, keepdims=True)
        wins = np.bincount(loss.argmin(axis=0), minlength=len(designs)) / _PARTICLES
        found: dict[Names, float] = defaultdict(float)
        for design, probability in zip(designs, wins.tolist(), strict=True):
            members = (name for name in names if not np.isnan(design[self._index[name]]))
            found[tuple(sorted(members))] += probability
        return {members: p for members, p in found.items() if p > 0}

    def inert(self) -> list[str]:
        """The levers that more likely than not have no effect on the target."""
        return [name for name, probability in self._influence.items() if probability < 0.5]

    def prior(self, names: Names) -> Prior | None:
        """The effect's mean and covariance over graphs and mechanisms."""
        return Prior.tabulate(self._problem, names, self._effects, self._seed, self._discrete)

    def sample_std(self, names: Names) -> float:
        """How much one real reading of the target varies while `names` are set."""
        variance = self._outcomes(self._middle(names), _MANY).var(axis=2).mean()
        reading = declared_noise(self._real.fidelities[-1], self._real.variables)[self._target]
        return float(np.sqrt(variance + np.nan_to_num(reading, posinf=0.0) ** 2))

    def _descend(self, names: list[str]) -> np.ndarray:
        """A design with a good posterior mean, found by setting or freeing each name in turn."""
        current = np.full(len(self._variables), np.nan)
        for name in names * _SWEEPS:
            index = self._index[name]
            values = self._stops(name)
            designs = np.tile(current, (len(values) + 1, 1))
            designs[:, index] = np.nan, *values
            loss = self._problem.sign * self._outcomes(designs, self._few).mean(axis=(1, 2))
            loss[1:] += _WORTHWHILE * self._spread
            current = designs[loss.argmin()]
        return current

    def _stops(self, name: str) -> np.ndarray:
        """The values to try: every category, or a few across the range."""
        lever = self._problem.levers[name]
        if lever.is_categorical:
            return np.array(lever.doses)
        spread = self._problem.from_unit((name,), np.linspace(0, 1, _LEVELS)[:, None])[:, 0]
        return lever.nearest(spread)

    def _effects(self, names: Names, settings: np.ndarray) -> np.ndarray:
        """(C, particles). All settings share their noise, so a few outcomes give the differences
        between them (exactly, if mechanisms are linear), and only one setting needs many."""
        middle = self._middle(names)
        designs = np.vstack([middle, self._designs(names, settings)])
        few = self._outcomes(designs, self._few).mean(axis=2)
        unseen = self._spread * self._unseen.effects(names, settings, _PARTICLES, self._seed)
        return few[1:] - few[0] + self._outcomes(middle, _MANY).mean(axis=2) + unseen

    def _middle(self, names: Names) -> np.ndarray:
        return self._designs(names, self._problem.from_unit(names, np.full((1, len(names)), 0.5)))

    def _designs(self, names: Names, settings: np.ndarray) -> np.ndarray:
        designs = np.full((len(settings), len(self._variables)), np.nan)
        for name, values in zip(names, settings.T, strict=True):
            if name in self._discrete:  # a model has no answer between two categories
                values = self._problem.levers[name].nearest(values)
            designs[:, self._index[name]] = values
        return designs

    def _outcomes(self, designs: np.ndarray, samples: int) -> np.ndarray:
        """(C, particles, samples) values of the target, as it is modelled."""
        designs = self._unseen.left_alone(designs)
        step = max(_CHUNK // (_PARTICLES * samples * len(self._variables)), 1)
        outcomes = np.concatenate(
            [
                self._simulate(chunk, samples, self._seed)[..., self._target].copy()
                for chunk in np.split(designs, range(step, len(designs), step))
            ]
        )
        return self._problem.to_model((self._problem.target,), outcomes)
