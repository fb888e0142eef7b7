"""The Gaussian process of one exploration set. Targets are centred and scaled by the caller.

A set has few results, often none, and hyperparameters fitted to so few are confidently wrong. So
they are averaged instead: a fixed sample from their prior is weighted by the evidence, and BoTorch
predicts with a batch of the likely ones. No optimiser runs, so a fit is quick and repeatable.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from botorch.models import SingleTaskGP
from botorch.settings import validate_input_scaling
from gpytorch import settings
from gpytorch.kernels import Kernel
from gpytorch.means import ZeroMean
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import qmc

from mfcd.cbo.noise import LEVELS

_SAMPLED, _KEPT = 128, 8  # hyperparameters weighed, and used to predict
_BLOCK = 8
_MAX_POINTS = 128  # beyond this, neighbouring results are averaged


class CausalKernel(Kernel):
    """k(x, x′) = smooth(x, x′) + σ(x)·σ(x′) + t² m(x)m(x′), for a batch of hyperparameters.

    Inputs are rows [x in the unit cube, σ(x), m(x)]: the causal prior has mean m and standard
    deviation |σ|. The paper's σ is a scalar, which gives all of the prior's errors one sign; as a
    vector it keeps their correlations. The last term lets results scale down a mean that proves
    wrong. The smooth part is a plane, a Matérn 5/2 term in all variables, and one in each alone.

    Any two categories of a variable whose position is in `unordered` lie a whole range apart, and
    the plane has no slope along it.
    """

    def __init__(self, hyperparameters: np.ndarray, unordered: Sequence[int] = ()) -> None:
        super().__init__(batch_shape=torch.Size([len(hyperparameters)]))
        self.hyperparameters = torch.from_numpy(hyperparameters)
        self.unordered = unordered

    def forward(
        self, x1: torch.Tensor, x2: torch.Tensor, diag: bool = False, **_: object
    ) -> torch.Tensor:
        # Every member of the batch is given the same inputs.
        x1, x2 = (x[None] if x.ndim == 2 else x[..., :1, :, :] for x in (x1, x2))
        a, b = x1.movedim(-1, 0)[..., None], x2.movedim(-1, 0).unsqueeze(-1 if diag else -2)
        joint, additive, plane, distrust, *lengths = self.hyperparameters.T[:, :, None, None]
        width = len(lengths)
        squares, alone = torch.zeros(()), torch.zeros(())
        for i, length in enumerate(lengths):
            gap = (a[i] - b[i]).abs()
            gap = (gap.sign() if i in self.unordered else gap) * (5**0.5 / length)
            squares, alone = torch.addcmul(squares, gap, gap), alone + _matern(gap)
        smooth = joint * _matern(squares.sqrt()) + additive / width * alone

        def dot(u: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
            return (u * v).sum(-1, keepdim=True) if diag else u @ v.mT

        sloped = [i for i in range(width) if i not in self.unordered]
        tilt = 1 + 4 / width * dot(x1[..., sloped] - 0.5, x2[..., sloped] - 0.5)
        causal = dot(x1[..., width:-1], x2[..., width:-1])
        total = smooth + plane * tilt + causal + distrust * (a[-1] * b[-1])
        return total[..., 0] if diag else total


def _matern(r: torch.Tensor) -> torch.Tensor:
    """At √5 times the distance."""
    return (r / 3).add_(1).mul_(r).add_(1).mul_(r.neg().exp_())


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
        self._models: dict[int, SingleTaskGP] = {}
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
            x = torch.from_numpy(inputs)
            variance = self._kernel(level).forward(x, x, diag=True).numpy()
            return np.broadcast_to(inputs[:, -1], variance.shape), np.sqrt(variance)
        # BoTorch forms the covariance of all points given together, so they go in small blocks.
        blocks = np.resize(inputs, (-(-len(inputs) // _BLOCK), 1, _BLOCK, inputs.shape[1]))
        with torch.no_grad():
            posterior = self._model(level).posterior(torch.from_numpy(blocks))
            mean, variance = (
                each.transpose(0, 1).reshape(_KEPT, -1)[:, : len(inputs)].numpy()
                for each in (posterior.mean, posterior.variance)
            )
        return inputs[:, -1] + mean, np.sqrt(variance)

    def _log_evidence(self, scatter: float) -> np.ndarray:
        """(_SAMPLED, levels). One eigendecomposition serves every noise level. `scatter` is the sum
        of squares within groups of repeated readings."""
        x, root = torch.from_numpy(self._inputs), np.sqrt(self._counts)
        covariance = CausalKernel(self._hyperparameters, self._unordered).forward(x, x).numpy()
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

    def _model(self, level: int) -> SingleTaskGP:
        if level not in self._models:
            noise = LEVELS[level] ** 2 / self._counts
            x, y, variance = (
                torch.from_numpy(each).expand(_KEPT, -1, -1)
                for each in (self._inputs, self._residual[:, None], noise[:, None])
            )
            with validate_input_scaling(False), settings.min_fixed_noise(double_value=0.0):
                self._models[level] = SingleTaskGP(
                    x,
                    y,
                    variance,
                    covar_module=self._kernel(level),
                    mean_module=ZeroMean(),
                    outcome_transform=None,
                )
        return self._models[level]


def _groups(unit: np.ndarray) -> np.ndarray:
    """Number the points' cells on the finest grid that leaves at most _MAX_POINTS of them."""
    cells = 2.0**20
    while True:
        distinct, group = np.unique(np.rint(unit * cells), axis=0, return_inverse=True)
        if len(distinct) <= _MAX_POINTS:
            return group.ravel()
        cells /= 1.3
