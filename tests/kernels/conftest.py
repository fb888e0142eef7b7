"""Random models for the kernels' tests."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mfcd import _native
from mfcd.core.scaling import Scaling
from mfcd.kernels import Particles, batch_information


def graphs(random, count, d):
    """(count, d, d) acyclic graphs with up to 2 edges per variable, each in its own order."""
    rank = random.permuted(np.tile(np.arange(d), (count, 1)), axis=1)
    return (random.random((count, d, d)) < min(0.8, 4 / d)) & (rank[:, :, None] < rank[:, None])


def linear_arrays(count, d, seed=0, strength=0.3):
    random = np.random.default_rng(seed)
    return {
        "weights": graphs(random, count, d) * random.normal(0, strength, (count, d, d)),
        "noise_std": random.uniform(0.9, 1.1, (count, d)),
        "bias": random.normal(0, strength, (count, d)),
    }


def mlp_arrays(count, d, seed=0, strength=0.3, hidden=3):
    random = np.random.default_rng(seed)
    return {
        "adjacency": graphs(random, count, d),
        "w1": random.normal(0, 0.6, (count, d, d, hidden)),
        "b1": random.normal(0, 0.6, (count, d, hidden)),
        "w2": random.normal(0, strength, (count, d, hidden)),
        "b2": random.normal(0, strength, (count, d)),
        "noise_std": random.uniform(0.9, 1.1, (count, d)),
    }


def identity(d):
    return Scaling.affine(np.zeros(d), np.ones(d))


def basis(count, d, seed=0, levels=1, choices=4, sharing=0.5, uncertain=True, **options):
    """Like a posterior: each variable has a few families of mixed form, some far commoner."""
    random = np.random.default_rng(seed)
    order = random.permutation(d)
    parents = [
        random.permutation(order[:rank])[: random.integers(4)]
        for rank in np.argsort(order).repeat(choices)
    ]
    k = np.array([len(each) for each in parents])
    hidden = random.choice([0, 0, 1, 4], len(k))
    spread = [np.tril(random.normal(0, 0.1, (n, n))) * random.integers(2) for n in 1 + k + hidden]
    commonest = random.uniform(sharing, 2 * sharing, d)
    choice = np.minimum(random.geometric(commonest, (levels, count, d)), choices)
    return Particles._basis(
        k,
        np.concatenate(parents),
        hidden,
        random.normal(0, 0.6, (hidden * (1 + k)).sum()),
        random.normal(0, 0.2, (1 + k + hidden).sum()),
        random.uniform(0.9, 1.1, len(k)),
        np.concatenate([each.ravel() for each in spread]) if uncertain else None,
        np.arange(d) * choices + choice - 1,
        identity(d),
        **options,
    )


def design(count, size, d, seed=0):
    """A mask (count, size, d) of zeros, ones and fractions, and values."""
    random = np.random.default_rng(seed)
    shape = count, size, d
    return random.uniform(-0.6, 1.2, shape).clip(0, 1), random.normal(0, 1, shape)


def differentiated(particles, mask, values, **options):
    """`batch_information`, and its gradients in the mask and in the values."""
    arrays = [torch.tensor(each, requires_grad=True) for each in (mask, values)]
    nats = batch_information(particles, *arrays, **options)
    return [each.detach().numpy() for each in (nats, *torch.autograd.grad(nats.sum(), arrays))]


def assert_like_the_reference(particles, mask, values, backend, **options):
    """Each candidate's gradients must be within 0.1% in length, and must not be trivial."""
    expected = differentiated(particles, mask, values, backend="torch", **options)
    found = differentiated(particles, mask, values, backend=backend, **options)
    alone = batch_information(particles, mask, values, backend=backend, **options)
    for nats in (found[0], alone):
        np.testing.assert_allclose(nats, expected[0], rtol=1e-4, atol=2e-5)
    for own, right in zip(found[1:], expected[1:], strict=True):
        error, length = (np.linalg.norm(each, axis=(1, 2)) for each in (own - right, right))
        assert length.max() > 1e-3
        assert (error <= 1e-3 * length + 1e-5).all()


@pytest.fixture(scope="session")
def batches():
    return SimpleNamespace(
        design=design, differentiated=differentiated, check=assert_like_the_reference
    )


@pytest.fixture(scope="session")
def make():
    return SimpleNamespace(
        linear_arrays=linear_arrays,
        mlp_arrays=mlp_arrays,
        linear=lambda *size, **options: Particles.linear(**linear_arrays(*size, **options)),
        mlp=lambda *size, **options: Particles.mlp(**mlp_arrays(*size, **options)),
        basis=basis,
        identity=identity,
    )


@pytest.fixture(params=_native.cpu.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("MFCD_INSTRUCTION_SET", request.param)
