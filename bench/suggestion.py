"""Time a whole suggestion, and a whole `acquire` at CBED's defaults.

python bench/suggestion.py [--nodes 20 100] [--seeds 3]
"""

import argparse
import os
import resource
import time
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd

import mfcd
from mfcd import cbed
from mfcd.core.threads import thread_count
from mfcd.simulate import paper_fidelities, random_model

REPEATS = 3
CBED_DEFAULTS = SimpleNamespace(
    num_nodes=20,
    num_samples=100,
    batch_size=10,
    value_strategy="gp-ucb",
    num_intervention_values=5,
    exploration_steps=3,
    node_range=(-10, 10),
    bald_temperature=2.0,
)


def timed(label, work, undo=lambda result: None):
    """A row per run, after one run to warm up."""
    undo(work())
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        undo(result)
        yield {"work": label, "threads": thread_count(), "seconds": wall, "cpu seconds": cpu}


def suggestions(nodes, mechanism, seed):
    """`Study.ask` on a fitted study with the paper's three fidelities."""
    noise_std = 0.01 if mechanism == "linear" else 0.3
    table = random_model(nodes, mechanism=mechanism, noise_std=noise_std, seed=seed).sample(1000)
    study = mfcd.Study(table, paper_fidelities(), seed=seed)

    def withdraw(plan):
        study.cancel(plan["id"])

    case = f"{mechanism}, d = {nodes}"
    yield from timed(f"one suggestion, {case}", partial(study.ask, n=1), withdraw)
    if nodes <= 20:
        yield from timed(f"batch of cost 40, {case}", partial(study.ask, budget=40), withdraw)


def dibs_model(seed, spread, count=20, d=20, width=5):
    """Networks in CBED's layout, whose weights lie `spread` apart on graphs that mostly agree."""
    random = np.random.default_rng(seed)

    def layer(*shape):
        return random.normal(size=shape) + spread * random.normal(size=(count, *shape))

    dags = random_model(d, seed=seed).adjacency & (random.random((count, d, d)) >= spread / 4)
    theta = [(layer(d, d, width), layer(d, width)), (), (layer(d, width, 1), layer(d, 1))]
    return SimpleNamespace(
        dags=dags,
        posterior=(dags, theta, np.zeros(count)),
        inference_model=SimpleNamespace(obs_noise=0.1),
    )


def acquires(seed):
    # Distant particles saturate, which ends the search early. Close ones need all five rounds.
    for name, spread in [("close", 0.0005), ("distant", 1.0)]:
        for kind in (cbed.CBEDStrategy, cbed.GreedyCBEDStrategy, cbed.SoftCBEDStrategy):
            strategy = kind(dibs_model(seed, spread), None, CBED_DEFAULTS)
            work = partial(strategy.acquire, list(range(20)), 0)
            yield from timed(f"{kind.__name__}.acquire, {name} particles", work)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="*", default=[20, 100])
    parser.add_argument("--mechanism", choices=["linear", "mlp"], default="linear")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore", mfcd.MfcdWarning)

    rows = []
    for nodes in args.nodes:
        for seed in range(args.seeds):
            rows += suggestions(nodes, args.mechanism, seed)
    os.environ["MFCD_NUM_THREADS"] = "1"
    for seed in range(args.seeds):
        rows += acquires(seed)
    runs = pd.DataFrame(rows).groupby(["work", "threads"], sort=False)
    print(runs.agg(["median", "max"]).round(3).to_string())
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
