"""The sampler against enumeration of all graphs, scored by the NumPy twin."""

from functools import cache
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import mfcd
from mfcd.model import twin
from mfcd.model.model import parents_of
from mfcd.posterior.collapsed.explore import Explorer, joined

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


def enumerated(table, allowed=lambda graph: True, required=0):
    """The edges' probabilities for linear-Gaussian mechanisms, so many edges being `required`."""
    names = list(table.columns.drop("intervention"))
    observed = table.loc[table["intervention"] == "", names]
    x = ((table[names] - observed.mean()) / observed.std(ddof=0)).to_numpy()
    free = np.array([~table["intervention"].str.contains(name) for name in names])
    graphs = np.array([graph for graph in all_graphs(len(names)) if allowed(graph)])
    weights = posterior_of(
        graphs, lambda v, parents: twin.gaussian(x[free[v]][:, parents], x[free[v], v]), required
    )
    return np.tensordot(weights, graphs, 1)


def posterior_of(graphs, evidence, required=0):
    d, evidence = graphs.shape[1], cache(evidence)
    pairs = d * (d - 1) // 2 - required
    return softmax(
        [
            twin.graph_prior(graph.sum() - required, pairs, d)
            + sum(evidence(v, tuple(parents)) for v, parents in enumerate(parents_of(graph)))
            for graph in graphs
        ]
    )


def doubted(graphs, weights):
    """With 0.3 of each graph's weight shared among the graphs that have its independences."""

    def independences(graph):
        joined = graph | graph.T
        parents = enumerate(parents_of(graph))
        colliders = [(a, b, v) for v, some in parents for a, b in combinations(some, 2)]
        return joined.tobytes(), *(each for each in colliders if not joined[each[:2]])

    classes = pd.factorize(pd.Series(map(independences, graphs)))[0]
    return 0.7 * weights + 0.3 * pd.Series(weights).groupby(classes).transform("mean").to_numpy()


def assert_close(found, exact, draws, nats=0):
    """Within 4.5 standard errors of independent draws, two draws, and an error of `nats` in the log
    odds."""
    variance = exact * abs(1 - exact)
    assert ((exact > 0.05) & (exact < 0.95)).any()
    assert (
        abs(found - exact) <= 4.5 * np.sqrt(variance / draws) + 2 / draws + nats * variance
    ).all()


def assert_matches(posterior, exact, nats=0):
    draws = posterior.diagnostics.figures["draws"]
    assert_close(posterior.edge_probabilities().to_numpy(), exact, draws, nats)


def assert_chains_match(model, exact, nats=0, guide=None):
    explorer, starts = Explorer(0, 4, effort=4), [[[]] * len(exact)] * 4
    modes, schedule = explorer.search(model, [[]] * 4), explorer.schedule(model)
    draws = joined(explorer.run([model] * 4, starts, modes, schedule, doubt=False, guide=guide))
    found = np.zeros(exact.shape)
    np.add.at(found, tuple(draws.edges[:, 1:].T), 1 / draws.scores.size)
    assert_close(found, exact, draws.scores.size, nats)


@pytest.mark.parametrize(
    "kinds, likelihoods",
    [
        (["binary", "continuous", "continuous"], {"logit"}),
        (["continuous", "categorical", "continuous"], {"logit"}),
        (["continuous", "ordinal", "continuous"], {"ordered"}),
        (["continuous", "count", "count"], {"ordered", "negative binomial"}),
        (["binary", "categorical", "ordinal"], {"tabular", "logit", "ordered"}),
    ],
    ids=["logit", "multinomial", "probit", "counts", "tables"],
)
def test_three_variables_under_each_discrete_likelihood(chain_of, kinds, likelihoods):
    table = chain_of(kinds, 80, slope=0.6)
    posterior = mfcd.fit(table, kinds=dict(zip(table, kinds, strict=True)), method_options=LONG)
    samples, graphs = posterior._model.samples, all_graphs(3)
    assert likelihoods <= {name for v in range(3) for name in twin.evidences(samples, v, [], False)}
    weights = posterior_of(graphs, lambda v, some: twin.family_evidence(samples, v, some, False))
    # The native Newton steps stop early, and foretell the widths that matter less.
    assert_matches(posterior, np.tensordot(doubted(graphs, weights), graphs, 1), nats=0.1)


def test_three_variables_with_excess_zeros(chain_of, random):
    table = chain_of(["binary", "count", "binary"], 150, slope=0.6)
    table["B"] = (table["B"] + 3) * (random.random(150) < 0.7)
    model = mfcd.fit(table, kinds={"B": "count"}, method_options=LONG)._model.switched(False, True)
    graphs = all_graphs(3)
    weights = posterior_of(
        graphs, lambda v, some: twin.family_evidence(model.samples, v, some, True)
    )
    assert_chains_match(model, np.tensordot(weights, graphs, 1), nats=0.3)


def test_a_guide_that_is_far_off_leaves_the_chains_exact(linear, random):
    """Its A and B are joined by about 27 nats, just over what the first test lets pass."""
    noise = random.standard_normal((3, 200))
    noise = np.linalg.qr(noise.T - noise.mean(axis=1))[0]
    model, guide = (
        mfcd.fit(
            pd.DataFrame(noise @ [[1, slope, 0], [0, 1, 0.2], [0, 0, 1]], columns=list("ABC")),
            method_options=LONG,
        )._model.switched(True, False)
        for slope in (0.2, 0.62)
    )
    assert 25 < np.diff([guide.family_scores([[], some, []])[1] for some in ([], [0])]) < 29
    graphs = all_graphs(3)
    exact = np.tensordot(softmax([model.score(parents_of(graph)) for graph in graphs]), graphs, 1)
    assert_chains_match(model, exact, guide=guide)


@pytest.mark.parametrize("curves, shapes", [(True, False), (False, True), (True, True)])
@pytest.mark.filterwarnings("ignore:.*hold outliers")
def test_chains_over_curves_shapes_and_batches(random, curves, shapes):
    """The twin's tests cover these scores. The chains must visit graphs in their proportions."""
    a, b, c, d = random.standard_t(5, (4, 130))
    b += 0.6 * np.abs(a) + 0.2 * a
    table = pd.DataFrame({"A": a, "B": b, "C": c + 0.3 * b, "D": d, "day": np.arange(130) % 2})
    model = mfcd.fit(table, batch="day", method_options=LONG)._model.switched(curves, shapes)
    graphs = all_graphs(4)
    exact = np.tensordot(softmax([model.score(parents_of(graph)) for graph in graphs]), graphs, 1)
    assert_chains_match(model, exact)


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
    exact = enumerated(table, lambda graph: graph[3, 0] and not graph[1, 2], required=1)
    assert_matches(posterior, exact)


def test_equivalent_graphs_are_equally_likely_whatever_the_variances(linear, random):
    table = linear({"AB": 30, "BC": 30}, 3, noise=0.001).rows(1000, random)
    graphs = mfcd.fit(table).sample_graphs(4000)
    chains = graphs[~graphs[:, 0, 2] & ~graphs[:, 2, 0]]
    # Three chains share these independences, and A → B is in one of them.
    assert len(chains) > 3000
    assert chains[:, 0, 1].mean() == pytest.approx(1 / 3, abs=4.5 * np.sqrt(2 / 9 / 3000))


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


def test_chains_that_screen_moves_by_their_earlier_gains(linear, random):
    """With blanks, a move's gain depends on the rest of the graph, so the screen is inexact."""
    table = linear({"AB": 0.7, "BC": 0.5, "CD": 0.4}, 4).rows(80, random)[list("ABCD")]
    table = table.mask(random.random(table.shape) < 0.25).dropna(how="all")
    model, graphs = mfcd.fit(table, method_options={"mechanism": "linear"})._model, all_graphs(4)
    assert model.reading_cost
    weights = softmax([model.score(parents_of(graph)) for graph in graphs])
    assert_chains_match(model, np.tensordot(weights, graphs, 1))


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


@pytest.mark.filterwarnings("ignore::mfcd.MfcdWarning")
def test_continued_fits_while_experiments_overturn_an_edge(linear, random):
    system = linear({"AB": 0.9, "BC": 0.8, "CD": 0.15}, 4)
    table = system.rows(200, random)
    study = mfcd.Study(table, strategy="random", method_options=LONG)
    assert study.posterior.edge_probabilities().loc["B", "A"] > 0.6
    for setting in ({"A": 1.5}, {"C": 3.0}, {"A": -4.0}):
        study.ask()  # a fit continues that of the last plan
        study.tell(rows := system.rows(2, random, **setting))
        table = pd.concat([table, rows], ignore_index=True)
        assert "continued" in study.posterior.diagnostics.figures
        assert_matches(study.posterior, enumerated(table))
    assert study.posterior.edge_probabilities().loc["B", "A"] < 0.01
