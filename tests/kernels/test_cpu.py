"""The native backend against the reference, on every instruction set that this CPU runs."""

import numpy as np
import pytest

from mfcd import _native
from mfcd.core.graphs import depth_orders
from mfcd.kernels import Designs, Particles, cpu, information, log_likelihood, reference, sums
from mfcd.kernels.layout import checked_designs, edges

KINDS = ["linear", "mlp", "basis"]


def random_designs(count, d, levels=1, seed=0):
    """Some set nothing, and some set two variables."""
    random = np.random.default_rng(seed)
    targets = random.permuted(np.tile(np.arange(-2, d).clip(-1), (count, 1)), axis=1)[:, :2]
    return Designs(targets, random.normal(0, 2, (count, 2)), random.integers(levels, size=count))


def assert_every_instruction_set_agrees(monkeypatch, particles, designs, **options):
    expected = information(particles, designs, backend="torch", **options)
    for name in _native.cpu.instruction_sets():
        monkeypatch.setenv("MFCD_INSTRUCTION_SET", name)
        actual = information(particles, designs, backend="cpu", **options)
        np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=0, err_msg=name)
    return expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count, d, n", [(1, 1, 1), (5, 9, 65), (33, 6, 31)])
def test_log_likelihood(make, instruction_set, kind, count, d, n):
    particles, random = getattr(make, kind)(count, d), np.random.default_rng(1)
    x, intervened = random.standard_t(3, (n, d)), random.random((n, d)) < 0.2
    np.testing.assert_allclose(
        log_likelihood(particles, x, intervened, backend="cpu"),
        log_likelihood(particles, x, intervened, backend="torch"),
        rtol=1e-5,
        equal_nan=False,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_outcomes(make, instruction_set, kind):
    layout = getattr(make, kind)(7, 9)._layout
    arguments = layout, checked_designs(random_designs(3, 9), layout), 11, 2**63 + 5
    np.testing.assert_allclose(cpu.simulate(*arguments), reference.simulate(*arguments), atol=2e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count, d, samples", [(2, 3, 97), (33, 7, 1), (31, 12, 5), (16, 20, 16)])
def test_information(make, monkeypatch, kind, count, d, samples):
    particles = getattr(make, kind)(count, d)
    expected = assert_every_instruction_set_agrees(
        monkeypatch, particles, random_designs(6, d), samples=samples, seed=3
    )
    assert count == 2 or 0.01 < expected.mean() < particles._ceiling() - 0.01


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("group_size, samples", [(1, 16), (3, 7)])
def test_batches_of_candidates(make, monkeypatch, kind, group_size, samples):
    """Particles that share little are scored on several candidates at once."""
    if kind == "basis":
        particles = make.basis(9, 14, choices=40, sharing=0.05, group_size=group_size)
    else:
        arrays = getattr(make, f"{kind}_arrays")(9, 14, strength=0.1)
        graphs = arrays["adjacency" if kind == "mlp" else "weights"]
        graphs[0] = np.triu(np.ones((14, 14)), 1) * graphs.max()  # every number of parents
        levels = [getattr(Particles, kind)(**arrays)]
        particles = Particles._stack(levels, make.identity(14), group_size=group_size)
    designs, options = random_designs(37, 14), {"samples": samples, "seed": 1}
    options["given"] = random_designs(1, 14, seed=5)
    expected = assert_every_instruction_set_agrees(monkeypatch, particles, designs, **options)
    assert 0.01 < expected.mean() < particles._ceiling() - 0.01
    some = Designs(designs.targets[::-5], designs.values[::-5], designs.level[::-5])
    np.testing.assert_array_equal(
        information(particles, some, backend="cpu", **options),
        information(particles, designs, backend="cpu", **options)[::-5],
    )


def test_setting_the_one_variable_on_which_particles_clash_keeps_precision(make, monkeypatch):
    """Under no intervention, its deviance is a hundred million."""
    arrays = make.linear_arrays(6, 5)
    arrays["weights"][:, 0] = 0
    arrays["bias"][:, 0] = 1e4 * np.arange(6)
    designs = Designs([[0]], [[0.0]], [0])
    expected = assert_every_instruction_set_agrees(
        monkeypatch, Particles.linear(**arrays), designs, samples=16, seed=0
    )
    assert 0.01 < expected[0] < 1


def test_dropping_distant_particles_changes_nothing(make, monkeypatch):
    """Half of the particles are far from all others, and half have a near twin."""
    arrays = make.mlp_arrays(24, 10, strength=4)
    arrays = {name: np.concatenate([array, array[:8]]) for name, array in arrays.items()}
    arrays["b2"][24:] += 0.3
    expected = assert_every_instruction_set_agrees(
        monkeypatch, Particles.mlp(**arrays), random_designs(6, 10), samples=32, seed=0
    )
    assert (expected < np.log(32) - 0.1).all() and (expected > np.log(24) - 0.2).all()


@pytest.mark.parametrize("d, group_size, repeats", [(8, 1, 1), (9, 3, 3), (131, 2, 1)])
def test_batches_across_levels(make, monkeypatch, d, group_size, repeats):
    random = np.random.default_rng(2)
    reading_std = random.uniform(0, 1, (3, d)) * [[1], [0.3], [0]]
    reading_std[0, [1, 4]], reading_std[1, 2] = np.inf, 0
    particles = make.basis(
        12,
        d,
        levels=3,
        reading_std=reading_std,
        weights=random.exponential(size=12) * (np.arange(12) != 5),
        group_size=group_size,
    )
    given = Designs([[0], [1], [2]], [[1.0], [-2.0], [0.5]], [1, 0, 2]) if d < 100 else None
    expected = assert_every_instruction_set_agrees(
        monkeypatch,
        particles,
        random_designs(50 if d == 8 else 7, d, levels=3),
        given=given,
        samples=7,
        seed=4,
        repeats=repeats,
    )
    assert 0.01 < expected.mean() < particles._ceiling() - 0.01


def test_unshared_levels_with_reading_noise(make, monkeypatch):
    levels = [make.mlp(8, 7, seed=1), make.linear(8, 7, seed=2), make.mlp(8, 7, seed=3)]
    particles = Particles._stack(levels, make.identity(7), np.outer([0.5, 0.2, 0], np.ones(7)), 2)
    expected = assert_every_instruction_set_agrees(
        monkeypatch, particles, random_designs(12, 7, levels=3), samples=8, seed=0
    )
    assert expected.min() > 0.01


def test_a_score_depends_on_neither_threads_nor_other_candidates(make, monkeypatch):
    particles = make.basis(40, 12, levels=2, reading_std=np.outer([0.3, 0], np.ones(12)))
    designs, given = random_designs(45, 12, levels=2), random_designs(2, 12, levels=2, seed=1)

    def score(threads, part=slice(None)):
        sums._last.clear()
        monkeypatch.setenv("MFCD_NUM_THREADS", str(threads))
        some = Designs(designs.targets[part], designs.values[part], designs.level[part])
        return information(particles, some, given=given, samples=5, seed=0, backend="cpu")

    alone = score(1)
    for threads in (2, 3, 16):
        np.testing.assert_array_equal(score(threads), alone)
    np.testing.assert_array_equal(score(2, slice(None, None, -4)), alone[::-4])


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_batch_that_grows_or_changes_scores_as_if_afresh(
    make, monkeypatch, instruction_set, repeats
):
    particles = make.basis(21, 9, levels=2, reading_std=np.outer([0.3, 0], np.ones(9)))
    designs, pool = random_designs(20, 9, levels=2), random_designs(5, 9, levels=2, seed=1)
    batches = [[0], [0, 1], [0, 1], [], [0, 1, 2, 3], [0, 1], [0, 4, 2], [0, 4, 2, 1]]
    calls = [(rows, 5, 0) for rows in batches] + [(batches[-1], 5, 1), (batches[-1], 6, 1)]

    def score(rows, samples, seed):
        given = Designs(pool.targets[rows], pool.values[rows], pool.level[rows])
        options = {"samples": samples, "seed": seed, "repeats": repeats, "backend": "cpu"}
        return information(particles, designs, given=given, **options)

    continued = [score(*call) for call in calls]
    assert particles._layout in sums._last
    monkeypatch.setattr(cpu, "MOST_SUM_BYTES", 0)
    np.testing.assert_array_equal(continued, [score(*call) for call in calls])


def test_sharing_saves_work_and_changes_nothing(make):
    layout = make.basis(128, 20)._layout
    designs = checked_designs(random_designs(8, 20), layout)
    none = Designs(designs.targets[:0], designs.values[:0], designs.level[:0])
    shared, little = cpu.counted_information(layout, designs, none, 4, 0, 1)
    separate, much = cpu.counted_information(layout, designs, none, 4, 0, 1, share=False)
    np.testing.assert_allclose(shared, separate, atol=1e-5, equal_nan=False)
    assert 0 < 10 * little < much


@pytest.mark.parametrize("form", ["linear", "basis"])
def test_the_order_is_its_twins(make, form):
    layout = getattr(make, form)(9, 40)._layout
    cause, effect = edges(layout.families, layout.parents, layout.index)
    np.testing.assert_array_equal(layout.order, depth_orders(cause, effect, layout.index.shape))
