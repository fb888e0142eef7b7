"""The parts of the objective, each against an independent calculation."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
import torch
from torch.distributions import MultivariateNormal, kl_divergence

from mfcd import Fidelity
from mfcd.core.dataset import Dataset
from mfcd.core.kinds import Domain
from mfcd.core.scaling import Scaling
from mfcd.posterior import Knowledge
from mfcd.posterior.licence import independence, likelihood
from mfcd.posterior.licence.chain import Chain, Prior
from mfcd.posterior.licence.graphs import Graphs, cyclicity
from mfcd.posterior.licence.mechanisms import MLP, Linear
from mfcd.posterior.licence.model import Model
from mfcd.posterior.licence.noise import Noise
from mfcd.posterior.licence.options import Options

NAMES = ("A", "B", "C")


def forward_chain(c, d, std):
    """The joint law of φ_1 ~ N(d_1, std_1²), φ_m ~ N(c_m φ_{m−1} + d_m, std_m²)."""
    spread = torch.linalg.inv(torch.eye(len(d)) - torch.diag(c, -1))
    return MultivariateNormal(spread @ d, scale_tril=spread * std)


def held_backwards(joint, prior):
    """Ψ (3, M, 1) of the chain with this joint law."""
    mean, covariance = joint.mean, joint.covariance_matrix
    gain = torch.cat([covariance.diagonal(1) / covariance.diagonal()[1:], torch.zeros(1)])
    std = (covariance.diagonal() - gain**2 * covariance.diagonal().roll(-1)).sqrt()
    shift = mean - prior.gain[:, 0] * mean.roll(-1)
    return torch.stack([shift, (std / prior.std[:, 0]).log(), gain - prior.gain[:, 0]])[..., None]


def chains(levels, slope):
    noise = Noise(levels)
    links = 0.3 + noise.uniform(levels - 1)
    q = forward_chain(noise.normal(levels - 1), noise.normal(levels), 0.3 + noise.uniform(levels))
    p = forward_chain(
        torch.full([levels - 1], slope), torch.zeros(levels), torch.cat([torch.ones(1), links])
    )
    prior = Prior.from_links(slope, links[:, None])
    return q, p, Chain(prior, held_backwards(q, prior))


@pytest.mark.parametrize("levels", [1, 2, 4])
@pytest.mark.parametrize("slope", [1.0, 0.0])
def test_kl_is_that_of_the_joint_gaussians(levels, slope):
    q, p, chain = chains(levels, slope)
    assert chain.kl() == pytest.approx(float(kl_divergence(q, p)), rel=1e-4)


def test_draws_have_the_law_of_the_forward_chain_and_its_conditional_given_the_top():
    q, _, chain = chains(4, 1.0)
    # A draw is affine in its noise, so unit noises give the covariance's factor exactly.
    mean = chain.draw(torch.zeros(4, 1))[:, 0]
    factor = chain.draw(torch.eye(4)[..., None])[..., 0] - mean
    covariance = q.covariance_matrix
    given_top = covariance - covariance[:, -1:] * covariance[-1:] / covariance[-1, -1]
    torch.testing.assert_close(mean, q.mean)
    torch.testing.assert_close(factor.T @ factor, covariance, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(factor[:-1].T @ factor[:-1], given_top, atol=1e-4, rtol=1e-4)


def test_cyclicity_and_its_gradient():
    assert cyclicity(torch.ones(4, 4).triu(1)) == 0
    assert cyclicity(1 - torch.eye(2)) == pytest.approx(2 * math.cosh(1) - 2)
    edges = Noise(0).uniform(2, 4, 4).requires_grad_()
    plain = torch.matrix_exp(edges).diagonal(dim1=1, dim2=2).sum()
    torch.testing.assert_close(
        torch.autograd.grad(cyclicity(edges).sum(), edges), torch.autograd.grad(plain, edges)
    )


def test_energy_weighs_cycles_edges_and_stated_odds():
    knowledge = Knowledge.build(NAMES, edge_priors={("A", "C"): 0.9})
    graphs = Graphs(knowledge, Options(beta=0.5, acyclicity=10, sparsity=3), "cpu")
    edges = torch.tensor([[0.0, 1, 1], [1, 0, 0], [0, 0, 0]])
    expected = 0.5 * (10 * (2 * math.cosh(1) - 2) + 3 * 2) - math.log(9)
    assert graphs.energy(edges) == pytest.approx(expected)


def test_edges_are_bernoulli_and_the_repair_rate_is_the_chance_of_a_cycle():
    n, p, q = 20_000, 0.8, 0.3
    logits = torch.logit(torch.tensor([[0.5, p], [q, 0.5]])).expand(n, 2, 2)
    graphs, repaired = Graphs(Knowledge.build("AB"), Options(), "cpu").acyclic(logits, Noise(0))
    tolerance = 4 * 0.5 / math.sqrt(n)
    assert repaired.float().mean() == pytest.approx(p * q, abs=tolerance)
    # The likelier edge of the cycle stays.
    np.testing.assert_allclose(graphs.float().mean(0), [[0, p], [q * (1 - p), 0]], atol=tolerance)


def test_repair_keeps_required_edges_and_cuts_only_within_cycles():
    knowledge = Knowledge.build("ABCDEF", required=[("A", "B"), ("B", "C")])
    graphs = Graphs(knowledge, Options(), "cpu")
    logits = 2 * Noise(0).normal(200, 6, 6) - 1.5
    raw = graphs.relaxed(logits, Noise(1).logistic(200, 6, 6)) > 0.5
    mended, repaired = graphs.acyclic(logits, Noise(1))
    assert 50 < repaired.sum() < 200
    assert mended[:, [0, 1], [1, 2]].all() and not (mended & ~raw).any()
    for before, after, flag in zip(raw.numpy(), mended.numpy(), repaired, strict=True):
        assert nx.is_directed_acyclic_graph(nx.DiGraph(after))
        assert flag != nx.is_directed_acyclic_graph(nx.DiGraph(before))
        assert all(nx.has_path(nx.DiGraph(before), j, i) for i, j in np.argwhere(before & ~after))


def test_penalty_of_two_readings_of_one_uncertain_weight():
    """do(A = 1) and do(A = 2) give B = w·A + noise with w ~ N(0, 0.5²): I = −½ log(1 − ρ²)."""
    repeats, models, noise, linear = 40, 300, Noise(0), Linear(2, 1, 1)
    theta = linear.split(torch.zeros(repeats, models, linear.size))
    theta["weights"][..., 0, 1] = 0.5 * noise.normal(repeats, models)
    edges = torch.tensor([[0.0, 1], [0, 0]])
    tables = [independence.outcome_table(linear, theta, edges, 0, v, noise) for v in (1.0, 2.0)]
    estimates = independence.dependence(*tables)
    truth = -0.5 * math.log(1 - 0.5**2 / (1.25 * 2))
    error = float(estimates.std()) / math.sqrt(repeats)
    assert truth > 10 * error
    # Each mean holds the outcome's own model, which adds a bias of the order of 1 / models.
    assert estimates.mean() == pytest.approx(truth, abs=4 * error + 1 / models)

    theta["weights"][..., 0, 1] = 0.5
    tables = [independence.outcome_table(linear, theta, edges, 0, v, noise) for v in (1.0, 2.0)]
    assert independence.dependence(*tables).abs().max() < 1e-4


def dataset(values, hard=None):
    none = np.zeros(values.shape, bool)
    zeros = np.zeros(len(values), int)
    hard = none if hard is None else hard
    real, domains = (Fidelity("real"),), (Domain(),) * len(NAMES)
    return Dataset(NAMES, real, values, hard, none, zeros, zeros, none[0], domains)


def scored(mechanisms, theta, edges, data, reading):
    scaling = Scaling.affine(np.zeros(3), np.ones(3))
    blocks = likelihood.arrange(data, scaling, np.array([reading]), mechanisms, "cpu")
    return sum(
        likelihood.log_likelihood(mechanisms, theta, edges, block.rows, block.noisy)
        for block in blocks
    )


@pytest.mark.parametrize("mechanisms", [Linear(3, 1, 1), MLP(3, 1, 1, 2)], ids=["linear", "mlp"])
@pytest.mark.parametrize("reading", [(0.0, 0.0, 0.0), (0.3, 0.5, 0.7)])
def test_likelihood_is_the_gaussian_density_of_the_readings(mechanisms, reading):
    noise = Noise(0)
    edges, weights, bias = torch.ones(3, 3).triu(1), noise.normal(3, 3), noise.normal(3)
    theta = mechanisms.split(torch.zeros(mechanisms.size))
    mechanisms.imitate(theta, weights, noise)
    theta["bias"][0], theta["log_std"][0] = bias, torch.tensor([0.1, -0.4, 0.3])
    values = noise.normal(30, 3)
    hard = np.zeros((30, 3), bool)
    hard[20:, 1] = True

    expected = 0
    for x, fixed in zip(values, torch.tensor(hard), strict=True):
        total = torch.linalg.inv(torch.eye(3) - edges * weights * ~fixed)
        mean = torch.where(fixed, x, bias) @ total
        root = (theta["log_std"][0].exp() * ~fixed)[:, None] * total
        covariance = root.T @ root + torch.diag(torch.tensor(reading) ** 2)
        law = MultivariateNormal(mean[~fixed], covariance[~fixed][:, ~fixed])
        expected += law.log_prob(x[~fixed])
    found = scored(mechanisms, theta, edges, dataset(values.double().numpy(), hard), reading)
    assert found == pytest.approx(float(expected), rel=1e-4)


def test_elbo_averages_to_the_sum_over_graphs():
    """With q all but a point, the relaxed estimate and its control variate match enumeration."""
    noise = Noise(0)
    data = dataset(noise.normal(20, 3).double().numpy())
    knowledge = Knowledge.build(NAMES, tiers=[["A"], ["B"], ["C"]])
    model = Model(data, knowledge, Options(), "cpu")
    psi = torch.zeros(1, 3, 1, model.mechanisms.size)
    psi[0, 0, 0], psi[0, 1] = 0.5 * noise.normal(model.mechanisms.size), -8
    theta = model.mechanisms.split(psi[0, 0, 0])
    theta["log_std"].zero_()
    upper = tuple(torch.triu_indices(3, 3, 1))
    chance = model.mechanisms.logits(psi[0, 0, 0]).sigmoid()[upper]
    expected = -Chain(model.prior, psi).kl()[0]
    for bits in map(torch.tensor, itertools.product([0.0, 1.0], repeat=3)):
        edges = torch.zeros(3, 3).index_put(upper, bits)
        value = scored(model.mechanisms, theta, edges, data, (0, 0, 0)) - 0.8 * 5 * bits.sum()
        expected += value * torch.where(bits > 0, chance, 1 - chance).prod()

    scaling = Scaling.affine(np.zeros(3), np.ones(3))
    (block,) = likelihood.arrange(data, scaling, np.zeros((1, 3)), model.mechanisms, "cpu")
    draws = torch.cat([model.elbo(psi, [(0, False, block.rows, 1)], noise) for _ in range(600)])
    assert draws.mean() == pytest.approx(
        float(expected), abs=4 * float(draws.std()) / math.sqrt(600)
    )
