"""Planning over treatments, and telling their results."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.design import STRATEGIES

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")

BOTH = ["guide", "drug"]


def measured(guide, drug, seed=0):
    guide, drug = np.asarray(guide), np.asarray(drug, float)
    a, b = np.random.default_rng(seed).normal(size=(2, len(guide)))
    a, b = a + 1.5 * (guide == "weak"), b + 3 * (guide == "new") - drug
    return pd.DataFrame({"guide": guide, "drug": drug, "A": a, "B": b})


def pilot():
    """Only one guide has too few rows to be sure of."""
    guides = np.repeat(["ctrl", "idle", "weak"], [150, 150, 3])
    table = measured(guides, np.arange(303) % 3)
    table.loc[guides == "weak", "A"] = [1.5, 2, 2.5]
    return table


def filled(plan, samples=12):
    """Only the measurements are entered: the plan says what was applied."""
    form = plan.loc[plan.index.repeat(samples)].reset_index(drop=True)
    guide = form["value"].where(form["intervention"] == "guide", "ctrl")
    drug = form["value"].where(form["intervention"] == "drug", 0)
    return form.assign(**measured(guide, drug, seed=1)[["A", "B"]])


class Scripted:
    def __init__(self, *experiments):
        self.experiments = [(*each, "real") for each in experiments]

    def choose(self, request):
        self.doses, self.information = request.doses, request.information(self.experiments)
        return self.experiments


def test_the_plan_is_the_label_in_doubt_and_its_results_settle_it(tmp_path):
    study = mfcd.Study(pilot(), treatments=BOTH, samples=12, path=tmp_path / "s.mfcd")
    plan = study.ask()
    assert plan[["intervention", "value"]].values.tolist() == [["guide", "weak"]]
    assert plan["settles"].item().startswith("guide -> A")
    study.tell(filled(plan))
    study = mfcd.load(tmp_path / "s.mfcd")
    assert study.data[-12:][BOTH].drop_duplicates().values.tolist() == [["weak", 0]]
    assert study.posterior.edge_probabilities().at["guide", "A"] > 0.95
    assert study.tell(study.data).empty


def test_a_blank_form_says_nothing():
    study = mfcd.Study(pilot(), treatments=BOTH, strategy="random")
    with pytest.raises(mfcd.InputError, match="nothing to tell"):
        study.tell(study.ask(n=3).assign(drug=1))


@pytest.mark.parametrize(
    ("options", "offered"),
    [
        ({}, {"guide", "drug"}),
        ({"fixed": ["drug"]}, {"guide"}),
        ({"bounds": {"A": (0, 1)}}, {"guide", "drug", "A"}),
        ({"fixed": BOTH}, {"A", "B"}),
    ],
)
def test_a_study_offers_its_treatments(options, offered):
    plan = mfcd.Study(pilot(), treatments=BOTH, strategy="random", **options).ask(n=40)
    assert set(plan["intervention"]) == offered
    assert not plan["value"].isin(["ctrl", 0]).any()


def test_every_strategy_plans_labels(tmp_path):
    mfcd.Study(pilot(), treatments=BOTH, path=tmp_path / "s.mfcd")
    for strategy in sorted(set(STRATEGIES) - {"none"}):
        plan = mfcd.load(tmp_path / "s.mfcd", strategy=strategy).ask(n=2)
        assert len(plan) == 2 and set(plan["value"]) <= {"idle", "weak", 1, 2}


def test_a_strategy_of_ones_own_sees_labels():
    own = Scripted(("guide", "idle"), ("guide", "weak"))
    mfcd.Study(pilot(), treatments=BOTH, samples=12, strategy=own).ask(n=2)
    assert own.doses == {"guide": ["idle", "weak"], "drug": [1, 2]}
    assert own.information[1] > 3 * own.information[0]


def test_a_listed_control_can_be_planned_and_told():
    study = mfcd.Study(pilot(), treatments=BOTH, fixed=["drug"], doses={"guide": ["ctrl"]})
    plan = study.ask()
    assert plan["value"].tolist() == ["ctrl"]
    assert study.tell(filled(plan))["value"].tolist() == ["ctrl"]


def test_an_untried_label_comes_first_and_only_once():
    with pytest.warns(mfcd.MfcdWarning, match="'guide = new' is never applied"):
        study = mfcd.Study(pilot(), treatments=BOTH, doses={"guide": ["weak", "new"]}, samples=12)
    plan = study.ask(budget=2)
    assert plan["value"].tolist() == ["new", "weak"]
    assert study.ask()["value"].item() != "new"
    study.tell(filled(plan))
    effect = study.posterior.effects("guide", "B").set_index("value").loc["new"]
    assert effect["mean"] == pytest.approx(3, abs=3 / 12**0.5)
    assert not study.posterior.diagnostics.warnings


def test_treatments_that_came_together_are_planned_apart():
    study = mfcd.Study(pilot().eval("twin = drug"), treatments=[*BOTH, "twin"])
    plan = study.ask(n=2)
    assert plan["intervention"].tolist() == ["drug", "twin"]
    study.tell(filled(plan))
    p = study.posterior.edge_probabilities()["B"]
    assert p["drug"] > 0.95 and p["twin"] < 0.5


def test_a_treatment_without_known_doses_is_named():
    with pytest.warns(mfcd.MfcdWarning, match="'other' will not be suggested.*`doses`"):
        mfcd.Study(pilot().assign(other=0), treatments=[*BOTH, "other"])


def test_extra_rows_may_bring_labels_but_need_the_columns():
    study = mfcd.Study(pilot(), treatments=BOTH)
    study.ask()
    extra = measured(["new"] * 10 + ["non-targeting", ""], np.zeros(12), seed=2)
    with pytest.raises(mfcd.InputError, match="no column 'drug'.*not applied"):
        study.tell(extra.drop(columns="drug"))
    with pytest.warns(mfcd.MfcdWarning, match="new categories: 'new'$"):
        study.tell(extra)
    assert study.data["guide"][-3:].tolist() == ["new", "ctrl", "ctrl"]
    assert ("guide", "B") in study.posterior.graph().edges


def test_the_optimiser_sets_treatments():
    from mfcd.cbo import Optimizer

    table = measured(np.repeat(["ctrl", "idle", "new"], 30), np.arange(90) % 3)
    study = mfcd.Study(table, treatments=BOTH)
    assert Optimizer(study, "B", maximize=True).ask()["guide"].item() == "new"
    with pytest.raises(mfcd.InputError, match="'drug' is a treatment"):
        Optimizer(study, "drug")


def test_a_stored_study_with_treatments_opens_and_goes_on(tmp_path):
    sample = Path(__file__).with_name("formats") / "treatments.mfcd"
    study = mfcd.load(shutil.copy(sample, tmp_path))
    expected = sample.with_suffix(".csv").read_text().splitlines()
    assert study.data[expected[0].split(",")].to_csv(index=False).splitlines() == expected
    assert study.experiments["planned_value"].tolist()[:2] == ["g2", 5]
    assert study.ask()["value"].item() == "g3"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"guide": "ctrl"}, "11 rows say that their planned treatment was not applied"),
        (dict.fromkeys(["id", "intervention", "value"]), "11 rows have no id and no treatment"),
    ],
)
def test_rows_of_a_plan_that_become_controls_draw_a_warning(cells, message):
    study = mfcd.Study(pilot(), treatments=BOTH, samples=12)
    form = filled(study.ask()).assign(guide=None, drug=None).astype(object)
    form.loc[1:, list(cells)] = list(cells.values())
    with pytest.warns(mfcd.MfcdWarning, match=message):
        study.tell(form)
