import numpy as np
import pandas as pd
import pytest


class LinearSystem:
    """x = x·weights + noise, with variables called A, B, C and so on."""

    def __init__(self, edges, size, noise=1.0):
        self.names = list("ABCDEFGHIJKL"[:size])
        self.weights = np.zeros((size, size))
        for (cause, effect), weight in edges.items():
            self.weights[self.names.index(cause), self.names.index(effect)] = weight
        self.truth = self.weights != 0
        self.noise = noise

    def rows(self, count, random, reading_std=0.0, **settings):
        weights = self.weights.copy()
        noise = self.noise * random.standard_normal((count, len(weights)))
        errors = reading_std * random.standard_normal(noise.shape)
        for name, value in settings.items():
            index = self.names.index(name)
            weights[:, index], noise[:, index], errors[:, index] = 0, value, 0
        values = noise @ np.linalg.inv(np.eye(len(weights)) - weights) + errors
        return pd.DataFrame(values, columns=self.names).assign(intervention=";".join(settings))


@pytest.fixture
def linear():
    return LinearSystem


@pytest.fixture
def random():
    return np.random.default_rng(20)


@pytest.fixture
def colliders():
    """Six variables whose every edge can be oriented from observations."""
    edges = {"AC": 1.0, "BC": -0.8, "CD": 0.9, "DF": 0.7, "EF": 1.1}
    return LinearSystem(edges, 6)


@pytest.fixture
def chain_of(random):
    """A table whose columns A → B → C … are of the given kinds."""
    readings = {
        "continuous": lambda z: z,
        "binary": lambda z: (z > 0).astype(int),
        "ordinal": lambda z: np.digitize(z, [-1, 0, 0.7]),
        "categorical": lambda z: np.array([1, 2, 0])[np.digitize(z, [-0.5, 0.5])],
        "count": lambda z: random.poisson(np.exp(0.6 + 0.6 * z)),
    }

    def table(kinds, rows, slope=1.0):
        columns, cause = {}, 0
        for name, kind in zip("ABCDEFGH", kinds, strict=False):
            columns[name] = x = readings[kind](slope * cause + random.standard_normal(rows))
            cause = (x - x.mean()) / x.std()
        return pd.DataFrame(columns)

    return table
