"""Hidden causes in forms that can be listed, drawn and exported."""

import networkx as nx
import numpy as np
import pandas as pd

LIKELY = 0.5


def confounded_pairs(confounding: pd.DataFrame) -> nx.Graph:
    """Joins the pairs that more likely than not share a hidden cause, with that `probability`."""
    p, names = confounding.to_numpy(), list(confounding.index)
    pairs = nx.Graph()
    for i, j in np.argwhere(np.triu(p > LIKELY, 1)):
        pairs.add_edge(names[i], names[j], probability=float(p[i, j]))
    return pairs


def confounded_groups(confounding: pd.DataFrame) -> list[list[str]]:
    """The sets of variables that such pairs connect, the largest first."""
    groups = sorted(nx.connected_components(confounded_pairs(confounding)), key=len, reverse=True)
    return [[name for name in confounding.index if name in group] for group in groups]


def with_hidden_causes(graph: nx.DiGraph, confounding: pd.DataFrame) -> nx.DiGraph:
    """The graph with a few unobserved variables, which are common causes of just the likely pairs.

    An edge from one has the mean `probability` that its child shares a cause with the others.
    """
    p, names, graph = confounding.to_numpy(), list(confounding.index), graph.copy()
    for number, members in enumerate(_cliques(p > LIKELY), 1):
        cause = f"hidden {number}"
        while cause in graph:
            cause += "_"
        graph.add_node(cause, observed="no")
        for v in members:
            others = [each for each in members if each != v]
            graph.add_edge(cause, names[v], probability=float(p[v, others].mean()))
    return graph


def _cliques(joined: np.ndarray) -> list[list[int]]:
    """Cliques that cover every joined pair, each grown by whatever covers the most new pairs."""
    joined = joined & ~np.eye(len(joined), dtype=bool)
    left, cliques = joined.copy(), []
    while left.any():
        # The variable with the fewest partners is the likeliest to have only one hidden cause.
        members = [int(np.where(left.any(axis=1), joined.sum(axis=1), np.inf).argmin())]
        while (fitting := joined[members].all(axis=0)).any():
            members.append(int(np.where(fitting, left[members].sum(axis=0), -1).argmax()))
        left[np.ix_(members, members)] = False
        cliques.append(sorted(members))
    return cliques
