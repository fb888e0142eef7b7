import networkx as nx
import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def chain():
    """X → Z → Y as (graph, target, domains, observations). Under do(Z), Y has mean (Z − 1)²."""
    x, z, y = np.random.default_rng(0).normal(size=(3, 100))
    z = 0.6 * x + 0.6 * z
    table = pd.DataFrame({"X": x, "Z": z, "Y": (z - 1) ** 2 + 0.5 * y})
    return nx.DiGraph([("X", "Z"), ("Z", "Y")]), "Y", {"X": (-3, 3), "Z": (-3, 3)}, table
