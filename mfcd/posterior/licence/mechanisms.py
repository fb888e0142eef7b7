"""What the entries of φ = (S, T, θ) mean, for linear and for MLP mechanisms.

Values are (..., rows, d). `context` (rows, B) has a column of ones and then marks every batch but
the first, so that θ holds an intercept and the batches' offsets.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from mfcd.kernels import Particles
from mfcd.posterior.licence.noise import Noise
from mfcd.posterior.licence.options import Options

Parts = dict[str, Tensor]


class Mechanisms(ABC):
    steps: int  # of a fit from cold

    def __init__(self, d: int, batches: int, rank: int, **own: tuple[int, ...]) -> None:
        # Every part ends in the axis of the variable that it belongs to.
        self.shapes = {
            "S": (rank, d),
            "T": (rank, d),
            "bias": (batches, d),
            "log_std": (1, d),
        } | own
        self._sizes = [math.prod(shape) for shape in self.shapes.values()]
        self.size = sum(self._sizes)
        self.graph_size = 2 * rank * d

    def split(self, phi: Tensor) -> Parts:
        """Views of the parts of φ (..., D)."""
        pieces = zip(self.shapes.items(), phi.split(self._sizes, -1), strict=True)
        return {name: piece.unflatten(-1, shape) for (name, shape), piece in pieces}

    def logits(self, phi: Tensor) -> Tensor:
        """S_i · T_j (..., d, d), from φ or from its first `graph_size` entries."""
        S, T = phi[..., : self.graph_size].unflatten(-1, (2, *self.shapes["S"])).unbind(-3)
        return S.mT @ T

    @abstractmethod
    def mean(self, theta: Parts, edges: Tensor, values: Tensor, context: Tensor) -> Tensor:
        """Each variable's mean given the others."""

    @abstractmethod
    def slopes(self, theta: Parts, edges: Tensor, values: Tensor) -> Tensor:
        """(..., rows or 1, cause, effect): times its edge, each is a derivative of the mean."""

    @abstractmethod
    def imitate(self, theta: Parts, weights: Tensor, noise: Noise) -> None:
        """Fill in θ, which is zero, so that it computes the linear map `weights` (..., d, d)."""

    @abstractmethod
    def particles(self, theta: Parts, graphs: Tensor, weights: Tensor) -> Particles:
        """P models for the kernels, in the first batch."""


class Linear(Mechanisms):
    steps = 200

    def __init__(self, d: int, batches: int, rank: int) -> None:
        super().__init__(d, batches, rank, weights=(d, d))

    def mean(self, theta: Parts, edges: Tensor, values: Tensor, context: Tensor) -> Tensor:
        return values @ (edges * theta["weights"]) + context @ theta["bias"]

    def slopes(self, theta: Parts, edges: Tensor, values: Tensor) -> Tensor:
        return theta["weights"].unsqueeze(-3)

    def imitate(self, theta: Parts, weights: Tensor, noise: Noise) -> None:
        theta["weights"].copy_(weights)

    def particles(self, theta: Parts, graphs: Tensor, weights: Tensor) -> Particles:
        bias, std = theta["bias"][:, 0], theta["log_std"][:, 0].exp()
        return Particles.linear(graphs * theta["weights"], std, bias, particle_weights=weights)


class MLP(Mechanisms):
    steps = 400

    def __init__(self, d: int, batches: int, rank: int, width: int) -> None:
        super().__init__(d, batches, rank, w1=(d, width, d), b1=(1, width, d), w2=(1, width, d))

    def mean(self, theta: Parts, edges: Tensor, values: Tensor, context: Tensor) -> Tensor:
        hidden = self._inputs(theta, edges, values).relu()
        return (hidden * theta["w2"]).sum(-2) + context @ theta["bias"]

    def slopes(self, theta: Parts, edges: Tensor, values: Tensor) -> Tensor:
        active = (self._inputs(theta, edges, values) > 0) * theta["w2"]
        return torch.einsum("...nhj,...ihj->...nij", active, theta["w1"])

    def imitate(self, theta: Parts, weights: Tensor, noise: Noise) -> None:
        # The first two units give relu(z) − relu(−z) = z. The others start random, and silent.
        w1, b1, w2 = theta["w1"], theta["b1"], theta["w2"]
        w1.copy_(0.5 * noise.normal(*w1.shape))
        b1[..., 2:, :] = 0.5 * noise.normal(*b1[..., 2:, :].shape)
        for unit, sign in enumerate((1, -1)):
            w1[..., unit, :], w2[..., unit, :] = sign * weights, sign

    def particles(self, theta: Parts, graphs: Tensor, weights: Tensor) -> Particles:
        w1, b1, w2 = theta["w1"].permute(0, 3, 1, 2), theta["b1"][:, 0].mT, theta["w2"][:, 0].mT
        bias, std = theta["bias"][:, 0], theta["log_std"][:, 0].exp()
        return Particles.mlp(graphs, w1, b1, w2, bias, std, particle_weights=weights)

    def _inputs(self, theta: Parts, edges: Tensor, values: Tensor) -> Tensor:
        """(..., rows, H, d): what enters each hidden unit."""
        w1 = theta["w1"] * edges.unsqueeze(-2)
        return (values @ w1.flatten(-2)).unflatten(-1, w1.shape[-2:]) + theta["b1"]


def choose(options: Options, d: int, batches: int) -> Mechanisms:
    rank = min(options.rank or d, d)
    if options.mechanism == "linear":
        return Linear(d, batches, rank)
    return MLP(d, batches, rank, options.width)
