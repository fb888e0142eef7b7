"""A study of discrete variables speaks the user's labels, and plans only what can be run."""

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd.report import write_report
from mfcd.tables import write_table

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")

STAGES, TISSUES = ["low", "mid", "high"], ["<b>gut", "liver", "skin"]
KINDS = {"smoker": "binary", "stage": STAGES, "tissue": "categorical", "cells": "count"}
LEVELS = {"smoker": ["no", "yes"], "stage": STAGES, "tissue": TISSUES, "dose": [0.5, 1, 4]}
STRATEGIES = ["information-per-cost", "soft", "cbed-real", "ait-real", "random"]


def sample(rows, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.choice(each, rows) for name, each in LEVELS.items()})
    table["cells"] = random.poisson(20 + 10 * (table.smoker == "yes"))
    table["mass"] = (table.tissue == "skin") + table.dose / 2 + random.normal(size=rows)
    return table


def filled(plan):
    """The plan with its blanks measured. What was set is left to its `value`."""
    results = plan.assign(**sample(len(plan), seed=1).astype(object))
    for row, name in enumerate(plan["intervention"]):
        results.loc[row, name] = None
    return results


def can_take(name, value):
    if name in LEVELS:
        return value in LEVELS[name]
    return name == "mass" or (value >= 0 and value % 1 == 0)


class Fixed:
    def __init__(self, *settings):
        self.settings = settings

    def choose(self, request):
        self.request = request
        return [(name, value, "real") for name, value in self.settings]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return mfcd.Study(sample(80), path=tmp_path_factory.mktemp("kinds") / "s.mfcd", kinds=KINDS)


@pytest.fixture
def path(original, tmp_path):
    (tmp_path / "s.mfcd").write_bytes(original.path.read_bytes())
    return tmp_path / "s.mfcd"


def test_a_reopened_study_has_its_kinds_and_labels(path):
    study = mfcd.load(path)
    assert study.posterior.kinds.to_dict() == KINDS | {
        "stage": "ordinal",
        "dose": "ordinal",
        "mass": "continuous",
    }
    for name, column in sample(80).items():
        assert study.data[name].tolist() == column.tolist()


def test_its_data_can_be_fitted_again_with_its_kinds(original):
    again = mfcd.fit(original.data, kinds=original.posterior.kinds)
    assert np.array_equal(again.data.values, original.posterior.data.values)


def test_the_kinds_of_pandas_categoricals_are_kept(tmp_path):
    table = sample(40)[["tissue", "mass"]].astype({"tissue": "category"})
    mfcd.Study(table, path=tmp_path / "s")
    study = mfcd.load(tmp_path / "s")
    study.tell(sample(3, seed=1)[["tissue", "mass"]])
    assert study.posterior.kinds["tissue"] == "categorical"


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_plans_values_that_can_be_taken(path, strategy):
    study = mfcd.load(path, strategy=strategy)
    plan = pd.concat([study.ask(n=10), study.ask(n=3)])
    assert len(plan) == 13
    assert all(map(can_take, plan["intervention"], plan["value"]))


def test_random_plans_reach_every_level(path):
    plan = mfcd.load(path, strategy="random").ask(n=300)
    assert all(map(can_take, plan["intervention"], plan["value"]))
    for name, levels in LEVELS.items():
        assert set(plan["value"][plan["intervention"] == name]) == set(levels)


def test_bounds_and_doses_narrow_the_levels():
    limits = dict(bounds={"cells": (-5, 2.5), "dose": (0.7, 9)}, doses={"stage": ["high"]})
    plan = mfcd.Study(sample(80), kinds=KINDS, strategy="random", **limits).ask(n=100)
    planned = plan.groupby("intervention")["value"].agg(set).to_dict()
    assert planned == {"cells": {0, 1, 2}, "dose": {1, 4}, "stage": {"high"}}


def test_doses_or_a_declaration_overrule_an_inferred_kind():
    options = dict(table=sample(80)[["dose", "mass"]], fixed=["mass"], strategy="random")
    assert mfcd.Study(**options, doses={"dose": [2.5]}).ask()["value"].item() == 2.5
    assert mfcd.Study(**options, kinds="continuous").ask(n=20)["value"].nunique() == 20


def test_bounds_beyond_inferred_levels_are_pointed_out():
    with pytest.warns(mfcd.MfcdWarning, match="'dose' looks ordinal, .* only to 1, 4; .* 1 to 9"):
        mfcd.Study(sample(80)[["dose", "mass"]], bounds={"dose": (1, 9)})


def test_categories_that_recur_by_chance_are_new_data():
    table = pd.DataFrame(np.random.default_rng(0).choice(TISSUES, (160, 6)), columns=[*"ABCDEF"])
    assert 0 < table[:80].duplicated().mean() < 0.1 and len(table[:80].merge(table[80:]))
    study = mfcd.Study(table[:80], kinds="categorical")
    study.tell(table[80:])
    assert len(study.data) == 160
    assert study.tell(table).empty


def test_a_noisy_fidelity_does_not_widen_what_can_be_set():
    random = np.random.default_rng(0)
    real = pd.DataFrame({"on": [0, 1] * 20, "level": random.normal(size=40).clip(0)})
    screen = real + random.normal(0, 0.3, real.shape)
    table = pd.concat([real, screen.assign(fidelity="screen")])
    fidelities = [mfcd.Fidelity("screen", 1, 0.3), mfcd.Fidelity("real", 2)]
    plan = mfcd.Study(table, fidelities, strategy="random").ask(n=100)
    assert set(plan.query("intervention == 'on'")["value"]) == {0, 1}
    assert plan["value"].min() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(doses={"tissue": ["bone"]}), "doses: 'tissue' .* cannot be 'bone'"),
        (dict(doses={"cells": [1.5]}), "doses: 'cells' is a count"),
        (dict(doses={"mass": ["high"]}), "doses: .*'mass'"),
        (dict(bounds={"tissue": (0, 1)}), "'tissue' has labels"),
        (dict(bounds={"cells": (0.2, 0.8)}), "'cells' is a count, so it has no value"),
        (dict(method="licence"), "'tissue' is categorical"),
    ],
)
def test_options_that_the_kinds_rule_out_leave_no_file(tmp_path, options, message):
    with pytest.raises(mfcd.InputError, match=message):
        mfcd.Study(sample(80), path=tmp_path / "s", kinds=KINDS, **options)
    assert not (tmp_path / "s").exists()


def test_a_strategy_of_ones_own_speaks_labels(path):
    strategy = Fixed(("tissue", "liver"), ("dose", 1.2))
    study = mfcd.load(path, strategy=strategy)
    assert study.ask(n=2)["value"].tolist() == ["liver", 1]
    study.ask()
    assert strategy.request.doses == LEVELS
    assert strategy.request.counts == ["cells"]
    assert strategy.request.pending[0] == ("tissue", "liver", "real")
    assert strategy.request.information([("stage", "high", "real")]).shape == (1,)


@pytest.mark.parametrize("choice", [("tissue", "bone"), ("tissue", 1), ("cells", 25.5)])
def test_its_impossible_choice_is_refused(path, choice):
    with pytest.raises(mfcd.InputError, match=f"strategy: '{choice[0]}'"):
        mfcd.load(path, strategy=Fixed(choice)).ask()


@pytest.mark.parametrize("suffix", [None, ".csv", ".xlsx", ".parquet"])
def test_a_plan_is_told_as_it_was_written(path, suffix):
    settings = ("tissue", "liver"), ("smoker", "yes"), ("cells", 25), ("mass", 0.25)
    study = mfcd.load(path, strategy=Fixed(*settings))
    results = filled(study.ask(n=4))
    if suffix:
        write_table(results, results := path.with_suffix(suffix))
    study.tell(results)
    study = mfcd.load(path)
    values = [value for _, value in settings]
    assert study.experiments["value"].tolist() == values
    assert study.experiments["planned_value"].tolist() == values
    assert [study.data.at[80 + row, name] for row, (name, _) in enumerate(settings)] == values
    assert study.tell(results).empty


@pytest.mark.parametrize("column", ["value", "tissue"])
def test_an_experiment_may_be_run_at_another_label(path, column):
    study = mfcd.load(path, strategy=Fixed(("tissue", "liver")))
    told = study.tell(filled(study.ask()).assign(**{column: "Skin"}))
    assert told[["value", "planned_value"]].iloc[0].tolist() == ["skin", "liver"]


def test_a_new_category_keeps_the_old_ones_codes(path):
    study, other = mfcd.load(path), mfcd.load(path)
    with pytest.warns(mfcd.MfcdWarning, match="'tissue' has new categories: 'bone'"):
        study.tell(sample(2, seed=1).assign(tissue="bone"))
    assert other.data["tissue"].tolist() == [*sample(80)["tissue"], "bone", "bone"]
    assert other.posterior.data.domains[2].labels == (*TISSUES, "bone")


def test_a_corrected_slip_is_no_category(path):
    study = mfcd.load(path, strategy="random")
    study.tell(sample(1, seed=1).assign(tissue="livr"))
    assert "livr" in study.ask(n=100)["value"].tolist()
    study.tell(sample(1, seed=1).assign(tissue="liver", id=1), correct=True)
    assert "livr" not in study.ask(n=100)["value"].tolist()
    assert len(mfcd.load(path).ask()) == 1


@pytest.mark.parametrize(("name", "cell"), [("smoker", "ex"), ("stage", "top"), ("cells", 0.5)])
def test_results_that_a_kind_cannot_hold_change_nothing(path, name, cell):
    study, before = mfcd.load(path), path.read_bytes()
    with pytest.raises(mfcd.InputError, match=f"row 0, column '{name}': .*'{cell}'"):
        study.tell(sample(1, seed=1).assign(tissue="bone", **{name: cell}))
    assert path.read_bytes() == before
    assert "bone" not in study._journal.terms.layout.labels["tissue"]


def test_a_prediction_takes_and_gives_labels(original):
    table = original.posterior.predict({"tissue": "liver", "cells": 25})
    assert table.at["tissue", "probabilities"] == {"<b>gut": 0, "liver": 1, "skin": 0}
    assert list(table.at["stage", "probabilities"]) == STAGES
    assert sum(table.at["smoker", "probabilities"].values()) == pytest.approx(1)
    assert table.loc[["smoker", "stage", "tissue"], "mean"].isna().all()
    assert table.loc["cells", ["mean", "lower", "upper"]].tolist() == pytest.approx([25] * 3)


@pytest.mark.parametrize("setting", [{"tissue": "bone"}, {"tissue": 1}, {"cells": -1}])
def test_a_prediction_refuses_an_impossible_setting(original, setting):
    with pytest.raises(mfcd.InputError, match=f"'{next(iter(setting))}' .* cannot be"):
        original.posterior.predict(setting)


def test_the_report_shows_labels_as_text(path):
    study = mfcd.load(path, strategy=Fixed(("tissue", "<b>gut"), ("mass", 0.25)))
    study.tell(filled(study.ask(n=2))[:1])
    write_report(study, path.with_suffix(".html"))
    page = path.with_suffix(".html").read_text("utf-8")
    assert "&lt;b&gt;gut" in page and "<b>gut" not in page
