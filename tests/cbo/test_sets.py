import json
import subprocess
import sys
from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from mfcd import InputError, cbo


def sets(*names):
    return set(map(frozenset, names))


SYNTHETIC = nx.DiGraph(map(tuple, ["FA", "AE", "BC", "CD", "CE", "DY", "EY"]))
HIDDEN = [("A", "Y"), ("B", "Y")]


def test_every_published_list(shared_data):
    cases = json.loads((shared_data / "cbo" / "pomis_cases.json").read_text())["cases"]
    assert cases
    for case in cases:
        graph = nx.DiGraph(case["directed"])
        graph.add_nodes_from(case["nodes"])
        manipulable = set(case["nodes"]) - {case["target"], *case["non_manipulable"]}
        for kind in ("mis", "pomis"):
            found = cbo.exploration_sets(
                graph, case["target"], manipulable, case["bidirected"], kind
            )
            assert found == sets(*case[kind]), (case["name"], kind)


def test_variables_that_cannot_be_set_are_projected_out():
    optimal = sets("", "B", "D", "E", "BD", "DE")
    assert cbo.exploration_sets(SYNTHETIC, "Y", list("BDE"), HIDDEN) == optimal
    assert cbo.exploration_sets(SYNTHETIC, "Y", list("BDE"), HIDDEN, "mis") == optimal | sets("BE")
    assert cbo.exploration_sets(SYNTHETIC, "Y", list("BDE"), HIDDEN, max_size=1) == sets("", *"BDE")


@pytest.mark.parametrize("seed", range(25))
def test_pomis_equal_their_definition(seed):
    random = np.random.default_rng(seed)
    pairs = list(combinations(range(7), 2))
    graph = nx.DiGraph(pair for pair in pairs if random.random() < 0.4)
    graph.add_nodes_from(range(7))
    hidden = [pair for pair in pairs if random.random() < 0.2]

    def border(cut):
        left = nx.restricted_view(graph, [], list(graph.in_edges(cut)))
        left = nx.DiGraph(left.subgraph(nx.ancestors(left, 6) | {6}))
        joined = [pair for pair in hidden if set(pair) <= set(left) - set(cut)]
        left.add_edges_from([*joined, *(pair[::-1] for pair in joined)])
        territory = nx.descendants(left, 6) | {6}
        return {parent for node in territory for parent in graph.pred[node]} - territory

    subsets = (cut for size in range(7) for cut in combinations(range(6), size))
    expected = sets(*(cut for cut in subsets if border(cut) == set(cut)))
    assert cbo.exploration_sets(graph, 6, range(6), hidden) == expected


@pytest.mark.parametrize("kind", ["mis", "pomis"])
def test_too_many_sets_are_refused_unless_capped(kind, monkeypatch):
    monkeypatch.setattr("mfcd.cbo.sets.MAX_SETS", 500)
    causes = range(30)
    graph, hidden = nx.DiGraph((n, "Y") for n in causes), [(n, "Y") for n in causes]
    with pytest.raises(InputError, match="too many.*500.*max_size"):
        cbo.exploration_sets(graph, "Y", causes, hidden, kind)
    assert len(cbo.exploration_sets(graph, "Y", causes, hidden, kind, max_size=2)) == 1 + 30 + 435


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"graph": nx.DiGraph(map(tuple, ["BD", "DB", "DY"]))}, "cycle: . → . → ."),
        ({"graph": nx.Graph(SYNTHETIC)}, "DiGraph"),
        ({"target": "y"}, "nearest is 'Y'"),
        ({"manipulable": ["B", "Q"]}, "'Q'"),
        ({"manipulable": ["Y"]}, "target"),
        ({"manipulable": None}, "manipulable"),
        ({"confounded": True}, "confounded"),
        ({"confounded": [(["A"], ["B"])]}, "confounded"),
        ({"confounded": ("A", "Y")}, "pairs"),
        ({"confounded": [("A", "Q")]}, "'Q'"),
        ({"kind": "pomi"}, "'pomis'"),
        ({"max_size": -1}, "max_size"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        cbo.exploration_sets(**{"graph": SYNTHETIC, "target": "Y", "manipulable": ["B"]} | change)


def test_optimising_needs_no_botorch():
    script = """
import sys; sys.modules["botorch"] = sys.modules["gpytorch"] = None
import networkx as nx
from mfcd import cbo
graph = nx.DiGraph([("X", "Y")])
print(cbo.exploration_sets(graph, "Y", ["X"]))
print(cbo.minimize(lambda x: x["X"], graph, "Y", {"X": (0, 1)}, budget=3).intervention)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "{frozenset({'X'})}" in printed
    assert "{'X': 0.0}" in printed


def test_none_means_that_no_pair_is_confounded():
    graph, domains = nx.DiGraph(["AY", "BY"]), {"A": (0, 1), "B": (0, 1)}
    assert cbo.exploration_sets(graph, "Y", domains, None) == {frozenset("AB")}
    assert len(cbo.Optimizer(graph, "Y", domains, confounded=None).ask()) == 1
    with pytest.raises(InputError, match="confounded"):
        cbo.Optimizer(graph, "Y", domains, confounded=True)
