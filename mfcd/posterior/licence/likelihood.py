"""log p(D | Φ): each row is scored by the model of its own fidelity."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfcd.core.dataset import Dataset
from mfcd.core.scaling import Scaling
from mfcd.posterior.licence.mechanisms import Linear, Mechanisms, Parts
from mfcd.posterior.licence.noise import Noise

# A blank cell is a reading of the mean with this error, in standard deviations: next to no reading.
BLANK_STD = 10.0
# Rows scored per step. Those with reading noise each need a Cholesky factor.
STEP_ROWS = {"linear": 2048, "mlp": 256, "noisy": 32}
SLOPE_ROWS = 32  # enough for an MLP's typical slope


class Rows(NamedTuple):
    """Rows of one fidelity, in model scale."""

    values: Tensor  # (n, d)
    context: Tensor  # (n, B)
    free: Tensor  # (n, d) 1 where the variable followed its own mechanism, else 0
    reading: Tensor  # (n, d) standard deviation of the reading's error
    samples: Tensor  # (n, 1) how many samples the row stands for


class Block(NamedTuple):
    level: int
    noisy: bool
    rows: Rows
    per_step: int


def context_of(data: Dataset) -> np.ndarray:
    """(n, B): a column of ones, then one for each batch but the first."""
    batches = np.arange(data.batch.max() + 1)
    return ((data.batch[:, None] == batches) | (batches == 0)).astype(float)


def arrange(
    data: Dataset, scaling: Scaling, reading_std: np.ndarray, mechanisms: Mechanisms, device: str
) -> list[Block]:
    """The data in blocks that share a fidelity and a way of being scored."""
    values = scaling.to_fit(data.values)
    reading = np.where(data.hard, 0, np.minimum(reading_std[data.level], BLANK_STD))
    reading[np.isnan(values)] = BLANK_STD
    # A soft intervention changes its target's mechanism in an unknown way, so that term goes too.
    free = ~data.hard & ~data.soft
    columns = [np.nan_to_num(values), context_of(data), free, reading, np.ones((len(values), 1))]
    noisy = reading.any(axis=1)
    linear = isinstance(mechanisms, Linear)
    blocks = []
    for level, kind in np.unique(np.column_stack([data.level, noisy]), axis=0):
        chosen = [column[(data.level == level) & (noisy == kind)] for column in columns]
        parts = _compress(*chosen[:4]) if linear else chosen
        rows = Rows(*(torch.tensor(part, dtype=torch.float32, device=device) for part in parts))
        per_step = STEP_ROWS["noisy" if kind else "linear" if linear else "mlp"]
        blocks.append(Block(int(level), bool(kind), rows, per_step))
    return blocks


def _compress(
    values: np.ndarray, context: np.ndarray, free: np.ndarray, reading: np.ndarray
) -> list[np.ndarray]:
    """Replace rows that are scored alike by their QR factor. It has the same Gram matrix, which is
    all that a linear model sees, in at most d + B rows, and is better conditioned."""
    d = values.shape[1]
    table = np.hstack([values, context])
    patterns, which = np.unique(np.hstack([free, reading]), axis=0, return_inverse=True)
    pieces = []
    for number, pattern in enumerate(patterns):
        rows = table[which.ravel() == number]
        factor = np.linalg.qr(rows, mode="r")
        labels = np.tile([*pattern, len(rows) / len(factor)], (len(factor), 1))
        pieces.append(np.hstack([factor, labels]))
    return np.split(np.vstack(pieces), np.cumsum([d, context.shape[1], d, d]), axis=1)


def subsample(block: Block, size: int, noise: Noise) -> tuple[Rows, float]:
    """At most `size` rows, and the factor that makes their sum unbiased."""
    n = len(block.rows.values)
    if n <= size:
        return block.rows, 1.0
    chosen = noise.uniform(n).topk(size).indices
    return Rows(*(column[chosen] for column in block.rows)), n / size


def log_likelihood(
    mechanisms: Mechanisms, theta: Parts, edges: Tensor, rows: Rows, noisy: bool
) -> Tensor:
    """The rows' summed log density under each model."""
    residual = (rows.values - mechanisms.mean(theta, edges, rows.values, rows.context)) * rows.free
    log_std = theta["log_std"]
    terms = (rows.free * rows.samples).sum(0)
    constant = 0.5 * math.log(2 * math.pi) * terms.sum()
    if not noisy:
        squares = residual.square().sum(-2, keepdim=True) * (-2 * log_std).exp()
        return -(0.5 * squares + terms * log_std).sum((-2, -1)) - constant

    # Reading errors reach a residual through its variable and through that variable's parents:
    # the covariance is D + (I − J)ᵀ S (I − J), with a unit variance where a term is left out.
    identity = torch.eye(edges.shape[-1], device=edges.device)
    reach = identity - edges.unsqueeze(-3) * mechanisms.slopes(theta, edges, rows.values)
    reach = (rows.reading[:, :, None] * rows.free[:, None, :] * reach).double()
    own = torch.diag_embed((2 * log_std * rows.free).exp())
    factor = torch.linalg.cholesky_ex(reach.mT @ reach + own).L
    white = torch.linalg.solve_triangular(factor, residual.double()[..., None], upper=False)
    log_scale = factor.diagonal(dim1=-2, dim2=-1).log()
    return (
        -(0.5 * white[..., 0].square() + rows.samples * log_scale).sum((-2, -1)).float() - constant
    )


def stakes(mechanisms: Mechanisms, theta: Parts, chance: Tensor, rows: Rows) -> Tensor:
    """About how many nats (..., cause, effect) the rows lose if one edge is switched."""
    slopes = mechanisms.slopes(theta, chance.detach(), rows.values[:SLOPE_ROWS]).mean(-3).square()
    reading = rows.reading.square()
    variance = (2 * theta["log_std"]).exp() + reading + reading @ (chance * slopes).detach()
    return 0.5 * slopes * (rows.values.square().mT @ (rows.free / variance))
