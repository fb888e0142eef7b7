"""Do planned experiments beat rules in the paper's settings, and is a bad simulator dropped?

python bench/closed_loop.py linear|nonlinear|simulator [--seeds 10] [--first-seed 0]
"""

import argparse
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd

import mfcd
from mfcd.simulate import random_model, run

STRATEGIES = {"planned": "information-per-cost"} | {
    name: name for name in ("most-doubted", "round-robin", "random")
}


def linear(seed):
    """Expected SHD with 10 variables, 1,000 rows, the paper's fidelities and a budget of 40, with a
    fit after every experiment."""
    model = random_model(10, seed=seed)
    row = {}
    for name, strategy in STRATEGIES.items():
        errors = run(model, budget=40, strategy=strategy, seed=seed).history["expected_shd"]
        row |= {"none": errors.iloc[0], name: errors.iloc[-1]}
    return row


def nonlinear(seed, budget=20, batch=10):
    """Expected SHD for MLPs of 20 variables, from 100 rows, after two batches of 10 experiments."""
    model = random_model(20, mechanism="mlp", noise_std=0.3, seed=seed)
    loop = partial(run, model, fidelities=[mfcd.Fidelity("real")], observations=100, seed=seed)
    row = {}
    for name, strategy in STRATEGIES.items():
        errors = loop(budget=budget, batch_budget=batch, strategy=strategy).history["expected_shd"]
        row |= {"none": errors.iloc[0], name: errors.iloc[-1]}
    return row


class Twin:
    """A linear system of 10 variables with unit noise, and a simulator that has other weights."""

    def __init__(self, seed, flaw):
        random = np.random.default_rng(seed)
        self.adjacency = random_model(10, seed=seed).adjacency
        shape = self.adjacency.shape
        real = self.adjacency * random.uniform(0.5, 2, shape) * random.choice([-1, 1], shape)
        simulated = real.T if flaw == "reversed" else real * (1 + 0.05 * random.normal(size=shape))
        self.weights = {"real": real, "simulator": simulated}
        self.names = [f"X{index + 1}" for index in range(10)]

    def sample(self, n, *, intervention, fidelity, seed):
        weights = self.weights[fidelity.name].copy()
        noise = np.random.default_rng(seed).normal(size=(n, 10))
        for name, value in intervention.items():
            weights[:, self.names.index(name)] = 0
            noise[:, self.names.index(name)] = value
        return pd.DataFrame(noise @ np.linalg.inv(np.eye(10) - weights), columns=self.names)


def simulator(seed, batches=3):
    """Simulated experiments bought in each batch of cost 20, from 300 real rows. A real experiment
    costs 10 and a simulated one 1."""
    fidelities = [mfcd.Fidelity("simulator", 1), mfcd.Fidelity("real", 10)]
    row = {}
    for flaw in ("5% off", "reversed"):
        result = run(
            Twin(seed, flaw),
            budget=20 * batches,
            batch_budget=20,
            fidelities=fidelities,
            observations=300,
            seed=seed,
        )
        simulated = (result.study.experiments["fidelity"] == "simulator").to_numpy()
        for number, batch in enumerate(np.split(simulated, result.history["experiments"][1:-1]), 1):
            row[f"{flaw}: bought in batch {number}"] = batch.sum()
        row[f"{flaw}: trusted at the end"] = result.study.posterior.fidelities()["trusted"].iloc[0]
        row[f"{flaw}: expected SHD before"] = result.history["expected_shd"].iloc[0]
        row[f"{flaw}: expected SHD after"] = result.metrics["expected_shd"]
    return row


def main():
    cases = {case.__name__: case for case in (linear, nonlinear, simulator)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", mfcd.MfcdWarning)

    rows = []
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        rows.append(cases[args.case](seed))
        print(f"seed {seed}:", *(f"{x:.2f}" for x in rows[-1].values()), file=sys.stderr)
    table = pd.DataFrame(rows).astype(float)
    print(cases[args.case].__doc__)
    print(table.agg(["mean", "sem", "max"]).T.round(2).to_string())


if __name__ == "__main__":
    main()
