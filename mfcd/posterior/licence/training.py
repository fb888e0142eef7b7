"""Stochastic gradient ascent on the ELBO, for several restarts side by side."""

import torch
from torch import Tensor

from mfcd.activity import counted
from mfcd.posterior.licence.chain import Chain, Prior
from mfcd.posterior.licence.likelihood import Block, subsample
from mfcd.posterior.licence.model import Model, Sample
from mfcd.posterior.licence.noise import Noise

GRAPH_RATE = 0.04  # Adam's step for S and T
NOISE_RATE = 0.02  # for log σ
WEIGHT_RATE = 0.04  # for the rest of θ, in units of the variable's σ
WIDTH_RATE = 0.05  # for the logarithm of a width
GAIN_RATE = 0.01
MOMENTUM, MEMORY = 0.9, 0.99
# The penalty costs as much as several steps, so it is taken now and then, with that much weight.
PENALTY_PERIOD = 25
SCORE_DRAWS = 31
SCORE_ROWS = 8  # times the rows of a step


def train(model: Model, blocks: list[Block], psi: Tensor, steps: int, seed: int) -> Tensor:
    """Ψ after `steps` steps of Adam. It is written out because each entry has a rate of its own."""
    noise, pair_noise = Noise(seed, 2, psi.device), Noise(seed, 3, psi.device)
    penalty = model.options.independence * PENALTY_PERIOD if model.levels > 1 else 0
    psi = psi.clone().requires_grad_()
    mean, square = torch.zeros_like(psi), torch.zeros_like(psi)
    for step in counted("step", range(1, steps + 1)):
        if step % PENALTY_PERIOD == 1:
            rates = _rates(model, psi.detach())
        with torch.enable_grad():
            objective = model.elbo(psi, _samples(blocks, 1, noise), noise)
            if penalty and step % PENALTY_PERIOD == 0:
                objective = objective - penalty * model.dependence(psi, pair_noise)
            (gradient,) = torch.autograd.grad(objective.sum(), psi)
        with torch.no_grad():
            # A draw with many cycles can overflow; its step is skipped or cut to size.
            gradient.nan_to_num_(0, 0, 0).clamp_(-1e15, 1e15)
            mean.lerp_(gradient, 1 - MOMENTUM)
            square.lerp_(gradient.square(), 1 - MEMORY)
            decay = min(1, 2 * (1 - (step - 1) / steps))
            size = decay * (1 - MEMORY**step) ** 0.5 / (1 - MOMENTUM**step)
            psi.addcdiv_(rates * mean, square.sqrt().add_(1e-8), value=size)
    return psi.detach()


def score(model: Model, blocks: list[Block], psi: Tensor, seed: int) -> Tensor:
    """Each restart's log weight: its ELBO, as a median over draws because their tails are long.

    The KL of S and T is left out. It differs by some ten nats between restarts that hold the same
    graph, which is more than a wrong edge costs.
    """
    noise = Noise(seed, 4, psi.device)
    samples = _samples(blocks, SCORE_ROWS, noise)
    draws = torch.stack([model.elbo(psi, samples, noise) for _ in range(SCORE_DRAWS)])
    size = model.mechanisms.graph_size
    embedding = Chain(Prior(*(part[:, :size] for part in model.prior)), psi[..., :size]).kl()
    return draws.nan_to_num(-torch.inf).median(0).values + embedding


def _samples(blocks: list[Block], times: int, noise: Noise) -> list[Sample]:
    return [
        (block.level, block.noisy, *subsample(block, times * block.per_step, noise))
        for block in blocks
    ]


def _rates(model: Model, psi: Tensor) -> Tensor:
    rates = torch.empty_like(psi)
    shift, log_width, gain = rates.unbind(1)
    std = model.mechanisms.split(psi[:, 0, -1])["log_std"].exp().clamp(max=1)
    for name, part in model.mechanisms.split(shift).items():
        if name in ("S", "T", "log_std"):
            part.fill_(NOISE_RATE if name == "log_std" else GRAPH_RATE)
        else:
            part.copy_(WEIGHT_RATE * std.view(len(psi), *[1] * (part.ndim - 2), -1))
    shift *= model.prior.std.clamp(0.25, 1)
    log_width.fill_(WIDTH_RATE)
    gain.fill_(GAIN_RATE if model.options.cascade else 0)
    return rates
