"""How each column is modelled: its likelihood's kind, its levels or bins, its limits and ties."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mfcd.core.blocks import at_most, compact, part
from mfcd.core.dataset import Dataset
from mfcd.core.kinds import Kind
from mfcd.model.columns import FEWEST_PEERS, far_cells, lone_cells, typical_cells, working_values
from mfcd.model.wild_rows import unread, wild_rows

# Counts are amounts like any other once no value holds this share of them: ties are then rare.
COARSE_SHARE = 0.05
BIN_SHARE = 1 / 40  # of a count's cells, at least, in each bin of its ordered likelihood
# An end of a column is a limit if this many cells sit on it, this many times as on the next value.
FEWEST_AT_LIMIT, LIMIT_RATIO = 5, 3


@dataclass(frozen=True, eq=False)
class Variable:
    """Values are in working units, but for `cuts`, which are outcomes."""

    kind: Kind = "continuous"  # a binary variable is an ordinal one
    levels: np.ndarray = field(default_factory=lambda: np.empty(0))
    cuts: np.ndarray = field(default_factory=lambda: np.empty(0))  # where each bin starts, and ends
    set_off_levels: bool = False
    floor: float = -np.inf
    ceiling: float = np.inf
    blur: float = 0.0  # the width that tied values stand for

    @property
    def discrete(self) -> bool:
        return self.kind != "continuous"


class Columns:
    """A data set in working units, in which each variable has mean 0 and variance 1."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.wild_rows = wild_rows(data)
        data = unread(data, self.wild_rows)
        self.typical = typical_cells(data)
        self.working, self.values = working_values(data, self.typical)
        self.values.flags.writeable = False  # cells and samples share them until something differs
        self.center = self.working.knots[:, 0]
        self.unit = np.diff(self.working.knots)[:, 0]
        self.blank = compact(np.isnan(self.values))
        self.own = compact(~self.blank & ~data.hard)  # the cells that a mechanism drew
        self.variables = [self._describe(v) for v in range(len(data.variables))]
        self.discrete = np.array([each.discrete for each in self.variables])
        floors, ceilings = np.transpose([(each.floor, each.ceiling) for each in self.variables])
        self.below = compact(self.own & (self.values == floors))
        self.above = compact(self.own & (self.values == ceilings))

    @cached_property
    def fallible(self) -> np.ndarray:
        """(n, d) bool: the readings that may be wild one by one. An experiment's are only if its
        replicates contradict them: a surprising result is what it was run for."""
        cells = self._amounts & ~self.data.disturbed[:, None]
        return compact(cells & (cells.sum(axis=0) >= FEWEST_PEERS) | self._lone)

    @cached_property
    def far(self) -> np.ndarray:
        """(n, d) bool: the readings that a fit starts by taking for wild."""
        return compact(far_cells(self.values, self.typical) & self.fallible | self._lone)

    @cached_property
    def _amounts(self) -> np.ndarray:
        real = (self.data.level == self.data.level.max())[:, None]
        return compact(real & self.own & ~self.discrete & ~self.below & ~self.above)

    @cached_property
    def _lone(self) -> np.ndarray:
        return lone_cells(self.data, self._amounts)

    @cached_property
    def censored(self) -> np.ndarray:
        """(d,) bool: the variables with a floor or a ceiling."""
        return np.asarray((self.below | self.above).any(axis=0))

    def outcomes(self, v: int, values: np.ndarray) -> np.ndarray:
        """A discrete variable's values as counts, or as the places of the nearest levels."""
        levels = self.variables[v].levels
        if len(levels):
            return np.searchsorted((levels[1:] + levels[:-1]) / 2, values).astype(float)
        return np.maximum(np.round(self.center[v] + self.unit[v] * values), 0)

    def values_of(self, v: int, outcomes: np.ndarray) -> np.ndarray:
        """The inverse of `outcomes`."""
        levels = self.variables[v].levels
        if len(levels):
            return levels[outcomes.astype(np.intp)]
        return np.asarray((outcomes - self.center[v]) / self.unit[v])

    def readings(self, v: int, values: np.ndarray) -> np.ndarray:
        """Working values as they would be read, in the user's units."""
        variable, domain = self.variables[v], self.data.domains[v]
        if len(variable.levels):
            return np.take(domain.levels, self.outcomes(v, values).astype(np.intp))
        read = self.working.to_user(values, np.array(v))
        for limit, cut, sign in (
            (variable.floor, self.below, 1),
            (variable.ceiling, self.above, -1),
        ):
            if cut[:, v].any():
                read[sign * values <= sign * limit] = self.data.values[cut[:, v], v][0]
        lowest = int(self.data.log[v])  # 0 has no logarithm
        return np.maximum(np.round(read), lowest) if domain.kind == "count" else read

    def _describe(self, v: int) -> Variable:
        data, domain = self.data, self.data.domains[v]
        if len(domain.levels) > 1:
            levels = self.working.to_model(np.array(domain.levels), np.array(v))
            off = not np.isin(data.values[data.hard[:, v], v], domain.levels).all()
            kind: Kind = "categorical" if domain.kind == "categorical" else "ordinal"
            return Variable(kind, levels, np.arange(len(levels) + 1.0), off)
        if domain.kind == "count" and not data.log[v]:
            counts, ties = np.unique(data.values[self.own[:, v], v], return_counts=True)
            if len(counts) > 1 and ties.max() >= max(COARSE_SHARE * ties.sum(), 2):
                return Variable("count", cuts=_bins(counts, ties))
        own = self.own[:, v]
        rows = own & (data.level == data.level.max(where=own, initial=0))
        return _continuous(part(self.values[:, v], rows))


def _bins(counts: np.ndarray, ties: np.ndarray) -> np.ndarray:
    starts, held = [counts[0]], 0
    for following, size in zip(counts[1:], ties, strict=False):
        held += size
        if held >= BIN_SHARE * ties.sum() or (len(starts) == 1 and following == counts[-1]):
            starts.append(following)
            held = 0
    return np.array([*starts, counts[-1] + 1])


def _continuous(values: np.ndarray) -> Variable:
    if len(few := at_most(values)) < len(values):
        values = np.append(few, [values.min(), values.max()])  # a limit has nothing beyond it
    distinct, ties = np.unique(values, return_counts=True)
    if len(distinct) < 3 or ties.max() == 1:
        return Variable()
    floor, ceiling = ties[[0, -1]] >= np.maximum(FEWEST_AT_LIMIT, LIMIT_RATIO * ties[[1, -2]])
    inner = ties[int(floor) : len(ties) - int(ceiling)]
    blur = max(np.median(np.diff(distinct)), inner.max() / ties.sum()) if inner.max() > 1 else 0
    return Variable(
        floor=distinct[0] if floor else -np.inf,
        ceiling=distinct[-1] if ceiling else np.inf,
        blur=float(blur),
    )
