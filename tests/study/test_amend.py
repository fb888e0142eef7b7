"""A study's options change, and all that it holds is kept."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import Fidelity, InputError, MfcdWarning

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")


def probabilities(study):
    return study.posterior.edge_probabilities()


def test_a_fidelity_can_come_before_those_in_use(asked, pairs):
    study, plan = asked
    results = pairs.fill(plan)
    study.tell(results[:1])
    before = study.data, study.experiments, study.pending
    study.amend(fidelities=[Fidelity("strip", 0.5, noise_std=1), *pairs.fidelities])
    study = mfcd.load(study.path, strategy="random")
    for old, new in zip(before, (study.data, study.experiments, study.pending), strict=True):
        pd.testing.assert_frame_equal(new, old)
    assert study.tell(results)["fidelity"].tolist() == ["exact", "screen"]
    assert study.spent == 18
    assert study.ask(budget=0.5)["fidelity"].tolist() == ["strip"]


def test_the_default_fidelity_becomes_the_last_and_its_forms_still_serve(pairs):
    study = mfcd.Study(pairs.sample(50))
    plan = study.ask()
    with pytest.warns(MfcdWarning, match="50 rows .* at 'real' are now at 'exact'"):
        study.amend(fidelities=pairs.fidelities)
    assert set(study.data["fidelity"]) == {"exact"}
    told = study.tell(pairs.fill(plan))
    assert told[["fidelity", "cost"]].to_numpy().tolist() == [["exact", 1]]


@pytest.mark.parametrize(
    "options",
    [
        {"required": [("B", "A")], "forbidden": [("C", "D")]},
        {"tiers": [["B"], ["A"]], "seed": 4},
        {"kinds": {"E": "continuous"}, "log": ["E"]},
        {"soft": ["A"]},
        {"missing": [7]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_amended_study_is_as_one_that_started_so(pairs, options):
    table = pd.concat([pairs.sample(80), pairs.sample(5, A=2.0)], ignore_index=True)
    table["E"] = pairs.random.poisson(8, len(table)) + 1
    study, fresh = mfcd.Study(table), mfcd.Study(table, **options)
    assert study.amend(**options)["option"].tolist() == [k for k in study.options if k in options]
    pd.testing.assert_frame_equal(study.data, fresh.data)
    pd.testing.assert_frame_equal(probabilities(study), probabilities(fresh))


def test_only_a_change_to_the_model_is_fitted(asked, monkeypatch):
    study, _ = asked
    with monkeypatch.context() as patch:
        patch.delattr(mfcd.study.fits, "posterior_of")
        study.amend(budget=90, samples=4, fixed=["D"], strategy="random")
        assert len(mfcd.load(study.path).ask()) == 1
    study.amend(required=[("B", "A")])
    monkeypatch.delattr(mfcd.study.fits, "posterior_of")
    assert probabilities(mfcd.load(study.path)).at["B", "A"] == 1
    assert len(study.history) == 2


def test_labels_keep_their_meaning_when_their_order_changes(pairs):
    table = pairs.sample(60).assign(stage=pairs.random.choice(["early", "late"], 60))
    options = dict(kinds={"stage": "categorical"}, bounds={}, doses={"stage": ["late"]})
    study = mfcd.Study(table, strategy="random", **options)
    study.ask()
    study.amend(kinds={"stage": ["late", "mid", "early"]})
    assert study.data["stage"].tolist() == table["stage"].tolist()
    assert study.pending["value"].tolist() == ["late"]
    assert study.posterior.kinds["stage"] == "ordinal"


def test_a_new_drug_can_be_offered(pairs):
    table = pairs.sample(60).drop(columns="intervention").assign(drug=["none", "m", "z"] * 20)
    study = mfcd.Study(table, treatments=["drug"], doses={"drug": ["z"]})
    study.ask()
    study.amend(doses={"drug": ["a"]})
    assert study.ask()["value"].tolist() == ["a"]
    assert study.pending["value"].tolist() == ["z", "a"]
    assert study.data["drug"].tolist() == table["drug"].tolist()


def test_first_bounds_say_what_they_take_away(asked):
    with pytest.warns(MfcdWarning, match="'B', 'C', 'D' no longer"):
        asked[0].amend(bounds={"A": (0, 1)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fidelities": [Fidelity("exact", 8)]}, "experiments at 'screen'"),
        ({"fidelities": [Fidelity("screen", 2), Fidelity("exact", 8, measures=["A"])]}, "'B'"),
        ({"log": True}, "no logarithm"),
        ({"kinds": {"A": "count"}}, "not a count"),
        ({"required": [("A", "B"), ("B", "A")]}, "cycle"),
        ({"bounds": {"E": (0, 1)}}, "unknown variable"),
        ({"costs": {"A": {"blot": 1}}}, "unknown fidelity"),
        ({"method_options": {"mechansim": "linear"}}, "mechansim"),
        ({"strategy": "best"}, "unknown strategy"),
        ({"variables": ["A", "B"]}, "variables cannot be amended"),
        ({"batch": "day"}, "batch cannot be amended"),
        ({"ignore": ["A"]}, "stays one"),
    ],
)
def test_an_amendment_that_cannot_hold_changes_nothing(asked, pairs, options, message):
    study, plan = asked
    before, known = study.path.read_bytes(), probabilities(study)
    with pytest.raises(InputError, match=message):
        study.amend(budget=99, **options)
    assert (study.path.read_bytes(), study.budget) == (before, 60)
    assert np.array_equal(probabilities(study), known)
    assert len(study.tell(pairs.fill(plan))) == 3


def test_a_sheet_without_fidelities_counts_once_after_a_better_instrument_comes(asked, pairs):
    study, sheet = asked[0], pairs.sample(5).assign(cost=5)
    study.tell(sheet)
    with pytest.warns(MfcdWarning, match="'best' is now the real system"):
        study.amend(fidelities=[*pairs.fidelities, Fidelity("best", 30)])
    assert study.tell(pd.concat([sheet, pairs.sample(1)]))["rows"].tolist() == [1]
    assert study.spent == 25


def test_a_value_that_was_accepted_does_not_bar_an_amendment(pairs):
    table = pairs.sample(60)
    table.loc[:1, "D"] = 99
    study = mfcd.Study(table, kinds={"D": "continuous"})
    assert study.amend(kinds=None)["option"].tolist() == ["kinds"]


def test_extra_rows_show_the_range_of_what_they_set(asked, pairs):
    told = asked[0].tell(pd.concat([pairs.sample(1, A=a) for a in (1.0, 4.0)]))
    assert told["setting"].item() == "A = 1 to 4" and told["value"].isna().all()
