"""Systems with the traits of ordinary data: ties, skew, uneven noise, hidden causes and loops."""

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, position
from mfcd.core.graphs import reachable, topological_order
from mfcd.simulate import variables as classes
from mfcd.simulate.checks import whole
from mfcd.simulate.models import CALIBRATION_ROWS, random_graph
from mfcd.simulate.oracles import System
from mfcd.simulate.variables import Linear

WEIGHT_RANGE = (0.5, 1.2)  # of a weight's size, on a standardised cause
NOISE_RANGE = (0.5, 1.2)
DOSE_POINTS = (0.05, 0.25, 0.5, 0.75, 0.95)  # a screen uses the first and the last
FACTORS, FACTOR_SHARE = 2, 0.6
HIDDEN_PAIRS = 4
LOOPS = 3
MOST_LOOP_GAIN = 0.9  # on the spectral radius of |weights|: then every experiment settles too

# The class of a kind's variables, and the share of them that have it. The rest are linear.
KINDS: dict[str, tuple[type[Linear], float]] = {
    "linear": (Linear, 1),
    "heavy-tails": (classes.HeavyTailed, 1),
    "uneven-noise": (classes.UnevenNoise, 1),
    "distorted": (classes.Distorted, 1),
    "multiplicative": (classes.Multiplicative, 1),
    "saturating": (classes.Saturating, 1),
    "floor": (classes.DetectionLimit, 0.5),
    "binary": (classes.Binary, 0.5),
    "counts": (classes.Count, 1),
    "hidden-factors": (Linear, 1),
    "hidden-pairs": (Linear, 1),
    "reading-noise": (classes.NoisilyRead, 1),
    "feedback": (Linear, 1),
}


class OrdinarySystem(System):
    """The first `measured` variables of an acyclic `graph`. The others are hidden causes."""

    def __init__(
        self, graph: np.ndarray, parts: list[Linear], measured: int, random: np.random.Generator
    ) -> None:
        names = [f"X{index + 1}" for index in range(measured)]
        super().__init__(names, graph[:measured, :measured].copy())
        self._graph, self._parts = graph, parts
        self._order = topological_order(graph).tolist()
        self._calibrate(random)
        rows = self._draw(CALIBRATION_ROWS, {}, random)
        self._points = np.quantile(rows, DOSE_POINTS, axis=0, method="nearest").T
        self.doses = {
            name: np.unique(self._points[index]).tolist()
            for index, name in enumerate(names)
            if not parts[index].settable_anywhere
        }

    def screen(self, replicates: int = 30, *, seed: int = 0) -> pd.DataFrame:
        """`replicates` rows for each variable, set to its 5% or its 95% point and named in the
        column `intervention`. The noise is independent of `sample`'s with the same seed."""
        whole("replicates", replicates, 1)
        random = np.random.default_rng([whole("seed", seed, 0), 2])
        blocks = [
            self._draw(replicates, {index: float(random.choice(points[[0, -1]]))}, random)
            for index, points in enumerate(self._points)
        ]
        table = pd.DataFrame(np.concatenate(blocks), columns=self.variables)
        return table.assign(intervention=np.repeat(self.variables, replicates))

    def _calibrate(self, random: np.random.Generator) -> None:
        signals = np.empty((len(self._graph), CALIBRATION_ROWS))
        for child in self._order:
            part = self._parts[child]
            signals[child] = part.signal(part.calibrate(signals[self._graph[:, child]].T, random))

    def _setting(self, index: int, value: float | str) -> float:
        number, name = super()._setting(index, value), self.variables[index]
        if not np.isfinite(self._parts[index].state_at(number)):
            usual = ", ".join(f"{each:.4g}" for each in np.unique(self._points[index]))
            raise InputError(f"{name!r} cannot take the value {value!r}; it can take {usual}")
        return number

    def _draw(self, n: int, settings: dict[int, float], random: np.random.Generator) -> np.ndarray:
        signals, readings = np.empty((2, len(self._graph), n))
        for child in self._order:
            part = self._parts[child]
            if child in settings:
                state = np.full(n, part.state_at(settings[child]))
                readings[child] = settings[child]
            else:
                state = part.draw(signals[self._graph[:, child]].T, random)
                readings[child] = part.read(state, random)
            signals[child] = part.signal(state)
        return readings[: len(self.variables)].T


class FeedbackSystem(OrdinarySystem):
    """A linear system with edges added from effects back to indirect causes, at equilibrium."""

    def _calibrate(self, random: np.random.Generator) -> None:
        """Standardise the system without its loops, then close them."""
        super()._calibrate(random)
        graph, parts = self._graph, self._parts
        self._weights = np.zeros(graph.shape)
        std = np.array([part.std for part in parts])
        self._noise_std = np.array([part.noise_std for part in parts]) / std
        for child, part in enumerate(parts):
            self._weights[graph[:, child], child] = part.weights / std[child]

        indirect = np.argwhere(reachable(graph) & ~graph)
        cause, effect = random.permutation(indirect)[:LOOPS].T
        self._weights[effect, cause] = _weights(len(cause), random) / std[cause]
        while np.abs(np.linalg.eigvals(np.abs(self._weights))).max() > MOST_LOOP_GAIN:
            self._weights[effect, cause] *= 0.9
        self.adjacency = self._weights != 0

    def _draw(self, n: int, settings: dict[int, float], random: np.random.Generator) -> np.ndarray:
        weights, targets = self._weights.copy(), list(settings)
        inputs = self._noise_std * random.standard_normal((n, len(weights)))
        weights[:, targets], inputs[:, targets] = 0, list(settings.values())
        values = np.linalg.solve(np.eye(len(weights)) - weights.T, inputs.T).T
        values[:, targets] = inputs[:, targets]  # free of rounding
        return values


def ordinary_system(
    kind: str,
    variables: int = 15,
    seed: int = 0,
    *,
    edges_per_variable: float = 1.5,
    floor_passed_on: bool = False,
) -> OrdinarySystem:
    """A random system of some `kind`, with `variables`, `adjacency`, `sample` and `screen`.

    The kinds are linear, heavy-tails, uneven-noise, distorted, multiplicative, saturating, floor,
    binary, counts, hidden-factors, hidden-pairs, reading-noise and feedback. A seed gives them all
    the same graph, to which feedback adds edges. A floor is a detection limit, unless
    `floor_passed_on` lets the children see the cut value too.
    """
    position("kind", kind, list(KINDS))
    special, share = KINDS[kind]
    if floor_passed_on:
        if kind != "floor":
            raise InputError(f"floor_passed_on is for the kind 'floor', not {kind!r}")
        special = classes.Rectified
    # The extra word keeps these draws apart from those of `sample` with the same seed.
    random = np.random.default_rng([whole("seed", seed, 0), 1])
    measured = random_graph("variables", variables, "er", edges_per_variable, random)
    hidden = _hidden_causes(kind, variables, random)
    graph = np.pad(np.vstack([measured, hidden]), [(0, 0), (0, len(hidden))])
    chosen = random.permutation(variables)[: round(share * variables)]
    parts = [
        (special if child in chosen else Linear)(
            _weights(causes, random), random.uniform(*NOISE_RANGE), random
        )
        for child, causes in enumerate(graph.sum(axis=0))
    ]
    system = FeedbackSystem if kind == "feedback" else OrdinarySystem
    return system(graph, parts, variables, random)


def _hidden_causes(kind: str, variables: int, random: np.random.Generator) -> np.ndarray:
    """(hidden, variables) bool: the variables that each hidden cause acts on."""
    if kind == "hidden-factors":
        reach = round(FACTOR_SHARE * variables)
        return np.array([random.permutation(variables) < reach for _ in range(FACTORS)])
    if kind == "hidden-pairs":
        pairs = np.arange(min(HIDDEN_PAIRS, variables // 2))
        return random.permutation(variables) // 2 == pairs[:, None]
    return np.zeros((0, variables), bool)


def _weights(count: int, random: np.random.Generator) -> np.ndarray:
    return random.uniform(*WEIGHT_RANGE, count) * random.choice([-1, 1], count)
