import networkx as nx
import numpy as np
import pytest

from mfcd.report import layout
from mfcd.report.layout import lay_out


def random_dag(d, edges, seed):
    random = np.random.default_rng(seed)
    order = random.permutation(d)
    adjacency = np.triu(random.random((d, d)) < edges / max(d * (d - 1) / 2, 1), 1)
    return nx.DiGraph(adjacency[order][:, order]), random.uniform((26, 20), (110, 45), (d, 2))


def assert_nothing_collides(graph, boxes):
    placed = lay_out(graph, boxes)
    centres = np.array([placed.centres[node] for node in range(len(boxes))])
    low, high = centres - boxes / 2, centres + boxes / 2
    assert (low > -1e-6).all() and (high < placed.size + 1e-6).all()
    overlap = ((low[:, None] < high) & (high[:, None] > low)).all(axis=2)
    assert (overlap == np.eye(len(boxes), dtype=bool)).all()

    assert set(placed.routes) == set(graph.edges)
    for (cause, effect), route in placed.routes.items():
        assert (np.diff(route[:, 0]) > -1e-6).all()
        assert route[0, 0] == pytest.approx(high[cause, 0])
        assert route[-1, 0] == pytest.approx(low[effect, 0])
        assert low[cause, 1] < route[0, 1] < high[cause, 1]
        assert low[effect, 1] < route[-1, 1] < high[effect, 1]
        # Each piece of the curve stays within the rectangle that its ends span.
        start, end = np.minimum(route[:-1], route[1:]), np.maximum(route[:-1], route[1:])
        assert not ((start[:, None] < high - 1e-6) & (end[:, None] > low + 1e-6)).all(axis=2).any()


@pytest.mark.parametrize("d, edges", [(1, 0), (7, 0), (10, 20), (12, 66), (60, 25), (100, 200)])
def test_no_box_touches_another_and_no_edge_runs_through_one(d, edges):
    assert_nothing_collides(*random_dag(d, edges, seed=d))


def test_nothing_collides_in_a_graph_too_large_to_straighten(monkeypatch):
    monkeypatch.setattr(layout, "MAX_STRAIGHTENED", 0)
    assert_nothing_collides(*random_dag(20, 40, seed=0))


def test_a_tree_is_drawn_without_crossings():
    tree = nx.balanced_tree(2, 3, create_using=nx.DiGraph)
    tree = nx.relabel_nodes(tree, dict(enumerate(np.random.default_rng(0).permutation(15))))
    routes = np.array(list(lay_out(tree, np.full((15, 2), 30.0)).routes.values()))
    (x, leave), enter = routes[:, 0].T, routes[:, -1, 1]
    assert not ((x[:, None] == x) & (leave[:, None] < leave) & (enter[:, None] > enter)).any()


def test_unconnected_variables_fill_a_rectangle_and_not_a_line():
    width, height = lay_out(*random_dag(100, 0, seed=0)).size
    assert 1 < width / height < 3
