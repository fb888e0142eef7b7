"""Data that break the model's assumptions are reported."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import mfcd
from mfcd.core.errors import MfcdWarning
from mfcd.posterior.collapsed.checks import convergence
from mfcd.posterior.collapsed.explore import Draws


def test_feedback_shows_in_experiments(linear, random):
    system = linear({"AB": 0.6, "BA": 0.6, "BC": 1.0}, 3)
    parts = [system.rows(300, random), *(system.rows(40, random, **{v: 3.0}) for v in "AB")]
    with pytest.warns(MfcdWarning) as caught:
        mfcd.fit(pd.concat(parts))
    assert any("the model does not fit" in str(each.message) for each in caught)


def test_a_hidden_cause_that_is_not_gaussian_shows_in_observations(random):
    hidden = 4 * random.exponential(size=2000).clip(max=4)
    table = pd.DataFrame(random.standard_normal((2000, 3)) * hidden[:, None], columns=list("ABC"))
    with pytest.warns(MfcdWarning) as caught:
        mfcd.fit(table)
    assert any("residuals depend on each other" in str(each.message) for each in caught)


def test_an_edge_that_experiments_contradict_is_reported(linear, random):
    system = linear({"DA": 1.5, "DB": 1.5, "AC": 1.0}, 4)
    screen = [system.rows(50, random, **{v: random.uniform(-3, 3, 50)}) for v in "ABC"]
    posterior = mfcd.fit(pd.concat([system.rows(500, random), *screen]).drop(columns="D"))
    assert posterior.confounding().loc["A", "B"] > 0.95
    assert posterior.edge_probabilities().loc["A", "C"] > 0.95


def test_slopes_that_differ_between_batches(random):
    day = np.repeat(np.arange(5), 200)
    a = random.standard_normal(1000) + np.array([0, 1, 1.2, 2, 2.1])[day]
    b = np.array([0.2, 2, 0.5, 3, 1])[day] * a + random.standard_normal(1000)
    with pytest.warns(MfcdWarning) as caught:
        mfcd.fit(pd.DataFrame({"A": a, "B": b, "day": day}), batch="day", required=[("A", "B")])
    assert any("slopes differ between batches" in str(each.message) for each in caught)


def test_repeating_every_row_adds_no_confidence(colliders, random):
    table = colliders.rows(150, random)
    with pytest.warns(MfcdWarning) as caught:
        repeated = mfcd.fit(pd.concat([table] * 5))
    assert any("5.0 of them count as one" in str(each.message) for each in caught)
    gap = repeated.edge_probabilities() - mfcd.fit(table).edge_probabilities()
    assert (abs(gap) < 4.5 * np.sqrt(2 * 0.25 / 4000)).all(axis=None)


def test_slow_drift_in_unrelated_variables_is_reported(random):
    table = pd.DataFrame(lfilter([1], [1, -0.95], random.standard_normal((6, 500))).T)
    with pytest.warns(MfcdWarning) as caught:
        mfcd.fit(table)
    assert any("the rows are not independent" in str(each.message) for each in caught)


def test_chains_that_disagree_are_reported():
    edges = np.array([(draw, 0, 1) if draw < 10 else (draw, 1, 0) for draw in range(20)])
    notes = []
    figures = convergence(Draws(edges, np.zeros((2, 10))), ["A", "B"], notes)
    assert figures["chain_agreement"] == 0 and "disagree about 2 edges" in notes[0]
    assert notes[0].endswith("'A' -> 'B'; 'B' -> 'A'")


@pytest.mark.parametrize(
    "options, message",
    [({"chains": 1}, "chains"), ({"effort": 0}, "effort"), ({"mechansim": "auto"}, "mechanism")],
)
def test_a_bad_method_option_is_named(colliders, random, options, message):
    with pytest.raises(mfcd.InputError, match=message):
        mfcd.fit(colliders.rows(20, random), method_options=options)


def test_a_column_that_is_a_rounded_copy_is_named(colliders, random):
    table = colliders.rows(200, random)
    with pytest.warns(MfcdWarning) as caught:
        mfcd.fit(table.assign(G=2 * table["A"]).round(3), method_options={"mechanism": "linear"})
    assert any("'A' and 'G' are the same but for" in str(each.message) for each in caught)
