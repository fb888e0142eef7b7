"""Effects and strengths against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mfcd
from mfcd.posterior import effects


def row_of(posterior, cause, effect, **options):
    (row,) = posterior.effects(cause, effect, **options).itertuples()
    return row


def strength(posterior, cause, effect):
    return posterior.graph().edges[cause, effect]["strength"]


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_a_straight_effect_has_the_interval_of_regression(level, random):
    a = 50 + 10 * random.standard_normal(300)
    table = pd.DataFrame({"A": a, "B": -3 * a + 40 * random.standard_normal(300)})
    row = row_of(mfcd.fit(table, required=[("A", "B")]), "A", "B", level=level)
    assert [row.baseline, row.value] == pytest.approx(np.quantile(a, [0.25, 0.75]))
    line, step = stats.linregress(a, table["B"]), row.value - row.baseline
    mean, error = step * line.slope, step * line.stderr
    assert row.probability == 1
    assert row.mean == pytest.approx(mean, abs=4 * error / effects.MODELS**0.5)
    ends = stats.norm.interval(level, mean, error)
    # The 5% point of n Gaussian draws has a standard error of 2.1 / √n.
    assert [row.lower, row.upper] == pytest.approx(ends, abs=4 * 2.1 * error / effects.MODELS**0.5)


def test_the_intervals_of_curves_that_level_off_are_as_wide_as_their_errors(random):
    errors = []
    for _ in range(6):
        causes = pd.DataFrame(random.standard_normal((1000, 5)), columns=list("ABCDE"))
        middle = pd.Series(random.uniform(-0.7, 0.7, 5), causes.columns)
        y = np.tanh(3 * (causes - middle)).sum(axis=1) + 0.4 * random.standard_normal(1000)
        posterior = mfcd.fit(causes.assign(Y=y), required=[(name, "Y") for name in causes])
        for row in posterior.effects(effect="Y").itertuples():
            before, after = np.tanh(3 * (np.array([row.baseline, row.value]) - middle[row.cause]))
            std = (row.upper - row.lower) / np.ptp(stats.norm.interval(0.9))
            errors.append((row.mean - (after - before)) / std)
    least, most = stats.chi2.interval(0.999, len(errors))
    assert least < np.square(errors).sum() < most


def test_effects_follow_paths_and_strengths_do_not(linear, random):
    system = linear({"AB": 1.0, "BC": 1.0, "AC": -0.5}, 4)
    table = system.rows(2000, random)
    posterior = mfcd.fit(table, tiers=[["A"], ["B"], ["C"], ["D"]])
    found = posterior.effects()
    assert list(found) == effects.COLUMNS and len(found) == 12
    pd.testing.assert_frame_equal(found.query("cause == 'A'"), posterior.effects("A"))
    total, std = row_of(posterior, "A", "C"), table[list("ABC")].std()
    slope = total.mean / (total.value - total.baseline)
    assert slope == pytest.approx(0.5, abs=4 * (2 / 2000) ** 0.5)
    for a, b in "AB", "BC", "AC":
        weight = strength(posterior, a, b) * std[b] / std[a]
        true = system.weights["ABC".index(a), "ABC".index(b)]
        assert weight == pytest.approx(true, abs=4 * (2 / 2000) ** 0.5)
    assert not found.query("cause == 'D'")[["probability", "mean", "lower", "upper"]].any(axis=None)


def test_doubt_about_direction_lowers_the_effect_but_not_the_strength(linear, random):
    table = linear({"AB": 1.0}, 2).rows(1000, random)
    posterior = mfcd.fit(table)
    row, line = row_of(posterior, "A", "B"), stats.linregress(table["A"], table["B"])
    assert row.probability == posterior.ancestor_probability("A", "B")
    assert row.lower == 0 and 0.3 < row.probability < 0.7
    slope = row.mean / (row.value - row.baseline)
    assert slope == pytest.approx(row.probability * line.slope, abs=4 * 0.5 / effects.MODELS**0.5)
    ((*_, found),) = posterior.graph().edges(data="strength")
    assert found == pytest.approx(line.rvalue, abs=line.stderr)


def test_sampling_a_rare_switch_does_not_widen_the_interval(random, monkeypatch):
    monkeypatch.setattr(effects, "MOST_SAMPLES", 256)  # alone, this would widen it by 80%
    a = random.random(4000) < 0.2
    b = random.random(4000) < np.where(a, 0.7, 0.3)
    posterior = mfcd.fit(pd.DataFrame({"A": a, "B": b}), required=[("A", "B")])
    row, change = row_of(posterior, "A", "B"), b[a].mean() - b[~a].mean()
    error = np.hypot(stats.sem(b[a]), stats.sem(b[~a]))
    assert (row.baseline, row.value) == (0, 1)
    assert row.mean == pytest.approx(change, abs=error / 2)
    assert row.upper - row.lower == pytest.approx(2 * 1.645 * error, rel=0.4)
    # 4,096 simulated pairs, of which 40% differ.
    assert strength(posterior, "A", "B") == pytest.approx(change / b.std(), abs=4 * 0.5 / 64 / 0.48)


def test_categories_are_compared_with_the_first_and_have_probabilities(random):
    tissue = random.choice(["gut", "liver", "skin"], 900)
    size = np.select([tissue == "liver", tissue == "skin"], [-2, 0.5]) + random.normal(size=900)
    state = np.where(random.random(900) < np.where(tissue == "skin", 0.8, 0.3), "on", "off")
    table = pd.DataFrame({"tissue": tissue, "size": size, "state": state})
    kinds = {"tissue": "categorical", "state": "binary"}
    posterior = mfcd.fit(table, kinds=kinds, tiers=[["tissue"], ["size", "state"]])
    found = posterior.effects("tissue").set_index(["effect", "value"])
    assert set(found["baseline"]) == {"gut"} and set(found.loc["state", "category"]) == {"on"}
    error = (2 / 300) ** 0.5
    assert list(found.loc["size", "mean"]) == pytest.approx([-2, 0.5], abs=4 * error)
    assert list(found.loc["state", "mean"]) == pytest.approx([0, 0.5], abs=4 * 0.5 * error)
    assert list(posterior.effects("size", "tissue")["category"]) == ["gut", "liver", "skin"]
    assert strength(posterior, "tissue", "size") * size.std() == pytest.approx(-2, abs=4 * error)


def test_a_treatment_is_measured_from_rest_in_the_spread_of_controls(random):
    drug = np.repeat([0, 10], [400, 100])
    table = pd.DataFrame({"drug": drug, "Y": 3 * random.standard_normal(500) - 0.6 * drug})
    posterior, error = mfcd.fit(table, treatments=["drug"]), (1 / 400 + 1 / 100) ** 0.5
    (row,) = posterior.effects().itertuples()
    assert (row.cause, row.baseline, row.value) == ("drug", 0, 10)
    assert row.mean == pytest.approx(-6, abs=4 * 3 * error)
    assert strength(posterior, "drug", "Y") == pytest.approx(-2, abs=4 * error)
    with pytest.raises(mfcd.InputError, match="'drug' is a treatment"):
        posterior.effects(effect="drug")


def test_many_rows_tell_a_tiny_sure_coupling_from_a_large_one(linear, random):
    table = linear({"AC": 0.06, "BC": -1.0}, 3).rows(20_000, random)
    posterior = mfcd.fit(table, method_options={"mechanism": "linear"})
    assert posterior.graph().edges["A", "C"]["probability"] > 0.95
    found = [strength(posterior, cause, "C") * table["C"].std() for cause in "AB"]
    assert found == pytest.approx([0.06, -1], abs=4 / 20_000**0.5)


def test_a_curve_with_no_trend_is_still_strong(random):
    a = random.uniform(-1, 1, 400)
    table = pd.DataFrame({"A": a, "B": a**2 + 0.1 * random.standard_normal(400)})
    posterior = mfcd.fit(table, required=[("A", "B")])
    # Five points see 90% of a parabola's spread, and a spline may rescale the effect.
    assert abs(strength(posterior, "A", "B")) == pytest.approx(0.85, abs=0.2)


@pytest.mark.parametrize(
    "values, expected", [([0] * 9 + [2, 3, 9], (0, [3])), ([1, 2] + [5] * 9, (1, [5]))]
)
def test_tied_quartiles_still_give_two_values(values, expected):
    assert effects.usual_comparison(np.array(values), effects.Domain("count")) == expected


def test_bad_requests_are_named(linear, random):
    with pytest.warns(mfcd.MfcdWarning, match="constant"):
        posterior = mfcd.fit(linear({"AB": 1.0}, 2).rows(50, random).assign(flat=1.0))
    assert set(posterior.effects()["cause"]) == {"A", "B"}
    for options, message in [
        ({"cause": "a"}, "nearest is 'A'"),
        ({"effect": "Z"}, "'Z'"),
        ({"cause": "A", "effect": "A"}, "must differ"),
        ({"cause": "flat"}, "'flat' never varies"),
        ({"level": 90}, "level must lie"),
    ]:
        with pytest.raises(mfcd.InputError, match=message):
            posterior.effects(**options)
