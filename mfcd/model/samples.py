"""The rows of a data set in the form that the native sampler takes."""

from bisect import bisect
from functools import cached_property

import numpy as np

from mfcd._native import sampler
from mfcd.core.blocks import part, tall_blocks
from mfcd.model.cells import SEED, Cells
from mfcd.model.imputation import precision_of
from mfcd.model.scales import PLAIN

HARD, SOFT, MISSING, FILLED = 1, 2, 4, 8  # the sampler's cell flags

# Each sample treated exactly costs time in every move of a chain, and the square of its number of
# uncertain variables in memory and in every accepted move.
MOST_INCOMPLETE_ROWS = 1500
MOST_READING_WORK = 4_000_000
FEW = 0.02  # a share of a column's cells whose draws hardly move the graph


class Samples:
    """Some rows of the cells. A blank is integrated out where that is cheap and exact, and its
    value is a point to linearise at. Any other latent cell is drawn, and counts as read."""

    def __init__(self, cells: Cells, rows: np.ndarray, bias: np.ndarray | None = None) -> None:
        """`bias` (M, d) is what each fidelity adds to a reading, on the model's scale."""
        columns = cells.columns
        self.cells, self.whole = cells, columns.data
        shape = len(self.whole.fidelities), len(self.whole.variables)
        self.bias = np.zeros(shape) if bias is None else bias
        self.rows = rows  # a mask
        self.data = data = self.whole if rows.all() else self.whole.take(rows)
        self.x, self.y = cells.inputs(rows), cells.outcomes(rows)
        if self.bias.any():
            self.x = self.x - self.bias[data.level] * ~data.hard

        blank = part(columns.blank, rows)
        missing: np.ndarray = blank & ~columns.discrete
        if columns.discrete.any() or columns.censored.any():
            missing &= data.hard.any(axis=1, keepdims=True)
        # Rows from experiments come first in the queue for exact treatment.
        incomplete = np.flatnonzero(missing.any(axis=1))
        queue = incomplete[np.argsort(~data.hard[incomplete].any(axis=1), kind="stable")]
        affordable = np.cumsum(missing[queue].sum(axis=1) ** 2) <= MOST_READING_WORK / 2
        affordable[MOST_INCOMPLETE_ROWS:] = False
        missing[queue[~affordable]] = False
        self.incomplete = np.asarray(missing.any(axis=1))
        self.flags = np.zeros(blank.shape, np.uint8)
        for flag, marked in ((HARD, data.hard), (SOFT, data.soft), (MISSING, missing)):
            self.flags[marked] |= flag
        drawn = (blank & ~missing).any() or (blank.any() and self.y) or columns.censored.any()
        self.has_latents = bool(drawn or cells.wild.any())
        self.many_latents = False
        if self.has_latents:
            unread = (blank & ~missing).sum(axis=0) + (columns.below | columns.above).sum(axis=0)
            self.many_latents = bool(unread.max() > FEW * len(blank))
        self._all_guide = bool(drawn)
        # Where complete rows are scarce, a large family has too few of them to be fitted well.
        self.filled = 0.0  # the share of all cells
        if self.incomplete.any() and self.guides.all():
            observed = ~data.disturbed & (data.level == data.level.max())
            self.flags[missing & observed[:, None]] |= FILLED
            self.filled = float(missing[observed].sum() / missing.size)
        self._simplices: dict[tuple[int, int], np.ndarray] = {}
        self._readings: dict[tuple[bytes, bool], tuple[sampler.Readings, int]] = {}

    @cached_property
    def levels(self) -> np.ndarray:
        """The fidelities that have rows here, lowest first."""
        return np.flatnonzero(np.bincount(self.data.level))

    def take(self, rows: np.ndarray) -> "Samples":
        """Other rows of the same cells."""
        return Samples(self.cells, rows, self.bias)

    @cached_property
    def guides(self) -> np.ndarray:
        """The rows that a family's own score counts. Imputed values mislead where they are many, so
        they do so only if they must."""
        real = self.data.level == self.data.level.max()
        needed = self.incomplete[real].mean() > 0.3 or (~self.incomplete).sum() < 30
        return np.asarray(~self.incomplete | (needed or self._all_guide))

    @cached_property
    def native(self) -> sampler.Data:
        return sampler.Data(self._table(self.x, slice(None)), bool(self.guides.all()))

    @cached_property
    def native_gaussian(self) -> sampler.Data:
        """The inputs alone, as if all were continuous."""
        variables = [sampler.Variable()] * self.x.shape[1]
        table = sampler.Table(variables, self.x, {}, self.flags, self.data.level, self.data.batch)
        return sampler.Data(table, bool(self.guides.all()))

    def _table(self, x: np.ndarray, rows: np.ndarray | slice) -> sampler.Table:
        """Some of these rows, with the inputs `x`."""
        y = {v: outcomes[rows] for v, outcomes in self.y.items()}
        level, batch = self.data.level[rows], self.data.batch[rows]
        return sampler.Table(self.cells.native_variables, x, y, self.flags[rows], level, batch)

    def cases(self, child: int, parents: list[int], rows: np.ndarray | slice) -> sampler.Cases:
        """One family's cells in some of these rows."""
        y = self.y.get(child, self.x[:, child])
        labels = self.data.level[rows], self.data.batch[rows], self.data.soft[rows, child]
        return sampler.Cases(columns_at(self.x, parents, rows), y[rows], *labels)

    def log_jacobian(self, v: int) -> float:
        """What turns the evidence of a variable's outcomes into that of its working values."""
        if self.cells.columns.discrete[v] or self.cells.scales[v] is PLAIN:
            return 0.0
        values = self.cells.values[self.rows, v][self.guides & ~self.data.hard[:, v]]
        trained = min(2 / max(len(values), 1), 1)  # the regression's prior is made of two samples
        return float(self.cells.scales[v].log_slopes(values).sum() * (1 - trained))

    @cached_property
    def conditions(self) -> list[np.ndarray]:
        """The rows, in sets that have the same level, batch and intervened variables."""
        return _sets(kinds(self.data.level, self.data.batch, self.flags, HARD | SOFT))

    def at_most(self, count: int) -> np.ndarray:
        """A mask over all rows with about `count` of these, taken from the largest conditions."""
        if len(self.x) <= count:
            return self.rows
        sizes = np.array([len(rows) for rows in self.conditions])
        cap = max(bisect(range(1, count + 1), count, key=lambda cap: sizes.clip(max=cap).sum()), 1)
        random, places = np.random.default_rng(SEED), np.flatnonzero(self.rows)
        mask = np.zeros(len(self.rows), bool)
        for rows in self.conditions:
            mask[places[random.permutation(rows)[:cap]]] = True
        return mask

    def can_treat_exactly(self, level: int, nonlinear: bool) -> bool:
        """Whether the exact likelihood of noisy readings at this level is affordable."""
        count = sum(map(self._stand_ins, self._alike(self.data.level == level)))
        count = (self.data.level == level).sum() if nonlinear or self.y else count
        return bool(count * self.x.shape[1] ** 2 <= MOST_READING_WORK)

    def readings(self, noisy: np.ndarray, nonlinear: bool) -> tuple[sampler.Readings, int]:
        """The samples to treat exactly, given the `noisy` levels, and a measure of their cost."""
        key = (noisy.tobytes(), nonlinear)
        if key not in self._readings:
            chosen = noisy[self.data.level] | self.incomplete
            weight, stand_ins = chosen.astype(float), []
            for rows in [] if nonlinear or self.y else self._alike(chosen):
                count = self._stand_ins(rows)
                if count < len(rows):
                    stand_ins.append((rows[:count], self.simplex(rows)))
                    weight[rows] = np.where(np.arange(len(rows)) < count, len(rows) / count, 0)
            kept = np.flatnonzero(weight)
            x = self.x[kept]
            for rows, points in stand_ins:
                x[np.searchsorted(kept, rows)] = points
            order = np.argsort(self.data.level[kept], kind="stable")
            kept, x = kept[order], x[order]
            level, flags = self.data.level[kept], self.flags[kept]
            uncertain = np.where(noisy[level], x.shape[1], (flags & MISSING > 0).sum(axis=1))
            cost = int(np.sum(1 + uncertain**2 / 400))
            std = (
                precision_of(self.x).diagonal() ** -0.5
                if self.incomplete.any()
                else np.zeros(x.shape[1])
            )
            self._readings[key] = sampler.Readings(self._table(x, kept), weight[kept], std), cost
        return self._readings[key]

    def simplex(self, rows: np.ndarray) -> np.ndarray:
        """The stand-ins for a condition's rows, or for those of them that have the same flags."""
        key = int(rows[0]), len(rows)
        if key not in self._simplices:
            self._simplices[key] = _simplex(self.x, rows)
        return self._simplices[key]

    def _alike(self, chosen: np.ndarray) -> list[np.ndarray]:
        """The chosen rows, in sets that have the same level, batch and flags."""
        if not self.incomplete.any():  # and then `chosen` is whole levels
            return [rows for rows in self.conditions if chosen[rows[0]]]
        rows = np.flatnonzero(chosen)
        kind = kinds(self.data.level[rows], self.data.batch[rows], self.flags[rows])
        return [rows[each] for each in _sets(kind)]

    def _stand_ins(self, rows: np.ndarray) -> int:
        return min(len(rows), self.x.shape[1] + 1)


def kinds(level: np.ndarray, batch: np.ndarray, flags: np.ndarray, some: int = 255) -> np.ndarray:
    """A number for each row, the same for rows that agree in level, batch and `some` flags."""
    code = np.random.default_rng(0).integers(1, 2**40, flags.shape[1] + 2)
    rows, columns = np.nonzero(flags)
    digest = level * code[-1] + batch * code[-2]
    np.add.at(digest, rows, (flags[rows, columns] & some) * code[columns])
    return np.asarray(digest)


def _sets(kind: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(kind, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(kind[order])) + 1)


def columns_at(x: np.ndarray, columns: list[int], rows: np.ndarray | slice) -> np.ndarray:
    """x[rows][:, columns], touching no other cell."""
    return x[rows, columns] if isinstance(rows, slice) else x[rows[:, None], columns]


def _simplex(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """d + 1 points with the mean and covariance of some rows of x: all a linear model can see."""
    d = x.shape[1]
    parts = [rows[some] for some in tall_blocks(len(rows), d)]
    mean, root = sum(x[some].sum(axis=0) for some in parts) / len(rows), np.empty((0, d))
    for some in parts:
        root = np.asarray(np.linalg.qr(np.vstack([root, x[some] - mean]), mode="r"))
    root = root / np.sqrt(len(rows))
    # The cosine basis is orthonormal, sums to zero and spreads each direction over all points.
    directions = np.cos(np.pi * np.outer(np.arange(d + 1) + 0.5, np.arange(1, d + 1)) / (d + 1))
    return np.asarray(mean + np.sqrt(2) * directions @ root)
