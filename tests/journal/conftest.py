"""One small system, X → Y ← Z, under a study and under an optimiser."""

import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import mfcd
from mfcd import cbo


class Bench:
    def __init__(self, kind):
        self.kind, self.random = kind, np.random.default_rng(0)
        self.load = mfcd.load if kind == "study" else cbo.load

    def rows(self, count, **setting):
        table = pd.DataFrame(self.random.normal(size=(count, 3)), columns=list("XZY"))
        table = table.assign(**setting)
        table["Y"] = table.X + table.Z + 0.3 * table.Y
        return table.assign(intervention=";".join(setting))

    def start(self, path=None, **options):
        table, ranges = self.rows(60), {"X": (-2, 2), "Z": (-2, 2)}
        if self.kind == "study":
            return mfcd.Study(table, bounds=ranges, path=path, strategy="random", **options)
        graph = nx.DiGraph([("X", "Y"), ("Z", "Y")])
        options = {"max_size": 1, "kind": "mis", "noise_std": 0.3} | options
        return cbo.Optimizer(graph, "Y", ranges, table, path=path, **options)

    def fill(self, plan):
        """The plan with its blank cells measured, if not by the system's own law."""
        readings = self.rows(len(plan))[list("XZY")].set_axis(plan.index)
        if "value" in plan:
            readings = readings.mask(plan["intervention"].to_numpy()[:, None] == list("XZY"))
        return plan.fillna(readings)


@pytest.fixture(params=["study", "optimiser"])
def bench(request):
    return Bench(request.param)


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    return tmp_path_factory.mktemp("made")


@pytest.fixture
def asked(bench, made, tmp_path):
    """A stored client with a budget of 20, and its three pending experiments, which cost 1 each."""
    if not (made / bench.kind).exists():
        client = Bench(bench.kind).start(made / bench.kind, budget=20)
        while len(client.pending) < 3:
            plan = client.ask()
            if plan["cost"].item() == 0:  # an optimiser's control
                client.tell(plan.assign(Y=0.0))
    bench.rows(60)  # those that it has, so that further rows are new
    client = bench.load(shutil.copy(made / bench.kind, tmp_path / "file"))
    return client, client.pending
