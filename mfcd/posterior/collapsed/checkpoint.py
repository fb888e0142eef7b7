"""What a fit leaves for the next one, beyond its model and its draws."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from mfcd.core.blocks import row_digests
from mfcd.core.dataset import Dataset
from mfcd.core.fidelity import declared_noise
from mfcd.model.model import Graph
from mfcd.model.samples import kinds
from mfcd.model.scales import PLAIN, Scale
from mfcd.model.variables import Columns
from mfcd.posterior.base import State
from mfcd.posterior.collapsed.choices import Dictionary

_PREFIX = "checkpoint_"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A full fit chooses the model. The fits that continue it keep those choices."""

    premises: np.ndarray  # see `premises_of`
    units: np.ndarray  # (2, d): the centre and the length of the working units
    known: np.ndarray  # (n,) bool: the rows that the last full fit had
    usable: np.ndarray  # (n,) bool: the rows that are neither copies nor wild as a whole
    far_cells: np.ndarray  # flat indices
    trust: np.ndarray  # (M,)
    expected_edges: np.ndarray  # ()
    switches: np.ndarray  # rows (curves, shapes): the start's, and then their close rivals
    scale_heads: np.ndarray  # rows (variable, knots, log prior); each variable's own comes first
    scale_points: np.ndarray  # rows (knot, image), scale after scale
    # Graphs are rows (number, cause, effect).
    known_graph: np.ndarray  # the best one of the last full fit
    jumps: np.ndarray  # as `sampler.Mode` has them; those that the last full fit met
    graphs: np.ndarray  # the best one without hidden causes, and then each chain's last
    hidden_graph: np.ndarray  # the best one with hidden causes; empty if they are remote
    hidden_wins: np.ndarray  # ()
    # (): what the last full fit's entropy would lose with short chains; NaN until that is needed
    entropy_lost: np.ndarray

    def arrays(self) -> State:
        return {_PREFIX + name: array for name, array in vars(self).items()}

    @staticmethod
    def of(state: State) -> "Checkpoint | None":
        """None for a state of an earlier release."""
        names = [_PREFIX + field.name for field in fields(Checkpoint)]
        return Checkpoint(*(state[name] for name in names)) if state.keys() >= {*names} else None

    def in_units(self, columns: Columns, values: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Working values of the variables `v`, in the working units of other `columns`."""
        center, unit = self.units
        stretch, shift = unit / columns.unit, (center - columns.center) / columns.unit
        return np.asarray(stretch[v] * values + shift[v])

    def dictionary(self, columns: Columns) -> Dictionary:
        """The scales, which take each of the user's values to the same image as before."""
        variables, sizes = self.scale_heads[:, :2].astype(np.intp).T
        knots = self.in_units(columns, self.scale_points[:, 0], np.repeat(variables, sizes))
        parts = (np.split(each, sizes.cumsum()[:-1]) for each in (knots, self.scale_points[:, 1]))
        dictionary: Dictionary = [[] for _ in columns.unit]
        for v, scale in zip(variables, map(scale_of, *parts, self.scale_heads[:, 2]), strict=True):
            dictionary[v].append(scale)
        return dictionary


def scale_of(knots: np.ndarray, images: np.ndarray, log_prior: float = 0) -> Scale:
    """A stored scale. The plain one is known by its identity, which spares copying the cells."""
    plain = knots.tolist() == images.tolist() == [0, 1] and not log_prior
    return PLAIN if plain else Scale(knots, images, log_prior)


def scale_arrays(
    scales: tuple[Scale, ...], dictionary: Dictionary
) -> tuple[np.ndarray, np.ndarray]:
    """`scale_heads` and `scale_points`."""
    every = [
        (v, scale) for v, own in enumerate(scales) for scale in dict.fromkeys([own, *dictionary[v]])
    ]
    points = [np.concatenate([getattr(s, name) for _, s in every]) for name in ("knots", "images")]
    return np.array([(v, len(s.knots), s.log_prior) for v, s in every]), np.transpose(points)


def graph_rows(graphs: list[Graph]) -> np.ndarray:
    rows = [(k, u, v) for k, graph in enumerate(graphs) for v, own in enumerate(graph) for u in own]
    return np.array(rows, np.int32).reshape(-1, 3)


def graphs_from(rows: np.ndarray, count: int, d: int) -> list[Graph]:
    """The inverse of `graph_rows`. Unlike `graph_of`, it takes hidden causes."""
    graphs: list[Graph] = [[[] for _ in range(d)] for _ in range(count)]
    for number, cause, effect in rows.tolist():
        graphs[number][effect].append(cause)
    return graphs


def premises_of(columns: Columns, options: tuple[object, ...]) -> np.ndarray:
    """A text of all that a model takes for granted, but for the rows and the prior over graphs."""
    data = columns.data
    likelihoods = [
        (each.kind, each.set_off_levels, bool(each.floor > -np.inf), bool(each.ceiling < np.inf))
        for each in columns.variables
    ]
    noise = [[float(std) for std in declared_noise(f, data.variables)] for f in data.fidelities]
    levels = [[float(level) for level in domain.levels] for domain in data.domains]
    text = repr([options, data.variables, data.log.tolist(), likelihoods, levels, noise])
    return np.frombuffer(text.encode(), np.uint8)


def row_keys(data: Dataset) -> State:
    """What a later fit knows these rows by. Results that come late go in among the others."""
    labels = kinds(data.level, 0 * data.batch, data.hard + np.uint8(2) * data.soft)
    digest = row_digests(data.values) + labels.astype(np.uint64)
    if not pd.Index(digest).is_unique:  # equal rows are told apart by their order
        digest += pd.util.hash_array(pd.Series(digest).groupby(digest).cumcount().to_numpy())
    return {"row_digests": digest, "row_batches": data.batch.astype(np.int32)}


def places_of_rows(state: State, data: Dataset) -> np.ndarray | None:
    """Where in `data` each of an earlier fit's rows is. None if any was changed or withdrawn."""
    digests = pd.Index(row_keys(data)["row_digests"])
    places = digests.get_indexer(pd.Index(state["row_digests"]))
    # A new batch may change the others' numbers.
    before, now = (pd.factorize(each)[0] for each in (state["row_batches"], data.batch[places]))
    return places if places.min() >= 0 and np.array_equal(before, now) else None
