"""The ε-independence penalty: what two experiments say about each other once φ_M is known."""

import math

import torch
from torch import Tensor

from mfcd.posterior.licence.mechanisms import Mechanisms, Parts
from mfcd.posterior.licence.noise import Noise


def outcome_table(
    mechanisms: Mechanisms, theta: Parts, edges: Tensor, target: int, value: float, noise: Noise
) -> Tensor:
    """Simulate do(X_target = value) once under each of L acyclic models (..., L), and return
    log p(outcome of l | model q), up to a constant, as (..., q, l). Gradients pass through both."""
    d, device = edges.shape[-1], edges.device
    free = torch.arange(d, device=device) != target
    context = torch.eye(1, theta["bias"].shape[-2], device=device)
    std = theta["log_std"].exp()
    shocks = std * noise.normal(*std.shape)
    outcome = torch.where(free, shocks, value)  # (..., L, 1, d)
    for _ in range(_depth(edges) + 1):  # each pass settles one more generation
        outcome = torch.where(free, mechanisms.mean(theta, edges, outcome, context) + shocks, value)
    outcomes = outcome.transpose(-3, -2)  # (..., 1, L, d)
    z = (outcomes - mechanisms.mean(theta, edges, outcomes, context)) / std
    return -((0.5 * z.square() + theta["log_std"]) * free).sum(-1)


def dependence(first: Tensor, second: Tensor) -> Tensor:
    """I(x_s; x_t | φ_M) from two outcome tables whose L models were drawn under one φ_M:
    the mean of log p(x_s, x_t) − log p(x_s) − log p(x_t), each density a mean over the models."""
    pointwise = (first + second).logsumexp(-2) - first.logsumexp(-2) - second.logsumexp(-2)
    return pointwise.mean(-1) + math.log(first.shape[-2])


def _depth(edges: Tensor) -> int:
    """The number of edges on the longest path in any of the graphs."""
    graphs = edges.detach() > 0.5
    ends, depth = graphs.any(-2), 0
    while ends.any():
        ends, depth = (graphs & ends[..., None]).any(-2), depth + 1
    return depth
