"""The strength of an edge: its direct effect, signed, in standard deviations.

All other variables are held at the values of a row of the data, and the cause takes a few values.
Averaged over rows, and over the models that have the edge, that gives a curve of the effect's mean.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from mfcd.core.kinds import nearest_level
from mfcd.model.columns import ENOUGH_ROWS, far_cells
from mfcd.posterior.effects import MOST_CELLS, quantiles

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior

MODELS = 64  # their mean is off by an eighth of the posterior's standard deviation
POINTS = [0.1, 0.3, 0.5, 0.7, 0.9]  # the middles of five equally likely ranges of a cause
FEWEST_ROWS, MOST_ROWS = 8, 64
WORK = 2**23  # simulated cells, which set the number of rows between those limits
RARE = 0.05  # an edge in fewer of the models is too weak to disturb the reading of another
SEED = 0

Edge = tuple[int, int]


@dataclass
class _Group:
    """Edges that one simulation can read together: none of them disturbs another's effect."""

    d: int
    edges: list[Edge] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.varied, self.free, self.feeds_free, self.fed_by_free = np.zeros((4, self.d), bool)
        self.varied_parents = np.zeros(self.d, int)

    def admits(self, cause: int, effect: int, joined: np.ndarray) -> bool:
        if self.free[cause] or self.free[effect] or self.varied[effect]:
            return False
        if self.feeds_free[effect] or self.fed_by_free[effect]:
            return False
        if self.varied[cause]:
            return bool(self.varied_parents[effect] == joined[cause, effect])
        return not (self.feeds_free[cause] or self.varied_parents[effect])

    def add(self, cause: int, effect: int, joined: np.ndarray) -> None:
        self.edges.append((cause, effect))
        if not self.varied[cause]:
            self.varied_parents += joined[cause]
        self.varied[cause] = self.free[effect] = True
        self.feeds_free |= joined[:, effect]
        self.fed_by_free |= joined[effect]


def edge_strengths(posterior: Posterior, edges: list[Edge]) -> dict[Edge, float]:
    if not edges:
        return {}
    graphs = posterior._simulated_graphs(MODELS, SEED)
    spreads = _Spreads(posterior)
    points = {cause: _points(posterior, cause) for cause in {cause for cause, _ in edges}}
    # Only a stated prior can give an edge to a cause that never varies.
    readable = [edge for edge in edges if len(points[edge[0]]) and graphs[:, *edge].any()]
    strengths = dict.fromkeys(edges, 0.0)
    if not readable:
        return strengths
    outcomes = _outcomes(posterior, _groups(readable, graphs), points)
    for cause, effect in readable:
        drawn = outcomes[cause, effect][:, graphs[:, cause, effect]]
        curves = spreads.standardised(effect, drawn).mean(axis=(1, 2))  # (points, responses)
        if posterior._is_switched(cause):
            sizes = (curves[1:] - curves[0]).ravel()
        else:
            x = spreads.standardised(cause, points[cause], as_amount=True)[:, 0]
            trend = (x - x.mean()) @ curves
            sizes = np.where(trend < 0, -1, 1) * curves.std(axis=0) / (x.std() or np.inf)
        largest = float(sizes[np.abs(sizes).argmax()])
        strengths[cause, effect] = abs(largest) if curves.shape[1] > 1 else largest
    return strengths


class _Spreads:
    """Each variable's usual spread, on the scale on which it is modelled."""

    def __init__(self, posterior: Posterior) -> None:
        self._data, self._scaling = posterior.data, posterior.scaling
        values = self._scaling.to_model(self._data.values)
        self._cells = posterior._typical & ~far_cells(values, posterior._typical)
        self._std = [_std(column[own]) for column, own in zip(values.T, self._cells.T, strict=True)]

    def standardised(self, v: int, values: np.ndarray, as_amount: bool = False) -> np.ndarray:
        """(...) → (..., responses). Unordered categories give one for each level."""
        domain = self._data.domains[v]
        if as_amount or domain.kind != "categorical" or len(domain.levels) < 3:
            scaled = self._scaling.to_model(values, np.full(values.shape, v))
            return np.asarray(scaled[..., None] / self._std[v])
        usual = self._data.values[self._cells[:, v], v]
        stds = [_std(usual == level) for level in domain.levels]
        return np.asarray((nearest_level(values, domain.levels)[..., None] == domain.levels) / stds)


def _std(values: np.ndarray) -> float:
    """Infinite where there is no spread, so that no change counts."""
    return float(values.std()) or np.inf if len(values) else np.inf


def _points(posterior: Posterior, cause: int) -> np.ndarray:
    """The values that a cause takes: none if it never varies."""
    baseline, others = posterior._comparisons(cause)
    if not others:
        return np.zeros(0)
    if not posterior._is_switched(cause):
        usual = posterior.data.values[posterior._typical[:, cause], cause]
        points = quantiles(usual, POINTS, posterior.data.domains[cause])
        if np.ptp(points):
            return points
    return np.array([baseline, *others])


def _groups(edges: list[Edge], graphs: np.ndarray) -> list[_Group]:
    joined = graphs.mean(axis=0) > RARE
    joined[*np.transpose(edges)] = True
    groups: list[_Group] = []
    for edge in sorted(edges):
        group = next((each for each in groups if each.admits(*edge, joined)), None)
        if group is None:
            groups.append(group := _Group(len(joined)))
        group.add(*edge, joined)
    return groups


def _outcomes(
    posterior: Posterior, groups: list[_Group], points: dict[int, np.ndarray]
) -> dict[Edge, np.ndarray]:
    """For each edge, its effect's outcomes (points, models, rows). The points share their noise."""
    d = len(posterior.variables)
    sizes = [max(len(points[cause]) for cause, _ in group.edges) for group in groups]
    changes, held = np.full((sum(sizes), d), np.nan), np.ones((sum(sizes), d), bool)
    places: dict[Edge, np.ndarray] = {}
    for group, start, size in zip(groups, np.cumsum([0, *sizes]), sizes, strict=False):
        held[start : start + size] = ~group.free
        for cause, effect in group.edges:
            places[cause, effect] = own = start + np.arange(len(points[cause]))
            changes[own, cause] = points[cause]
    setting = np.concatenate(list(places.values()))
    variable = np.repeat([effect for _, effect in places], list(map(len, places.values())))

    rows = _rows(posterior, int(np.clip(WORK // (changes.size * MODELS), FEWEST_ROWS, MOST_ROWS)))
    simulate, step = posterior.simulator(MODELS, SEED), max(MOST_CELLS // (MODELS * d), 1)
    read = np.empty((len(setting), MODELS, len(rows)))
    for number, row in enumerate(rows):
        settings = np.where(np.isnan(changes), np.where(held, row, np.nan), changes)
        for start in range(0, len(settings), step):
            drawn = simulate(settings[start : start + step], 1, number)
            own = setting // step == start // step
            read[own, :, number] = drawn[setting[own] - start, :, 0, variable[own]]
    ends = np.cumsum(list(map(len, places.values())))
    return dict(zip(places, np.split(read, ends[:-1]), strict=True))


def _rows(posterior: Posterior, count: int) -> np.ndarray:
    """(count, d) rows of the undisturbed system. An unusual cell comes from another row."""
    random, values, usual = np.random.default_rng(SEED), posterior.data.values, posterior._typical
    whole = np.flatnonzero(usual.all(axis=1))
    among = whole if len(whole) >= ENOUGH_ROWS else np.arange(len(values))
    chosen = np.resize(random.permutation(among), count)
    rows = values[chosen]
    for v in np.flatnonzero(~usual[chosen].all(axis=0) & usual.any(axis=0)):
        odd = ~usual[chosen, v]
        rows[odd, v] = random.choice(values[usual[:, v], v], odd.sum())
    return rows
