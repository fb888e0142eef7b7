"""The cascade for one data set: its prior, its objective, and draws from a fitted q."""

import numpy as np
import torch
from torch import Tensor

from mfcd.core.dataset import Dataset
from mfcd.core.fidelity import declared_noise
from mfcd.posterior.knowledge import Knowledge
from mfcd.posterior.licence import independence
from mfcd.posterior.licence.chain import Chain, Prior
from mfcd.posterior.licence.graphs import Graphs
from mfcd.posterior.licence.likelihood import Rows, log_likelihood, stakes
from mfcd.posterior.licence.mechanisms import choose
from mfcd.posterior.licence.noise import Noise
from mfcd.posterior.licence.options import Options

# Undeclared reading noise can only show as a larger σ, so the link on log σ must leave room for it.
UNDECLARED_NOISE_LINK = 1.0
PENALTY_MODELS = 8  # L in the estimate of the penalty
PENALTY_RANGE = 3.0  # its experiments set values within this many standard deviations

Sample = tuple[int, bool, Rows, float]  # a block's level and kind, some of its rows, their weight


class Model:
    def __init__(self, data: Dataset, knowledge: Knowledge, options: Options, device: str) -> None:
        self.options, self.knowledge = options, knowledge
        self.levels = len(data.fidelities)
        self.mechanisms = choose(options, len(data.variables), int(data.batch.max()) + 1)
        self.graphs = Graphs(knowledge, options, device)
        links = torch.ones(self.levels - 1, self.mechanisms.size, device=device)
        if options.cascade:
            links *= options.link_std
            for link, fidelity in zip(links, data.fidelities, strict=False):
                undeclared = np.isnan(declared_noise(fidelity, data.variables))
                log_std = self.mechanisms.split(link)["log_std"]
                log_std[0, torch.tensor(undeclared, device=device)] = UNDECLARED_NOISE_LINK
        self.prior = Prior.from_links(float(options.cascade), links)

    def elbo(self, psi: Tensor, samples: list[Sample], noise: Noise) -> Tensor:
        """A one-draw estimate of the ELBO for each of R chains, Ψ being (R, 3, M, D). They share
        their random numbers, so that chance has little say in which of them comes out best."""
        chain = Chain(self.prior, psi)
        phi = chain.draw(noise.normal(*chain.std.shape[1:]))
        logits = self.mechanisms.logits(phi)
        edges = self.graphs.relaxed(logits, noise.logistic(*logits.shape[1:]))
        chance = self.graphs.chance(logits)
        # The rare draw that lacks a strong edge loses thousands of nats, which wrecks the ascent.
        # This control variate, zero on average over Bernoulli edges, swaps that loss for its mean.
        surprise = (edges - chance).square() - chance * (1 - chance)
        elbo = -chain.kl() - self.graphs.energy(edges).sum(-1)
        for level, noisy, rows, weight in samples:
            theta = self.mechanisms.split(phi[:, level])
            fit = log_likelihood(self.mechanisms, theta, edges[:, level], rows, noisy)
            at_stake = stakes(self.mechanisms, theta, chance[:, level], rows)
            elbo = elbo + weight * (fit + (at_stake * surprise[:, level]).sum((-2, -1)))
        return elbo

    def dependence(self, psi: Tensor, noise: Noise) -> Tensor:
        """I(x_s; x_t | φ_M) (R,) for one random pair of experiments below the top fidelity.
        At the top it is zero."""
        shape = (len(psi), PENALTY_MODELS, self.levels, self.mechanisms.size)
        shocks = noise.normal(*shape)
        shocks[:, :, -1] = shocks[:, :1, -1].clone()
        phi = Chain(self.prior, psi[:, None]).draw(shocks)
        tables = []
        for _ in range(2):
            models = phi[:, :, int(noise.below(self.levels - 1))]
            logits = self.mechanisms.logits(models)
            graphs, _ = self.graphs.acyclic(logits.detach(), noise)
            # A simulation needs whole edges and no cycle, so the gradient goes straight through.
            chance = self.graphs.chance(logits)
            edges = graphs * (1 + (chance - chance.detach()))
            target = int(noise.below(edges.shape[-1]))
            value = PENALTY_RANGE * (2 * float(noise.uniform()) - 1)
            theta = self.mechanisms.split(models)
            tables.append(
                independence.outcome_table(self.mechanisms, theta, edges, target, value, noise)
            )
        return independence.dependence(*tables)
