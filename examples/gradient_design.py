"""Designs experiments with several targets by gradient ascent, beside mfcd's own planner.

Each plan is scored by its information about fresh particles. It is then run on the simulated
system, and scored by the expected structural Hamming distance (SHD) of a new fit.
"""

import argparse
import time

import numpy as np
import pandas as pd
import torch

import mfcd
from mfcd.simulate import expected_shd, random_model

EXPERIMENTS, TARGETS, STARTS = 2, 3, 8


def ascend(particles, low, high, steps):
    """A mask and values (EXPERIMENTS, d): the best of several ascents from random starts."""
    shape = STARTS, EXPERIMENTS, len(low)
    logits = (0.3 * torch.randn(shape)).requires_grad_()
    levels = torch.rand(shape, requires_grad=True)  # from `low` to `high`
    optimiser = torch.optim.Adam([{"params": [logits]}, {"params": [levels], "lr": 0.1}], lr=0.2)
    for step in range(steps):
        mask, values = (TARGETS * logits.softmax(2)).clamp(max=1), low.lerp(high, levels)
        nats = mfcd.batch_information(particles, mask, values, samples=4, seed=step)
        optimiser.zero_grad()
        (-nats.sum()).backward()
        optimiser.step()
        levels.detach().clamp_(0, 1)
    # Only a hard mask can be run, so the starts are compared after rounding.
    mask = torch.zeros(shape, dtype=torch.bool).scatter(2, logits.topk(TARGETS).indices, True)
    values = low.lerp(high, levels.detach())
    best = mfcd.batch_information(particles, mask, values, seed=steps).argmax()
    return mask[best].numpy(), values[best].numpy()


def plan(study, names):
    """The same from the default planner, which gives each target's value in its own column."""
    rows = study.ask(n=EXPERIMENTS)
    mask = np.array([np.isin(names, each.split(";")) for each in rows["intervention"]])
    values = rows.reindex(columns=names).apply(lambda column: column.fillna(rows["value"]))
    return mask, values.to_numpy(float)


def compare(nodes, steps, seed):
    torch.manual_seed(seed)
    system = random_model(nodes, noise_std=1.0, seed=seed)
    table, names = system.sample(200, seed=seed), np.array(system.variables)
    study = mfcd.Study(table, max_targets=TARGETS, seed=seed)
    posterior = study.posterior
    particles, fresh = posterior.particles(128, seed=0), posterior.particles(512, seed=1)
    low, high = torch.tensor(table.agg(["min", "max"]).to_numpy(), dtype=torch.float32)
    for method, choose in {
        "best random start": lambda: ascend(particles, low, high, 0),
        "gradient ascent": lambda: ascend(particles, low, high, steps),
        "default planner": lambda: plan(study, names),
    }.items():
        start = time.process_time()
        mask, values = choose()
        seconds = time.process_time() - start
        results = [
            system.sample(
                1, dict(zip(names[on], row[on].tolist(), strict=True)), seed=1000 + b
            ).assign(intervention=";".join(names[on]))
            for b, (on, row) in enumerate(zip(mask, values, strict=True))
        ]
        refitted = mfcd.fit(pd.concat([table, *results], ignore_index=True), seed=seed)
        yield {
            "method": method,
            "nats": mfcd.batch_information(fresh, mask[None], values[None]).item(),
            "SHD": expected_shd(refitted.edge_probabilities(), system.adjacency),
            "seconds": seconds,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=12)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    rows = [row for seed in range(args.seeds) for row in compare(args.nodes, args.steps, seed)]
    summary = ["mean", "sem"] if args.seeds > 1 else "mean"
    print(pd.DataFrame(rows).groupby("method", sort=False).agg(summary).round(2))
