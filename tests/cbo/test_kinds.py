"""An optimisation on a learned graph keeps to its variables' kinds, and speaks their labels."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import InputError, cbo
from mfcd.cbo.prior import Prior
from mfcd.cbo.problem import Lever, Problem
from mfcd.cbo.surrogate import Surrogate

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")

MEDIA = {"agar": 0.0, "broth": 3.0, "milk": 1.0}
KINDS = {"medium": "categorical", "cells": "count", "grown": "binary"}
DOMAINS = {"medium": list(MEDIA), "cells": (0.5, 8.5), "lit": (-1, 2)}
CAUSES = [("medium", "Y"), ("cells", "Y"), ("lit", "Y"), ("Y", "grown")]


def mean(setting):
    medium = MEDIA[setting["medium"]] if "medium" in setting else np.mean([*MEDIA.values()])
    return medium + 0.3 * setting.get("cells", 4) + setting.get("lit", 0.5)


def can_be_run(setting):
    allowed = {"medium": MEDIA, "cells": range(20), "lit": (0, 1)}
    return all(value in allowed[name] for name, value in setting.items())


def settings(plan):
    return [{name: row[name] for name in row.intervention.split(";")} for _, row in plan.iterrows()]


@pytest.fixture(scope="module")
def study():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"medium": random.choice(list(MEDIA), 150), "lit": [False, True] * 75})
    table["cells"] = random.poisson(4, 150)
    table["Y"] = list(map(mean, table.to_dict("records"))) + random.normal(0, 0.5, 150)
    table["grown"] = np.where(table.Y + random.normal(size=150) > 3, "yes", "no")
    return mfcd.Study(table, kinds=KINDS, required=CAUSES, fixed=["grown"])


def test_the_best_category_is_found_among_settings_that_can_be_run(study):
    result = cbo.maximize(mean, study.posterior, "Y", DOMAINS, budget=24)
    assert all(map(can_be_run, result.history["intervention"]))
    assert set(result.history["state"]) == {"done"}
    assert result.intervention == {"cells": 8, "lit": 1, "medium": "broth"}


def test_a_plan_with_labels_is_stored_and_told(study, tmp_path):
    plan = cbo.Optimizer(study, "Y", maximize=True, path=tmp_path / "run").ask(n=4)
    planned = settings(plan)
    assert all(map(can_be_run, planned)) and any("medium" in each for each in planned)
    optimizer = cbo.load(tmp_path / "run")
    pd.testing.assert_frame_equal(optimizer.pending, plan)
    plan.assign(Y=list(map(mean, planned))).to_csv(tmp_path / "plan.csv", index=False)
    optimizer.tell(tmp_path / "plan.csv")
    assert optimizer.result.history["intervention"].tolist() == planned
    with pytest.raises(InputError, match="column 'medium': unknown label 'brot'"):
        optimizer.tell(pd.DataFrame({"intervention": ["medium"], "medium": "brot", "Y": 1.0}))


def test_a_cost_function_gets_labels(study):
    costs = {"medium": {"agar": 2, "milk": 5}.__getitem__}
    plan = cbo.Optimizer(study, "Y", {"medium": ["agar", "milk"]}, costs=costs).ask(n=2)
    assert dict(zip(plan["medium"], plan["cost"], strict=True)) == {"agar": 2, "milk": 5}


def test_a_range_beyond_inferred_levels_is_pointed_out(study):
    posterior = mfcd.fit(study.data[["Y"]].assign(dose=[1, 2, 4] * 50))
    with pytest.warns(mfcd.MfcdWarning, match="'dose' looks ordinal, .* 0 to 9"):
        cbo.Optimizer(posterior, "Y", {"dose": (0, 9)})


def test_a_single_label_can_be_the_domain(study):
    plan = cbo.Optimizer(study, "Y", {"medium": ["milk"], "lit": (0, 1)}, maximize=True).ask(n=2)
    assert set(plan["medium"].dropna()) == {"milk"}


def test_a_target_with_labels_is_scored_by_their_positions(study):
    result = cbo.maximize(lambda _: ["yes", "yes", "no"], study, "grown", {"lit": (0, 1)}, budget=1)
    assert result.history["measured"].tolist() == pytest.approx([2 / 3])


@pytest.mark.parametrize(
    ("target", "domains", "options", "message"),
    [
        ("medium", {"lit": (0, 1)}, {}, "target 'medium' is categorical"),
        ("Y", {"medium": (0, 2)}, {}, "domains: 'medium' .* cannot be '0'"),
        ("Y", {"medium": "agar"}, {}, "'medium' needs a list"),
        ("Y", {"cells": (0.2, 0.8)}, {}, "'cells' is a count"),
        ("Y", DOMAINS, dict(doses={"cells": [1.5]}), "doses: 'cells' is a count"),
        ("Y", {"medium": ["agar"]}, dict(doses={"medium": ["milk"]}), "among the labels"),
        ("Y", DOMAINS, dict(cost_per_unit={"medium": 1}), "'medium' has labels"),
    ],
)
def test_what_the_kinds_rule_out_is_named(study, target, domains, options, message):
    with pytest.raises(InputError, match=message):
        cbo.Optimizer(study, target, domains, **options)


def test_a_result_says_the_same_of_every_other_category():
    inputs = np.column_stack([np.linspace(0, 1, 9), np.zeros((9, 2))])
    surrogate = Surrogate(inputs[:1], np.array([2.0]), width=1, unordered=[0])
    for moment in surrogate.predict(inputs, level=0):
        assert np.allclose(moment[:, 1:], moment[:, [1]])
        assert not np.allclose(moment[:, 0], moment[:, 1])


def test_a_prior_is_exact_at_each_of_many_categories():
    codes, effects = np.arange(32.0), np.random.default_rng(0).normal(size=(32, 8))
    problem = Problem("Y", False, {"A": Lever(0, 31, list(codes), is_categorical=True)})
    prior = Prior.tabulate(
        problem, ("A",), lambda _, x: effects[x[:, 0].round().astype(int)], 0, {"A"}
    )
    assert prior(codes[:, None])[0] == pytest.approx(effects.mean(axis=1), abs=1e-3)


def test_the_second_format_opens_for_ever(tmp_path):
    """Never regenerate this file."""
    optimizer = cbo.load(shutil.copy(Path(__file__).with_name("labels.cbo"), tmp_path))
    history = optimizer.result.history
    assert list(history["state"]) == ["done", "done"]
    assert history["intervention"][1] == {"medium": "milk"}
    assert list(optimizer.pending["id"]) == [3]
    assert all(map(can_be_run, settings(optimizer.ask(n=2))))
