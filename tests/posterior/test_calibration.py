"""Simulation-based calibration: graphs and mechanisms from the prior, then data, then a fit."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtri, softmax

import mfcd

pytestmark = pytest.mark.filterwarnings("ignore::mfcd.core.errors.MfcdWarning")

LEVELS = {"binary": 2, "ordinal": 3, "categorical": 3}


def prior_graph(d, random):
    while True:
        joined = np.triu(random.random((d, d)) < random.beta(2, d), 1)
        turned = random.random((d, d)) < 0.5
        graph = (joined & ~turned) | (joined & turned).T
        if nx.is_directed_acyclic_graph(nx.DiGraph(graph)):
            return graph


def features(kind, x):
    if kind == "categorical":
        return np.eye(3)[x]
    if kind == "binary":
        return 2.0 * x[:, None] - 1
    if kind == "ordinal":
        sizes = np.bincount(x, minlength=3) + 0.5
        x = ndtri((np.cumsum(sizes) - sizes / 2) / sizes.sum())[x]
    x = np.log1p(x) if kind == "count" else x
    return ((x - x.mean()) / (x.std() + 1e-9))[:, None]


def outcomes(kind, parents, rows, random):
    """A column given its `parents`, a list of (kind, values), by one of the model's likelihoods."""
    x = np.hstack([np.empty((rows, 0))] + [features(*each) for each in parents])
    width = random.choice([1, 3, 12])

    def predictor(intercept, slope):
        return width * (random.normal(0, intercept) + x @ random.normal(0, slope, x.shape[1]))

    def chosen(chances):
        return (chances.cumsum(axis=1)[:, :-1] < random.random((rows, 1))).sum(axis=1)

    if kind == "continuous":  # its prior is not a distribution; this one carries as much news
        return x @ random.standard_normal(x.shape[1]) + random.standard_normal(rows)
    if kind == "count":
        mean, size = np.exp(predictor(3, 0.5).clip(max=20)), np.exp(random.normal(2, 2))
        return random.poisson(random.gamma(size, mean / size))
    if all(each in LEVELS for each, _ in parents) and random.random() < 0.5:
        shape = [LEVELS[each] for each, _ in parents]
        cells = np.full(LEVELS[kind], 4 / np.prod([*shape, LEVELS[kind]]))
        table = random.dirichlet(cells, shape or None)[tuple(values for _, values in parents)]
        return chosen(np.broadcast_to(table, (rows, LEVELS[kind])))
    if kind == "ordinal":
        thresholds = np.sort(random.normal(0, 1.5 * width, 2))
        return np.searchsorted(thresholds, predictor(0, 1) + random.standard_normal(rows))
    odds = [0 * predictor(0, 0), predictor(2, 1.5)]
    odds = odds if kind == "binary" else [predictor(2, 1.5) / np.sqrt(2) for _ in range(3)]
    return chosen(softmax(np.column_stack(odds), axis=1))


def fits(kinds, rows, count, **options):
    """(true graph, posterior). Turning down tables for their values alone biases nothing."""
    random = np.random.default_rng(0)
    while count:
        graph, columns = prior_graph(len(kinds), random), {}
        for v in nx.topological_sort(nx.DiGraph(graph)):
            parents = [(kinds[u], columns[u]) for u in np.flatnonzero(graph[:, v])]
            columns[v] = x = outcomes(kinds[v], parents, rows, random)
            if len(set(x)) < LEVELS.get(kinds[v], 3) or x.max() > 50:
                break
        else:
            table = pd.DataFrame({f"X{v}": columns[v] for v in range(len(kinds))})
            named, count = dict(zip(table, kinds, strict=True)), count - 1
            yield graph, mfcd.fit(table, kinds=named, seed=count, method_options=options)


def test_the_true_number_of_edges_has_a_uniform_rank():
    random, ranks = np.random.default_rng(1), []
    kinds = ["binary", "binary", "ordinal", "categorical"]
    for graph, posterior in fits(kinds, 40, 300, mechanism="linear", effort=0.1):
        sizes = posterior.sample_graphs(200).sum(axis=(1, 2))
        ranks.append(np.mean(sizes < graph.sum()) + random.random() * np.mean(sizes == graph.sum()))
    assert stats.kstest(ranks, "uniform").pvalue > 0.001


def test_edges_are_true_as_often_as_the_default_posterior_says():
    kinds = ["continuous", "continuous", "binary", "ordinal", "count"]
    graphs, posteriors = zip(*fits(kinds, 60, 120, effort=0.1), strict=True)
    true, p = np.array(graphs), np.array([each.edge_probabilities() for each in posteriors])
    for low, high in [(0, 0.1), (0.1, 0.3), (0.3, 0.7), (0.7, 1)]:
        inside = (p > low) & (p <= high)
        # The edges of one fit are not independent, so each fit counts as one sample.
        excess = ((true - p) * inside).sum(axis=(1, 2))
        assert inside.sum() > 50 and abs(excess.mean()) < 4 * stats.sem(excess)
