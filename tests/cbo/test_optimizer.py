import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from mfcd import InputError, MfcdWarning, cbo


def answered(plan):
    return plan.assign(Y=(plan.Z - 1) ** 2)


def test_reopening_never_changes_the_suggestions(chain, tmp_path):
    path, in_memory = tmp_path / "run.cbo", cbo.Optimizer(*chain, seed=3)
    cbo.Optimizer(*chain, seed=3, path=path)
    for _ in range(3):
        plan = in_memory.ask(n=2)
        pd.testing.assert_frame_equal(cbo.load(path).ask(n=2), plan)
        pd.testing.assert_frame_equal(cbo.load(path).pending, plan)
        in_memory.tell(answered(plan))
        cbo.load(path).tell(answered(plan))
    pd.testing.assert_frame_equal(cbo.load(path).result.history, in_memory.result.history)


def test_a_plan_keeps_to_its_budget_and_away_from_what_is_pending(chain):
    optimizer = cbo.Optimizer(*chain)
    assert optimizer.ask(budget=0.5).empty
    plan = pd.concat([optimizer.ask(budget=2.5), optimizer.ask()])
    assert list(plan["id"]) == [1, 2, 3]
    assert np.diff(np.sort(plan.Z)).min() > 0.3


def test_a_form_comes_back_from_a_file_and_counts_once(chain, tmp_path):
    optimizer = cbo.Optimizer(*chain)
    form = answered(optimizer.ask(n=2))
    extra = pd.DataFrame({"intervention": ["X", None], "X": [1, 0.1], "Z": [0.5, 0.2], "Y": [3, 4]})
    pd.concat([form, extra]).to_csv(tmp_path / "form.csv", sep=";", decimal=",", index=False)
    optimizer.tell(tmp_path / "form.csv")
    with pytest.warns(MfcdWarning, match="4 rows that were told before"):
        optimizer.tell(tmp_path / "form.csv")
    assert np.allclose(optimizer.result.history["measured"], [*form.Y, 3])
    assert optimizer.experiments["rows"].tolist() == [1, 1, 1, 1]


def test_experiments_that_fail_are_withdrawn_wait_or_run_differently(chain):
    optimizer = cbo.Optimizer(*chain, cost_per_unit={"Z": 1})
    plan = optimizer.ask(n=4)
    optimizer.tell(
        plan.assign(Z=[1.7, *plan.Z[1:]], Y=[0.5, None, None, None], status=["", "failed", "", ""])
    )
    optimizer.cancel(3)
    history = optimizer.result.history
    assert list(history["state"]) == ["done", "failed"]
    assert history["intervention"][0] == {"Z": 1.7}
    assert list(history["cost"]) == [2.7, plan["cost"][1]]
    assert list(optimizer.pending["id"]) == [4]
    with pytest.raises(InputError, match="no pending experiment 3"):
        optimizer.cancel([4, 3])


def test_a_result_is_replaced_only_on_request(chain):
    optimizer = cbo.Optimizer(*chain)
    optimizer.ask()
    optimizer.tell(pd.DataFrame({"id": [1], "Y": [5.0]}))
    with pytest.raises(InputError, match="correct=True"):
        optimizer.tell(pd.DataFrame({"id": [1], "Y": [0.5]}))
    optimizer.tell(pd.DataFrame({"id": [1], "Y": [0.5]}), correct=True)
    assert list(optimizer.result.history["measured"]) == [0.5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": [1, 9]}, "row 1: there is no experiment with id 9"),
        ({"id": [1, 1]}, "differ in what was set"),
        ({"Y": [1, "high"]}, "'high' is not a number"),
        ({"Y": np.nan}, "nothing to tell"),
        ({"intervention": ["Z", "Y"]}, "only variables with a domain"),
        ({"intervention": ["Z", "X"]}, "'X' was set to is missing"),
        ({"fidelity": ["", "screen"]}, "real system"),
        ({"status": ["", "faild"]}, "'failed'"),
    ],
)
def test_a_bad_table_changes_nothing(chain, change, message):
    optimizer = cbo.Optimizer(*chain)
    plan = optimizer.ask(n=2)
    with pytest.raises(InputError, match=message):
        optimizer.tell(answered(plan).assign(**change))
    assert len(optimizer.pending) == 2


def test_a_misnamed_label_never_turns_experiments_into_observations(chain):
    optimizer = cbo.Optimizer(*chain)
    with pytest.raises(InputError, match="'interventon'"):
        optimizer.tell(pd.DataFrame({"interventon": ["Z"], "Z": [1], "Y": [0]}))


def test_observations_are_asked_for_with_a_row_each(chain):
    graph, target, domains, table = chain
    optimizer = cbo.Optimizer(graph, target, domains, max_observations=20)
    plan = optimizer.ask()
    assert list(plan["id"]) == [1] * 20
    optimizer.tell(plan.assign(**table[:20]))
    assert optimizer.result.value == pytest.approx(table.Y[:20].mean())
    assert list(optimizer.ask()["intervention"]) == ["Z"]


def test_earlier_interventions_are_free_but_only_allowed_ones_are_recommended(chain):
    graph, target, _, table = chain
    earlier = pd.DataFrame({"intervention": "Z", "Z": [1, 0.5], "Y": [0, 0.25]})
    result = cbo.Optimizer(graph, target, {"Z": (-3, 0.8)}, pd.concat([table, earlier])).result
    assert (result.intervention, result.spent) == ({"Z": 0.5}, 0)


def test_an_unmeasured_cause_counts_as_hidden(chain):
    _, target, _, table = chain
    graph = nx.DiGraph(map(tuple, ["UZ", "UY", "ZY"]))
    with pytest.warns(MfcdWarning, match="'U'.*hidden"):
        optimizer = cbo.Optimizer(graph, target, {"Z": (-3, 3)}, table[["Z", "Y"]])
    assert optimizer.ask()["predicted"][0] == pytest.approx(table.Y.mean())  # a flat prior


def test_files_are_never_overwritten_or_mistaken(chain, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        cbo.Optimizer(*chain, path=path)
    with pytest.raises(InputError, match="notes.txt"):
        cbo.load(path)
    assert path.read_text() == "mine"
    with pytest.raises(InputError, match="cost_per_unit"):
        cbo.Optimizer(*chain, path=tmp_path / "new", costs={"Z": np.exp})


@pytest.mark.parametrize("name", ["format-1-graph.cbo", "format-1-posterior.cbo"])
def test_the_first_format_opens_for_ever(name, tmp_path):
    """Never regenerate these files."""
    optimizer = cbo.load(shutil.copy(Path(__file__).with_name(name), tmp_path))
    result = optimizer.result
    assert list(result.history["state"]) == ["done", "done", "done", "failed"]
    assert result.intervention in list(result.history["intervention"])
    assert list(optimizer.pending["id"]) == [6]
    assert list(optimizer.ask()["id"]) == [7]


def test_a_later_format_is_refused_and_left_untouched(chain, tmp_path):
    path = tmp_path / "run.cbo"
    cbo.Optimizer(*chain, path=path)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    with pytest.raises(InputError, match="format 999"):
        cbo.load(path)
    assert path.read_bytes() == before
