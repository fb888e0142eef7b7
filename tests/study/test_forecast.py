"""A forecast says what a budget should settle, and changes nothing."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import InputError
from mfcd.journal import Request, journal_of
from mfcd.study.forecast import _World

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
LINEAR = {"method_options": {"mechanism": "linear"}}


def test_orienting_two_pairs_is_worth_two_bits(pairs, tmp_path):
    study = pairs.study(path=tmp_path / "s", samples=5, budget=1, **LINEAR)
    before = study.path.read_bytes()
    table = study.forecast(4, rounds=2, draws=3)
    assert table[["cost", "experiments"]].to_numpy().tolist() == [[0, 0], [2, 1], [4, 2]]
    assert table["uncertainty"][0] == pytest.approx(study.history["uncertainty"].item())
    # The pairs without an edge keep their small doubts, but for the noise of the chains.
    assert -np.diff(table["uncertainty"]) == pytest.approx([np.log(2)] * 2, abs=0.25)
    assert (table["least"] <= table["uncertainty"] + 1e-9).all()
    # Two pairs settle, and those without an edge lie about at the threshold.
    assert table["open_pairs"].iloc[-1] <= table["open_pairs"].iloc[0] - 1
    assert study.path.read_bytes() == before
    again = [each.forecast(2, rounds=1, draws=1) for each in (study, mfcd.load(study.path))]
    pd.testing.assert_frame_equal(*again)


def test_pending_experiments_count_at_no_further_cost(pairs):
    study = pairs.study(samples=5, budget=4, about={"causes_of": "B"}, **LINEAR)
    alone = study.forecast(0, draws=1)["uncertainty"].item()
    study.ask()
    table = study.forecast(draws=2, rounds=1)
    assert alone > np.log(2) - 0.05 > 2 * table["uncertainty"][0]
    assert study.reserved == 2


def test_a_question_about_an_effect_forecasts_its_interval(pairs):
    study = pairs.study(samples=20, about={"effect": ("A", "B")}, **LINEAR)
    width = study.forecast(4, rounds=1, draws=2)["width"]
    assert width.iloc[-1] < width[0] / 2


def test_it_rehearses_labels_counts_logarithms_batches_and_controls(pairs):
    table = pairs.sample(90).drop(columns="intervention").assign(drug=["none", "m", "z"] * 30)
    table = table.assign(C=np.exp(table.C), D=pairs.random.poisson(4, 90), day="first")
    options = dict(treatments=["drug"], log=["C"], batch="day", knockdowns=["C", "D"], untreated=1)
    fidelities = [mfcd.Fidelity("strip", 1, measures=["A", "C", "D"]), mfcd.Fidelity("exact", 50)]
    study = mfcd.Study(table, fidelities, strategy="round-robin", samples=3, **options, **LINEAR)
    assert study.forecast(5, rounds=1, draws=1)["experiments"].tolist() == [0, 5]


def test_a_rehearsed_knock_down_keeps_its_causes_and_moves_its_effects(pairs):
    known = dict(required=[("A", "B")], knockdowns=["B"], samples=400, **LINEAR)
    study = mfcd.Study(pairs.sample(2000), **known)
    world = _World(study.posterior, np.random.SeedSequence(0))
    rows = world.run(Request(1, [1], [-3.0], 0, 1.0), journal_of(study).terms, "")
    a, b = rows.values[:, :2].T
    assert rows.soft[:, 1].all() and not rows.hard.any()
    assert b.mean() == pytest.approx(-3, abs=4 * np.sqrt(1.25 / 400 + 2 / 2000))
    assert np.polyfit(a, b, 1)[0] == pytest.approx(1, abs=4 * 0.5 * np.sqrt(1 / 400 + 1 / 2000))


@pytest.mark.parametrize(
    ("given", "message"),
    [({}, "finite budget"), ({"budget": -1}, "budget must"), ({"budget": 1, "draws": 0}, "draws")],
)
def test_bad_arguments_are_named(pairs, given, message):
    with pytest.raises(InputError, match=message):
        mfcd.Study(pairs.sample(20), **LINEAR).forecast(**given)
