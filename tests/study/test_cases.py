"""Inputs that break similar tools, through the public interface.

Those on file formats are in test_formats.py, and those on exports in tests/report.
"""

import shutil
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import Fidelity, InputError, MfcdWarning
from mfcd.posterior.base import Diagnostics, Posterior, likely_graph


def base(rows=500, seed=0):
    a, b, d, noise = np.random.default_rng(seed).normal(size=(4, rows))
    return pd.DataFrame({"A": a, "B": b, "C": a + b + 0.5 * noise, "D": d})


def assert_collider(posterior):
    assert set(posterior.graph().edges) == {("A", "C"), ("B", "C")}


def test_a_column_that_is_a_multiple_of_another():
    with pytest.raises(InputError, match=r"(?s)(?=.*\bA\b)(?=.*\bE\b)"):
        mfcd.fit(base().assign(E=lambda table: 2 * table["A"]))


def test_a_constant_column():
    with pytest.warns(MfcdWarning, match=r"\bE\b"):
        study = mfcd.Study(base().assign(E=1.0))
    p = study.posterior.edge_probabilities()
    assert p["E"].sum() == p.loc["E"].sum() == 0
    assert_collider(study.posterior)
    assert "E" not in set(study.ask(n=5)["intervention"])


@pytest.mark.filterwarnings("error")
def test_a_column_constant_only_in_its_own_interventions():
    table = pd.concat([base(), base(50, 1).assign(D=2.0, intervention="D")])
    assert_collider(mfcd.fit(table))


def test_a_dose_that_varies_only_where_it_is_set():
    dosed = base(50, 1).assign(E=0.0, intervention="E", D=lambda table: table["D"] + 3)
    graph = mfcd.fit(pd.concat([base().assign(E=1.0), dosed])).graph()
    assert set(graph.edges) == {("A", "C"), ("B", "C"), ("E", "D")}


def test_blank_cells():
    """No row is complete, so the collider comes from what the incomplete rows measured."""
    table = base().mask(np.eye(4, dtype=bool)[np.arange(500) % 4])
    assert_collider(mfcd.fit(table))


def test_cells_that_are_left_out_are_counted():
    table = base().assign(fidelity=["cheap"] * 7 + ["real"] * 493)
    fidelities = [Fidelity("cheap", 1, measures=["A", "B", "C"]), Fidelity("real", 10)]
    with pytest.warns(MfcdWarning, match="left out 7 cells.*'D'"):
        assert_collider(mfcd.fit(table, fidelities))


@pytest.mark.parametrize("measures", [None, ["A", "B", "C"]])
def test_a_cheap_fidelity_that_never_measures_a_variable(measures):
    """Only the cheap rows can orient A → B, so they must have been used."""
    random = np.random.default_rng(0)
    table = base(300).assign(A=np.r_[random.normal(size=200), random.uniform(-3, 3, 100)])
    table["B"] = table["A"] + 0.5 * random.normal(size=300)
    table["C"] = random.normal(size=300)
    table.loc[200:, ["D", "intervention", "fidelity"]] = np.nan, "A", "cheap"
    fidelities = [Fidelity("cheap", 1, 0.01, measures=measures), Fidelity("real", 10)]
    assert mfcd.fit(table, fidelities).edge_probabilities().at["A", "B"] > 0.9


def test_other_units_change_neither_the_edges_nor_the_choice():
    table = base().assign(D=lambda table: table["A"] + table["D"])  # something to find out
    scale, shift = pd.Series({"A": 1000, "C": 1, "D": 1}), pd.Series({"A": 0, "C": 273.15, "D": 0})
    bounds = {"A": np.array([-1, 3]), "C": np.array([-2, 2]), "D": np.array([-1, 1])}
    first = mfcd.Study(table, bounds=bounds)
    second = mfcd.Study(
        table.assign(A=table["A"] * 1000, C=table["C"] + 273.15),
        bounds={name: ends * scale[name] + shift[name] for name, ends in bounds.items()},
    )
    probabilities = [study.posterior.edge_probabilities() for study in (first, second)]
    pd.testing.assert_frame_equal(*probabilities, atol=1e-6)
    plan, converted = first.ask(n=2), second.ask(n=2)
    names = plan["intervention"]
    assert names.tolist() == converted["intervention"].tolist()
    back = (converted["value"] - names.map(shift)) / names.map(scale)
    np.testing.assert_allclose(back, plan["value"], atol=1e-6)


def test_required_edges():
    assert mfcd.fit(base(), required=[("D", "A")]).edge_probabilities().at["D", "A"] == 1
    with pytest.raises(InputError, match="'Dd'; the nearest is 'D'"):
        mfcd.fit(base(), required=[("Dd", "A")])
    with pytest.raises(InputError, match="cycle: A → B → D → A"):
        mfcd.fit(base(), required=[("A", "B"), ("B", "D"), ("D", "A")])


def test_other_prior_knowledge_survives_the_file(pairs, tmp_path):
    knowledge = {"forbidden": [("A", "B")], "tiers": [["D"], ["C"]]}
    pairs.study(path=tmp_path / "study.db", edge_priors={("B", "D"): 1}, **knowledge)
    study = mfcd.load(tmp_path / "study.db")
    study.tell(pairs.sample(10))
    p = study.posterior.edge_probabilities()
    assert (p.at["A", "B"], p.at["C", "D"], p.at["B", "D"]) == (0, 0, 1)


def test_an_intervention_orients_a_gaussian_pair(pairs):
    columns = ["A", "B", "intervention"]
    study = mfcd.Study(pairs.sample(200)[columns])
    assert study.posterior.edge_probabilities().at["A", "B"] == pytest.approx(0.5, abs=0.1)
    study.tell(pairs.sample(50, A=3.0)[columns])
    assert study.posterior.edge_probabilities().at["A", "B"] > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_after_reloading_the_second_experiment_covers_the_other_pair(pairs, tmp_path, seed):
    study = pairs.study(fidelities=None, path=tmp_path / "study.db", seed=seed)
    first = study.ask(n=1)["intervention"].item()
    second = mfcd.load(study.path).ask(n=1)["intervention"].item()
    assert (first in "AB") != (second in "AB")


def test_one_experiment_ran_differently_and_another_failed(asked, pairs):
    study, plan = asked
    results = plan[:2].assign(fidelity=["screen", "exact"], status=["", "failed"])
    results.loc[0, pairs.variables] = pairs.sample(1, A=1.7)[pairs.variables].to_numpy()[0]
    study.tell(results)

    study = mfcd.load(study.path)
    data = study.posterior.data
    assert (len(data.values), data.values[-1, 0], data.level[-1]) == (201, 1.7, 0)
    assert data.hard[-1].tolist() == [True, False, False, False]
    assert study.spent == 2 + 8
    columns = ["state", "value", "fidelity", "cost", "planned_value", "planned_fidelity"]
    assert study.experiments[columns][:2].to_numpy().tolist() == [
        ["done", 1.7, "screen", 2, 2.0, "exact"],
        ["failed", 1.0, "exact", 8, 1.0, "exact"],
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_5000_variables_are_refused_within_1_gb(tmp_path):
    row = ",".join(["0.123456"] * 5000) + "\n"
    (tmp_path / "wide.csv").write_text(",".join(f"g{i}" for i in range(5000)) + "\n" + row * 500)
    capped = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)); "
        "from mfcd.cli import main; main()"
    )
    command = [sys.executable, "-c", capped, "fit", tmp_path / "wide.csv"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert "limit is 2000 variables" in done.stderr


def test_without_a_driver_it_runs_and_cuda_says_what_is_missing(pairs):
    if shutil.which("nvidia-smi"):
        pytest.skip("this machine has an NVIDIA driver")
    study = pairs.study()
    with pytest.raises((InputError, RuntimeError), match="driver|nvcc"):
        study.ask(backend="cuda")
    assert study.ask()["id"].tolist() == [1]


def test_the_summary_of_three_graphs_that_form_a_cycle_is_acyclic(monkeypatch):
    monkeypatch.setattr(Posterior, "__abstractmethods__", frozenset())
    edges = [(graph, (graph + i) % 3, (graph + i + 1) % 3) for graph in range(3) for i in (0, 1)]
    data = mfcd.fit(base()[list("ABC")]).data
    posterior = Posterior(data, None, np.array(edges), Diagnostics({"draws": 3}, ()))
    assert posterior.edge_probabilities().at["C", "A"] == pytest.approx(2 / 3)
    assert nx.is_directed_acyclic_graph(likely_graph(posterior))
    assert likely_graph(posterior).number_of_edges() == 2
