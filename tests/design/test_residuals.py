"""The distances behind the planner's information, against quadrature and their readable twin."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

from mfcd import Particles
from mfcd.core.scaling import Scaling
from mfcd.design.disputes import survival
from mfcd.kernels import Designs, residuals


def all_tests(count, d):
    return residuals.Tests(*np.indices((count, d, count)).reshape(3, -1))


@pytest.mark.parametrize("distance", [0.01, 0.2, 0.5, 1, 2, 5])
def test_survival_gives_the_information_of_two_normal_distributions(distance):
    def entropy_density(y):
        mixture = (norm.pdf(y) + norm.pdf(y, math.sqrt(8 * distance))) / 2
        return -mixture * math.log(mixture)

    exact = quad(entropy_density, -10, 17)[0] - norm.entropy()
    assert math.log(2 / (1 + survival(np.array(distance)))) == pytest.approx(exact, abs=0.005)


@pytest.mark.parametrize("repeats", [1, 4])
def test_a_reversed_edge_is_at_the_bhattacharyya_distance(repeats):
    """The rival has B = 0.6 A + noise, and the truth is its Markov equivalent."""
    weights = np.zeros((2, 2, 2))
    weights[0, 1, 0] = weights[1, 0, 1] = 0.6
    particles = Particles.linear(weights, [[0.8, 1], [1, 0.8]])
    tests = residuals.Tests(np.array([0]), np.array([1]), np.array([1]))
    kernel = residuals.ResidualTests(particles._layout, tests, np.zeros((2, 2)), 0, "cpu")
    value = particles._scaling.to_model(np.array([[2.0]]), np.array(0))
    found = kernel.distances(Designs(np.array([[0]]), value, np.array([0])), repeats).toarray()
    overlap = quad(lambda y: math.sqrt(norm.pdf(y) * norm.pdf(y, 1.2, 0.8)), -9, 9)[0]
    assert found.item() == pytest.approx(-repeats * math.log(overlap), rel=1e-4)


def smooth_particles(random, count, d):
    """Two levels of curved mechanisms with uncertain coefficients, in different causal orders."""
    rank = random.permuted(np.tile(np.arange(d), (2 * count, 1)), axis=1)
    graphs = (rank[:, :, None] > rank[:, None, :]) & (random.random((2 * count, d, d)) < 2.5 / d)
    k = graphs.sum(axis=2).ravel()
    units = random.integers(0, 3, len(k)) * (k > 0)
    width = 1 + k + units
    reading_std = np.zeros((2, d))
    reading_std[0] = np.resize([0.5, 0, 0.1, np.inf, 1], d)
    return Particles._basis(
        k,
        graphs.nonzero()[2],
        units,
        random.normal(0, 0.7, (units * (1 + k)).sum()),
        random.normal(0, 0.5, width.sum()),
        random.uniform(0.5, 1, len(k)),
        random.normal(0, 0.1, (width**2).sum()),
        np.arange(len(k)).reshape(2, count, d),
        Scaling.affine(np.zeros(d), np.ones(d)),
        reading_std,
    )


def relu_particles(random, count, d):
    graphs = np.triu(random.random((count, d, d)) < 0.5, 1)
    shapes = [(d, d, 3), (d, 3), (d, 3), (d,)]
    layers = [random.normal(0, 0.6, (count, *shape)) for shape in shapes]
    one = Particles.mlp(graphs, *layers, np.ones((count, d)))
    return Particles._stack([one, one], one._scaling, np.outer([0.4, 0], np.ones(d)))


@pytest.mark.parametrize(
    ("make", "d", "repeats"),
    [(smooth_particles, 6, 1), (smooth_particles, 70, 5), (relu_particles, 5, 3)],
)
def test_the_kernel_matches_its_twin(make, d, repeats):
    random = np.random.default_rng(d)
    layout = make(random, 3, d)._layout
    targets = np.array([random.permutation(d)[:3] for _ in range(600 // d * 6)])
    targets[random.random(targets.shape) < 0.4] = -1
    designs = Designs(
        targets, random.normal(0, 2, targets.shape), random.integers(2, size=len(targets))
    )
    probability = random.random((d, d))
    native, twin = (
        residuals.ResidualTests(layout, all_tests(3, d), probability, 1, backend)
        .distances(designs, repeats)
        .toarray()
        for backend in ("cpu", "torch")
    )
    assert (twin > 0.05).sum() > 100 and (twin == 0).sum() > 100
    np.testing.assert_allclose(native, twin, rtol=1e-3, atol=1e-5, equal_nan=False)


def test_a_shared_beginning_changes_only_the_work():
    random = np.random.default_rng(0)
    layout = smooth_particles(random, 3, 8)._layout
    kernel = residuals.ResidualTests(layout, all_tests(3, 8), random.random((8, 8)), 1, "cpu")
    targets = np.array([[3, 5, last] for last in (0, 1, 2, 4, 6, 7)])
    values, levels = np.tile([2.0, -1.0, 1.5], (6, 1)), np.arange(6) % 2
    whole, base = Designs(targets, values, levels), Designs(targets[:, :2], values[:, :2], levels)
    added = kernel.distances(whole, 2, shared=2).toarray()
    assert added.min() < -0.1 and added.max() > 0.1
    expected = (kernel.distances(whole, 2) - kernel.distances(base, 2)).toarray()
    np.testing.assert_allclose(added, expected, atol=1e-4, equal_nan=False)
