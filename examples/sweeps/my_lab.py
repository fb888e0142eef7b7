"""A system, a strategy, a posterior and a metric for the sweep files in this folder."""

import numpy as np
import pandas as pd


class Chain:
    """V0 → V1 → …, which observations cannot tell from the reverse chain."""

    def __init__(self, seed, length=4):
        self.slopes = np.random.default_rng(seed).uniform(0.5, 0.9, length)
        self.adjacency = np.eye(length, k=1)

    def sample(self, n, intervention, fidelity, seed):
        random, rows = np.random.default_rng(seed), pd.DataFrame(index=range(n))
        value = random.normal(size=n)
        for at, slope in enumerate(self.slopes):
            value = slope * value + np.sqrt(1 - slope**2) * random.normal(size=n)
            rows[f"V{at}"] = value = np.broadcast_to(intervention.get(f"V{at}", value), n)
        return rows


def upper_ends(request):
    """Set the variables to their upper bounds in turn, at the cheapest fidelity."""
    cheapest = request.costs.mean().idxmin()
    return [(name, high, cheapest) for name, (_, high) in request.bounds.items()]


def sorted_regression(table, by="variance"):
    """One graph: sort the variables, and regress each on those before it. `by` is "variance"
    (Reisach, Seiler and Weichwald, 2021), "residual variance" (Chen, Drton and Wang, 2019), or
    "column", which knows nothing."""
    covariance = table[table.attrs["variables"]].cov().to_numpy()
    graph, order = np.zeros(covariance.shape, bool), []
    while rest := [v for v in range(len(graph)) if v not in order]:
        inverse = np.linalg.inv(covariance[np.ix_(order, order)])
        slopes = inverse @ covariance[order]
        residual = covariance.diagonal() - (slopes * covariance[order]).sum(axis=0)
        keys = {
            "variance": covariance.diagonal(),
            "residual variance": residual,
            "column": np.arange(len(graph)),
        }
        child = min(rest, key=keys[by].__getitem__)
        errors = np.sqrt(residual[child] * inverse.diagonal() / len(table))
        graph[order, child] = abs(slopes[:, child]) > 3 * errors
        order.append(child)
    return graph[None]


def true_edges_found(posterior, system):
    """The mean probability of the true edges."""
    return posterior.edge_probabilities().to_numpy()[system.adjacency != 0].mean()
