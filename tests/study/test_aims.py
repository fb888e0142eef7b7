"""Several targets and aimed questions, from the options to the results."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import InputError
from mfcd.report import write_report
from mfcd.simulate import ordinary_system, run

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")


def test_a_plan_sets_several_variables_and_is_charged_for_them(pairs):
    study = mfcd.Study(
        pairs.sample(200), max_targets=2, extra_target_cost=0.25, costs={"C": 1.25, "D": 1.25}
    )
    plan = study.ask()
    targets = plan["intervention"].item().split(";")
    assert targets[0] in "AB" and targets[1] in "CD" and plan["value"].isna().all()
    assert plan["cost"].item() == 1.5
    study.tell(pairs.sample(20, **plan[targets].iloc[0]).assign(id=plan["id"].item()))
    assert study.spent == 1.5
    p = study.posterior.edge_probabilities()
    assert p.loc["A", "B"] > 0.95 and p.loc["C", "D"] > 0.95


def test_a_question_is_kept_followed_and_refused_once_settled(pairs, tmp_path):
    path = tmp_path / "study.db"
    mfcd.Study(pairs.sample(300), path=path, about={"edges": [("C", "D")]})
    study = mfcd.load(path)
    assert study.ask()["intervention"].item() in "CD"
    study.tell(pairs.sample(30, C=3.0))
    with pytest.raises(InputError, match="the data have settled the listed edges: found C → D"):
        study.ask()
    assert study.preview().empty
    write_report(study, tmp_path / "report.html")

    study.amend(about={"effect": ("C", "D")})
    assert study.preview()["intervention"].item() == "C"
    answer = mfcd.design.progress(study.posterior, study.options["about"])
    assert str(answer).startswith(
        "the effect of C on D: there is one with probability 1.00; taking C from -"
    )
    assert "changes D by 1." in str(answer)


@pytest.mark.parametrize("about", ["graph", {"effects_of": "guide"}, {"effect": ("guide", "Y")}])
def test_two_labels_of_one_treatment_are_never_set_together(about):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"guide": np.resize(["control", "a", "b"], 36), "drug": np.arange(36) % 2})
    table["X"] = random.normal(size=36) + 0.8 * table["drug"]
    table["Y"] = random.normal(size=36) + 1.2 * (table["guide"] != "control")
    study = mfcd.Study(table, treatments=["guide", "drug"], max_targets=2, about=about, samples=5)
    plan = study.ask(n=3)
    assert (plan["information"] > 0).all() and plan["intervention"].str.contains("guide").any()
    assert set(plan["intervention"]) <= {"guide", "drug", "guide;drug"}


def test_an_untried_treatment_leaves_its_question_open_and_labels_have_information():
    class Asking:
        def choose(self, request):
            self.nats = request.information([("guide", "a", "real")])
            return []

    random, strategy = np.random.default_rng(0), Asking()
    table = pd.DataFrame({"guide": np.resize(["control"] * 7 + ["a"], 32), "drug": 0.0})
    table["Y"] = random.normal(size=32) + 1.2 * (table["guide"] == "a")
    options = {"treatments": ["guide", "drug"], "doses": {"drug": [2.0]}, "samples": 5}
    study = mfcd.Study(table, [mfcd.Fidelity("real")], about={"effects_of": "drug"}, **options)
    assert study.preview()[["intervention", "value"]].to_numpy().tolist() == [["drug", 2.0]]
    study.amend(about="graph", strategy=strategy)
    study.ask()
    assert strategy.nats.item() > 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"about": {"causes_of": "b"}}, "unknown variable in about: 'b'; the nearest is 'B'"),
        ({"about": 3}, "unknown about '3'"),
        ({"max_targets": 4, "fixed": ["A"]}, "max_targets is 4, but only 3 variables can be set"),
        ({"max_targets": 0}, "max_targets: should be greater than or equal to 1"),
        ({"extra_target_cost": -1}, "extra_target_cost: should be greater than or equal to 0"),
    ],
)
def test_impossible_requests_get_one_line(pairs, options, message):
    with pytest.raises(InputError, match=message):
        pairs.study(**options)


def test_a_closed_loop_carries_sets_and_ends_with_its_question():
    system = ordinary_system("linear", 6, seed=0, edges_per_variable=0.8)
    options = {"fidelities": [mfcd.Fidelity("real")], "observations": 300, "samples": 20}
    edges = [(f"X{i + 1}", f"X{j + 1}") for i, j in np.argwhere(system.adjacency)]
    result = run(system, budget=9, max_targets=3, about={"edges": edges}, **options)
    assert 0 < result.metrics["spent"] < 9
    told = result.study.experiments
    assert told["intervention"].str.contains(";").any()
    assert told["setting"].equals(told["planned_setting"])


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_the_report_shows_the_question_and_each_target_s_value(pairs, tmp_path):
    options = dict(max_targets=2, doses={"A": [2.5], "C": [-1.5]}, bounds={})
    study = mfcd.Study(pairs.sample(100), about={"edges": [("A", "B"), ("C", "D")]}, **options)
    write_report(study, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "The listed edges: 0 of 2 pairs settled" in page
    assert "A = 2.5; C = -1.5" in page
