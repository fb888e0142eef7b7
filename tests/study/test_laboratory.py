"""Knockouts, knock-downs and untreated controls."""

import warnings

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import InputError, MfcdWarning
from mfcd.core.dataset import Dataset
from mfcd.report import write_report
from mfcd.study.controls import DRIFT_LEVEL, drifts
from mfcd.study.study import space_of

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")


@pytest.fixture
def amounts(pairs):
    """A and B lie about 20, and C and D about 0."""
    return pairs.sample(200).eval("A = A + 20\nB = B + 20")


def offered(study):
    space = space_of(study)
    return {"ABCD"[at]: doses for at, doses in zip(space.variables, space.doses, strict=True)}


def test_knockouts_only(amounts):
    plan = mfcd.Study(amounts, knockouts=True, fixed=["D"], max_targets=2).ask(n=4)
    settings = plan[["value", "A", "B", "C"]].stack().dropna()
    assert len(settings) >= 4 and (settings == 0).all()
    assert not plan["intervention"].str.contains("D").any()
    some = offered(mfcd.Study(amounts, knockouts=["A"], strategy="random"))
    assert (some["A"].tolist(), some["B"]) == ([0], None)


def test_a_knock_down_is_planned_at_its_strength_and_told_as_soft(amounts):
    study = mfcd.Study(amounts, knockdowns={"A": 0.7}, bounds={})
    plan = study.ask()
    assert plan["value"].item() == pytest.approx(0.3 * amounts["A"].mean())
    study.tell(plan.assign(A=7.0, B=7.2, C=0.1, D=0.3))
    assert study.data["intervention"].iloc[-1] == "A (soft)"
    assert study.spent == 1
    assert offered(study)["A"].tolist() == [7]  # as it turned out


def test_a_knock_down_that_works_is_not_out_of_line(amounts):
    study = mfcd.Study(amounts, knockdowns={"A": 0.9}, bounds={}, strategy="random")
    with warnings.catch_warnings(record=True, action="always") as remarks:
        study.tell(study.preview().drop(columns="id").assign(A=2.1, B=20.2, C=0.1, D=0.3))
    assert not any("out of line" in str(each.message) for each in remarks)
    with pytest.warns(MfcdWarning, match="far out of line in 'A'"):
        study.tell(study.ask().assign(A=210.0, B=20.1, C=0.2, D=0.3))


def test_the_report_gives_a_knock_downs_level_beside_other_targets(amounts, tmp_path):
    options = {"knockdowns": {"A": 0.5}, "knockouts": ["C"], "fixed": ["B", "D"]}
    study = mfcd.Study(amounts, max_targets=2, untreated=1, strategy="round-robin", **options)
    write_report(study, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"A = {amounts['A'].mean() / 2:.6g}; C = 0" in page
    assert "other soft intervention" in page and "nothing (untreated)" in page


def test_an_unknown_strength_is_learned_from_other_knock_downs(amounts):
    study, usual = mfcd.Study(amounts, knockdowns=True), amounts[list("ABCD")].mean()
    spread = amounts[list("ABCD")].std(ddof=0)
    assert offered(study)["B"].item() == pytest.approx(usual["B"] / 2)
    assert offered(study)["D"].item() == pytest.approx(usual["D"] - 2 * spread["D"])
    rows = pd.DataFrame([usual, usual]).assign(intervention=["A", "C"])
    rows.loc[0, "A"], rows.loc[1, "C"] = 0.9 * usual["A"], usual["C"] - 3 * spread["C"]
    study.tell(rows)
    assert offered(study)["B"].item() == pytest.approx(0.9 * usual["B"])
    assert offered(study)["D"].item() == pytest.approx(usual["D"] - 3 * spread["D"])


@pytest.mark.parametrize("log", [[], ["A"]])
def test_a_batchs_drift_is_no_part_of_a_knock_downs_strength(amounts, log):
    options = {"knockdowns": ["A"], "bounds": {}, "batch": "day", "log": log}
    study = mfcd.Study(amounts.assign(day="first"), **options)
    rows = amounts[:2].assign(A=15.0, B=[20.1, 19.8], intervention=["A", ""], day="second")
    study.tell(rows)
    assert offered(study)["A"].item() == pytest.approx(amounts["A"].mean(), abs=0.1)


def test_results_without_a_batch_are_pointed_out_and_can_be_mended(amounts):
    study = mfcd.Study(amounts.assign(day="first"), batch="day", doses={"A": [20]}, bounds={})
    results = study.ask().assign(B=20.2, C=0.1, D=0.3)
    with pytest.warns(MfcdWarning, match="the batch column 'day' is blank in 1 of"):
        study.tell(results)
    with warnings.catch_warnings(action="error", category=MfcdWarning):
        study.tell(results.assign(day="second"), correct=True)
    assert study.data["day"].iloc[-1] == "second" and len(study.data) == 201


def test_a_knockout_to_the_middle_of_the_readings_is_pointed_out(amounts):
    with pytest.warns(MfcdWarning, match="but 'C', 'D' often read below"):
        mfcd.Study(amounts, knockouts=True)


def test_one_value_for_several_targets_is_pointed_out(amounts):
    study = mfcd.Study(amounts, max_targets=4, strategy="round-robin")
    plan = study.ask()
    assert plan["intervention"].item() == "A;B;C"  # D is left to measure
    with pytest.warns(MfcdWarning, match="its `value` is not used"):
        study.tell(plan.assign(value=1.0, D=0.3))


def test_a_weak_knock_down_is_worth_less_than_a_strong_one(amounts):
    def information(share):
        study = mfcd.Study(amounts, knockdowns={"A": share}, bounds={})
        return study.ask()["information"].item()

    assert information(0.01) < information(0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"knockdowns": 70}, "below 1"),
        ({"knockdowns": {"C": 0.5}}, "'C' has negative values"),
        ({"knockdowns": ["E"]}, "unknown variable"),
        ({"knockdowns": ["A"], "knockouts": ["A"]}, "also has"),
        ({"knockdowns": ["A"], "doses": {"A": [1]}}, "also has doses"),
        ({"knockdowns": True, "knockouts": True}, "must name"),
        ({"knockouts": ["A"], "log": ["A"]}, "logarithm"),
        ({"knockouts": ["A"], "bounds": {"A": (10, 30)}}, "set to 0, which its bounds leave out"),
        ({"untreated": -1}, "untreated: should be true, false or a number"),
        ({"about": "causes_of=A"}, "or a dict with one of causes_of"),
    ],
)
def test_what_cannot_be_run_is_refused(amounts, options, message):
    with pytest.raises(InputError, match=message):
        mfcd.Study(amounts, **options)


@pytest.mark.parametrize(
    ("untreated", "limits", "experiments", "controls"),
    [
        (True, {"n": 12}, 9, 3),
        (True, {"budget": 3}, 2, 1),
        (True, {"n": 4}, 3, 1),
        (4, {"n": 12}, 8, 4),
    ],
)
def test_controls_fit_within_the_plan(pairs, untreated, limits, experiments, controls):
    study = mfcd.Study(pairs.sample(50), untreated=untreated, strategy="round-robin")
    plan = study.ask(**limits)
    assert (plan["intervention"] == "").tolist() == [False] * experiments + [True] * controls
    assert study.reserved == experiments + controls
    assert study.preview(n=1)["intervention"].item() in pairs.variables  # beside pending controls
    told = study.tell(pairs.sample(controls).assign(id=plan["id"][experiments:].to_numpy()))
    assert (told["state"] == "done").all() and study.spent == controls


def test_drift_without_controls_is_pointed_out(pairs):
    table = pairs.sample(120).assign(day=["first", "second"] * 60)
    table["A"] += 2 * (table["day"] == "second")
    study = mfcd.Study(table, batch="day", strategy="random")
    with pytest.warns(MfcdWarning, match="batches drift"):
        study.ask()
    study.amend(untreated=True)
    with pytest.warns(MfcdWarning, match="no room for untreated controls"):
        study.ask(n=1)


def test_a_single_setting_is_pointed_out_where_it_would_be_a_batch_by_itself(pairs, recwarn):
    table = pairs.sample(120).assign(day=["first", "second"] * 60)
    study = mfcd.Study(table, batch="day", strategy="round-robin")
    study.ask(n=2)
    mfcd.Study(table.drop(columns="day"), strategy="round-robin").ask()
    assert not [each for each in recwarn if "untreated" in str(each.message)]
    with pytest.warns(MfcdWarning, match="only one setting"):
        study.ask()


def test_batches_that_do_not_drift_are_rarely_said_to():
    random, none, trials = np.random.default_rng(0), np.zeros((60, 5), bool), 200

    def data():
        values, batch = random.lognormal(size=(60, 5)), np.arange(60) % 3
        return Dataset(tuple("ABCDE"), (), values, none, none, 0 * batch, batch, none[0], ())

    expected = trials * DRIFT_LEVEL
    assert sum(drifts(data()) for _ in range(trials)) <= expected + 3 * np.sqrt(expected)
