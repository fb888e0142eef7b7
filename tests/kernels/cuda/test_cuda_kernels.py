"""Every path through the CUDA kernels gives the reference's numbers."""

import numpy as np
import pytest
import torch

import mfcd
from mfcd.kernels import Designs, Particles, cuda, cuda_device, cuda_model, information
from mfcd.kernels.cuda_model import DIRECT, SUMMED, WHITENED

pytestmark = pytest.mark.usefixtures("device")

# Float32 sums of up to a few hundred terms near 1; a wrong or missing term is 100 times more.
TOLERANCE = 1e-4


def designs(count, d, levels=1, seed=0):
    """Some set nothing, some one variable, some two; levels take turns."""
    random = np.random.default_rng(seed)
    targets = random.permuted(np.tile(np.arange(-1, d), (count, 1)), axis=1)[:, :2]
    targets[1::2, 1] = -1
    return Designs(targets, random.normal(0, 4, targets.shape), np.arange(count) % levels)


def agree(particles, candidates, method=None, tolerance=TOLERANCE, **options):
    options = {"samples": 3, "seed": 2**40 + 7} | options
    found = information(particles, candidates, backend="cuda", **options)
    expected = information(particles, candidates, backend="torch", **options)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=False)
    if method is not None:
        assert cuda_model.resident(particles._layout, 0, cuda_device.Gpu()).method == method
    return expected


def informative(particles, result):
    """Whether a result is neither zero nor saturated, either of which would hide errors."""
    return ((abs(result) > 0.01) & (result < particles._ceiling() - 0.01)).any()


def wide_basis(make, parents, units, **options):
    """Five particles of complete graphs, whose families span several blocks and panels."""
    random, count, d = np.random.default_rng(3), 5, parents + 1
    k = np.tile(np.arange(d), count)
    hidden = np.full_like(k, units)
    width = 1 + k + hidden
    return Particles._basis(
        k,
        np.concatenate([np.arange(each) for each in k]),
        hidden,
        random.normal(0, 0.4, (hidden * (1 + k)).sum()),
        random.normal(0, 0.06, width.sum()),
        random.uniform(0.9, 1.1, len(k)),
        random.normal(0, 0.03, (width**2).sum()) * options.pop("spread", 1),
        np.arange(len(k)).reshape(1, count, d),
        make.identity(d),
        **options,
    )


@pytest.mark.parametrize("form", ["linear", "mlp", "basis"])
@pytest.mark.parametrize(
    ("count", "d", "samples"),
    [(1, 1, 1), (2, 1, 33), (31, 3, 1), (33, 5, 9), (3, 31, 31), (4, 33, 2)],
)
def test_awkward_sizes(make, form, count, d, samples):
    particles = getattr(make, form)(count, d)
    agree(particles, designs(2, d), samples=samples)


@pytest.mark.parametrize("hidden", [1, 2, 3, 4, 5, 6, 12])
def test_every_width_of_mlp(make, hidden):
    particles = make.mlp(6, 4, hidden=hidden)
    assert informative(particles, agree(particles, designs(2, 4), DIRECT))


@pytest.mark.parametrize(
    ("parents", "units"), [(9, 0), (1, 6), (1, 7), (2, 19)], ids="links 8 9 panels".split()
)
@pytest.mark.parametrize("method", [DIRECT, SUMMED, WHITENED])
def test_wide_families(make, parents, units, method):
    reading_std = np.full((1, parents + 1), 0.5 * (method == WHITENED))
    particles = wide_basis(make, parents, units, reading_std=reading_std, spread=method != DIRECT)
    assert informative(particles, agree(particles, designs(3, parents + 1), method))


@pytest.mark.parametrize(("count", "d"), [(1, 1), (33, 2), (5, 7), (5, 8), (2, 31), (2, 33)])
@pytest.mark.parametrize("form", ["linear", "mlp"])
def test_reading_noise(make, form, count, d):
    reading_std = np.linspace(0.9, 0, d)[None]
    level = getattr(make, form)(count, d, strength=0.6 / d**0.5)
    agree(Particles._stack([level], make.identity(d), reading_std), designs(2, d), WHITENED)


def test_variables_that_are_not_measured(make):
    particles = wide_basis(make, 4, 3, reading_std=np.array([[0, np.inf, 0.3, np.inf, 0]]))
    assert informative(particles, agree(particles, designs(4, 5)))


# Above 48 KB a kernel must ask for shared memory. A tile of 241 variables fits no card.
@pytest.mark.parametrize(("d", "noise"), [(60, 0), (241, 0), (115, 0.5), (241, 0.5)])
def test_around_the_limits_of_shared_memory(make, d, noise):
    level = make.mlp(2, d, strength=0.2 / d**0.5, hidden=1)
    particles = Particles._stack([level], make.identity(d), np.full((1, d), noise))
    result = agree(particles, designs(1, d), WHITENED if noise else DIRECT, samples=5)
    assert informative(particles, result)


def test_factors_that_do_not_fit_shared_memory(make, monkeypatch):
    monkeypatch.setattr(cuda_device.native().Queue, "shared_bytes", 100)
    particles = make.basis(11, 9, reading_std=np.full((1, 9), 0.5))
    result = agree(particles, designs(3, 9), WHITENED, given=designs(2, 9), samples=7, repeats=2)
    assert informative(particles, result)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_dropping_distant_particles_changes_nothing(make, noise):
    """Each particle is far from all but one, whose turn comes after the floor is known."""
    arrays = {name: np.tile(x.T, 2).T for name, x in make.mlp_arrays(24, 9, strength=2).items()}
    arrays["noise_std"][24:] *= np.linspace(0.8, 1.3, 9)
    levels = [Particles.mlp(**arrays)]
    particles = Particles._stack(levels, make.identity(9), np.full((1, 9), noise))
    result = agree(particles, designs(2, 9), WHITENED if noise else DIRECT, samples=16)
    assert (np.log(24) - 0.05 < result).all() and (result < np.log(48) - 0.1).all()


@pytest.mark.parametrize("group_size", [1, 3, 36])
def test_groups_and_weights(make, group_size):
    weights = np.arange(36.0) ** 2  # the first is zero
    particles = make.basis(36, 5, weights=weights, group_size=group_size)
    result = agree(particles, designs(2, 5), SUMMED, samples=8)
    assert informative(particles, result) or group_size == 36


def test_identical_particles_tell_nothing(make):
    assert abs(agree(make.basis(5, 4, choices=1), designs(2, 4))).max() < 1e-6


def test_a_family_may_serve_several_variables(make):
    empty = np.zeros(0)
    none = np.zeros(2, int)
    index = np.array([[[0, 0, 1], [1, 0, 0], [0, 1, 1]]])
    particles = Particles._basis(
        none, empty, none, empty, [0.0, 1.0], [1.0, 0.7], [0.3, 0.1], index, make.identity(3)
    )
    assert informative(particles, agree(particles, designs(2, 3), SUMMED))


@pytest.mark.parametrize(("earlier", "repeats"), [(0, 3), (1, 1), (4, 2)])
@pytest.mark.parametrize("form", ["direct", "mixed", "basis"])
def test_batches_of_several_levels(make, form, earlier, repeats):
    reading_std = np.outer([0 if form == "direct" else 0.7, 0], np.ones(4))
    if form == "basis":
        particles = make.basis(6, 4, levels=2, reading_std=reading_std, group_size=2)
    else:
        levels = [make.mlp(6, 4, strength=0.1), make.linear(6, 4, strength=0.1)]
        particles = Particles._stack(levels, make.identity(4), reading_std, group_size=2)
    given = designs(earlier, 4, levels=2, seed=1)
    result = agree(particles, designs(3, 4, levels=2), given=given, repeats=repeats)
    assert informative(particles, result)


@pytest.mark.parametrize("kept", [0, 1 << 20])
@pytest.mark.parametrize("room", [0, 80_000, 300_000])
def test_chunks_that_fit_little_memory(make, monkeypatch, room, kept):
    monkeypatch.setattr(cuda_device.Gpu, "scratch_bytes", lambda self, wanted: room)
    monkeypatch.setattr(cuda, "MOST_SUM_BYTES", kept)
    reading_std = np.outer([0.5, 0], np.ones(4))
    particles = make.basis(6, 4, levels=2, reading_std=reading_std, group_size=3)
    given = designs(3, 4, levels=2, seed=1)
    agree(particles, designs(3, 4, levels=2), given=given, samples=45, repeats=2)
    x = np.random.default_rng(0).normal(size=(300, 4))
    found, expected = (mfcd.log_likelihood(particles, x, backend=b) for b in ("cuda", "torch"))
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)


def test_a_batch_that_grows_or_changes(make):
    particles = make.basis(6, 4, levels=2, reading_std=np.outer([0.5, 0], np.ones(4)))
    batch, other = designs(3, 4, levels=2, seed=1), designs(3, 4, levels=2, seed=2)
    for given in (batch[:1], batch[:1], batch, batch[:2], other):
        agree(particles, designs(2, 4), given=given)
    agree(particles, designs(2, 4), given=other, seed=1)


def test_small_noise_and_far_particles_saturate(make):
    arrays = make.mlp_arrays(8, 5, strength=1.0)
    particles = Particles.mlp(**arrays | {"noise_std": arrays["noise_std"] * 1e-3})
    found = mfcd.mutual_information(particles, [0, 1], [1e3, -5.0], backend="cuda")
    torch.testing.assert_close(found, torch.full((2,), np.log(8), dtype=torch.float32))


def test_overflow_is_refused():
    weights = np.zeros((2, 3, 3))
    weights[:, 0, 1] = weights[:, 1, 2] = [1e15, 2e15]
    particles = Particles.linear(weights, np.ones((2, 3)))
    with pytest.raises(mfcd.InputError, match="overflow"):
        mfcd.mutual_information(particles, [0], [1e15], backend="cuda")


@pytest.mark.parametrize("form", ["linear", "mlp", "basis"])
@pytest.mark.parametrize(("count", "d", "rows"), [(1, 1, 1), (33, 5, 31), (3, 33, 257), (2, 2, 0)])
def test_log_likelihood(make, form, count, d, rows):
    particles, random = getattr(make, form)(count, d), np.random.default_rng(0)
    x, intervened = random.normal(size=(rows, d)), random.random((rows, d)) < 0.3
    found, expected = (mfcd.log_likelihood(particles, x, intervened, b) for b in ("cuda", "torch"))
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)
