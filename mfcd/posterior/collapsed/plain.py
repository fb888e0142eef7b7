"""Score tests of straight mechanisms with even Gaussian noise, in one pass over the rows.

Fitting curves, shaped noise, splines and wild readings costs many times this. Each must gain more
than its prior and its parameters cost, which takes a clearer sign than these tests need. So where
they find none, none is fitted. A false alarm costs only that time.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.special import chdtrc, ndtr

from mfcd.core.blocks import blocks
from mfcd.core.graphs import reachable
from mfcd.model.model import Graph, Model, adjacency_of
from mfcd.model.samples import Samples
from mfcd.posterior.collapsed.misfit import residual_blocks
from mfcd.profiling import step

FALSE_ALARM = 0.003  # of each of the eight kinds of sign
# With less data, a curve that no test sees keeps some probability, and is quick to fit.
FEWEST_ROWS, FEWEST_CELLS = 100, 5000
MOST_CROSSED = 10  # parents whose products are tested; no larger family may have a curve
MEAN_SIZE = np.sqrt(2 / np.pi)  # E|z| of a standard Gaussian
# The variances of z|z| and of |z|, beyond what z and z² explain of them.
SKEW_VAR, TAIL_VAR = 3 - 8 / np.pi, 1 - 3 / np.pi


@step("mechanisms")
def looks_plain(model: Model, graph: Graph) -> bool:
    """Whether the residuals under a graph show no sign that the model needs more."""
    samples, levels = model.samples, model.samples.levels
    if model.rich or model.cells.columns.censored.any():
        return False
    if len(levels) > 1 or model.cascade.noisy[levels].any():  # such rows have no exact residuals
        return False
    if samples.guides.sum() < max(FEWEST_ROWS, FEWEST_CELLS / len(graph)):
        return False
    tests = _Tests(samples, graph)
    for rows, z in residual_blocks(model, graph, imputed=True):
        tests.add(samples.x[rows], z)
    return all(chance > FALSE_ALARM for chance in tests.chances())


class _Tests:
    """Sums over rows of inputs x and residuals z, which are zero where they are unknown."""

    def __init__(self, samples: Samples, graph: Graph) -> None:
        x, d = samples.x, len(graph)
        self._graph, self._largest = graph, 0.0
        self._count, self._skew, self._tail = np.zeros((3, d))
        self._families: list[np.ndarray | int] = [0] * d
        self._pairs, self._pair_squares = np.zeros((2, d, 2 * d), np.float32)
        # Less its mean slope times x, a bend of a variable's descendant is uncorrelated with its
        # Gaussian noise (Stein's lemma). That fails where experiments cut the path between them.
        self._untested = np.eye(d, dtype=bool)
        if samples.data.disturbed.any():
            self._untested |= reachable(adjacency_of(graph))
        parts = [_bends_and_slopes(x[rows]) for rows in blocks(*x.shape)]
        mean, bend, self._slope = np.sum(parts, axis=0) / len(x)
        self._centre = bend - self._slope * mean

    def add(self, x: np.ndarray, z: np.ndarray) -> None:
        shown, sizes, bends = z != 0, np.abs(z), _bends(x)
        self._largest = max(self._largest, sizes.max(initial=0))
        self._count += shown.sum(axis=0)
        self._skew += (z * (sizes - 2 * MEAN_SIZE)).sum(axis=0)
        self._tail += (sizes - MEAN_SIZE / 2 * (z * z + shown)).sum(axis=0)
        d = len(self._graph)
        for v, parents in enumerate(self._graph):
            if parents:
                own, (first, second) = x.T[parents], _crossings(len(parents))
                bent = bends.T[parents + [d + u for u in parents]]
                curves = [bent, own.clip(-0.5, 0.5), own[first] * own[second]]
                features = np.vstack([shown[:, v], own, *curves, z[:, v], sizes[:, v]])
                features[:, ~shown[:, v]] = 0
                self._families[v] += features @ features.T
        bends = (bends - self._slope * np.hstack([x, x]) - self._centre).astype(np.float32)
        z = z.astype(np.float32)
        self._pairs += z.T @ bends
        self._pair_squares += (z * z).T @ (bends * bends)

    def chances(self) -> Iterator[float]:
        """Of each kind of sign being as clear as it is, if the model holds."""
        yield 2 * ndtr(-self._largest) * self._count.sum()
        pairs = np.abs(self._pairs) / np.sqrt(self._pair_squares + 1e-12)
        pairs[np.tile(self._untested, 2)] = 0
        yield 2 * ndtr(-float(pairs.max())) * pairs.size
        shapes = (self._skew**2 / SKEW_VAR + self._tail**2 / TAIL_VAR) / self._count.clip(1)
        yield from _one_or_all(shapes, np.full(len(shapes), 2))
        families = zip(self._families, self._graph, strict=True)
        if tests := [_explained(np.asarray(gram), len(some)) for gram, some in families if some]:
            curves, sizes, features, parents = np.transpose(tests)
            yield from _one_or_all(curves, features - parents)
            yield from _one_or_all(sizes, features)


def _bends(x: np.ndarray) -> np.ndarray:
    """(n, 2d): an even and an odd function of each variable."""
    return np.hstack([np.abs(x), x.clip(-1, 1)])


def _bends_and_slopes(x: np.ndarray) -> list[np.ndarray]:
    """The sums of x, of its bends and of their slopes."""
    slopes = np.hstack([np.sign(x).sum(axis=0), (np.abs(x) < 1).sum(axis=0)])
    return [np.tile(x.sum(axis=0), 2), _bends(x).sum(axis=0), slopes]


@cache
def _crossings(parents: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(parents if parents <= MOST_CROSSED else 0, 1)


def _explained(gram: np.ndarray, parents: int) -> tuple[float, float, int, int]:
    """From the Gram matrix of (1, parents, their curves, z, |z|): the χ² of z on the curves, that
    of |z| on the parents and the curves, and how many those and the parents are."""
    factor = np.linalg.cholesky(gram + np.diag(1e-9 * gram.diagonal() + 1e-9))
    curves, sizes = factor[-2, 1 + parents : -2], factor[-1, 1:-2]
    return float(curves @ curves), sizes @ sizes / (1 - MEAN_SIZE**2), len(sizes), parents


def _one_or_all(squares: np.ndarray, freedoms: np.ndarray) -> tuple[float, float]:
    """The chances of the clearest of some χ² statistics, and of their sum."""
    return chdtrc(freedoms, squares).min() * len(squares), chdtrc(freedoms.sum(), squares.sum())
