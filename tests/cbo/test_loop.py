import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from mfcd import InputError, MfcdWarning, cbo
from mfcd.cbo.observing import observing_probability

STAR = nx.DiGraph([("A", "Y"), ("B", "Y")])


def bowl(setting):
    return (setting["Z"] - 1) ** 2


def test_finds_the_minimum_within_the_budget(chain):
    calls = []
    result = cbo.minimize(lambda x: calls.append(x) or bowl(x), *chain, budget=8.5)
    assert result.intervention == {"Z": pytest.approx(1, abs=0.1)}
    assert result.value == pytest.approx(bowl(result.intervention), abs=0.02)
    assert list(result.history["intervention"]) == calls
    assert list(result.history["spent"]) == list(range(1, 9))
    assert result.history["best_value"].iloc[-1] == result.value

    from matplotlib.figure import Figure

    curve = result.plot(Figure().subplots()).lines[-1]
    assert np.array_equal(curve.get_xydata(), result.history[["spent", "best_value"]])


def test_the_prior_predicts_before_any_experiment(chain):
    plan = cbo.Optimizer(*chain, doses={"Z": [-1]}, kind="pomis").ask()
    assert plan["predicted"][0] == pytest.approx(4, abs=0.4)


def test_maximising_mirrors_minimising_in_any_units(chain):
    graph, target, domains, table = chain
    low = cbo.minimize(bowl, *chain, budget=5, causal_prior=False)
    table = table.assign(Y=50 - 1000 * table.Y, Z=table.Z / 100)
    high = cbo.maximize(
        lambda x: 50 - 1000 * bowl({"Z": 100 * x["Z"]}),
        *(graph, target, domains | {"Z": (-0.03, 0.03)}, table),
        budget=5,
        causal_prior=False,
    )
    assert high.intervention["Z"] == pytest.approx(low.intervention["Z"] / 100)
    assert high.value == pytest.approx(50 - 1000 * low.value)


def test_a_lucky_noisy_reading_is_not_the_best(chain):
    optimizer = cbo.Optimizer(*chain)
    z = np.linspace(-2, 3, 41)
    y = (z - 1) ** 2 + 0.7 * np.random.default_rng(0).normal(size=len(z))
    y[12] = y.min() - 0.2  # at Z = −0.5, where the mean is 2.25
    optimizer.tell(pd.DataFrame({"intervention": "Z", "Z": z, "Y": y}))
    result = optimizer.result
    assert result.intervention["Z"] == pytest.approx(1, abs=0.5)
    assert abs(result.value - bowl(result.intervention)) < 3 * result.std < 1
    assert result.value > y.min() + 0.5


def test_leaving_a_confounded_variable_alone_can_be_best():
    """Y = (X − U)² and X = U by itself, so any fixed X is worse. The effect is not identifiable."""
    u, noise = np.random.default_rng(0).normal(size=(2, 100))
    table, graph = pd.DataFrame({"X": u, "Y": 0.3 * noise}), nx.DiGraph([("X", "Y")])
    arguments = graph, "Y", {"X": (-3, 3)}, table, [("X", "Y")]
    assert cbo.Optimizer(*arguments).ask()["predicted"][0] == pytest.approx(table.Y.mean())
    result = cbo.minimize(lambda x: x["X"] ** 2 + 1 if x else 0.0, *arguments, budget=6)
    assert result.intervention == {}
    assert list(result.history["intervention"]).count({}) == 1
    assert result.spent == 6


def test_the_cheaper_of_two_equal_sets_goes_first():
    domains = {"A": (0, 1), "B": (0, 1)}
    for dear, cheap in ("AB", "BA"):
        optimizer = cbo.Optimizer(STAR, "Y", domains, costs={dear: 10}, max_size=1)
        assert set(optimizer.ask(n=3)["intervention"]) == {"", cheap}


@pytest.mark.parametrize(
    "costs",
    [{"costs": {"Z": 2}, "cost_per_unit": {"Z": 3}}, {"costs": {"Z": lambda z: 2 + 3 * abs(z)}}],
)
def test_costs_that_depend_on_the_value(chain, costs):
    history = cbo.minimize(bowl, *chain, budget=20, **costs).history
    assert np.allclose(history["cost"], [2 + 3 * abs(x["Z"]) for x in history["intervention"]])
    assert 18 < history["cost"].sum() <= 20


def test_only_allowed_doses_are_suggested(chain):
    result = cbo.minimize(bowl, *chain, budget=5, doses={"Z": [-3, 0, 1.25, 3]})
    assert {x["Z"] for x in result.history["intervention"]} <= {-3, 0, 1.25, 3}
    assert result.intervention == {"Z": 1.25}


def test_a_narrow_range_brings_back_the_minimal_sets(chain):
    graph, target, domains, table = chain
    assert set(cbo.Optimizer(*chain).sets) == {frozenset("Z")}
    narrow = cbo.Optimizer(graph, target, domains | {"Z": (-3, -1)}, table)
    assert set(narrow.sets) == set(map(frozenset, ["", "X", "Z"]))


def test_names_need_not_be_text_and_may_be_those_of_labels():
    graph = nx.DiGraph([(17, "cost"), ("id", "cost")])
    x = np.random.default_rng(0).random((30, 2))
    table = pd.DataFrame({17: x[:, 0], "id": x[:, 1], "cost": x[:, 0] - x[:, 1]})
    domains = {17: (0, 1), "id": (0, 1)}
    result = cbo.minimize(lambda x: x[17] - x["id"], graph, "cost", domains, table, budget=4)
    assert result.intervention == {17: 0, "id": 1}


@pytest.mark.parametrize("failure", [lambda: math.nan, lambda: None, lambda: 1 / 0])
def test_a_failed_experiment_loses_nothing(chain, failure):
    calls = []

    def experiment(setting):
        calls.append(setting)
        return failure() if len(calls) == 2 else bowl(setting)

    with pytest.warns(MfcdWarning, match="failed"):
        result = cbo.minimize(experiment, *chain, budget=5)
    assert list(result.history["state"]) == ["done", "failed", "done", "done", "done"]
    assert calls[1] not in calls[2:]
    assert result.value < 0.1


def test_a_broken_experiment_stops_the_run(chain):
    with pytest.warns(MfcdWarning), pytest.raises(KeyError):
        cbo.minimize(lambda x: x["z"], *chain)
    readings = iter([1.0, 2.0])
    with pytest.warns(MfcdWarning) as caught:
        result = cbo.minimize(lambda x: next(readings), *chain)
    assert "stopped" in str(caught[-1].message)
    assert list(result.history["measured"].dropna()) == [1, 2]


def test_an_interrupted_run_goes_on_as_if_it_had_not_been(chain, tmp_path):
    calls = []

    def experiment(setting):
        if len(calls) == 2:
            raise KeyboardInterrupt
        calls.append(setting)
        return bowl(setting)

    with pytest.raises(KeyboardInterrupt) as stop:
        cbo.minimize(experiment, *chain, budget=4, path=tmp_path / "run")
    assert list(stop.value.optimizer.result.history["intervention"]) == calls
    resumed = cbo.load(tmp_path / "run").run(bowl, budget=4)
    pd.testing.assert_frame_equal(resumed.history, cbo.minimize(bowl, *chain, budget=4).history)


def test_epsilon_is_the_covered_share_times_the_room_left():
    triangle = np.tile([[0, 0], [1, 0], [0, 1.0]], (40, 1))
    assert observing_probability(triangle, 150) == pytest.approx(0.5 * 150 / 120, abs=0.03)
    assert observing_probability(triangle, 120) == 0
    assert observing_probability(9 * triangle - 1, 150) == 1
    assert observing_probability(triangle[:, [0, 0]] + [0, 0.123], 150) == 0  # a line has no volume


def test_observing_refits_the_priors_and_stops_at_its_limit(chain):
    graph, target, _, table = chain
    rest, sizes = table[5:], []

    def observe(n):
        sizes.append(n)
        return rest[sum(sizes) - n : sum(sizes)]

    options = {"max_observations": 55, "kind": "pomis"}
    with pytest.warns(MfcdWarning, match="uninformative"):
        optimizer = cbo.Optimizer(graph, target, {"Z": (-1, 1)}, table[:5], **options)
    history = optimizer.run(bowl, 2, observe=observe).history
    assert sizes == [20, 20, 10]
    assert list(history["state"]) == ["observed"] * 3 + ["done"] * 2
    assert history["intervention"][3]["Z"] > 0.7


def test_expected_improvement_matches_quadrature():
    from mfcd.cbo.acquisition import log_improvement

    means = np.array([[-3, 0, 0.5, 4]])
    truth = [
        integrate.quad(lambda f, m=m: -f * stats.norm.pdf(f, m, 2), -40, 0)[0] for m in means[0]
    ]
    assert np.allclose(np.exp(log_improvement(0, means, np.full((1, 4), 2.0), 1e-9)), truth)
    assert np.isfinite(log_improvement(0, np.array([[500.0]]), np.array([[0.01]]), 0.001)).all()


def test_the_surrogate_is_the_gaussian_process_of_its_kernel():
    from mfcd.cbo.noise import LEVELS
    from mfcd.cbo.surrogate import Surrogate

    random = np.random.default_rng(0)
    inputs = random.random((27, 5))
    inputs[1] = inputs[0]  # a repeated reading
    y, level = random.normal(size=8), 12
    surrogate = Surrogate(inputs[:8], y, width=2)
    mean, std = surrogate.predict(inputs[8:], level)
    k = surrogate._kernel(level)(inputs, inputs)
    gain = k[:, 8:, :8] @ np.linalg.inv(k[:, :8, :8] + LEVELS[level] ** 2 * np.eye(8))
    assert np.allclose(mean, inputs[8:, -1] + gain @ (y - inputs[:8, -1]))
    assert np.allclose(std**2, np.diagonal(k[:, 8:, 8:] - gain @ k[:, :8, 8:], axis1=1, axis2=2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"graph": nx.DiGraph(map(tuple, ["XZ", "ZX", "ZY"]))}, "cycle"),
        ({"target": "y"}, "nearest is 'Y'"),
        ({"domains": {"z": (0, 1)}}, "nearest is 'Z'"),
        ({"domains": {"Z": (1, 1)}}, "range of 'Z' is empty"),
        ({"domains": {"Z": (2, 1)}}, "range of 'Z' is empty"),
        ({"domains": {"Z": (0, math.inf)}}, "range of 'Z'"),
        ({"domains": {"Y": (0, 1)}}, "target"),
        ({"domains": {}}, "domains"),
        ({"observations": pd.DataFrame({"Y": [1.0, 2]})}, "no values of 'X'"),
        ({"observations": pd.DataFrame({"Z": [1.0, 2]})}, "target, 'Y'"),
        ({"costs": {"Z": 0}}, "cost of 'Z'"),
        ({"costs": {"Z": abs}}, "cost of 'Z'"),
        ({"costs": {"Q": 1}}, "'Q'"),
        ({"doses": {"Z": [9]}}, "doses of 'Z'"),
        ({"budget": math.nan}, "budget"),
        ({"experiment": 3}, "experiment must be a function"),
    ],
)
def test_bad_input(chain, change, message):
    arguments = dict(zip(["graph", "target", "domains", "observations"], chain, strict=True))
    with pytest.raises(InputError, match=message):
        cbo.minimize(**{"experiment": bowl, **arguments, **change})
