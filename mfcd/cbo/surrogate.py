"""The Gaussian process of one exploration set. Targets are centred and scaled by the caller.

A set has few results, often none, and hyperparameters fitted to so few are confidently wrong. So
they are averaged instead: a fixed sample from their prior is weighted by the evidence, and a few
of the likely ones predict. No optimiser runs, so a fit is quick and repeatable.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import qmc

from mfcd.cbo.noise import LEVELS

_SAMPLED, _KEPT = 128, 8  # hyperparameters weighed, and used to predict
_LEAST_VARIANCE = 1e-10  # against rounding; far below the least noise
_MAX_POINTS = 128  # beyond this, neighbouring results are averaged


class CausalKernel:
    """k(x, x′) = smooth(x, x′) + σ(x)·σ(x′) + t² m(x)m(x′) + u(x)u(x′) Matérn(x, x′), for a batch
    of hyperparameters.

    Inputs are rows [x in the unit cube, u(x), σ(x), m(x)]: the causal prior has mean m and standard
    deviation |σ|. The paper's σ is a scalar, which gives all of the prior's errors one sign; as a
    vector it keeps their correlations. The term in t lets results scale down a mean that proves
    wrong, and u is how wrong it may be where nothing was observed.
    The smooth part is a plane, a Matérn 5/2 term in all variables, and one in each alone.

    Any two categories of a variable whose position is in `unordered` lie a whole range apart, and
    the plane has no slope along it.
    """

    def __init__(self, hyperparameters: np.ndarray, unordered: Sequence[int] = ()) -> None:
        self._hyperparameters, self._unordered = hyperparameters, unordered

    def __call__(self, x1: np.ndarray, x2: np.ndarray) -> np.ndarray:
        """(batch, len(x1), len(x2))."""
        return self._between(x1[:, None], x2[None])

    def diagonal(self, x: np.ndarray) -> np.ndarray:
        """(batch, len(x))."""
        return self._between(x[:, None], x[:, None])[..., 0]

    def _between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        joint, additive, plane, distrust, *lengths = self._hyperparameters.T[:, :, None, None]
        width = len(lengths)
        squares = alone = np.zeros(())
        for i, length in enumerate(lengths):
            gap = np.abs(a[..., i] - b[..., i])
            gap = (np.sign(gap) if i in self._unordered else gap) * (5**0.5 / length)
            squares, alone = squares + gap * gap, alone + _matern(gap)
        joint = joint + a[..., width] * b[..., width]
        smooth = joint * _matern(np.sqrt(squares)) + additive / width * alone
        sloped = [i for i in range(width) if i not in self._unordered]
        tilt = 1 + 4 / width * _dot(a[..., sloped] - 0.5, b[..., sloped] - 0.5)
        causal = _dot(a[..., width + 1 : -1], b[..., width + 1 : -1])
        return smooth + plane * tilt + causal + distrust * (a[..., -1] * b[..., -1])


def _dot(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", u, v)


def _matern(r: np.ndarray) -> np.ndarray:
    """At √5 times the distance."""
    return ((r / 3 + 1) * r + 1) * np.exp(-r)


@cache
def _hyperparameters(width: int) -> np.ndarray:
    """Rows [joint, additive and plane variance, t², a length scale per variable], log-normal."""
    u = qmc.Sobol(5 + width, seed=0).random(_SAMPLED)
    z = ndtri(u)
    variance = np.exp(2 * (np.log(0.7) + 1.0 * z[:, 0]))
    additive = np.sin(np.pi / 2 * u[:, 2]) ** 2
    lengths = 0.22 * np.exp(0.8 * z[:, 1:2] + 0.5 * z[:, 5:])
    plane, distrust = np.exp(2 * (np.log(0.4) + 0.7 * z[:, 3:5])).T
    return np.column_stack(
        [variance * (1 - additive), variance * additive, plane, distrust, lengths]
    )


class Surrogate:
    """Conditioned on readings `y` (n,) at `CausalKernel`'s `inputs` for `width` variables."""

    def __init__(
        self, inputs: np.ndarray, y: np.ndarray, width: int, unordered: Sequence[int] = ()
    ) -> None:
        self._unordered = unordered
        self._hyperparameters = _hyperparameters(width)
        self._models: dict[int, tuple[CausalKernel, np.ndarray]] = {}
        group = _groups(inputs[:, :width])
        self._counts = np.bincount(group)
        self.representatives = np.unique(group, return_index=True)[1]
        self._inputs = inputs[self.representatives]
        residual = y - inputs[:, -1]
        self._residual = np.bincount(group, residual) / self._counts
        self._evidence = self._log_evidence(np.square(residual - self._residual[group]).sum())
        self.noise_evidence = logsumexp(self._evidence, axis=0)

    def predict(self, inputs: np.ndarray, level: int) -> tuple[np.ndarray, np.ndarray]:
        """The effect's mean and standard deviation, each (_KEPT, C), given a noise level."""
        if not len(self._counts):
            variance = self._kernel(level).diagonal(inputs)
            return np.broadcast_to(inputs[:, -1], variance.shape), np.sqrt(variance)
        kernel, whitener = self._model(level)
        shared = whitener @ kernel(self._inputs, inputs)  # (_KEPT, n, C)
        mean = ((whitener @ self._residual)[..., None] * shared).sum(1)
        variance = kernel.diagonal(inputs) - np.square(shared).sum(1)
        return inputs[:, -1] + mean, np.sqrt(np.maximum(variance, _LEAST_VARIANCE))

    def _log_evidence(self, scatter: float) -> np.ndarray:
        """(_SAMPLED, levels). One eigendecomposition serves every noise level. `scatter` is the sum
        of squares within groups of repeated readings."""
        x, root = self._inputs, np.sqrt(self._counts)
        covariance = CausalKernel(self._hyperparameters, self._unordered)(x, x)
        values, vectors = np.linalg.eigh(covariance * np.outer(root, root))
        along = np.square((root * self._residual) @ vectors)[..., None]
        noise = LEVELS**2
        total = np.maximum(values, 0)[..., None] + noise
        within = scatter / noise + (self._counts - 1).sum() * np.log(noise)
        return -0.5 * ((along / total + np.log(total)).sum(1) + within)

    def _kernel(self, level: int) -> CausalKernel:
        """Resample evenly along the order of variance, so that few samples span the posterior."""
        order = np.argsort(self._hyperparameters[:, :2].sum(1))
        weights = softmax(self._evidence[order, level])
        kept = np.searchsorted(weights.cumsum(), (np.arange(_KEPT) + 0.5) / _KEPT)
        return CausalKernel(self._hyperparameters[order[kept]], self._unordered)

    def _model(self, level: int) -> tuple[CausalKernel, np.ndarray]:
        """The kernel, and W (_KEPT, n, n) for which WᵀW inverts the readings' covariance. Unlike a
        Cholesky factor, it exists even where rounding has left a negative eigenvalue."""
        if level not in self._models:
            kernel, root = self._kernel(level), np.sqrt(self._counts)
            covariance = kernel(self._inputs, self._inputs) * np.outer(root, root)
            values, vectors = np.linalg.eigh(covariance)
            std = np.sqrt(np.maximum(values, 0) + LEVELS[level] ** 2)
            self._models[level] = kernel, vectors.swapaxes(1, 2) * root / std[..., None]
        return self._models[level]


def _groups(unit: np.ndarray) -> np.ndarray:
    """Number the points' cells on the finest grid that leaves at most _MAX_POINTS of them."""
    cells = 2.0**20
    while True:
        distinct, group = np.unique(np.rint(unit * cells), axis=0, return_inverse=True)
        if len(distinct) <= _MAX_POINTS:
            return group.ravel()
        cells /= 1.3
