"""An optimiser's options change, and its results are kept."""

import copy

import networkx as nx
import pandas as pd
import pytest

import mfcd
from mfcd import InputError, cbo

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")


def bowl(setting):
    return (setting.get("Z", 0) - 1) ** 2


@pytest.mark.parametrize("learned", [False, True])
def test_a_wider_range_lets_the_search_go_further(chain, tmp_path, learned):
    graph, target, _, table = chain
    known = (
        (mfcd.fit(table), target, {"Z": (-3, 0)})
        if learned
        else (graph, target, {"Z": (-3, 0)}, table)
    )
    optimizer = cbo.Optimizer(*known, path=tmp_path / "run")
    assert optimizer.run(bowl, 4).intervention["Z"] <= 0
    optimizer.amend(domains={"Z": (-3, 3)})
    result = cbo.load(tmp_path / "run").run(bowl, 10)
    assert result.intervention["Z"] == pytest.approx(1, abs=0.2)
    assert result.spent == 10


def test_doses_constraints_and_functions_can_come_later(chain):
    optimizer = cbo.Optimizer(*chain, noise_std=0)
    optimizer.amend(doses={"Z": [-1, 0, 1, 2]}, constraints=[lambda setting: setting["Z"] < 1])
    optimizer.amend(costs={"Z": abs}, doses={"Z": [-2, -1, 2]})
    plan = copy.deepcopy(optimizer).ask(n=5).query("intervention == 'Z'")
    assert sorted(zip(plan["Z"], plan["cost"], strict=True)) == [(-2, 2), (-1, 1)]
    assert optimizer.amendments["option"].tolist() == ["doses", "constraints", "doses", "costs"]


def test_a_known_graph_takes_another_variable():
    optimizer = cbo.Optimizer(nx.DiGraph([("A", "Y"), ("B", "Y")]), "Y", {"A": (0, 1)})
    optimizer.amend(domains={"B": (0, 1)})
    assert frozenset("AB") in optimizer.sets


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "X"}, "unknown option"),
        ({"domains": {"W": (0, 1)}}, "unknown variable 'W'"),
        ({"domains": {"Y": (0, 1)}}, "target"),
        ({"domains": {"Z": (1, 0)}}, "empty"),
        ({"domains": None}, "mapping"),
        ({"costs": {"Z": abs}}, "cannot be kept in a file"),
        ({"constraints": ["Z > 5"]}, "nothing within the domains"),
        ({"noise_std": -1}, "noise_std"),
    ],
)
def test_an_amendment_that_cannot_hold_changes_nothing(chain, tmp_path, options, message):
    optimizer = cbo.Optimizer(*chain, path=tmp_path / "run")
    before = optimizer.path.read_bytes()
    with pytest.raises(InputError, match=message):
        optimizer.amend(**options)
    assert optimizer.path.read_bytes() == before


def test_the_history_has_the_best_after_each_tell(chain):
    optimizer = cbo.Optimizer(*chain, noise_std=0)
    for z in (3.0, 1.0, -2.0):
        optimizer.tell(pd.DataFrame({"intervention": "Z", "Z": [z], "Y": bowl({"Z": z}) - 9}))
    assert optimizer.result.history["best_intervention"].tolist() == [{"Z": 3}, {"Z": 1}, {"Z": 1}]


def test_a_result_that_breaks_a_constraint_is_pointed_out(chain):
    optimizer = cbo.Optimizer(*chain, constraints="Z <= 1")
    with pytest.warns(mfcd.MfcdWarning, match="experiment 2 breaks a constraint"):
        optimizer.tell(pd.DataFrame({"intervention": "Z", "Z": [1, 1.1], "Y": [0.3, 0.2]}))


def test_text_is_no_truth_value(chain):
    with pytest.raises(InputError, match="maximize must be True or False"):
        cbo.Optimizer(*chain, maximize="False")
