import networkx as nx
import numpy as np
import pytest
from scipy import stats

from mfcd import Fidelity, InputError
from mfcd.simulate import paper_fidelities, random_model


@pytest.mark.parametrize("graph", ["er", "sf"])
def test_graphs_are_acyclic_and_the_columns_hide_the_causal_order(graph):
    graphs = np.array([random_model(12, graph, seed=seed).adjacency for seed in range(100)])
    assert all(nx.is_directed_acyclic_graph(nx.DiGraph(each)) for each in graphs)
    forward = np.triu(graphs).sum(axis=(1, 2)) / graphs.sum(axis=(1, 2))
    assert abs(forward.mean() - 0.5) < 4 * stats.sem(forward)


def test_erdos_renyi_has_the_expected_number_of_edges():
    edges = [random_model(10, seed=seed).adjacency.sum() for seed in range(200)]
    assert abs(np.mean(edges) - 20) < 4 * stats.sem(edges)


def test_scale_free_has_hubs():
    hubs, even = (random_model(200, graph).adjacency for graph in ("sf", "er"))
    assert hubs.sum() == 2 * (200 - 2)
    assert (hubs | hubs.T).sum(0).max() > 2 * (even | even.T).sum(0).max()


def test_regression_recovers_linear_weights_and_noise():
    model, n = random_model(8, noise_std=0.3, seed=1), 20_000
    x = model.sample(n).to_numpy()
    for child, parents in enumerate(model.adjacency.T):
        weights = np.linalg.lstsq(x[:, parents], x[:, child], rcond=None)[0]
        slack = 4 * 0.3 * np.sqrt(np.diag(np.linalg.inv(x[:, parents].T @ x[:, parents])))
        assert np.all((abs(weights) > 0.5 - slack) & (abs(weights) < 2 + slack))
        residual = x[:, child] - x[:, parents] @ weights
        assert residual.std() == pytest.approx(0.3, rel=4 / np.sqrt(2 * n))


@pytest.mark.parametrize("mechanism", ["linear", "mlp"])
def test_an_intervention_moves_exactly_the_descendants(mechanism):
    model = random_model(10, mechanism=mechanism, noise_std=1, seed=2)
    graph = nx.relabel_nodes(nx.DiGraph(model.adjacency), dict(enumerate(model.variables)))
    before = model.sample(50, seed=3)
    for name in model.variables:
        after = model.sample(50, {name: 4.0}, seed=3)
        assert (after[name] == 4).all()
        assert set(after.columns[(after != before).any()]) == {name} | nx.descendants(graph, name)


@pytest.mark.parametrize(("mechanism", "bends"), [("linear", False), ("mlp", True)])
def test_only_mlp_mechanisms_bend(mechanism, bends):
    model = random_model(2, mechanism=mechanism)
    cause, effect = (model.variables[i] for i in np.argwhere(model.adjacency)[0])
    low, middle, high = (model.sample(1, {cause: x})[effect][0] for x in (-5, 0, 5))
    assert (abs(low + high - 2 * middle) > 1e-9) == bends


def test_reading_noise_is_added_after_the_system_has_run():
    model, n = random_model(5, seed=4), 20_000
    exact = model.sample(n, {"X2": 1.0}, seed=5)
    error = model.sample(n, {"X2": 1.0}, fidelity=paper_fidelities()[0], seed=5) - exact
    assert (error.pop("X2") == 0).all()
    np.testing.assert_allclose(error.cov() / 0.04**2, np.eye(4), atol=4 * np.sqrt(2 / n))


def test_an_instrument_leaves_blank_what_it_does_not_measure():
    rows = random_model(3).sample(2, {"X1": 1}, fidelity=Fidelity("part", measures=["X3"]))
    assert rows.isna().all().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random_model(1), "nodes"),
        (lambda: random_model(5, graph="tree"), "graph 'tree'"),
        (lambda: random_model(5, mechanism="lineal"), "nearest is 'linear'"),
        (lambda: random_model(5, "sf", edges_per_variable=1.5), "whole number from 1 to 4"),
        (lambda: random_model(5, noise_std=0), "noise_std"),
        (lambda: random_model(5, seed=-1), "seed"),
        (lambda: random_model(5).sample(3, {"X9": 1}), "X9"),
        (lambda: random_model(5).sample(3, {"X1": np.nan}), "value of 'X1'"),
        (lambda: paper_fidelities(7), "1 to 6"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
