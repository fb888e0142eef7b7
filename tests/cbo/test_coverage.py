"""The search repeats no setting that has no noise, and overlooks none that was never observed."""

import itertools
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import MfcdWarning, cbo
from mfcd.cbo.prior import Prior
from mfcd.cbo.problem import Lever, Problem
from mfcd.cbo.search import Search

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")

EDGE, STAR = nx.DiGraph([("A", "Y")]), nx.DiGraph([("A", "Y"), ("B", "Y")])
SQUARE = {"A": (0, 1), "B": (0, 1)}
DOSES = {"A": [0, 0.1, 1], "B": [0.3, 1]}


def tried(result):
    return [tuple(x.items()) for x in result.history["intervention"]]


def test_each_of_six_settings_is_run_once():
    options = {"doses": DOSES, "noise_std": 0, "budget": 30}
    result = cbo.minimize(lambda x: x["A"] + x["B"], STAR, "Y", SQUARE, **options)
    assert sorted(tried(result)) == [
        (("A", a), ("B", b)) for a, b in itertools.product(*DOSES.values())
    ]
    assert (result.intervention, result.spent) == ({"A": 0, "B": 0.3}, 12)


def test_batches_repeat_nothing_even_if_it_came_back_as_float32():
    optimizer = cbo.Optimizer(STAR, "Y", SQUARE, doses=DOSES, noise_std=0)
    first = optimizer.ask(n=4)
    optimizer.tell(first.assign(Y=first.A).astype({"A": "float32", "B": "float32"}))
    plans = pd.concat([first, optimizer.ask(n=15)])
    assert sorted(zip(plans.A, plans.B, strict=True)) == [*itertools.product(*DOSES.values())]
    assert optimizer.ask().empty


def test_a_corner_of_a_range_is_not_repeated():
    result = cbo.minimize(lambda x: x["A"], EDGE, "Y", {"A": (0, 1)}, noise_std=0, budget=10)
    assert len(set(tried(result))) == 10
    assert result.intervention == {"A": 0}


def test_counts_labels_and_the_empty_setting_are_each_run_once():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"M": random.choice(["agar", "milk"], 80), "N": random.poisson(3, 80)})
    table["Y"] = (table.M == "milk") + table.N + random.normal(0, 0.1, 80)
    kinds = {"M": "categorical", "N": "count"}
    posterior = mfcd.fit(table, kinds=kinds, required=[("M", "Y"), ("N", "Y")])

    def experiment(x):
        return 0.0 if x else table.Y.mean()

    def run(experiment):
        domains = {"M": ["agar", "milk"], "N": (0.5, 3)}
        return tried(cbo.minimize(experiment, posterior, "Y", domains, kind="mis", noise_std=0))

    settings = run(experiment)
    assert len(settings) == len(set(settings)) == 2 * 3 + 2 + 3
    settings = run(lambda x: 9.0 if x else table.Y.mean())
    assert len(settings) == len(set(settings)) == 2 * 3 + 2 + 3 + 1 and () in settings


def test_the_last_of_many_settings_is_found():
    doses = np.arange(700.0)
    earlier = pd.DataFrame({"intervention": "A", "A": np.delete(doses, 333), "Y": 1.0})
    optimizer = cbo.Optimizer(EDGE, "Y", {"A": (0, 699)}, earlier, doses={"A": doses}, noise_std=0)
    assert optimizer.ask(n=2)["A"].tolist() == [333]


def rising(values, seed):
    random = np.random.default_rng(seed)
    a = random.choice(values, 150)
    return pd.DataFrame({"A": a, "Y": a + random.normal(0, 0.2, 150)}), random


@pytest.mark.parametrize(
    ("seen", "unseen", "kind"),
    [
        ([0, 1, 2], 5, None),
        ([0, 1, 2, 4, 5], 3, None),
        ([0, 1, 2, 4, 5], 3, "ordinal"),
        ([0, 1, 2], 5, "categorical"),
        ([0], 1, "binary"),
    ],
)
def test_a_dose_with_no_rows_is_tried_though_the_trend_is_against_it(seen, unseen, kind):
    table, random = rising(seen, seed=0)
    known = (mfcd.fit(table, kinds={"A": kind}), None) if kind else (EDGE, table)

    def experiment(x):
        return (-3 if x.get("A") == unseen else x.get("A", np.mean(seen))) + random.normal(0, 0.2)

    options = {"doses": {"A": [*seen, unseen]}, "budget": 6}
    result = cbo.minimize(experiment, known[0], "Y", {"A": (0, 5)}, known[1], **options)
    assert result.intervention == {"A": unseen}


def test_a_dip_beyond_the_observed_range_is_found():
    table, _ = rising(np.linspace(0, 2, 100), seed=0)

    def experiment(x):
        return x["A"] - 12 * np.exp(-(((x["A"] - 8) / 1.5) ** 2))

    result = cbo.minimize(experiment, EDGE, "Y", {"A": (0, 10)}, table, budget=10)
    assert result.intervention["A"] == pytest.approx(7.9, abs=0.3)


@pytest.mark.parametrize("options", [{"kinds": {"M": "categorical"}}, {"treatments": ["M"]}])
@pytest.mark.parametrize("effect", [0, 2])
def test_a_label_with_no_rows_is_tried_even_if_the_others_do_nothing(options, effect, tmp_path):
    random, means = np.random.default_rng(0), {"control": 0, "milk": effect, "soy": -3}
    table = pd.DataFrame({"M": random.choice(["control", "milk"], 80), "B": random.normal(size=80)})
    table["Y"] = table.M.map(means) + 0.3 * table.B + random.normal(0, 0.2, 80)
    arguments = mfcd.fit(table, **options), "Y", {"M": list(means), "B": (-2, 2)}
    with pytest.warns(MfcdWarning, match=r"no row has the labels \['soy'\]"):
        cbo.Optimizer(*arguments, path=tmp_path / "run")
    result = cbo.load(tmp_path / "run").run(
        lambda x: means.get(x.get("M"), effect / 2) + 0.3 * x.get("B", 0), budget=8
    )
    assert result.intervention["M"] == "soy"


def test_a_prior_outlives_a_change_of_range():
    first = Problem("Y", False, {"A": Lever(1, 3)})
    prior = Prior.tabulate(first, ("A",), lambda _, x: x**2 + [-0.1, 0.1], seed=0)

    def predicted(low, high, dose):
        problem = replace(first, levers={"A": Lever(low, high, [dose])})
        observations = pd.DataFrame({"A": np.nan, "Y": [3.0, 5.0]})
        search = Search(problem, {("A",): 1}, lambda _: prior, observations, None, {}, 0)
        search.update({}, ())
        return search.suggest(1, [])

    assert predicted(2, 2.6, 2.5).mean == pytest.approx(6.25, abs=1e-3)
    within, beyond = predicted(-10, 10, 3), predicted(-10, 10, 8)
    assert (within.mean, beyond.mean) == pytest.approx((9, 9))
    assert beyond.std > 1.5 * within.std
