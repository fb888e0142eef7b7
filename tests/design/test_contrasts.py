"""The parts into which two graphs' differences are cut, against NetworkX."""

import itertools

import networkx as nx
import numpy as np

from mfcd import Particles
from mfcd.design.contrasts import draw_duels


def colliders(graph):
    joined = graph | graph.T
    return {
        (a, b, child)
        for child in range(len(graph))
        for a, b in itertools.combinations(graph[:, child].nonzero()[0], 2)
        if not joined[a, b]
    }


def test_contrasts_keep_graphs_acyclic_and_know_when_they_keep_the_class():
    random, d = np.random.default_rng(0), 7
    skeleton = nx.to_numpy_array(nx.Graph([(0, 1), (1, 2), (0, 2), (2, 3), (4, 5), (5, 6)])) > 0
    rank = random.random((16, d))
    graphs = skeleton & (rank[:, :, None] < rank[:, None, :])
    duels = draw_duels(Particles.linear(graphs * 0.5, np.ones((16, d))), random)
    only_turned, seen = duels.only_turned, set()
    for duel, components in enumerate(duels.component.reshape(-1, d)):
        truth, rival = graphs[duels.truth[duel]], graphs[duels.rival[duel]]
        for component in set(components):
            mixed = np.where(components == component, rival, truth)
            assert nx.is_directed_acyclic_graph(nx.DiGraph(mixed))
            assert ((mixed | mixed.T) == skeleton).all()
            equivalent = (mixed != truth).any() and colliders(mixed) == colliders(truth)
            assert only_turned[component] == equivalent
            seen.add(((mixed != truth).any(), equivalent))
    assert len(seen) == 3
