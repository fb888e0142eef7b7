import numpy as np
import pandas as pd
import pytest

from mfcd import Fidelity, InputError
from mfcd.simulate import expected_shd, load_network, random_model, run


class Thermostat:
    """A user's own oracle: the dial drives the heat, and the heat the bill."""

    def __init__(self):
        self.calls = []

    def sample(self, n, intervention, fidelity, seed):
        self.calls.append((n, intervention, fidelity.name))
        noise = np.random.default_rng(seed).standard_normal((3, n))
        dial = intervention.get("dial", noise[0])
        heat = intervention.get("heat", 2 * dial + noise[1])
        bill = intervention.get("bill", 10 - heat + noise[2])
        return pd.DataFrame({"dial": dial, "heat": heat, "bill": bill}, index=range(n))


class KnownThermostat(Thermostat):
    # Labelled, and in another order than the columns.
    adjacency = pd.DataFrame(np.eye(3, k=-1), *[["bill", "heat", "dial"]] * 2)


REAL = [Fidelity("real")]


@pytest.fixture(scope="module")
def model():
    return random_model(4, edges_per_variable=1, seed=1)


def test_the_loop_spends_the_budget_one_experiment_at_a_time(model):
    rounds = []
    result = run(model, budget=7, observations=200, on_round=rounds.append)
    history, metrics = result.history, result.metrics
    assert history["cost"].tolist() == [0, 2, 4, 6]
    assert rounds == history.to_dict("records")
    assert (metrics["spent"], metrics["experiments"]) == (6, 3)
    assert metrics["edges"] == model.adjacency.sum()
    found = result.study.posterior.edge_probabilities()
    assert metrics["expected_shd"] == expected_shd(found, model.adjacency)

    observed = result.study.data[model.variables][:200]
    for _, experiment in result.study.experiments.iterrows():
        column = observed[experiment["intervention"]]
        assert abs(experiment["value"] - column.mean()) <= 3.0001 * column.std()


def test_batches_are_told_together(model):
    result = run(model, budget=5, batch_budget=3, fidelities=REAL, strategy="random", samples=2)
    assert result.history["cost"].tolist() == [0, 3, 5]
    assert len(result.study.data) == 1000 + 5 * 2


def test_a_seed_fixes_the_observations_for_every_strategy(model):
    def data(strategy, seed):
        return run(model, budget=2, observations=50, strategy=strategy, seed=seed).study.data

    random, none = data("random", 3), data("none", 3)
    assert (len(random), len(none)) == (51, 50)
    pd.testing.assert_frame_equal(random[model.variables][:50], none[model.variables])
    pd.testing.assert_frame_equal(random, data("random", 3))
    assert not none.equals(data("none", 4))


def test_an_oracle_without_a_truth_is_asked_only_for_what_is_bought():
    oracle = Thermostat()
    result = run(oracle, budget=2, fidelities=REAL, bounds={"dial": (2, 3)}, samples=5)
    assert [(n, list(setting)) for n, setting, _ in oracle.calls] == [(1000, [])] + [
        (5, ["dial"])
    ] * 2
    assert set(result.metrics) == {"spent", "experiments", "seconds"}


def test_experiments_orient_what_observations_cannot():
    options = dict(fidelities=REAL, samples=20, observations=500)
    before = run(KnownThermostat(), budget=0, **options).metrics
    after = run(KnownThermostat(), budget=3, **options).metrics
    assert before["expected_shd"] > 0.5 > after["expected_shd"]
    assert after["auprc"] == 1
    # What is left is the noise in two Monte Carlo means, of variables whose sd is at most √5.
    assert after["mae"] <= after["rmse"] < 3 * np.sqrt(5 / 200) < before["rmse"]


def test_a_gene_network_gets_knockouts_and_soft_knockdowns(network_file):
    network = load_network(network_file)
    result = run(network, budget=8, batch_budget=8, fidelities=REAL, strategy="random")
    experiments = result.study.experiments
    soft = experiments["intervention"].str.endswith("(soft)")
    assert 0 < soft.sum() < 8
    assert (soft == (experiments["planned_value"] > 0)).all()


class Answering:
    def __init__(self, answer):
        self.sample = lambda *_, **__: answer


@pytest.mark.parametrize(
    ("oracle", "options", "message"),
    [
        (Thermostat, {}, "an object with a method sample"),
        (Answering([1, 2]), {}, "DataFrame of 1000 rows, not list"),
        (Answering(pd.DataFrame({"A": [1.0]})), {}, "not 1 rows"),
        (Thermostat(), {"budget": -1}, "budget"),
        (Thermostat(), {"batch_budget": 0}, "batch_budget"),
        (Thermostat(), {"fidelities": ["cheap"]}, "fidelities"),
        (Thermostat(), {"stratgy": "random"}, "'strategy'"),
    ],
)
def test_bad_input_is_named(oracle, options, message):
    with pytest.raises(InputError, match=message):
        run(oracle, **options)
