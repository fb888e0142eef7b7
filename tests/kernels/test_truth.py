"""The kernels against closed forms and quadrature, which share no code with them."""

import numpy as np
import pytest
from scipy import special, stats

import mfcd
from mfcd.kernels import Designs, Particles, information, noise

SAMPLES = 4000
AXIS = np.linspace(-12, 12, 241)
PLANE = np.stack(np.meshgrid(AXIS, AXIS), axis=-1).reshape(-1, 2)


@pytest.fixture(params=["cpu", "torch"])
def backend(request):
    return request.param


def assert_matches_quadrature(estimate, log_density, weights=None, group_size=1):
    """`log_density` is (P, points) on PLANE. The standard error comes from quadrature too."""
    count = len(log_density)
    weights = np.full(count, 1 / count) if weights is None else weights / weights.sum()
    mass = np.exp(log_density) * (AXIS[1] - AXIS[0]) ** 2
    np.testing.assert_allclose(mass.sum(axis=1), 1, atol=1e-3)
    joint = (log_density + np.log(weights)[:, None]).reshape(-1, group_size, len(PLANE))
    own = special.logsumexp(joint, 1) - np.log(weights.reshape(-1, group_size).sum(1))[:, None]
    gain = own.repeat(group_size, axis=0) - special.logsumexp(joint, (0, 1))
    mean = (mass * gain).sum(axis=1)
    error = np.sqrt(weights**2 @ ((mass * gain**2).sum(axis=1) - mean**2) / SAMPLES)
    assert weights @ mean > 10 * error
    assert abs(float(estimate) - weights @ mean) < 4 * error


def gaussian_law(arrays, particle, setting):
    """The mean and covariance of a linear model's free variables."""
    weights, std, bias = (
        arrays[name][particle].copy() for name in ("weights", "noise_std", "bias")
    )
    for variable, value in setting.items():
        weights[:, variable], std[variable], bias[variable] = 0, 0, value
    total = np.linalg.inv(np.eye(len(bias)) - weights)
    free = [variable for variable in range(len(bias)) if variable not in setting]
    return bias @ total[:, free], total[:, free].T * std**2 @ total[:, free]


def gaussian_densities(arrays, setting, points=PLANE, reading_std=0.0):
    laws = (gaussian_law(arrays, p, setting) for p in range(len(arrays["bias"])))
    return np.array(
        [
            stats.multivariate_normal(mean, cov + reading_std**2 * np.eye(len(cov))).logpdf(points)
            for mean, cov in laws
        ]
    )


def mlp_terms(arrays, x):
    """(P, n, d) each variable's log density given its parents."""
    inner = np.einsum("puj,nu,pjuh->pnjh", arrays["adjacency"], x, arrays["w1"], optimize=True)
    hidden = np.maximum(inner + arrays["b1"][:, None], 0)
    mean = (hidden * arrays["w2"][:, None]).sum(axis=3) + arrays["b2"][:, None]
    return stats.norm.logpdf(x, mean, arrays["noise_std"][:, None])


@pytest.mark.parametrize("setting", [{}, {2: 1.5}, {0: -1.0, 4: 3.0}])
def test_a_linear_likelihood_is_a_multivariate_normal(make, backend, setting):
    arrays = make.linear_arrays(5, 6, strength=0.8)
    x, intervened = np.random.default_rng(0).normal(0, 2, (9, 6)), np.zeros((9, 6), bool)
    x[:, list(setting)], intervened[:, list(setting)] = list(setting.values()), True
    np.testing.assert_allclose(
        mfcd.log_likelihood(Particles.linear(**arrays), x, intervened, backend),
        gaussian_densities(arrays, setting, x[:, ~intervened[0]]),
        rtol=1e-5,
    )


def test_an_mlp_likelihood_follows_its_formula(make, backend):
    arrays, random = make.mlp_arrays(5, 7, strength=1), np.random.default_rng(0)
    x, intervened = random.normal(0, 2, (9, 7)), random.random((9, 7)) < 0.3
    np.testing.assert_allclose(
        mfcd.log_likelihood(Particles.mlp(**arrays), x, intervened, backend),
        mlp_terms(arrays, x).sum(axis=2, where=~intervened),
        rtol=1e-5,
    )


def test_information_of_linear_models(make, backend):
    arrays = make.linear_arrays(4, 3, strength=0.6)
    targets, values = [0, 1, 2], [2.0, -1.0, 0.5]
    particles = Particles.linear(**arrays)
    estimates = mfcd.mutual_information(particles, targets, values, SAMPLES, backend=backend)
    for estimate, target, value in zip(estimates, targets, values, strict=True):
        assert_matches_quadrature(estimate, gaussian_densities(arrays, {target: value}))


def test_information_of_weighted_mlps_with_two_variables_set(make, backend):
    arrays, weights = make.mlp_arrays(3, 4, strength=0.6), np.array([5.0, 1.0, 2.0])
    particles = Particles.mlp(**arrays, particle_weights=weights)
    (estimate,) = mfcd.mutual_information(
        particles, [[3, -1, 1]], [[2.0, np.nan, -1.0]], SAMPLES, backend=backend
    )
    x = np.insert(PLANE, [1, 2], [-1.0, 2.0], axis=1)
    assert_matches_quadrature(estimate, mlp_terms(arrays, x)[..., [0, 2]].sum(axis=2), weights)


def test_information_of_basis_functions_with_uncertain_coefficients(make, backend):
    """A standard normal x0, which both particles share, and then x1 given x0."""
    units, spread = np.array([[0.5, 1.5], [-1.0, -1.0]]), np.tril(np.full((2, 3, 3), 0.1))
    coefficients, noise_std = np.array([[0.2, -0.5, 1.0], [-0.3, 0.4, 0.7]]), [0.6, 0.9]
    particles = Particles._basis(
        parent_count=[0, 1, 1],
        parents=[0, 0],
        unit_count=[0, 1, 1],
        units=units.ravel(),
        coefficients=np.append(0, coefficients),
        noise_std=[1, *noise_std],
        spread=np.append(0, spread),
        index=[[[0, 1], [0, 2]]],
        scaling=make.identity(2),
    )
    x0, x1 = PLANE.T
    log_density = []
    for p in range(2):
        z = units[p, 0] + units[p, 1] * x0
        features = np.stack([np.ones_like(x0), x0, (z + np.hypot(z, 1)) / 2])
        std = np.sqrt(noise_std[p] ** 2 + ((spread[p] @ features) ** 2).sum(axis=0))
        given = stats.norm.logpdf(x1, coefficients[p] @ features, std)
        log_density.append(stats.norm.logpdf(x0) + given)
    actual = mfcd.log_likelihood(particles, PLANE, backend=backend)
    np.testing.assert_allclose(actual, log_density, rtol=1e-5)
    (estimate,) = mfcd.mutual_information(particles, [[-1]], [[0]], SAMPLES, backend=backend)
    assert_matches_quadrature(estimate, np.array(log_density))


@pytest.mark.parametrize("reading_std", [0.0, 0.8])
@pytest.mark.parametrize("group_size", [1, 2])
def test_a_low_fidelity_has_groups_and_noisy_readings(make, backend, group_size, reading_std):
    low, weights = make.linear_arrays(4, 3, seed=1, strength=0.7), np.array([1.0, 3.0, 2.0, 1.0])
    levels = [
        Particles.linear(**low),
        Particles.linear(**make.linear_arrays(4, 3), particle_weights=weights),
    ]
    particles = Particles._stack(
        levels, make.identity(3), np.outer([reading_std, 0], np.ones(3)), group_size
    )
    designs = Designs([[0]], [[2.0]], [0])
    (estimate,) = information(particles, designs, samples=SAMPLES, seed=0, backend=backend)
    log_density = gaussian_densities(low, {0: 2.0}, reading_std=reading_std)
    assert_matches_quadrature(estimate, log_density, weights, group_size)


@pytest.mark.parametrize("repeated", [False, True])
def test_joint_information_of_two_outcomes(make, backend, repeated):
    arrays = make.linear_arrays(4, 2, strength=0.7)
    particles = Particles._stack([Particles.linear(**arrays)], make.identity(2))
    earlier = {0: 2.0} if repeated else {1: -1.5}
    options = {"repeats": 2} if repeated else {"given": Designs([[1]], [[-1.5]], [0])}
    (estimate,) = information(
        particles, Designs([[0]], [[2.0]], [0]), samples=SAMPLES, seed=0, backend=backend, **options
    )
    first = gaussian_densities(arrays, earlier, PLANE[:, :1])
    assert_matches_quadrature(estimate, first + gaussian_densities(arrays, {0: 2.0}, PLANE[:, 1:]))


def test_equal_particles_give_nothing_and_distant_ones_their_entropy(make, backend):
    arrays = {name: np.repeat(one, 3, axis=0) for name, one in make.linear_arrays(1, 4).items()}

    def estimate():
        particles = Particles.linear(**arrays, particle_weights=[2, 1, 1])
        return float(mfcd.mutual_information(particles, [0], [1.0], backend=backend)[0])

    assert estimate() == pytest.approx(0, abs=1e-6)
    arrays["bias"][:, 1] = [0, 100, 200]
    assert estimate() == pytest.approx(stats.entropy([2, 1, 1]), abs=1e-6)


def test_units_and_origins_do_not_matter(make, backend):
    """Noise of 1e-4 on values of 1e4 is below float32's resolution."""
    arrays, targets = make.linear_arrays(6, 4), np.arange(4)
    scale, origin = np.array([1e-4, 1, 1e9, 1e-12]), np.array([1e4, -1e6, 0, 0])
    weights = arrays["weights"] * scale / scale[:, None]
    bias = arrays["bias"] * scale + origin - origin @ weights
    plain = Particles.linear(**arrays)
    moved = Particles.linear(weights, arrays["noise_std"] * scale, bias)
    np.testing.assert_allclose(
        mfcd.mutual_information(moved, targets, 2 * scale + origin, backend=backend),
        mfcd.mutual_information(plain, targets, np.full(4, 2), backend=backend),
        atol=2e-5,
    )
    x = np.random.default_rng(0).normal(size=(5, 4))
    np.testing.assert_allclose(
        mfcd.log_likelihood(moved, x * scale + origin, backend=backend) + np.log(scale).sum(),
        mfcd.log_likelihood(plain, x, backend=backend),
        rtol=1e-5,
    )


@pytest.mark.parametrize(
    "word, expected",
    [
        (0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        (0xFFFFFFFF, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    ],
)
def test_philox_gives_the_known_answers_of_random123(word, expected):
    assert np.concatenate(noise.philox([word] * 4, word << 32 | word)).tolist() == expected


def test_noise_is_normal_and_uncorrelated():
    streams = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
    draws = np.array([noise.normals(seed, (2, SAMPLES, 2), *at) for seed, *at in streams])
    draws = draws.swapaxes(3, 4).reshape(-1, SAMPLES)
    assert stats.kstest(draws.ravel(), "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 4.5 / np.sqrt(SAMPLES)
