"""A function of the user's own in place of the posterior."""

import runpy
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import mfcd
from mfcd.cli import main
from mfcd.journal import Store
from mfcd.validation import validate

NAMES = list("ABCD")


def graphs_of(*graphs, names=NAMES):
    """Each is written like "AB CD"."""
    edges = [set(each.split()) for each in graphs]
    return np.array([[[a + b in own for b in names] for a in names] for own in edges])


def three_to_one(table):
    """Sure of C → D, and of A → B once A has been set."""
    settled = (table["intervention"] == "A").any()
    return graphs_of(*["AB CD"] * 3, "AB CD" if settled else "BA CD")


def weighted(table):
    """The same odds, with mechanisms: the two models of A and B have one joint distribution."""
    weights = graphs_of("AB CD", "BA CD").astype(float)
    weights[1, 1, 0] = 0.8
    noise = [[1, 0.5, 1, 0.5], [0.2**0.5, 1.25**0.5, 1, 0.5]]
    return mfcd.Particles.linear(weights, noise, particle_weights=[3, 1])


@pytest.mark.parametrize("method", [three_to_one, weighted])
def test_a_study_plans_predicts_and_reports_by_the_given_odds(method, pairs, tmp_path):
    study = pairs.study(method=method, path=tmp_path / "s.db")
    posterior = study.posterior
    expected = 0.75 * graphs_of("AB CD")[0] + 0.25 * graphs_of("BA CD")[0]
    np.testing.assert_allclose(posterior.edge_probabilities(), expected)
    assert posterior.ancestor_probability("A", "B") == pytest.approx(0.75)
    assert posterior.sample_graphs(8)[:, 0, 1].sum() == 6
    assert posterior.particles(8).adjacency[:, 0, 1].sum() == 6

    effect = posterior.effects("A", "B").squeeze()
    slope = effect["mean"] / (effect["value"] - effect["baseline"])
    assert slope == pytest.approx(0.75, abs=4 * 0.5 / np.sqrt(200))
    assert posterior.graph().edges["C", "D"]["strength"] == pytest.approx(0.8**0.5, abs=0.15)

    plan = study.ask()
    assert plan["intervention"][0] in "AB" and plan["fidelity"][0] == "screen"
    assert plan["information"][0] > 0.3  # of an entropy of 0.56
    assert study.forecast(2, rounds=1, draws=1)["cost"].tolist() == [0, 2]

    reopened = mfcd.load(study.path)
    pd.testing.assert_frame_equal(reopened.preview(), study.preview())
    assert command("report", study.path, "--output", tmp_path / "r.html") == 0


def test_the_function_gets_all_rows_its_options_and_the_seed(pairs):
    calls = []

    def method(table, seed, depth):
        calls.append((table.copy(), table.attrs["variables"], seed, depth))
        graphs = three_to_one(table)
        table["A"] = 0.0  # only its own copy
        return graphs

    study = pairs.study(method=method, method_options={"depth": 2}, seed=7)
    study.tell(pairs.sample(3, A=2.0).assign(fidelity="screen"))
    assert study.posterior.edge_probabilities().loc["A", "B"] == 1
    assert [call[1:] for call in calls] == [(NAMES, 7, 2)] * 2
    pd.testing.assert_frame_equal(calls[1][0], study.data.drop(columns="id"))
    assert study.options["method"] is method


def test_particles_of_another_fit_and_validation(pairs):
    def refitted(table):
        return mfcd.fit(table, method_options={"mechanism": "linear"}).particles(20)

    table = pd.concat([pairs.sample(100), pairs.sample(20, A=2.0), pairs.sample(20, C=2.0)])
    predicted = mfcd.fit(table, method=refitted).predict({"A": 3})
    assert predicted["mean"]["B"] == pytest.approx(3, abs=4 * 3 * 0.5 / np.sqrt(120))
    errors = validate(table, method=lambda table: graphs_of("AB CD")).summary["error"]
    assert errors["model"] < errors["no change"]


def test_given_graphs_get_curves_and_a_wrong_simulator_does_not_bend_them():
    random = np.random.default_rng(0)
    a, noise, other, more = random.normal(size=(4, 300))
    real = pd.DataFrame({"A": a, "B": a**2 + 0.2 * noise})
    method = lambda table: graphs_of("AB", names="AB")  # noqa: E731
    mean = mfcd.fit(real, method=method).predict({"A": -1.5})["mean"]["B"]
    assert mean == pytest.approx(2.25, abs=0.3)

    real = pd.DataFrame({"A": a, "B": a + 0.2 * noise, "fidelity": "real"})
    wrong = pd.DataFrame({"A": other, "B": -other + 0.2 * more, "fidelity": "model"})
    fidelities = [mfcd.Fidelity("model"), mfcd.Fidelity("real", 5)]
    posterior = mfcd.fit(pd.concat([real, wrong]), fidelities, method=method)
    assert posterior.predict({"A": 1})["mean"]["B"] == pytest.approx(1, abs=0.05)


def test_a_treatment_is_one_variable_whatever_its_labels():
    random = np.random.default_rng(0)
    drug = np.resize(["none", "up", "down"], 150)
    shift = pd.Series(drug).map({"none": 0, "up": 2, "down": -1})
    table = pd.DataFrame({"T": drug, "Y": shift + random.normal(0, 0.3, 150)})
    options = dict(treatments=["T"], controls=["none"])
    posterior = mfcd.fit(table, method=lambda table: graphs_of("TY", names="TY"), **options)
    effects = posterior.effects("T").set_index("value")["mean"]
    assert effects.to_dict() == pytest.approx({"up": 2, "down": -1}, abs=4 * 0.3 / np.sqrt(25))
    particles = mfcd.Particles.linear(np.zeros((1, 2, 2)), np.ones((1, 2)))
    with pytest.raises(mfcd.InputError, match="must return graphs"):
        mfcd.fit(table, method=lambda table: particles, **options)


@pytest.mark.parametrize("method", [three_to_one, weighted])
def test_graphs_against_what_is_known_are_left_out(method, pairs):
    with pytest.warns(mfcd.MfcdWarning, match="has the forbidden edge A → B"):
        posterior = mfcd.fit(pairs.sample(50), method=method, forbidden=[("A", "B")])
    assert posterior.edge_probabilities().loc["B", "A"] == 1
    with pytest.raises(mfcd.InputError, match="every graph .* lacks the required edge A → D"):
        mfcd.fit(pairs.sample(50), method=method, required=[("A", "D")])


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError: division by zero"),
        (lambda: graphs_of("AB", "AB BC CA"), "graph 1 has the cycle A → B → C → A"),
        (lambda: graphs_of("DD"), "cycle D → D"),
        (lambda: graphs_of("AB")[0], r"shape \(G, 4, 4\), not \(4, 4\)"),
        (lambda: np.zeros((0, 4, 4), bool), "at least one graph"),
        (lambda: graphs_of("AB") * 0.5, "must be 0 or 1"),
        (lambda: None, "None"),
        (lambda: sys.exit(0), "raised SystemExit: 0"),
        (lambda: torch.zeros(1, 4, 4).to_sparse(), "must be a dense tensor"),
        (lambda: [nx.DiGraph(["AB", "CE"])], "unknown variable 'E'"),
        (lambda: [nx.DiGraph(["AB", "BC"])], "lacks the variable 'D'"),
        (lambda: [pd.DataFrame(0, NAMES, list("ABCDD"))], "'D' twice"),
        (lambda: mfcd.Particles.linear(np.zeros((1, 2, 2)), [[1, 1]]), r"not \(1, 2, 2\)"),
    ],
)
def test_a_faulty_function_is_named_and_changes_nothing(result, cause, pairs, tmp_path):
    def faulty(table):
        return weighted(table) if len(table) == 200 else result()

    refused = pytest.raises(mfcd.InputError, match=f"the method faulty .*{cause}")
    with refused:
        mfcd.Study(pairs.sample(20), method=faulty, path=tmp_path / "s.db")
    study = pairs.study(method=faulty, path=tmp_path / "s.db")
    study.tell(pairs.sample(1))
    for works in (False, True):
        before = study.path.read_bytes(), study.options
        with refused:
            study.amend(method=faulty, budget=9) if works else study.ask()
        assert (study.path.read_bytes(), study.options) == before
        study.amend(method=weighted)
    assert len(study.ask()) == 1


def test_amending_changes_the_method_even_under_one_name(pairs):
    first, second = (lambda table, e=edge: graphs_of(e) for edge in ("AC", "CA"))
    study = pairs.study(method=first)
    assert study.amend(**study.options).empty
    study.amend(method=second)
    assert list(study.posterior.graph().edges) == [("C", "A")]
    study.amend(method=None)
    assert nx.is_isomorphic(study.posterior.graph(), nx.DiGraph(["AB", "CD"]))
    assert study.options["method"] == "collapsed"


def command(*words):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, words)))
    return stop.value.code


def test_a_study_file_runs_only_the_code_that_its_reader_names(
    pairs, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("lone_edge.py").write_text(
        "import numpy\ndef method(table):\n    return [numpy.eye(4, k=3)]\n"
    )
    Path("s.toml").write_text('method = "lone_edge:method"')
    pairs.sample(50).to_csv("data.csv", index=False)
    pairs.sample(2).to_csv("more.csv", index=False)
    assert command("init", "s.db", "--data", "data.csv", "--config", "s.toml") == 0
    del sys.modules["lone_edge"]

    # A file may also hold the bare import path, since anyone can write one.
    stored = Store.open("s.db")
    stored.settings["options"]["method"] = "lone_edge:method"
    Store.create("study", stored.settings, stored.read()).move_to("forged.db")
    with pytest.raises(mfcd.InputError, match="runs no code"):
        mfcd.Study(pairs.sample(50), **mfcd.load("forged.db").options)
    assert [command(*words) for words in (["ask", "s.db"], ["tell", "s.db", "more.csv"])] == [0, 0]
    for file in ("s.db", "forged.db"):
        assert command("status", file) == 2
        assert "<lone_edge:method>" in capsys.readouterr().err
    assert "lone_edge" not in sys.modules

    assert command("status", "s.db", "--method", "lone_edge:method") == 0
    assert list(mfcd.load("s.db").posterior.graph().edges) == [("A", "D")]
    assert command("effects", "s.db", "--method", "lone_edge:typo") == 2
    assert "cannot import 'lone_edge:typo'" in capsys.readouterr().err
    del sys.modules["lone_edge"]


def test_labelled_graphs_are_matched_by_name(pairs):
    frame = pd.DataFrame(graphs_of("AB CD")[0], NAMES, NAMES).loc[list("DCBA"), list("BDAC")]
    given = [frame, nx.DiGraph([("C", "D", {"weight": 0.3}), ("A", "B")])]
    posterior = mfcd.fit(pairs.sample(50), method=lambda table: given)
    np.testing.assert_allclose(posterior.edge_probabilities(), graphs_of("AB CD")[0])


def test_commands_name_the_function_and_keep_its_prints_apart(pairs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("chatty.py").write_text(
        "import numpy\ndef method(table):\n    print('hello')\n    return [numpy.eye(4, k=3)]\n"
    )
    pairs.sample(50).to_csv("data.csv", index=False)
    pairs.sample(2).to_csv("more.csv", index=False)
    assert command("init", "s.db", "--data", "data.csv", "--method", "chatty.method") == 2
    assert "MODULE:NAME, so 'chatty:method'" in capsys.readouterr().err
    assert command("init", "s.db", "--data", "data.csv", "--method", "chatty:method") == 0
    assert command("tell", "s.db", "more.csv") == 0
    assert "mfcd status s.db --method chatty:method" in capsys.readouterr().err
    assert command("effects", "s.db", "--method", "chatty:method", "--format", "csv") == 0
    printed = capsys.readouterr()
    assert printed.out.startswith("cause,") and printed.err == "hello\n"
    assert command("report", "s.db", "--output", "r.html") == 0
    assert "<code>chatty:method</code>" in Path("r.html").read_text("utf-8")
    with pytest.warns(mfcd.MfcdWarning, match="<chatty:method>, but .*:weighted>"):
        mfcd.load("s.db", method=weighted)
    del sys.modules["chatty"]


def test_a_function_is_a_strategy(pairs):
    study = pairs.study(method=weighted, strategy=lambda request: [("C", 0.5, "screen")])
    assert study.ask()[["intervention", "value"]].values.tolist() == [["C", 0.5]]


def test_loading_cannot_swap_a_built_in_method(asked):
    with pytest.raises(mfcd.InputError, match="amend"):
        mfcd.load(asked[0].path, method=weighted)


def test_particles_sample_their_own_distribution():
    particles, n = weighted(None), 4000
    assert (particles.adjacency == graphs_of("AB CD", "BA CD")).all()
    free, fixed = particles.sample(n), particles.sample(n, {0: 2.0}, seed=1)
    assert (fixed[:, :, 0] == 2).all()
    for outcomes, mean, variance in [(free[0], 0, 1.25), (fixed[0], 2, 0.25), (fixed[1], 0, 1.25)]:
        assert stats.kstest(outcomes[:, 1], stats.norm(mean, variance**0.5).cdf).pvalue > 1e-3
    with pytest.raises(mfcd.InputError, match="from 0 to 3, not 'A'"):
        particles.sample(1, {"A": 1.0})


def test_arrays_pass_by_dlpack_without_a_copy(pairs):
    from mfcd.kernels import checks

    class Foreign:
        """An array that has nothing but DLPack."""

        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    graphs = graphs_of("AB")
    for given in (Foreign(graphs), torch.from_dlpack(graphs)):
        assert np.shares_memory(checks.mask("graphs", given, (1, 4, 4)), graphs)
    posterior = mfcd.fit(pairs.sample(50), method=lambda table: Foreign(graphs))
    particles = posterior.particles(2)
    assert (particles.adjacency == graphs).all()
    for ours in (particles.adjacency, particles.sample(3)):
        assert torch.from_dlpack(ours).data_ptr() == ours.ctypes.data


def test_the_manual_runs_as_written():
    page = (Path(__file__).parents[2] / "docs" / "own-posterior.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], names := {})
    assert names["study"].posterior.edge_probabilities().loc["X1", "X2"] == 0.75


def test_the_example_orients_an_edge_by_experiment(pairs, capsys):
    pytest.importorskip("flopsearch")
    example = runpy.run_path(
        Path(__file__).parents[2] / "examples" / "own_posterior.py", None, "__main__"
    )
    assert len(capsys.readouterr().out.splitlines()) == 4
    study = pairs.study(method=example["bootstrap"])
    assert 0.2 < study.posterior.edge_probabilities().loc["A", "B"] < 0.8
    study.tell(pairs.sample(20, A=2.0))
    assert study.posterior.edge_probabilities().loc["A", "B"] > 0.9
