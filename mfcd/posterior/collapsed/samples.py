"""The rows of a data set in the form that the native sampler takes."""

from functools import cached_property

import numpy as np

from mfcd._native import sampler
from mfcd.core.dataset import Dataset
from mfcd.core.scaling import Scaling
from mfcd.posterior.collapsed.columns import is_constant, typical_cells

HARD, SOFT, MISSING = 1, 2, 4  # the sampler's cell flags
JITTER = 1e-3  # the spread given to a variable that has none, so that it has a density
SEED = 0x6D666364  # unusual, so that these draws do not repeat the noise of simulated data

# Each sample treated exactly costs time in every move of a chain, and the square of its number of
# uncertain variables in memory and in every accepted move.
MOST_INCOMPLETE_ROWS = 1500
MOST_READING_WORK = 4_000_000


class Samples:
    """Some rows of a data set, scaled, with missing cells imputed as a point to linearise at."""

    def __init__(
        self, data: Dataset, scaling: Scaling, rows: np.ndarray, bias: np.ndarray | None = None
    ) -> None:
        """`bias` (M, d) is what each fidelity adds to a reading, on the model's scale."""
        self.whole = data
        self.bias = np.zeros((len(data.fidelities), len(data.variables))) if bias is None else bias
        self.rows = rows  # a mask
        self.data = data = data.take(rows)
        self.scaling = scaling
        random = np.random.default_rng(SEED)
        missing = np.isnan(data.values)
        self.x = np.nan_to_num(scaling.to_fit(data.values) - self.bias[data.level] * ~data.hard)
        still = is_constant(self.x, typical_cells(data) & ~data.hard)
        self.x[:, still] += JITTER * random.standard_normal((len(self.x), still.sum()))
        self.imputation_std = _impute(self.x, missing, random)

        # Rows from experiments come first in the queue for exact treatment.
        incomplete = np.flatnonzero(missing.any(axis=1))
        queue = incomplete[np.argsort(~data.hard[incomplete].any(axis=1), kind="stable")]
        affordable = np.cumsum(missing[queue].sum(axis=1) ** 2) <= MOST_READING_WORK / 2
        affordable[MOST_INCOMPLETE_ROWS:] = False
        self.imputed_rows = int((~affordable).sum())
        missing[queue[~affordable]] = False
        self.incomplete = missing.any(axis=1)
        self.flags = (HARD * data.hard + SOFT * data.soft + MISSING * missing).astype(np.uint8)
        self._readings: dict[tuple[bytes, bool], tuple[sampler.Readings, int]] = {}

    def take(self, rows: np.ndarray) -> "Samples":
        """Other rows of the same data set."""
        return Samples(self.whole, self.scaling, rows, self.bias)

    @cached_property
    def native(self) -> sampler.Data:
        # Imputed values mislead where they are many, so they guide the search only if they must.
        real = self.data.level == self.data.level.max()
        use_imputed = self.incomplete[real].mean() > 0.3 or (~self.incomplete).sum() < 30
        table = sampler.Table(self.x, self.flags, self.data.level, self.data.batch)
        return sampler.Data(table, bool(use_imputed))

    @cached_property
    def conditions(self) -> list[np.ndarray]:
        """The rows, in sets that have the same level, batch and intervened variables."""
        return _sets(kinds(self.data.level, self.data.batch, self.flags & (HARD | SOFT)))

    def at_most(self, count: int) -> np.ndarray:
        """A mask over all rows with about `count` of these, taken from the largest conditions."""
        sizes = np.array([len(rows) for rows in self.conditions])
        caps = np.arange(1, count + 1)
        cap = caps[max((np.minimum.outer(caps, sizes).sum(axis=1) <= count).sum() - 1, 0)]
        random, places = np.random.default_rng(SEED), np.flatnonzero(self.rows)
        mask = np.zeros(len(self.rows), bool)
        for rows in self.conditions:
            mask[places[random.permutation(rows)[:cap]]] = True
        return mask

    def can_treat_exactly(self, level: int, nonlinear: bool) -> bool:
        """Whether the exact likelihood of noisy readings at this level is affordable."""
        count = sum(map(self._stand_ins, self._alike(self.data.level == level)))
        count = (self.data.level == level).sum() if nonlinear else count
        return bool(count * self.x.shape[1] ** 2 <= MOST_READING_WORK)

    def readings(self, noisy: np.ndarray, nonlinear: bool) -> tuple[sampler.Readings, int]:
        """The samples to treat exactly, given the `noisy` levels, and a measure of their cost."""
        key = (noisy.tobytes(), nonlinear)
        if key not in self._readings:
            chosen = noisy[self.data.level] | self.incomplete
            x, weight = self.x.copy(), chosen.astype(float)
            for rows in [] if nonlinear else self._alike(chosen):
                count = self._stand_ins(rows)
                if count < len(rows):
                    x[rows[:count]] = _simplex(x[rows])
                    weight[rows] = np.where(np.arange(len(rows)) < count, len(rows) / count, 0)
            kept = np.flatnonzero(weight)
            kept = kept[np.argsort(self.data.level[kept], kind="stable")]
            level, flags = self.data.level[kept], self.flags[kept]
            table = sampler.Table(x[kept], flags, level, self.data.batch[kept])
            uncertain = np.where(noisy[level], x.shape[1], (flags & MISSING > 0).sum(axis=1))
            cost = int(np.sum(1 + uncertain**2 / 400))
            self._readings[key] = sampler.Readings(table, weight[kept], self.imputation_std), cost
        return self._readings[key]

    def _alike(self, chosen: np.ndarray) -> list[np.ndarray]:
        """The chosen rows, in sets that have the same level, batch and flags."""
        rows = np.flatnonzero(chosen)
        kind = kinds(self.data.level[rows], self.data.batch[rows], self.flags[rows])
        return [rows[each] for each in _sets(kind)]

    def _stand_ins(self, rows: np.ndarray) -> int:
        return min(len(rows), self.x.shape[1] + 1)


def kinds(level: np.ndarray, batch: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, the same for rows that agree in all three."""
    code = np.random.default_rng(0).integers(1, 2**40, flags.shape[1] + 2)
    rows, columns = np.nonzero(flags)
    digest = level * code[-1] + batch * code[-2]
    np.add.at(digest, rows, flags[rows, columns] * code[columns])
    return np.unique(digest, return_inverse=True)[1]


def _sets(kind: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(kind, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(kind[order])) + 1)


def _simplex(x: np.ndarray) -> np.ndarray:
    """d + 1 points with the mean and covariance of the rows of x: all a linear model can see."""
    d = x.shape[1]
    mean = x.mean(axis=0)
    root = np.linalg.qr(x - mean, mode="r") / np.sqrt(len(x))
    # The cosine basis is orthonormal, sums to zero and spreads each direction over all points.
    directions = np.cos(np.pi * np.outer(np.arange(d + 1) + 0.5, np.arange(1, d + 1)) / (d + 1))
    return mean + np.sqrt(2) * directions @ root


def _impute(x: np.ndarray, missing: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw the missing cells of x in place, by stochastic EM for one Gaussian, and return each
    variable's standard deviation given the others."""
    n, d = x.shape
    std = np.ones(d)
    complete = ~missing.any(axis=1)
    for sweep in range(30 if missing.any() else 0):
        basis = x[complete] if sweep < 10 and complete.sum() > 2 * d else x
        mean = basis.mean(axis=0)
        ridge = 1e-8 * n if len(basis) > 2 * d else d
        precision = np.linalg.inv((basis - mean).T @ (basis - mean) + ridge * np.eye(d)) * len(
            basis
        )
        std = precision.diagonal() ** -0.5
        for v in np.flatnonzero(missing.any(axis=0)):
            rows = missing[:, v]
            pull = (x[rows] - mean) @ precision[v] / precision[v, v]
            x[rows, v] += std[v] * random.standard_normal(rows.sum()) - pull
    return std
