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
