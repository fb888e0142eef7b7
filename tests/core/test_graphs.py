import networkx as nx
import numpy as np
import pytest

from mfcd import InputError
from mfcd.core import graphs


def shuffled_dags(count, d=9):
    random = np.random.default_rng(0)
    orders = [random.permutation(d) for _ in range(count)]
    return np.array([np.triu(random.random((d, d)) < 0.3, 1)[np.ix_(o, o)] for o in orders])


def test_the_order_puts_causes_first_and_breaks_ties_by_index():
    for dag in shuffled_dags(10):
        expected = list(nx.lexicographical_topological_sort(nx.DiGraph(dag)))
        assert graphs.topological_order(dag).tolist() == expected
    graph = nx.DiGraph([("c", "a")])
    graph.add_node("b")
    assert graphs.ordered_nodes(graph, ["a", "b", "c"]) == ["b", "c", "a"]


def test_dense_and_sparse_reachability_agree_with_networkx():
    dags = shuffled_dags(10)
    closed = [nx.transitive_closure(nx.DiGraph(dag)) for dag in dags]
    expected = np.array([nx.to_numpy_array(each, range(9), bool, weight=None) for each in closed])
    assert (expected != dags).any()
    assert np.array_equal(graphs.reachable(dags), expected)
    assert np.array_equal(graphs.reachable(dags[3]), expected[3])
    draw, cause, effect = dags.nonzero()
    start = np.tile(np.arange(9) == 4, (10, 1))
    found = graphs.reached(draw * 9 + cause, draw * 9 + effect, start)
    assert np.array_equal(found, expected[:, 4])


def test_a_cycle_is_found_and_named():
    loop = np.zeros((4, 4), bool)
    loop[[0, 1, 2, 3], [1, 2, 3, 1]] = True
    assert graphs.reachable(loop).diagonal().tolist() == [False, True, True, True]
    with pytest.raises(InputError, match="1 → 2 → 3 → 1"):
        graphs.topological_order(loop)
    assert graphs.find_cycle([("a", "b")]) == ""
    assert graphs.without_cycle(nx.DiGraph([("a", "b"), ("b", "c")]), "c", "a") == ("a", "c")
