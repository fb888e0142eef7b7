import numpy as np
import pytest

from mfcd import Particles
from mfcd.design.greedy import FIRST_ROUNDS, FIRST_WIDTH
from mfcd.design.joint import JointGain
from mfcd.design.search import maximise
from mfcd.design.space import GRID_POINTS


class Table:
    """Scores read from an array, with a record of the calls."""

    def __init__(self, scores):
        self.scores, self.calls = scores, []

    def __call__(self, arms, columns):
        self.calls.append(arms)
        return self.scores[arms, columns]


def grid(arms):
    return np.tile(np.linspace(-3, 3, GRID_POINTS), (arms, 1))


@pytest.mark.parametrize("seed", range(6))
def test_search_comes_within_5_percent_of_a_dense_grid(seed):
    random = np.random.default_rng(seed)
    count, d, width = 12, 5, 5

    def near_one_model(*shape):
        return random.normal(size=shape) + 0.1 * random.normal(size=(count, *shape))

    adjacency = np.triu(random.random((d, d)) < 0.6, 1) & (random.random((count, d, d)) < 0.95)
    layers = [near_one_model(*shape) for shape in [(d, d, width), (d, width), (d, width), (d,)]]
    particles = Particles.mlp(adjacency, *layers, np.ones((count, d)))

    gain = JointGain(particles, samples=32, seed=seed)

    def information(arms, values):
        return gain(arms, values, np.zeros_like(arms)).clip(0)

    values = grid(d)
    found = maximise(
        lambda arms, columns: information(arms, values[arms, columns]),
        values,
        np.ones(d),
        rounds=FIRST_ROUNDS,
        width=FIRST_WIDTH,
    )
    dense = information(np.arange(d).repeat(101), np.tile(np.linspace(-3, 3, 101), d))
    assert 0.95 * dense.max() <= found.score[found.winner] < 0.95 * np.log(count)


@pytest.mark.parametrize("peak", [-2.2, -1.0, 0.3, 1.7])
def test_an_inner_peak_is_found_with_few_values(peak):
    values = grid(30)
    scores = np.abs(values) / 3 * np.linspace(0.05, 0.8, 30)[:, None]
    scores[7] = 0.4 + 0.6 * np.exp(-((values[7] - peak) ** 2))
    table = Table(scores)
    found = maximise(table, values, np.ones(30), rounds=FIRST_ROUNDS, width=FIRST_WIDTH)
    assert found.winner == 7 and found.score[7] > 0.95
    assert len(table.calls) <= FIRST_ROUNDS
    assert set(table.calls[0]) == set(range(30))
    assert not set(np.concatenate(table.calls[1:])) & set(range(7))  # hopeless arms are dropped


def test_worth_weighs_the_arms_and_zero_excludes_them():
    table = Table(np.outer([9.0, 3.0, 2.0], np.linspace(0, 1, GRID_POINTS)))
    assert maximise(table, grid(3), np.array([0, 0.5, 1]), rounds=3).winner == 2
    assert 0 not in np.concatenate(table.calls)


@pytest.mark.parametrize("seed", range(5))
def test_a_lazy_search_finds_the_winner_of_a_full_one(seed):
    random = np.random.default_rng(seed)
    values, worth = grid(200), random.uniform(0.5, 1, 200)
    before = np.abs(values) * random.exponential(size=(200, 1))
    after = before * random.random((200, 1))
    table = Table(after)
    earlier = maximise(Table(before), values, worth, rounds=2)
    found = maximise(table, values, worth, rounds=2, earlier=earlier)
    assert found.score[found.winner] * worth[found.winner] >= (after.max(1) * worth).max() / 1.02
    assert len(set(np.concatenate(table.calls))) < 60
