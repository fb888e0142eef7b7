"""Curved, skewed or dirty data still give their graph, with no false alarm."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.core.errors import MfcdWarning
from mfcd.simulate import expected_shd

pytestmark = pytest.mark.filterwarnings("error::mfcd.core.errors.MfcdWarning")


def error(posterior, system):
    return expected_shd(posterior.edge_probabilities().to_numpy(), system.truth)


def curved(count, random):
    a, b, d, *noise = random.standard_normal((5, count))
    c = a * b + 0.3 * noise[0]
    return pd.DataFrame({"A": a, "B": b, "C": c, "D": d, "E": np.sin(2 * d) + 0.3 * noise[1]})


CURVED_EDGES = [("A", "C"), ("B", "C"), ("D", "E")]


def test_a_pure_interaction_and_a_wave_are_found_and_oriented(random):
    assert sorted(mfcd.fit(curved(600, random)).graph().edges) == CURVED_EDGES


def test_curves_survive_batch_offsets(random):
    day = np.repeat(np.arange(4), 200)
    a, *noise = random.standard_normal((3, 800))
    a += np.array([-2, -0.5, 1, 2])[day]
    b = a**2 + np.array([1, 0, -2, 3])[day] + 0.3 * noise[0]
    table = pd.DataFrame({"A": a, "B": b, "C": 3 * np.tanh(b / 2) + 0.3 * noise[1], "day": day})
    assert sorted(mfcd.fit(table, batch="day").graph().edges) == [("A", "B"), ("B", "C")]


@pytest.mark.filterwarnings("ignore::mfcd.core.errors.MfcdWarning")
@pytest.mark.parametrize("rows", [140, 150])
def test_neither_noise_nor_hidden_causes_stand_in_for_curves(rows):
    """100 observations and 50 planned experiments on a random MLP model, with Gaussian noise."""
    table = pd.read_csv(Path(__file__).with_name("planned_mlp.csv"), nrows=rows)
    warnings.filterwarnings("ignore", "the chains disagree")  # few rows leave many modes
    figures = mfcd.fit(table).diagnostics.figures
    assert figures["nonlinear"] == 1 and figures["hidden_causes"] < 0.5


def test_linear_data_stay_linear(colliders, random):
    posterior = mfcd.fit(colliders.rows(1000, random))
    assert not posterior.diagnostics.figures["nonlinear"]
    assert error(posterior, colliders) < 0.5


def assert_same_in_other_units(table):
    other = table.assign(A=table["A"] * 1e9, B=table["B"] * 1e-9, C=table["C"] + 273.15)
    first, second = (mfcd.fit(each).edge_probabilities() for each in (table, other))
    pd.testing.assert_frame_equal(first, second)


def test_units_and_origins_change_nothing(colliders, random):
    assert_same_in_other_units(colliders.rows(80, random))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["linear", "curved", "skewed"])
def test_units_break_no_ties(kind, seed):
    """A → D cannot be oriented in the linear case, so the search meets ties."""
    a, b, *noise = np.random.default_rng(seed).standard_normal((4, 200))
    d = np.sin(2 * a) if kind == "curved" else a
    table = pd.DataFrame({"A": a, "B": b, "C": a + b + 0.5 * noise[0], "D": d + 0.5 * noise[1]})
    assert_same_in_other_units(table.assign(B=np.exp(b)) if kind == "skewed" else table)


def test_the_result_does_not_depend_on_the_threads(random, monkeypatch):
    table, results = curved(150, random), []
    for threads in ("1", "3"):
        monkeypatch.setenv("MFCD_NUM_THREADS", threads)
        results.append(mfcd.fit(table).edge_probabilities())
    pd.testing.assert_frame_equal(*results)


@pytest.mark.parametrize("warp", [np.exp, lambda x: 1 / (1 + np.exp(-1.5 * x))])
def test_skewed_and_bounded_variables(colliders, random, warp):
    table = colliders.rows(1000, random).drop(columns="intervention")
    posterior = mfcd.fit(warp(table))
    assert error(posterior, colliders) < 1 and posterior.diagnostics.figures["outliers"] < 5


def test_predictions_of_a_skewed_variable_are_in_its_own_units(linear, random):
    table = np.exp(linear({"AB": 1.0}, 2, noise=0.8).rows(2000, random)[["A", "B"]])
    row = mfcd.fit(table, required=[("A", "B")]).predict({"A": np.e}).loc["B"]
    # Each end has a standard error of about 0.04 on the scale of logarithms.
    ends = np.log(row[["lower", "upper"]].to_numpy(float))
    assert ends == pytest.approx([1 - 1.645 * 0.8, 1 + 1.645 * 0.8], abs=0.16)


@pytest.mark.parametrize("size", [15, 1e6])
def test_wild_readings_are_counted_and_make_no_edges(colliders, random, size):
    table = colliders.rows(1000, random).drop(columns="intervention")
    for row in range(15):
        table.iloc[row, random.choice(6, 2, replace=False)] += size * random.choice([-1, 1])
    with pytest.warns(MfcdWarning, match="1[2-5] of 1000 rows hold outliers"):
        posterior = mfcd.fit(table)
    assert error(posterior, colliders) < 0.5


def test_outliers_among_curved_mechanisms(random):
    table = curved(600, random)
    table.loc[:7, ["A", "E"]] += 12
    with pytest.warns(MfcdWarning, match="8 of 600 rows hold outliers"):
        assert sorted(mfcd.fit(table).graph().edges) == CURVED_EDGES


@pytest.mark.filterwarnings("ignore::mfcd.core.errors.MfcdWarning")
def test_one_odd_row_at_the_edge_does_not_send_predictions_away(random):
    a = np.append(np.linspace(-1, 1, 29), 1.02)
    for _ in range(5):
        b, wave = np.array([a, np.sin(4 * a)]) + 0.1 * random.standard_normal((2, 30))
        b[-1] -= 1
        table = pd.DataFrame({"A": a, "B": b, "C": wave})
        posterior = mfcd.fit(table, required=[("A", "B"), ("A", "C")], forbidden=[("C", "B")])
        assert posterior.predict({"A": 1.5}).loc["B", "mean"] > b.min() - np.ptp(b)


def test_a_lone_surprising_experiment_is_no_outlier(linear, random):
    system = linear({"AB": 1.0}, 2, noise=0.01)
    table = pd.concat([system.rows(500, random), system.rows(1, random, A=5.0)])
    assert mfcd.fit(table).edge_probabilities().loc["A", "B"] > 0.99


def test_blank_cells_cost_little(colliders, random):
    table = colliders.rows(500, random).drop(columns="intervention")
    blanked = table.mask(random.random(table.shape) < 0.25)
    whole, kept, dropped = (
        error(mfcd.fit(each), colliders) for each in (table, blanked, blanked.dropna())
    )
    assert kept < min(whole + 1, dropped)


def test_batch_offsets_make_no_edges(colliders, random):
    table = colliders.rows(600, random).drop(columns="intervention")
    day = np.repeat(np.arange(6), 100)
    table = (table + 3 * random.standard_normal((6, 6))[day]).assign(day=day)
    assert error(mfcd.fit(table, batch="day"), colliders) < 0.7


def test_a_knock_down_orients_edges_and_keeps_its_target_s_parents(linear, random):
    system = linear({"AB": 1.0, "BC": 1.0}, 3)
    treated = system.rows(100, random).assign(intervention="B")
    change = -0.5 * treated["B"] - 2
    treated[["B", "C"]] += change.to_numpy()[:, None]
    posterior = mfcd.fit(pd.concat([system.rows(300, random), treated]), soft=["B"])
    assert error(posterior, system) < 0.4


def test_an_edge_prior_holds_where_the_data_say_nothing(linear, random):
    table = linear({"AB": 1.0}, 2).rows(300, random)
    p = mfcd.fit(table, edge_priors={("A", "B"): 0.6, ("B", "A"): 0.2}).edge_probabilities()
    assert p.loc["A", "B"] == pytest.approx(0.75, abs=4.5 * np.sqrt(0.75 * 0.25 / 4000))


def test_tiers_are_obeyed_against_the_evidence(random):
    posterior = mfcd.fit(curved(300, random), tiers=[["C", "E"], ["A", "B", "D"]])
    p = posterior.edge_probabilities()
    assert not p.loc[["A", "B", "D"], ["C", "E"]].any(axis=None) and p.loc["E", "D"] > 0.9


@pytest.mark.parametrize("noise", ["exponential", "random"])
def test_skewed_or_flat_noise_orients_a_linear_chain(random, noise):
    values = getattr(random, noise)(size=(1500, 3)).cumsum(axis=1)
    posterior = mfcd.fit(pd.DataFrame(values, columns=list("ABC")))
    assert sorted(posterior.graph().edges) == [("A", "B"), ("B", "C")]
