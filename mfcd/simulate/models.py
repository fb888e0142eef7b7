"""Random additive-noise models on Erdős–Rényi and scale-free graphs."""

from collections.abc import Callable
from pathlib import Path

import networkx as nx
import numpy as np

from mfcd.core.errors import InputError, position
from mfcd.core.graphs import topological_order
from mfcd.simulate.checks import not_negative, positive, whole
from mfcd.simulate.oracles import System
from mfcd.tables.limits import MAX_VARIABLES

MLP_WIDTH = 5
WEIGHT_RANGE = (0.5, 2.0)  # of a linear weight's size: no edge is too weak to find
UNEQUAL_RANGE = (0.5, 2.0)  # of the factor on a variable's noise, where those differ
CALIBRATION_ROWS = 20_000  # fix each mean and standard deviation to about 1% of the latter

Mechanism = Callable[[np.ndarray], np.ndarray]  # parents (n, k) → the child's mean (n,)


class AdditiveModel(System):
    """Each variable is a function of its parents plus Gaussian noise."""

    def __init__(self, adjacency: np.ndarray, mechanisms: list[Mechanism], noise_std: float):
        super().__init__([f"X{index + 1}" for index in range(len(adjacency))], adjacency)
        self.noise_std = noise_std
        self._mechanisms = mechanisms
        self._order = topological_order(adjacency).tolist()
        self._noise, self._scale = np.full(len(adjacency), noise_std), np.ones(len(adjacency))

    def make_unequal(self, random: np.random.Generator) -> None:
        """Give each variable noise of its own size, and then scale it, before its children see it,
        to a standard deviation of `noise_std`. No variance then grows along the causal order."""
        low, high = np.log(UNEQUAL_RANGE)
        self._noise = self._noise * np.exp(random.uniform(low, high, len(self._noise)))
        values = self._noise * random.standard_normal((CALIBRATION_ROWS, len(self._noise)))
        for child in self._order:
            self._follow(child, values)
            self._scale[child] = self.noise_std / values[:, child].std()
            values[:, child] *= self._scale[child]

    def _draw(self, n: int, settings: dict[int, float], random: np.random.Generator) -> np.ndarray:
        values = self._noise * random.standard_normal((n, len(self.variables)))
        for child in self._order:
            if child in settings:
                values[:, child] = settings[child]
            else:
                self._follow(child, values)
        return values

    def _follow(self, child: int, values: np.ndarray) -> None:
        """Turn the child's column from its noise into its value."""
        values[:, child] += self._mechanisms[child](values[:, self.adjacency[:, child]])
        values[:, child] *= self._scale[child]


def random_model(
    nodes: int,
    graph: str = "er",
    mechanism: str = "linear",
    edges_per_variable: float = 2,
    noise_std: float = 0.01,
    seed: int = 0,
    *,
    unequal_noise: bool = False,
) -> AdditiveModel:
    """A random system with `variables`, `adjacency` and `sample`.

    `graph` is "er" or "sf", `mechanism` "linear" or "mlp". A seed gives the same graph with either
    mechanism, and the order of the variables says nothing about the causal order. With
    `unequal_noise` their variances do not either: each has the standard deviation `noise_std`.
    """
    position("graph", graph, list(GRAPHS))
    position("mechanism", mechanism, list(MECHANISMS))
    # The extra word keeps these draws apart from those of `sample` with the same seed.
    random = np.random.default_rng([whole("seed", seed, 0), 1])
    adjacency = random_graph("nodes", nodes, graph, edges_per_variable, random)
    mechanisms = [MECHANISMS[mechanism](parents, random) for parents in adjacency.sum(axis=0)]
    model = AdditiveModel(adjacency, mechanisms, positive("noise_std", noise_std))
    if unequal_noise:
        model.make_unequal(random)
    return model


def random_graph(
    option: str, nodes: int, family: str, edges_per_variable: float, random: np.random.Generator
) -> np.ndarray:
    """An acyclic graph in shuffled order. `option` is what the user calls the number of nodes."""
    if whole(option, nodes, 2) > MAX_VARIABLES:
        raise InputError(f"{option} must be at most {MAX_VARIABLES}, not {nodes}")
    ordered = GRAPHS[family](nodes, not_negative("edges_per_variable", edges_per_variable), random)
    shuffle = random.permutation(nodes)
    return ordered[np.ix_(shuffle, shuffle)]


def network_file(graph: str, folder: Path) -> Path:
    """The file that a `graph` other than a random family names."""
    file = folder / Path(graph).expanduser()
    if not file.is_file():
        raise InputError(f"graph must be 'er', 'sf' or a network file, and there is no {file}")
    return file


def _erdos_renyi(nodes: int, density: float, random: np.random.Generator) -> np.ndarray:
    """Every pair is joined with the same chance, so that `density · nodes` edges are expected."""
    return np.triu(random.random((nodes, nodes)) < 2 * density / (nodes - 1), 1)


def _scale_free(nodes: int, density: float, random: np.random.Generator) -> np.ndarray:
    """Barabási–Albert growth. Edges point from the newcomer, so the hubs have many parents."""
    if not density.is_integer() or not 1 <= density < nodes:
        raise InputError(
            f"edges_per_variable of a scale-free graph must be a whole number from 1 to "
            f"{nodes - 1}, not {density:g}"
        )
    grown = nx.barabasi_albert_graph(nodes, int(density), seed=int(random.integers(2**32)))
    return np.tril(nx.to_numpy_array(grown, nodelist=range(nodes), dtype=bool))


def _linear(parents: int, random: np.random.Generator) -> Mechanism:
    weights = random.uniform(*WEIGHT_RANGE, parents) * random.choice([-1, 1], parents)
    return lambda x: x @ weights


def _mlp(parents: int, random: np.random.Generator) -> Mechanism:
    w1 = random.standard_normal((parents, MLP_WIDTH))
    b1, w2 = random.standard_normal((2, MLP_WIDTH))
    b2 = random.standard_normal()
    return lambda x: np.maximum(x @ w1 + b1, 0) @ w2 + b2


GRAPHS = {"er": _erdos_renyi, "sf": _scale_free}
MECHANISMS = {"linear": _linear, "mlp": _mlp}
