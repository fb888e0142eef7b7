"""Strengths, hidden causes and warnings, as the commands, plots, exports and report show them."""

import io
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup
from matplotlib.figure import Figure

import mfcd
from mfcd.core.kinds import Domain
from mfcd.report import effects, plot_graph, write_report
from mfcd.report.export import as_text

GROUPS = ["ABCDE", "DEFG", "HI"]


@pytest.fixture
def confounded(listed_graphs):
    """Two broad factors that overlap, and one hidden pair."""
    strengths = {("A", "B"): 0.004, ("B", "J"): -0.9}
    return listed_graphs([*"ABCDEFGHIJ", "hidden 1"], [list(strengths)], strengths, GROUPS)


@pytest.fixture
def pair():
    a, noise = np.random.default_rng(0).normal(size=(2, 200))
    return pd.DataFrame({"=A": a, "<B>": noise - 2 * a})


def test_the_drawing_shows_size_and_sign_and_no_hairball(confounded):
    ax = plot_graph(confounded, Figure().add_subplot())
    drawn = {each.get_gid(): each for each in ax.get_children() if each.get_gid()}
    assert drawn["line-1-9"].get_linewidth() > 5 * drawn["line-0-1"].get_linewidth()
    assert [drawn[f"label-{edge}"].get_text() for edge in ("0-1", "1-9")] == ["+0.004", "−0.90"]
    assert [len(drawn[f"head-{edge}"].get_xy()) - 1 for edge in ("0-1", "1-9")] == [3, 4]
    lines, badges = ({gid for gid in drawn if gid.startswith(kind)} for kind in ("line", "badge-"))
    assert lines == {"line-0-1", "line-1-9", "line-11-7", "line-11-8"}
    assert badges == {f"badge-{v}" for v in range(7)}


def test_an_edge_to_or_from_unordered_categories_has_no_sign(listed_graphs):
    strengths = {("A", "B"): 0.6, ("B", "C"): -0.4, ("C", "D"): -0.2}
    posterior = listed_graphs(list("ABCD"), [list(strengths)], strengths)
    domains = Domain(), Domain("categorical", (0, 1, 2)), Domain(), Domain("categorical", (0, 1))
    posterior.data = replace(posterior.data, domains=domains)
    ax = plot_graph(posterior, Figure().add_subplot())
    labels = [text.get_text() for text in ax.texts if text.get_gid().startswith("label")]
    assert labels == ["0.60", "0.40", "−0.20"]
    assert [text.get_text() for text in ax.get_legend().texts][1:3] == ["lowers", "changes"]


def test_the_report_gives_chances_in_points_and_says_what_it_leaves_out(
    listed_graphs, page_of, monkeypatch
):
    strengths = {("A", "B"): 0.9, ("B", "C"): 0.1}
    posterior = listed_graphs(list("ABC"), [list(strengths)], strengths)
    unset, level = np.zeros((3, 3), bool), np.zeros(3, int)
    posterior.data = replace(posterior.data, values=np.eye(3), hard=unset, soft=unset, level=level)
    table = pd.DataFrame(
        {"cause": "A", "baseline": 0, "value": 1, "effect": "B", "probability": [1, 1, 0.4]}
    ).assign(category=["gut", "<skin>", "lung"], mean=[0.1, -0.3, 0.5])
    posterior.effects = lambda *_, level: table.eval("lower = mean - 0.06\nupper = mean + 0.06")
    monkeypatch.setattr(effects, "MOST_COMPARISONS", 1)
    monkeypatch.setattr(effects, "MOST_ROWS", 1)
    section = page_of(posterior).split('id="effects">')[1].split("</section>")[0]
    text = Markup(section).striptags()
    assert "A from 0 to 1 B chance of <skin> −30 points −36 to −24 100%" in text
    assert "Only 1 of the 2 causes" in text and "Left out: 1 more effect." in text


def test_an_export_adds_no_variable_unless_asked(confounded):
    study = SimpleNamespace(posterior=confounded)
    with pytest.warns(mfcd.MfcdWarning, match="9 variables have hidden causes"):
        graph = nx.parse_graphml(as_text(study, "graphml"))
    assert list(graph) == confounded.variables
    assert graph.edges["A", "B"] == {"probability": 1, "strength": 0.004, "confounding": 0.9}
    assert [graph.nodes[name].get("hidden_group") for name in "AGHJ"] == [1, 1, 2, None]
    matrix = pd.read_csv(io.StringIO(as_text(study, "confounding")), index_col=0)
    pd.testing.assert_frame_equal(matrix, confounded.confounding())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("format", ["graphml", "gml", "dot", "dagitty"])
def test_exported_hidden_causes_join_just_the_confounded_pairs(format, confounded):
    text = as_text(SimpleNamespace(posterior=confounded), format, hidden=True)
    if format == "dagitty":
        graph = pytest.importorskip("pgmpy.base").DAG.from_dagitty(text)
        hidden = graph.latents
        assert graph.get_cpds("J").beta[1] == -0.9
    else:
        if format == "dot":
            pytest.importorskip("pydot")
            graph = nx.nx_pydot.read_dot(io.StringIO(text))
        else:
            graph = getattr(nx, f"parse_{format}")(text)
        hidden = set(nx.get_node_attributes(graph, "observed"))
    assert len(hidden) == 3 and not hidden & set(confounded.variables)
    joined = {pair for cause in hidden for pair in combinations(sorted(graph[cause]), 2)}
    assert joined == {pair for group in GROUPS for pair in combinations(group, 2)}


def test_the_report_names_hidden_causes_and_heeds_warnings(pair, tmp_path, monkeypatch):
    study, path = mfcd.Study(pair, required=[("=A", "<B>")]), tmp_path / "report.html"
    posterior = study.posterior
    monkeypatch.setattr(type(posterior), "_confounded", lambda _: 0.8 * (1 - np.eye(2)))
    posterior.diagnostics = replace(posterior.diagnostics, warnings=("the model does not fit",))
    write_report(study, path)
    html = path.read_text("utf-8").split("<body>")[1]
    assert "settled" not in html and "may not apply" in html
    assert "<bdi>=A</bdi>, <bdi>&lt;B&gt;</bdi>" in html.split('id="hidden"')[1]


def test_the_command_gives_the_effects_of_a_table_or_a_study(run, pair, tmp_path):
    data, path = tmp_path / "data.csv", tmp_path / "study"
    pair.to_csv(data, index=False)
    study = mfcd.Study(pair, path=path, required=[("=A", "<B>")])
    true = -2 * np.diff(pair["=A"].quantile([0.25, 0.75]))[0]
    for source in [data, "--require", "=A,<B>"], [study.path]:
        table = pd.read_csv(io.StringIO(run("effects", *source, "--format", "csv")[1]))
        assert list(table["cause"]) == ["'=A", "<B>"]
        assert list(table["mean"]) == pytest.approx([true, 0], abs=4 * 1.35 / 200**0.5)
    _, out, err = run("effects", study.path)
    assert "1 effect" in out and "--all" in err
    for arguments, message in [
        ([study.path, "--log"], "has its own options"),
        ([data, "-o", data], "would replace"),
        ([study.path, "-o", data], "would replace"),
        ([study.path, "--cause", "C"], "'C'"),
    ]:
        status, _, err = run("effects", *arguments)
        assert status == 2 and message in err
