"""CBED's three batch forms, with its constructor and its `acquire`."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mfcd.cbed.convert import from_cbed
from mfcd.core.errors import InputError, MfcdWarning, position
from mfcd.design.edges import OpenEdges
from mfcd.design.gain import NEGLIGIBLE
from mfcd.design.greedy import Arms, JointGreedy
from mfcd.design.joint import JointGain
from mfcd.design.search import ARMS_PER_ROUND, Optima, maximise
from mfcd.design.space import GRID_POINTS
from mfcd.kernels import Particles

VALUE_STRATEGIES = ("fixed", "grid", "gp-ucb", "sample-dist")
SAMPLE_WIDENING = 1.5  # CBED's "sample-dist" draws this much wider than the observed values
VALUES_KEPT = 2  # per node, for a greedy batch
TIE = 1e-5  # the relative difference that float32 rounding can make to a score


@dataclass(frozen=True)
class Constant:
    """An intervention that always sets the same value."""

    value: float

    def sample(self, size: int) -> np.ndarray:
        return np.full(size, self.value)


class CBEDStrategy:
    """The most informative experiment, `args.batch_size` times."""

    _every_node = False  # whether it needs each node's best value, and not just the winner's

    def __init__(self, model: Any, env: Any, args: Any, *, backend: str = "auto") -> None:
        position("value_strategy", args.value_strategy, VALUE_STRATEGIES)
        self.model, self.env, self.args = model, env, args
        self.num_samples = args.num_samples
        self.batch_size = args.batch_size
        self.value_strategy = args.value_strategy
        self._backend = backend
        self._seed = getattr(args, "seed", 0)

    def acquire(self, nodes: Sequence[int], iteration: int) -> dict[int, list[Constant]]:
        """The next batch, among `nodes`, from the model's current posterior."""
        search = _Search(self, nodes, iteration)
        batch = defaultdict(list)
        for row, column in self._choose(search):
            batch[int(nodes[row])].append(Constant(float(search.values[row, column])))
        if search.gain.saturates(search.first.score.max()) and search.gain.ceiling > NEGLIGIBLE:
            warnings.warn(
                "the scores are saturated: one experiment nearly tells all particles apart, so "
                "they rank experiments poorly; more particles would help",
                MfcdWarning,
                stacklevel=2,
            )
        return batch

    def _score_for_value(
        self, nodes: Sequence[int], value_samplers: Sequence[Any]
    ) -> tuple[np.ndarray, dict]:
        """The information, in nats, of setting each node to its sampler's value."""
        values = np.array([float(sampler.value) for sampler in value_samplers])
        gain = JointGain(
            self._particles(), samples=self.num_samples, seed=self._seed, backend=self._backend
        )
        targets = _check_nodes(nodes, self.args.num_nodes)
        if len(values) != len(targets) or not np.isfinite(values).all():
            raise InputError(f"each of the {len(targets)} nodes needs one finite value")
        return gain(targets, values, np.zeros_like(targets)), {}

    def _particles(self) -> Particles:
        particles = from_cbed(self.model)
        if len(particles) == 1 or particles._ceiling() > NEGLIGIBLE:
            return particles
        # Weights in proportion to a likelihood collapse like this, and would score everything 0.
        message = "one particle has all the weight, so the scores treat the particles as equal"
        warnings.warn(message, MfcdWarning, stacklevel=2)
        return from_cbed(self.model, weighted=False)

    def _choose(self, search: "_Search") -> list[tuple[int, int]]:
        """The batch, as rows and columns of `search.values`."""
        row = search.first.winner
        return [(row, search.first.column[row])] * self.batch_size


class GreedyCBEDStrategy(CBEDStrategy):
    """Each experiment adds the most to the batch's joint information.

    Once the batch tells all particles apart, it starts afresh on the nodes that it has set least.
    """

    def _choose(self, search: "_Search") -> list[tuple[int, int]]:
        # Picks come from each node's best values. Their earlier scores bound the later ones, so
        # few need scoring again.
        seen = search.first.seen
        rank = (-seen).argsort(axis=1, kind="stable").argsort(axis=1)
        rows, columns = np.nonzero(np.isfinite(seen) & (rank < VALUES_KEPT))
        alone = seen[rows, columns]
        first = Optima(0, np.zeros_like(rows), alone, alone[:, None])
        values, worth = search.values[rows, columns, None], search.preference[rows, None]
        greedy = JointGreedy(search.gain, Arms(search.nodes[rows], values, values), worth, first)
        batch = []
        for _ in range(self.batch_size):
            choice, gain = greedy.propose(worth)
            greedy.accept(choice, gain)
            batch.append((rows[choice.rows[0]], columns[choice.rows[0]]))
        return batch


class SoftCBEDStrategy(CBEDStrategy):
    """Nodes drawn without replacement from the softmax of their scores at `args.bald_temperature`,
    each at its best value. The other values that the search tried are no candidates: scores differ
    by less than the usual temperature, so the worst would be drawn nearly as often as the best."""

    _every_node = True

    def __init__(self, model: Any, env: Any, args: Any, *, backend: str = "auto") -> None:
        super().__init__(model, env, args, backend=backend)
        self.temperature = args.bald_temperature
        if not self.temperature > 0:
            raise InputError(f"bald_temperature must be positive, not {self.temperature!r}")

    def _choose(self, search: "_Search") -> list[tuple[int, int]]:
        seen, best = search.first.seen, search.first.score
        # Of tied values the outermost wins, since that shows most of an edge that no particle has.
        reach = np.abs(search.values - search.values.mean(axis=1, keepdims=True))
        columns = np.where(seen >= best[:, None] * (1 - TIE), reach, -1).argmax(axis=1)
        # Sorting by Gumbel-perturbed logits draws without replacement, and cannot overflow.
        keys = best / self.temperature
        order = np.argsort(-keys - search.random.gumbel(size=len(keys)))
        order = np.resize(order, self.batch_size)  # a batch longer than the list goes round again
        return list(zip(order, columns[order], strict=True))


class _Search:
    """The candidate values and their scores, for one call of `acquire`."""

    def __init__(self, strategy: CBEDStrategy, nodes: Sequence[int], iteration: int) -> None:
        args = strategy.args
        self.nodes = _check_nodes(nodes, args.num_nodes)
        self.random = np.random.default_rng([strategy._seed, iteration])
        self.values = _values(strategy.value_strategy, args, self.nodes, self.random)
        starts, rounds = self.values.shape[1], 1
        if strategy.value_strategy == "gp-ucb":
            starts = min(max(args.exploration_steps, 2), args.num_intervention_values)
            rounds += args.num_intervention_values - starts

        particles = strategy._particles()
        self.gain = JointGain(
            particles, samples=strategy.num_samples, seed=strategy._seed, backend=strategy._backend
        )
        # Saturated scores tie, and then the node with the most doubt about its edges wins.
        probability = np.tensordot(particles.weights, particles.adjacency, 1).clip(0, 1)
        stake = OpenEdges(probability).at_stake()[self.nodes]
        self.preference = 1 + TIE * stake / stake.max()
        self.first = maximise(
            self.score,
            self.values,
            self.preference,
            rounds=rounds,
            starts=starts,
            ceiling=self.gain.ceiling,
            width=len(self.nodes) if strategy._every_node else ARMS_PER_ROUND,
            every=strategy._every_node,
        )

    def score(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.gain(self.nodes[rows], self.values[rows, columns], np.zeros_like(rows)).clip(0)


def _values(kind: str, args: Any, nodes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(len(nodes), G) candidate values, ascending."""
    if kind == "fixed":
        values = np.array([args.intervention_value], float)
    elif kind == "grid":
        values = np.array([] if args.intervention_values is None else args.intervention_values)
    elif kind == "gp-ucb":
        low, high = args.node_range
        values = np.linspace(low, high, GRID_POINTS)
    else:
        mean, std = (np.asarray(each)[nodes, None] for each in (args.sample_mean, args.sample_std))
        shape = (len(nodes), args.num_intervention_values)
        values = random.normal(mean, SAMPLE_WIDENING * std, shape)
    if not values.size or not np.isfinite(values).all():
        raise InputError(f"value_strategy {kind!r} needs finite intervention values in args")
    return np.broadcast_to(np.sort(values), (len(nodes), values.shape[-1]))


def _check_nodes(nodes: Sequence[int], count: int) -> np.ndarray:
    targets = np.asarray(nodes)
    if not targets.size or not np.isin(targets, np.arange(count)).all():
        raise InputError(f"nodes must be a list of indices below {count}, not {nodes!r}")
    return targets.astype(np.intp)
