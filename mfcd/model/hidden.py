"""Hidden causes: the rows as their sampler takes them, and their values drawn for every row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from mfcd._native import sampler
from mfcd.core.fidelity import Fidelity, declared_noise
from mfcd.core.kinds import Domain
from mfcd.model.cells import SEED, Cells
from mfcd.model.model import Graph, Model
from mfcd.model.prior import GraphPrior
from mfcd.model.samples import Samples
from mfcd.model.scales import PLAIN
from mfcd.model.variables import Columns


@dataclass(frozen=True, eq=False)
class Lines:
    """Straight mechanisms of d variables, given their parents and k hidden causes."""

    edges: np.ndarray  # rows (cause, effect); hidden causes are numbered from d
    slopes: np.ndarray  # per edge
    noise_var: np.ndarray  # (d,)

    @staticmethod
    def of(leg: sampler.Leg) -> "Lines":
        edges = [(u, v) for v, parents in enumerate(leg.anchor) for u in parents]
        numbered = without_gaps(np.array(edges, np.intp).reshape(-1, 2), len(leg.anchor))
        return Lines(numbered, np.concatenate(leg.slopes), np.array(leg.noise_var))

    @property
    def graph(self) -> Graph:
        """With the hidden causes as further variables."""
        causes, effects = self.edges.T
        return [causes[effects == v].tolist() for v in range(len(self.noise_var) + self.count)]

    @property
    def weights(self) -> np.ndarray:
        """(d + k, d): the slopes, by cause and effect."""
        weights = np.zeros((len(self.noise_var) + self.count, len(self.noise_var)))
        weights[*self.edges.T] = self.slopes
        return weights

    @property
    def count(self) -> int:
        """Of hidden causes."""
        return max(int(self.edges[:, 0].max(initial=0)) + 1 - len(self.noise_var), 0)


def without_gaps(edges: np.ndarray, d: int) -> np.ndarray:
    """Rows (..., cause, effect) whose hidden causes have the numbers d, d + 1 and so on."""
    edges, hidden = edges.astype(np.intp), edges[:, -2] >= d
    edges[hidden, -2] = d + np.unique(edges[hidden, -2], return_inverse=True)[1]
    return edges


class Conditions:
    """A model's rows in sets that have the same level, batch and intervened variables."""

    def __init__(self, model: Model) -> None:
        samples, cascade = model.samples, model.cascade
        self._x, data = samples.x, samples.data
        self._rows, self._simplex = samples.conditions, samples.simplex
        self._guides = [rows[samples.guides[rows]] for rows in self._rows]
        # A pair of variables shows only in the rows where neither was filled in.
        blank = model.cells.columns.blank
        self._read = 1 - (blank[samples.rows][samples.guides].mean() if blank.any() else 0)
        first = [rows[0] for rows in self._rows]
        level, hard = data.level[first], data.hard[first]
        shifted = np.where(cascade.offset[level] > 0, level + 1, 0)
        labels = (data.batch[first] * (len(cascade.offset) + 1) + shifted)[:, None] * 2
        groups = np.unique(labels + data.soft[first], return_inverse=True)[1].reshape(hard.shape)
        self._groups = np.where(hard | cascade.loose[level], -1, groups)
        self._reading_var = cascade.reading_std[level] ** 2 * ~hard
        self._noise_ratio = cascade.noise_ratio[level]

    @property
    def size(self) -> int:
        """The rows or stand-ins that the sampler visits."""
        return sum(min(len(rows), self._x.shape[1] + 1) for rows in self._guides)

    def native(self) -> sampler.Conditions:
        d, used = self._x.shape[1], [len(rows) > 0 for rows in self._guides]
        parts = [rows for rows in self._guides if len(rows)]
        points = [self._simplex(rows) if len(rows) > d + 1 else self._x[rows] for rows in parts]
        sizes = np.array([len(x) for x in points])
        counts = np.array([len(rows) for rows in parts])
        intercepts = len(np.unique(self._groups.max(axis=1)[used]))
        share = max(1 - intercepts / counts.sum(), 1e-3) * self._read**2
        return sampler.Conditions(
            np.vstack(points),
            np.repeat(share * counts / sizes, sizes),
            np.cumsum(sizes),
            self._groups[used].T,
            self._reading_var[used],
            self._noise_ratio[used],
        )

    def drawn(self, lines: Lines, normal: np.ndarray) -> np.ndarray:
        """Draws (..., n, k) of the hidden causes from their posterior, made of standard ones."""
        d, k = self._x.shape[1], lines.count
        weights, residuals = lines.weights, self._residuals(lines)
        variances = np.outer(self._noise_ratio, lines.noise_var) + self._reading_var
        variances += self._reading_var @ weights[:d] ** 2
        values = np.empty_like(normal)
        for rows, precision in zip(self._rows, (self._groups >= 0) / variances, strict=True):
            pull = weights[d:] * precision
            root = np.linalg.inv(np.linalg.cholesky(np.eye(k) + pull @ weights[d:].T))
            whitened = residuals[rows] @ pull.T @ root.T
            values[..., rows, :] = (whitened + normal[..., rows, :]) @ root
        return values

    def coupling(self, lines: Lines) -> float:
        """What the log likelihood gains from the covariances that reading noise puts between
        residuals. The sampler leaves those out, and so takes them for hidden causes."""
        d, residuals, gain = self._x.shape[1], self._residuals(lines), 0.0
        mixing, loadings = np.eye(d) - lines.weights[:d], lines.weights[d:]
        for at in np.flatnonzero(self._reading_var.any(axis=1)):
            free = self._groups[at] >= 0
            own = loadings.T @ loadings + np.diag(self._noise_ratio[at] * lines.noise_var)
            read = mixing.T * self._reading_var[at] @ mixing
            rows, among = residuals[np.ix_(self._guides[at], free)], np.ix_(free, free)
            gain += _log_density(rows, (own + read)[among])
            gain -= _log_density(rows, (own + np.diag(read.diagonal()))[among])
        return gain

    def _residuals(self, lines: Lines) -> np.ndarray:
        """(n, d): what the measured parents and the intercepts leave."""
        n, d = self._x.shape
        residuals, groups = self._x - self._x @ lines.weights[:d], np.empty((n, d), np.intp)
        for rows, own in zip(self._rows, self._groups, strict=True):
            groups[rows] = own + 1
        for column, group in zip(residuals.T, groups.T, strict=True):
            column -= (np.bincount(group, column) / np.bincount(group).clip(1))[group]
        return np.asarray(residuals)


def _log_density(rows: np.ndarray, covariance: np.ndarray) -> float:
    """Of centred Gaussian rows, up to a constant."""
    root = np.linalg.cholesky(covariance)
    whitened = solve_triangular(root, rows.T, lower=True)
    return float(-(whitened**2).sum() / 2 - len(rows) * np.log(root.diagonal()).sum())


def revealed(model: Model, values: np.ndarray) -> Model:
    """The model with further variables, which have no causes and these (n, k) values."""
    samples, cells, cascade = model.samples, model.cells, model.cascade
    data, k = samples.whole, values.shape[1]

    def wider(array: np.ndarray, fill: float = 0) -> np.ndarray:
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, k)], constant_values=fill)

    extra = np.zeros((len(data.values), k))
    extra[samples.rows] = values
    names = tuple(f" hidden {number}" for number in range(k))  # no column's name starts so
    fidelities = tuple(_with_exact(each, data.variables, names) for each in data.fidelities)
    data = replace(
        data,
        variables=data.variables + names,
        fidelities=fidelities,
        values=np.hstack([data.values, extra]),
        hard=wider(data.hard),
        soft=wider(data.soft),
        log=wider(data.log),
        treatments=wider(data.treatments),
        domains=data.domains + (Domain(),) * k,
    )
    cells = Cells(
        Columns(data),
        np.hstack([cells.values, extra]),
        cells.scales + (PLAIN,) * k,
        wider(cells.passes_cut),
        wider(cells.wild),
    )
    odds = wider(np.pad(model.prior.log_odds, [(0, k), (0, 0)]), -np.inf)
    return replace(
        model,
        samples=Samples(cells, samples.rows, wider(samples.bias)),
        prior=GraphPrior(odds, model.prior.expected),
        cascade=replace(
            cascade, reading_std=wider(cascade.reading_std), loose=wider(cascade.loose)
        ),
    )


def _with_exact(fidelity: Fidelity, variables: Sequence[str], more: Sequence[str]) -> Fidelity:
    """The fidelity, reading some more variables without noise."""
    own = zip(variables, declared_noise(fidelity, variables), strict=True)
    noise = {name: float(std) for name, std in own if np.isfinite(std)} | dict.fromkeys(more, 0.0)
    return replace(fidelity, noise_std=noise, measures=None)


def leg_model(model: Model, legs: tuple[Lines, ...], number: int, width: int = 0) -> Model:
    """The model with one leg's hidden causes drawn, and idle ones that make them `width`."""
    random, k = np.random.default_rng([SEED, number]), legs[number].count
    values = random.standard_normal((len(model.samples.x), max(width, k)))
    values[:, :k] = Conditions(model).drawn(legs[number], values[:, :k])
    return revealed(model, values)


def measured(graph: Graph) -> Graph:
    """The graph without its hidden causes."""
    return [[u for u in parents if u < len(graph)] for parents in graph]
