"""Each format is read back by the tools that people would hand it to."""

import shutil
import subprocess
from itertools import pairwise
from xml.etree import ElementTree

import networkx as nx
import pandas as pd
import pytest

from mfcd import InputError
from mfcd.report.graph_files import WRITERS

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def by_pgmpy(path, names):
    return pytest.importorskip("pgmpy.base").DAG.from_dagitty(path.read_text("utf-8"))


def by_dowhy(graph, names):
    data = pd.DataFrame(0.0, range(3), names)
    return pytest.importorskip("dowhy").CausalModel(data, *names[:2], graph=graph)._graph._graph


def by_pydot(path, names):
    pytest.importorskip("pydot")
    return nx.DiGraph(nx.nx_pydot.read_dot(path))


def by_dowhy_as_text(path, names):
    return by_dowhy(path.read_text("utf-8"), names)


def by_dowhy_as_file(path, names):
    return by_dowhy(str(path), names)


@pytest.mark.parametrize(
    "format, reader",
    [
        ("graphml", lambda path, names: nx.read_graphml(path)),
        ("gml", lambda path, names: nx.read_gml(path)),
        ("gml", by_dowhy_as_text),
        ("gml", by_dowhy_as_file),
        ("dot", by_pydot),
        ("dot", by_dowhy_as_text),
        ("dot", by_dowhy_as_file),
        ("dagitty", by_pgmpy),
        ("dagitty", by_dowhy_as_text),
    ],
)
def test_a_reader_sees_every_edge_and_name(format, reader, listed_graphs, awkward_names, tmp_path):
    # pydot and pgmpy do not undo the escape of a quote; Graphviz, further down, does.
    names = [name for name in awkward_names if '"' not in name or format in ("graphml", "gml")]
    edges, names = list(pairwise(names)), [*names, "isolated one"]
    path = tmp_path / f"graph.{format}"
    graph = listed_graphs(names, [edges, edges, edges, []], {edges[0]: -0.25}).graph()
    path.write_text(WRITERS[format](graph), "utf-8")
    seen = reader(path, names)
    assert set(seen.nodes) == set(names)
    assert set(seen.edges) == set(edges)
    if format != "dagitty":
        assert {float(p) for *_, p in seen.edges(data="probability")} == {0.75}
        assert {float(each) for *_, each in seen.edges(data="strength")} == {0.5, -0.25}


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_the_names_as_they_are(listed_graphs, awkward_names):
    names = [*awkward_names, "node", "a:b", "in\\not"]
    text = WRITERS["dot"](listed_graphs(names, [list(pairwise(names))]).graph())
    svg = subprocess.run(["dot", "-Tsvg"], input=text.encode(), capture_output=True, check=True)
    drawn = ElementTree.fromstring(svg.stdout).iterfind(".//{*}g[@class='node']/{*}text")
    assert sorted(label.text for label in drawn) == sorted(names)


@pytest.mark.parametrize(
    "format, name", [("dot", "end\\"), ("dagitty", "two\nlines"), ("graphml", "bell\a")]
)
def test_a_name_that_a_format_cannot_hold_is_refused(format, name, listed_graphs):
    graph = listed_graphs(["A", name], [[("A", name)]]).graph()
    with pytest.raises(InputError, match="cannot hold the name .*GML can"):
        WRITERS[format](graph)
    assert list(nx.parse_gml(WRITERS["gml"](graph)).edges) == [("A", name)]


def test_the_single_graph_is_acyclic_when_the_likely_edges_form_a_cycle(listed_graphs):
    posterior = listed_graphs(list("ABC"), [list(pairwise(path)) for path in ("ABC", "BCA", "CAB")])
    likely = nx.from_pandas_adjacency(posterior.edge_probabilities() > 0.5, nx.DiGraph)
    assert not nx.is_directed_acyclic_graph(likely)
    exported = nx.parse_gml(WRITERS["gml"](posterior.graph()))
    assert nx.is_directed_acyclic_graph(exported)
    assert len(exported.edges) == 2 and set(exported.edges) < set(likely.edges)
