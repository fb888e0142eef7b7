"""The greedy planner against exhaustive search, with the ε of Zhang et al. (2023), in nats.

python bench/greedy_optimum.py [--seeds 10]

Four variables, 30 rows, one dose each, costs 1 and 2, and a budget of 4. All batches are scored by
their joint information about the whole graph, which is not the estimate that the planner uses.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import mfcd
from mfcd.design import Experiment, Space, plan
from mfcd.design.gain import padded
from mfcd.design.joint import JointGain
from mfcd.simulate import random_model

NODES, BUDGET, OUTCOMES = 4, 4, 256
FIDELITIES = [mfcd.Fidelity("cheap", 1, noise_std=1.5), mfcd.Fidelity("real", 2)]


def cost(batch):
    return sum(FIDELITIES[each.level].cost for each in batch)


def joint(particles, given, candidates, seed):
    """The information of `given` together with each candidate."""
    gain = JointGain(particles, samples=OUTCOMES, seed=seed)
    gain.given = list(given)
    return gain(*padded(candidates))


def every_batch(particles, options, seed, batch=()):
    """(sorted batch, information) for every affordable multiset of `options` that extends it."""
    fitting = [each for each in options if cost([*batch, each]) <= BUDGET and (each,) >= batch[-1:]]
    if fitting:
        for each, nats in zip(fitting, joint(particles, batch, fitting, seed), strict=True):
            yield (*batch, each), nats
            yield from every_batch(particles, options, seed, (*batch, each))


def epsilon(particles, options, seed):
    """The largest I(x_s; x_t | real system) over pairs of experiments.

    Outcomes are independent given the particle, so this is what x_s and x_t each tell about the
    particle within its group, less what they tell together.
    """
    ungrouped = mfcd.Particles(replace(particles._layout, group_size=1), particles._scaling)

    def within(given):
        return joint(ungrouped, given, options, seed) - joint(particles, given, options, seed)

    alone = within([])
    return max(
        (own + alone - within([each])).max() for own, each in zip(alone, options, strict=True)
    )


def compare(method, seed):
    table = random_model(NODES, edges_per_variable=1, noise_std=1, seed=seed).sample(30, seed=seed)
    posterior = mfcd.fit(table, FIDELITIES, method=method, seed=seed)
    doses = (table.mean() + 1.5 * table.std()).to_numpy()
    costs = np.tile([each.cost for each in FIDELITIES], (NODES, 1))
    space = Space(tuple(range(NODES)), doses, doses, tuple(doses[:, None]), costs)
    picks = plan(posterior, space, budget=BUDGET, seed=seed).picks

    particles = JointGain.of(posterior, "graph", 1, seed, "auto")._particles
    options = [Experiment((j,), (doses[j],), level) for j in range(NODES) for level in (0, 1)]
    batches = dict(every_batch(particles, options, seed + 1))
    greedy = batches[tuple(sorted((each.variables, each.values, each.level) for each in picks))]
    best = max(batches.values())
    eps, ratio, n = epsilon(particles, options, seed + 1), costs.max() / costs.min(), len(picks)
    slack = eps / ratio * sum((1 - 1 / (ratio * n)) ** i for i in range(n))  # their theorem 4
    return {
        "method": method,
        "batches": len(batches),
        "greedy": greedy,
        "best": best,
        "greedy / best": greedy / best,
        "epsilon": eps,
        "guarantee / best": 1 - np.exp(-1 / ratio) - slack / best,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--methods", nargs="+", default=["collapsed", "licence"])
    args = parser.parse_args()
    warnings.simplefilter("ignore", mfcd.MfcdWarning)
    rows = [compare(method, seed) for method in args.methods for seed in range(args.seeds)]
    summary = pd.DataFrame(rows).groupby("method").agg(["mean", "min", "max"])
    print(summary.T.round(3).to_string())


if __name__ == "__main__":
    main()
