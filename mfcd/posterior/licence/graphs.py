"""Graphs drawn from edge logits: relaxed for gradients, acyclic for use, and their prior."""

import numpy as np
import torch
from torch import Tensor

from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.licence.noise import Noise
from mfcd.posterior.licence.options import Options

TEMPERATURE = 0.2  # of the Gumbel-softmax: all but edges with a logit near zero come out as 0 or 1


class Graphs:
    """Bernoulli edges that obey what is known. Logits and graphs are (..., cause, effect)."""

    def __init__(self, knowledge: Knowledge, options: Options, device: str) -> None:
        free = ~knowledge.required & ~knowledge.forbidden
        self._required = torch.tensor(knowledge.required, device=device)
        self._free = torch.tensor(free, device=device)
        self._cycle_cost = options.beta * options.acyclicity
        # An edge with a prior probability pays its log odds in place of the sparsity term.
        odds = np.log1p(-knowledge.probability) - np.log(knowledge.probability)
        cost = np.where(np.isnan(odds), options.beta * options.sparsity, odds)
        self._edge_cost = torch.tensor(cost, dtype=torch.float32, device=device)

    def relaxed(self, logits: Tensor, logistic: Tensor) -> Tensor:
        """Gumbel-softmax edges, between 0 and 1."""
        soft = torch.sigmoid((logits + logistic) / TEMPERATURE)
        return torch.where(self._free, soft, self._required)

    def chance(self, logits: Tensor) -> Tensor:
        return torch.where(self._free, logits.sigmoid(), self._required)

    def energy(self, edges: Tensor) -> Tensor:
        """β f = β (λ₁ (trace exp(E) − d) + λ₂ ‖E‖₁), for each graph."""
        return self._cycle_cost * cyclicity(edges) + (self._edge_cost * edges).sum((-2, -1))

    def acyclic(self, logits: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
        """Bool graphs without cycles, and for each whether it had to be repaired."""
        graphs = self.relaxed(logits, noise.logistic(*logits.shape)) > 0.5
        strength = torch.where(self._required, torch.inf, torch.nn.functional.softplus(logits))
        looped = graphs & _reachable(graphs).mT
        repaired = looped.flatten(-2).any(-1)
        if repaired.any():
            rank = _weakest_order(torch.where(looped, strength, 0)[repaired])
            graphs[repaired] &= ~(looped[repaired] & (rank[:, :, None] > rank[:, None, :]))
        return graphs, repaired


def cyclicity(edges: Tensor) -> Tensor:
    """trace exp(E) − d. Its gradient, exp(E)ᵀ, is attached directly: differentiating through
    `matrix_exp` would exponentiate a matrix of twice the size."""
    fixed = edges.detach()
    walks = torch.matrix_exp(fixed.contiguous())
    closed = (walks.diagonal(dim1=-2, dim2=-1) - 1).sum(-1)
    return closed + (walks.mT * (edges - fixed)).sum((-2, -1))


def _reachable(graphs: Tensor) -> Tensor:
    reach = graphs.float()
    for _ in range(graphs.shape[-1].bit_length()):
        reach = (reach + reach @ reach).clamp(max=1)
    return reach > 0


def _weakest_order(strength: Tensor) -> Tensor:
    """Each variable's rank (n, d) when the one with the weakest remaining causes goes next."""
    n, d, _ = strength.shape
    rank = torch.full((n, d), d, device=strength.device)
    for place in range(d):
        left = rank == d
        incoming = torch.where(left[:, :, None], strength, 0).sum(1)
        rank.scatter_(1, torch.where(left, incoming, torch.inf).argmin(1, keepdim=True), place)
    return rank
