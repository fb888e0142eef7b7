from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from mfcd.cbo.diagram import Diagram
from mfcd.cbo.effects import Effects
from mfcd.cbo.identification import identify

GRAPHS = {
    "back door": (["ZX", "ZY", "XY"], []),
    "back door behind a hidden cause": (["ZX", "XY"], ["ZY"]),
    "front door": (["XM", "MY"], ["XY"]),
    "front door with a cause of X": (["FX", "XM", "MY"], ["XY"]),
    "collider that must not be adjusted for": (["XY"], ["XZ", "ZY"]),
    "napkin": (["WZ", "ZX", "XY"], ["WX", "WY"]),
}


def diagram(edges, hidden):
    graph = nx.DiGraph(map(tuple, edges))
    graph.add_nodes_from("".join(hidden))
    return Diagram.from_graph(graph, map(tuple, hidden))


@pytest.mark.parametrize("name", GRAPHS)
def test_linear_effects_under_confounding(name):
    """Every weight is 1, so E[Y | do(X = x)] = x."""
    edges, hidden = GRAPHS[name]
    model, random, n = diagram(edges, hidden), np.random.default_rng(0), 3000
    causes = {pair: random.normal(size=n) for pair in hidden}
    table = pd.DataFrame(index=range(n))
    for node, parents in model.parents.items():
        confounding = sum(cause for pair, cause in causes.items() if node in pair)
        table[node] = table[sorted(parents)].sum(axis=1) + confounding + random.normal(size=n)
    draws = Effects(model, "Y", table, seed=0).draws(["X"], np.array([[-1.0], [1.0]]))
    slopes = (draws[1] - draws[0]) / 2
    assert abs(slopes.mean() - 1) < 4 * slopes.std() < 0.3
    assert np.all(np.abs(draws.mean(1) - [-1, 1]) < 3 * draws.std(1))
    if "collider" not in name:
        assert abs(slopes.mean() - 1) < abs(np.polyfit(table.X, table.Y, 1)[0] - 1) / 2


def test_the_mediator_is_sampled_rather_than_set_to_its_mean():
    u, ex, em, ey = np.random.default_rng(1).normal(size=(4, 3000))
    x = u + ex
    table = pd.DataFrame({"X": x, "M": x + em, "Y": 3 * np.cos(x + em) + u + 0.3 * ey})
    at = np.linspace(-1.5, 1.5, 5)
    draws = Effects(diagram(*GRAPHS["front door"]), "Y", table, seed=0).draws(["X"], at[:, None])
    truth = 3 * np.cos(at) * np.exp(-0.5)
    assert np.all(np.abs(draws.mean(1) - truth) < draws.std(1))
    assert draws.std(1).max() < 0.4


def test_uncertainty_grows_beyond_the_observations(chain):
    graph, target, _, table = chain
    draws = Effects(Diagram.from_graph(graph), target, table, 0).draws(
        ["Z"], np.array([[0], [8.0]])
    )
    assert draws[1].std() > 5 * draws[0].std()


@pytest.mark.parametrize(
    "graph", [(["XY"], ["XY"]), (["ZX", "XY"], ["XY"]), (["XM", "MY"], ["XM"])], ids=str
)
def test_effects_that_observations_cannot_give(graph):
    assert identify(diagram(*graph), "Y", frozenset("X")) is None


def test_identification_is_exact_on_random_binary_systems():
    """Evaluate each recipe on the exact observational distribution, by enumeration."""
    size, refitted, refused = 5, 0, 0
    grid = np.indices([2] * size)

    def conditional(each, joint):
        source = joint if each.source is None else evaluate(each.source, joint)
        if each.source is not None:  # what is not a member was randomised
            source = np.broadcast_to(source, joint.shape)
        others = tuple(set(range(size)) - {each.variable, *each.inputs})
        marginal = source.sum(others, keepdims=True)
        return marginal / marginal.sum(each.variable, keepdims=True)

    def evaluate(factor, joint):
        result = np.ones([1] * size)
        for each in factor.conditionals:
            result = result * conditional(each, joint)
        private = {each.variable for each in factor.conditionals} - factor.members
        return result.sum(tuple(private), keepdims=True)

    for seed in range(250):
        random = np.random.default_rng(seed)
        pairs = list(combinations(range(size), 2))
        graph = nx.DiGraph(
            (a, b) for a, b in pairs if random.random() < (0.9 if b == a + 1 else 0.15)
        )
        graph.add_nodes_from(range(size))
        hidden = [(a, b) for a, b in pairs if b > a + 1 and random.random() < 0.4]
        treated = frozenset(random.choice(size - 1, random.integers(1, 3), replace=False).tolist())
        factors = identify(Diagram.from_graph(graph, hidden), size - 1, treated)
        if factors is None:
            refused += 1
            continue
        refitted += any(each.source for factor in factors for each in factor.conditionals)

        chance = random.uniform(0.05, 0.95, (size, *[2] * (size + len(hidden))))
        joint, truth = np.zeros((2, *[2] * size))
        for causes in product((0, 1), repeat=len(hidden)):
            terms = []
            for node in range(size):
                seen = [grid[other] * graph.has_edge(other, node) for other in range(size)]
                seen += [cause * (node in pair) for cause, pair in zip(causes, hidden, strict=True)]
                p = chance[node][tuple(seen)]
                terms.append(np.where(grid[node], p, 1 - p) / 2 ** (len(hidden) / size))
            joint += np.prod(terms, axis=0)
            truth += np.prod([t for node, t in enumerate(terms) if node not in treated], axis=0)
        found = np.ones([2] * size)
        for factor in factors:
            found = found * evaluate(factor, joint)
        rest = tuple(set(range(size - 1)) - treated)
        found, truth = found.sum(rest), truth.sum(rest)
        assert np.allclose(found / found.sum(-1)[..., None], truth / truth.sum(-1)[..., None]), seed
    assert refitted >= 3 and 10 < refused < 200
