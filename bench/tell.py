"""The time of one `tell` after 10 and after 1,000 experiments, for a study and an optimiser.

python bench/tell.py [--samples 5] [--variables 10]

Each experiment is asked and told by itself, so the log has two records for each. Files of both
lengths are then timed in turn, and the medians printed.
"""

import argparse
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import mfcd
from mfcd import cbo
from mfcd.journal import Client, Request, journal_of

LENGTHS = 10, 1000
REPEATS = 30
random = np.random.default_rng(0)


def reserve(client: Client, names: list[str], samples: int) -> pd.DataFrame:
    """Make an experiment pending without the planner, whose time is not at issue; its results."""
    journal, at = journal_of(client), int(random.integers(len(names) - 1))
    id, value = journal.sync().next_id, float(random.uniform(-2, 2))
    notes = {"information": 0.0, "settles": [], "predicted": 0.0, "predicted_std": 1.0}
    journal.reserve([Request(id, [at], [value], 0, 1.0, notes)])
    rows = pd.DataFrame(random.normal(size=(samples, len(names))), columns=names)
    return rows.assign(id=id, **{names[at]: value})


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def measure(client: Client, load: Callable[[Path], Client], names: list[str], samples: int) -> None:
    paths = {}
    for count in range(1, max(LENGTHS) + 1):
        client.tell(reserve(client, names, samples))
        if count in LENGTHS:
            paths[count] = Path(f"{client.path}.{count}")
            shutil.copy(str(client.path), paths[count])
    rows = []
    for _ in range(REPEATS):
        for count, path in paths.items():
            copy = Path(shutil.copy(path, f"{path}.copy"))
            results = reserve(load(copy), names, samples)
            opening, reopened = seconds(load, copy), load(copy)
            first = seconds(reopened.tell, results)
            later = seconds(reopened.tell, reserve(reopened, names, samples))
            rows.append((count, later, first, opening))
    columns = ["experiments", "tell", "first tell after load", "load"]
    table = 1000 * pd.DataFrame(rows, columns=columns).groupby("experiments").median()
    table.loc["ratio"] = table.iloc[1] / table.iloc[0]
    print(f"\n{type(client).__name__}, milliseconds\n{table.round(2)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--variables", type=int, default=10)
    given = parser.parse_args()
    warnings.simplefilter("ignore", mfcd.MfcdWarning)
    names = [f"x{at}" for at in range(given.variables)]
    table = pd.DataFrame(random.normal(size=(200, len(names))), columns=names)
    graph = nx.DiGraph((name, names[-1]) for name in names[:-1])
    domains = dict.fromkeys(names[:-1], (-2, 2))
    with tempfile.TemporaryDirectory() as folder:
        measure(mfcd.Study(table, path=f"{folder}/study"), mfcd.load, names, given.samples)
        optimizer = cbo.Optimizer(
            graph, names[-1], domains, table, max_size=1, path=f"{folder}/run"
        )
        measure(optimizer, cbo.load, names, given.samples)


if __name__ == "__main__":
    main()
