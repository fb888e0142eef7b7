import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import softmax
from scipy.stats import norm

import mfcd
from mfcd.cbed import CBEDStrategy, GreedyCBEDStrategy, SoftCBEDStrategy
from mfcd.design.search import TOLERANCE

D = 6
NODES = list(range(D))


def arguments(**changes):
    """CBED's defaults."""
    defaults = {
        "num_samples": 100,
        "batch_size": 2,
        "num_nodes": D,
        "value_strategy": "gp-ucb",
        "num_intervention_values": 5,
        "exploration_steps": 3,
        "node_range": (-10, 10),
        "intervention_value": 0.0,
        "intervention_values": [-1.0, 4.0, 0.5],
        "sample_mean": np.arange(D) + 5.0,
        "sample_std": np.full(D, 0.1),
        "bald_temperature": 2.0,
    }
    return SimpleNamespace(**{**defaults, **changes})


def model(kind="network", slope=0.2, std=0.5):
    """Four models: 0 → 1 may be there or not, and so may 4 → 2, which is a little weaker."""
    dags = np.zeros((4, D, D), np.uint8)
    dags[[1, 3], 0, 1] = dags[[2, 3], 4, 2] = 1
    weights = np.full((4, D, D), slope)  # unmasked, as DiBS keeps them
    weights[:, 4] *= 0.8
    if kind == "bootstrap":
        variances = np.full(D, std**2)
        return SimpleNamespace(
            dags=[SimpleNamespace(weight_mat=each, variances=variances) for each in dags * weights]
        )
    theta, noise = weights, std**2
    if kind == "network":  # relu(z) − relu(−z) = z
        w1 = weights.transpose(0, 2, 1)[..., None] * [1, -1]
        w2 = np.broadcast_to([[1.0], [-1.0]], (4, D, 2, 1))
        theta, noise = [(w1, np.zeros((4, D, 2))), (), (w2, np.zeros((4, D, 1)))], std
    return SimpleNamespace(
        dags=dags,
        posterior=(dags, theta, np.log(np.full(4, 0.25))),
        inference_model=SimpleNamespace(obs_noise=[noise] * D),
    )


def flatten(batch):
    return [(node, sampler.value) for node, samplers in batch.items() for sampler in samplers]


@pytest.mark.parametrize("kind", ["network", "linear", "bootstrap"])
def test_scores_match_quadrature_for_each_of_cbeds_models(kind):
    def entropy_density(y):
        mixture = (norm.pdf(y, 0, 0.5) + norm.pdf(y, 1.0, 0.5)) / 2
        return -mixture * np.log(mixture)

    expected = quad(entropy_density, -5, 6)[0] - norm(0, 0.5).entropy()
    strategy = CBEDStrategy(model(kind), None, arguments(num_samples=4000))
    scores, extra = strategy._score_for_value([0, 3], [SimpleNamespace(value=5.0)] * 2)
    assert scores.dtype == np.float64 and extra == {}
    # Setting 3 only observes the two edges, as setting 0 observes 4 → 2, which tells 0.003 nats.
    assert scores == pytest.approx([expected + 0.003, 0.008], abs=0.015)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("value_strategy", "low", "high"),
    [("gp-ucb", 9, 10), ("grid", 4, 4), ("fixed", 7, 7), ("sample-dist", 8.5, 9.6)],
)
def test_plain_batches_repeat_the_best_experiment(value_strategy, low, high):
    args = arguments(value_strategy=value_strategy, intervention_value=7.0, batch_size=3)
    batch = CBEDStrategy(model(), None, args).acquire([5, 4, 3], 0)
    assert list(batch) == [4] and len(batch[4]) == 3
    assert low <= abs(batch[4][0].value) <= high
    assert batch[4][0].sample(2).tolist() == [batch[4][2].value] * 2


def test_greedy_batches_cover_both_questions():
    batch = GreedyCBEDStrategy(model(), None, arguments()).acquire(NODES, 0)
    assert sorted(batch) == [0, 4]


def test_saturation_is_reported_and_greedy_batches_still_spread():
    strategy = GreedyCBEDStrategy(model(slope=1e4), None, arguments(batch_size=4))
    with pytest.warns(mfcd.MfcdWarning, match="saturated"):
        batch = strategy.acquire(NODES, 0)
    assert len(batch) == 4 and set(list(batch)[:2]) == {0, 4}


def test_soft_batches_follow_the_softmax():
    args = arguments(value_strategy="fixed", intervention_value=9.0, bald_temperature=0.3)
    strategy = SoftCBEDStrategy(model(), None, args)
    scores, _ = strategy._score_for_value(NODES, [SimpleNamespace(value=9.0)] * D)
    batches = [list(strategy.acquire(NODES, iteration)) for iteration in range(200)]
    assert all(len(batch) == 2 for batch in batches)
    shares = np.bincount([batch[0] for batch in batches], minlength=D) / 200
    expected = softmax(scores / 0.3)
    assert (np.abs(shares - expected) < 4 * np.sqrt(expected * (1 - expected) / 200)).all()


def test_soft_picks_are_as_good_as_a_dense_grid_of_their_node(capsys):
    example = Path(__file__).parents[2] / "examples" / "cbed_batches.py"
    names = runpy.run_path(example, run_name="__main__")
    assert capsys.readouterr().out.count("set node") == 4
    for seed in (1, 2):
        for _, value, nats, best in names["picks"](names["stand_in"](seed)):
            assert value != 0 and nats >= (1 - TOLERANCE) * best


def test_soft_picks_find_a_value_inside_the_range_and_break_ties_outwards():
    """Nodes 0 and 4 may each act by a bump: one wide around 3, and one lower around −4."""
    bumps = model()
    b2 = np.zeros((4, D, 1))
    w1, b1, w2 = np.ones((4, D, D, 3)), np.zeros((4, D, 3)), np.zeros((4, D, 3, 1))
    for child, peak, slope in [(1, 3, 0.2), (2, -4, 0.1)]:
        present = bumps.dags[:, :, child].any(axis=1)
        b1[:, child] = np.array([5, 0, -5]) - peak
        w2[present, child, :, 0] = slope * np.array([1, -2, 1])
    bumps.posterior[1][:] = (w1, b1), (), (w2, b2)
    args = arguments(batch_size=D, num_intervention_values=12)
    picks = dict(flatten(SoftCBEDStrategy(bumps, None, args).acquire(NODES, 0)))
    assert [picks[0], picks[4]] == pytest.approx([3, -4], abs=0.7)
    assert abs(picks[3]) == abs(picks[5]) == 10  # without effects, every value scores the same


def test_a_soft_batch_may_be_cold_and_longer_than_the_list_of_nodes():
    args = arguments(value_strategy="fixed", intervention_value=9, bald_temperature=1e-6)
    args.batch_size = 8
    batch = SoftCBEDStrategy(model(), None, args).acquire(NODES, 0)
    assert len(flatten(batch)) == 8 and list(batch)[:2] == [0, 4]


def test_each_acquire_reads_the_updated_model():
    shared = model()
    strategy = CBEDStrategy(shared, None, arguments())
    assert list(strategy.acquire(NODES, 0)) == [0]
    shared.dags[:, 0, 1] = 1
    assert list(strategy.acquire(NODES, 1)) == [4]


def test_collapsed_weights_still_give_a_useful_batch():
    collapsed = model("linear")
    collapsed.posterior[2][:] = [0, -300, -900, -50]
    with pytest.warns(mfcd.MfcdWarning, match="one particle has all the weight"):
        assert list(CBEDStrategy(collapsed, None, arguments()).acquire([5, 4, 3], 0)) == [4]


def test_bad_input_is_refused():
    with pytest.raises(mfcd.InputError, match="nearest is 'gp-ucb'"):
        CBEDStrategy(model(), None, arguments(value_strategy="gpucb"))
    with pytest.raises(mfcd.InputError, match="indices below 6"):
        CBEDStrategy(model(), None, arguments()).acquire([6], 0)
    with pytest.raises(mfcd.InputError, match="'grid' needs"):
        args = arguments(value_strategy="grid", intervention_values=None)
        CBEDStrategy(model(), None, args).acquire(NODES, 0)
    marginal = SimpleNamespace(dags=model().dags, posterior=model().posterior[::2])
    with pytest.raises(mfcd.InputError, match="no mechanisms"):
        CBEDStrategy(marginal, None, arguments()).acquire(NODES, 0)
