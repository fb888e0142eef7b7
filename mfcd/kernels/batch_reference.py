"""The information of a batch in float64 torch. It defines what the native kernels compute, and its
autograd is the check on their gradients.

Shapes: P particles, S samples from each, B experiments, d variables.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from mfcd.kernels import noise
from mfcd.kernels.layout import Layout
from mfcd.kernels.reference import Mechanisms


def information(
    layout: Layout,
    mask: np.ndarray,
    values: np.ndarray,
    samples: int,
    seed: int,
    differentiate: bool,
) -> tuple[np.ndarray, np.ndarray]:
    mechanisms, weights = Mechanisms(layout, -1), torch.from_numpy(layout.weights)
    shape = len(weights), samples, mask.shape[2]
    draws = torch.from_numpy(
        np.stack([noise.normals(seed, shape, b)[0] for b in range(mask.shape[1])])
    )

    result, gradients = np.zeros(len(mask)), np.zeros((2 * differentiate, *mask.shape))

    def score(c: int) -> None:
        design = torch.from_numpy(np.stack([mask[c], values[c]], dtype=np.float64))
        nats = joint_information(mechanisms, weights, draws, *design.requires_grad_(differentiate))
        result[c] = nats.item()
        if differentiate:
            gradients[:, c] = torch.autograd.grad(nats, design)[0].numpy()

    # Inside an operator torch switches autograd off, for that thread alone.
    with ThreadPoolExecutor(1) as thread:
        list(thread.map(score, range(len(mask))))
    return result, gradients


def joint_information(
    mechanisms: Mechanisms, weights: Tensor, draws: Tensor, mask: Tensor, values: Tensor
) -> Tensor:
    """E[log p(outcomes | own particle) − log p(outcomes)] for one batch: `mask` and `values` are
    (B, d), and `draws` (B, P, S, d) is standard normal."""
    _, count, samples, d = draws.shape
    log_p = weights.new_zeros(count, count * samples)
    for noises, masked, value in zip(draws, mask, values, strict=True):
        x = simulate(mechanisms, noises, masked, value).reshape(1, -1, d)
        mean, variance = mechanisms.moments(x)
        terms = (x - mean).square() / variance + variance.log()
        # What all particles share cancels. It can be vast, for a variable with almost no noise.
        shared = (terms == terms[0]).all(0).all(0)
        log_p = log_p - terms.masked_fill(shared, 0) @ (1 - masked) / 2
    owner = torch.arange(count).repeat_interleave(samples)
    gain = log_p.gather(0, owner[None])[0] - (log_p + weights.log()[:, None]).logsumexp(0)
    return weights[owner] @ gain / samples


def simulate(mechanisms: Mechanisms, noises: Tensor, mask: Tensor, values: Tensor) -> Tensor:
    """(P, S, d) outcomes. Each sweep settles one more generation, and so its derivatives."""
    x = torch.zeros_like(noises)
    for _ in range(len(mask)):
        mean, variance = mechanisms.moments(x)
        x = mask * values + (1 - mask) * (mean + variance.sqrt() * noises)
    return x
