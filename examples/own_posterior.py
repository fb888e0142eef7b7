"""A study whose posterior is a bootstrap of FLOP (Wienöbst, Henckel and Weichwald, 2025).

pip install flopsearch && python examples/own_posterior.py
"""

import flopsearch
import numpy as np
from scipy.special import softmax

from mfcd import Fidelity
from mfcd.simulate import ordinary_system, run


def bootstrap(table, seed, resamples=50, members=8):
    """FLOP knows nothing of experiments, and returns a class of equivalent graphs (a CPDAG). So it
    searches resampled observations, and all rows then choose among some members of the class."""
    names, random = table.attrs["variables"], np.random.default_rng(seed)
    x = table[names].to_numpy()
    was_set = table["intervention"].str.get_dummies(";").reindex(columns=names, fill_value=0)
    was_set = was_set.to_numpy(bool)
    observed, graphs = x[~was_set.any(axis=1)], []
    for _ in range(resamples):
        cpdag = flopsearch.flop(random.choice(observed, len(observed)), 2.0, restarts=2)
        candidates = [member_of(cpdag, random) for _ in range(members)]
        chances = softmax([log_likelihood(each, x, was_set) for each in candidates])
        graphs.append(random.choice(candidates, p=chances))
    return np.array(graphs)


def member_of(cpdag, random):
    """One acyclic graph of the class (Dor and Tarsi, 1992). 1 is a directed edge, and 2 is not."""
    left, graph = np.array(cpdag), np.zeros(cpdag.shape, bool)
    waiting = list(random.permutation(len(left)))
    while waiting:
        sink = next(v for v in waiting if can_be_last(left, v))
        graph[:, sink] = left[:, sink] > 0
        left[:, sink] = left[sink] = 0
        waiting.remove(sink)
    return graph


def can_be_last(cpdag, v):
    """Whether all of v's edges can point to it without making a new collider."""
    joined = (cpdag + cpdag.T + np.eye(len(cpdag))) > 0
    return not (cpdag[v] == 1).any() and joined[cpdag[v] == 2][:, joined[v]].all()


def log_likelihood(graph, x, was_set):
    """Of linear mechanisms with Gaussian noise, up to a constant."""
    total = 0.0
    for child, parents in enumerate(graph.T):
        rows = x[~was_set[:, child]]
        inputs = np.column_stack([np.ones(len(rows)), rows[:, parents]])
        residuals = rows[:, child] - inputs @ np.linalg.lstsq(inputs, rows[:, child], rcond=None)[0]
        total -= len(rows) * np.log(residuals.std())
    return total


if __name__ == "__main__":
    system = ordinary_system("linear", variables=8, seed=0, edges_per_variable=1)
    result = run(
        system,
        method=bootstrap,
        fidelities=[Fidelity("exact")],
        observations=1000,
        samples=10,
        budget=4,
        batch_budget=2,
    )
    print(result.history[["cost", "expected_shd", "auprc"]].round(2).to_string(index=False))
