"""The sampler against enumeration of all graphs, scored here from first principles."""

from functools import cache
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import gammaln, softmax

import mfcd
from mfcd.model.model import parents_of

LONG = {"mechanism": "linear", "effort": 4}


@cache
def all_graphs(d):
    pairs = np.argwhere(np.triu(np.ones((d, d)), 1))
    graphs = []
    for states in product(range(3), repeat=len(pairs)):
        graph = np.zeros((d, d), bool)
        for (i, j), state in zip(pairs, states, strict=True):
            graph[i, j], graph[j, i] = state == 1, state == 2
        if nx.is_directed_acyclic_graph(nx.DiGraph(graph)):
            graphs.append(graph)
    return np.array(graphs)


def fractional_evidence(x, y):
    """log ∫ L π / ∫ L^b π for a regression with k slopes, on n = rows − 1 centred samples, with
    b = 1/n and π ∝ variance^−(k + 1)."""
    n, k = len(y) - 1, x.shape[1]
    design = np.column_stack([np.ones(len(y)), x])
    squares = np.sum((y - design @ np.linalg.lstsq(design, y)[0]) ** 2)
    normaliser = gammaln((n + k) / 2) - gammaln((k + 1) / 2) - (k + 0.5) * np.log(n)
    return normaliser - (n - 1) / 2 * np.log(np.pi * squares)


def enumerated(table, allowed=lambda graph: True):
    names = list(table.columns.drop("intervention"))
    x = table[names].to_numpy()
    free = np.array([~table["intervention"].str.contains(name) for name in names])

    @cache
    def family(child, parents):
        rows = x[free[child]]
        return fractional_evidence(rows[:, parents], rows[:, child]) - len(parents) * np.log(
            len(names)
        )

    graphs = np.array([graph for graph in all_graphs(len(names)) if allowed(graph)])
    scores = [sum(family(v, tuple(p)) for v, p in enumerate(parents_of(g))) for g in graphs]
    return np.tensordot(softmax(scores), graphs, 1)


def assert_matches(posterior, exact):
    """Within 4.5 standard errors of independent draws, and one draw."""
    draws = posterior.diagnostics.figures["draws"]
    error = np.sqrt(exact * abs(1 - exact) / draws)
    assert ((exact > 0.05) & (exact < 0.95)).any()
    assert (abs(posterior.edge_probabilities().to_numpy() - exact) <= 4.5 * error + 2 / draws).all()


def test_the_closed_form_is_the_integral_it_claims_to_be(random):
    x, y = random.standard_normal((2, 9))
    x, y, n = x - x.mean(), y - y.mean(), 8

    def integral(power):
        def over_slope(log_variance):
            variance = np.exp(log_variance)
            width = 12 * np.sqrt(variance / power / (x @ x))
            slopes = x @ y / (x @ x) + np.linspace(-width, width, 201)
            squares = ((y - slopes[:, None] * x) ** 2).sum(axis=1)
            likelihood = np.exp(
                -power * (n * np.log(2 * np.pi * variance) + squares / variance) / 2
            )
            return integrate.trapezoid(likelihood, slopes) * variance**-2 * variance

        return integrate.quad(over_slope, -10, 40, limit=200)[0]

    expected = np.log(integral(1) / integral(1 / n))
    assert fractional_evidence(x[:, None], y) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("rows", [12, 40, 400])
def test_observations_of_four_variables(linear, random, rows):
    table = linear({"AB": 0.8, "BC": 0.5, "AD": 0.4, "CD": -0.3}, 4).rows(rows, random)
    assert len(all_graphs(4)) == 543
    assert_matches(mfcd.fit(table, method_options=LONG), enumerated(table))


def test_interventions_on_one_variable_and_on_two(linear, random):
    system = linear({"AB": 0.6, "BC": 0.5, "DC": 0.3}, 4)
    parts = [
        system.rows(40, random),
        system.rows(3, random, B=2),
        system.rows(2, random, A=1, D=-2),
    ]
    table = pd.concat(parts)
    assert_matches(mfcd.fit(table, method_options=LONG), enumerated(table))


def test_knowledge_restricts_the_graphs_and_nothing_else(linear, random):
    table = linear({"AB": 0.8, "BC": 0.5}, 4).rows(40, random)
    posterior = mfcd.fit(table, required=[("D", "A")], forbidden=[("B", "C")], method_options=LONG)
    assert_matches(posterior, enumerated(table, lambda graph: graph[3, 0] and not graph[1, 2]))


def test_equivalent_graphs_are_equally_likely_whatever_the_variances(linear, random):
    table = linear({"AB": 30, "BC": 30}, 3, noise=0.001).rows(1000, random)
    p = mfcd.fit(table).edge_probabilities()
    # Three chains share these independences, and A → B is in one of them.
    error = np.sqrt(2 / 9 / 4000)
    assert p.loc["A", "B"] == pytest.approx(
        1 / 3, abs=4.5 * error + p.loc["A", "C"] + p.loc["C", "A"]
    )


def test_noisy_readings_have_the_likelihood_of_their_full_covariance(linear, random):
    """With the mechanisms pinned down by many exact rows, a few noisy ones change two graphs' odds
    by the ratio of their Gaussian densities."""
    system = linear({"AB": 2.0, "BC": -1.5}, 3, noise=0.1)
    exact = system.rows(20_000, random).assign(fidelity="real")
    noisy = system.rows(3, random, reading_std=0.3, A=0.25).assign(fidelity="rough")
    fidelities = [mfcd.Fidelity("rough", 1, 0.3), mfcd.Fidelity("real", 2)]
    x = exact[system.names].to_numpy()

    def log_density(graph):
        weights, variance = np.zeros((3, 3)), np.zeros(3)
        for child in (1, 2):
            parents = graph[child]
            weights[parents, child] = np.linalg.lstsq(x[:, parents], x[:, child])[0]
            variance[child] = np.var(x[:, child] - x @ weights[:, child])
        total = np.linalg.inv(np.eye(3) - weights)
        covariance = (total.T @ np.diag(variance) @ total)[1:, 1:] + 0.3**2 * np.eye(2)
        density = stats.multivariate_normal(0.25 * total[0, 1:], covariance)
        return density.logpdf(noisy[["B", "C"]]).sum()

    forward, fork = [[], [0], [1]], [[1], [], [1]]
    model = mfcd.fit(pd.concat([exact, noisy]), fidelities)._model
    assert not model.cascade.departure.any() and not model.cascade.offset.any()
    expected = log_density(forward) - log_density(fork)
    assert abs(expected) > 1
    # The slopes' standard errors are about 0.5%, and the score integrates over them.
    assert model.score(forward) - model.score(fork) == pytest.approx(expected, abs=0.15)


def test_prediction_is_the_regression_interval(linear, random):
    table = linear({"AB": 1.5}, 2).rows(400, random)
    row = mfcd.fit(table, required=[("A", "B")]).predict({"A": 12.0}).loc["B"]
    line = stats.linregress(table["A"], table["B"])
    noise = np.var(table["B"] - line.slope * table["A"], ddof=2)
    doubt = noise / 400 + (line.stderr * (12 - table["A"].mean())) ** 2
    std = np.sqrt(noise + doubt)
    error = np.sqrt(doubt / 256 + noise / 8192)  # 256 models, and 32 outcomes of each
    assert row["mean"] == pytest.approx(line.intercept + 12 * line.slope, abs=4 * error)
    assert row["std"] == pytest.approx(std, abs=4 * error)
    assert row["upper"] - row["lower"] == pytest.approx(2 * 1.645 * std, abs=12 * error)


def test_ancestors_are_counted_over_the_sampled_graphs(linear, random):
    posterior = mfcd.fit(linear({"AB": 1, "BC": 1}, 4).rows(60, random))
    graphs = posterior.sample_graphs(int(posterior.diagnostics.figures["draws"]))
    share = np.mean([nx.has_path(nx.DiGraph(graph), 0, 2) for graph in graphs])
    assert 0.1 < share < 0.9
    assert posterior.ancestor_probability("A", "C") == pytest.approx(share)
