import shutil

import numpy as np
import pandas as pd
import pytest

import mfcd


class Pairs:
    """Two separate pairs, A → B and C → D, which observation alone cannot orient."""

    variables = ["A", "B", "C", "D"]
    fidelities = [mfcd.Fidelity("screen", 2, noise_std=0.05), mfcd.Fidelity("exact", 8)]

    def __init__(self):
        self.random = np.random.default_rng(0)

    def sample(self, rows, **setting):
        table = pd.DataFrame(self.random.normal(size=(rows, 4)), columns=self.variables)
        table = table.assign(**setting)
        for cause, effect in ("AB", "CD"):
            if effect not in setting:
                table[effect] = table[cause] + 0.5 * table[effect]
        return table.assign(intervention=";".join(setting))

    def fill(self, plan):
        """The plan with one sample of each experiment entered."""
        filled = plan.copy()
        for index, row in plan.iterrows():
            outcome = self.sample(1, **{row["intervention"]: row["value"]})
            filled.loc[index, self.variables] = outcome[self.variables].to_numpy()[0]
        return filled

    def study(self, **options):
        return mfcd.Study(self.sample(200), **{"fidelities": self.fidelities} | options)


class Scripted:
    """A strategy that makes the plans of bookkeeping tests known in advance."""

    def choose(self, request):
        return [("A", 2.0, "exact"), ("C", 1.0, "exact"), ("B", -1.0, "screen")]


@pytest.fixture
def pairs():
    return Pairs()


@pytest.fixture(scope="session")
def asked_once(tmp_path_factory):
    path = tmp_path_factory.mktemp("asked") / "study.db"
    return path, Pairs().study(path=path, strategy=Scripted(), budget=60).ask(budget=18)


@pytest.fixture
def asked(asked_once, pairs, tmp_path):
    """A stored study, and its pending plan: A and C at cost 8, and B at cost 2."""
    path, plan = asked_once
    pairs.sample(200)  # those that the study has, so that further samples are new
    return mfcd.load(shutil.copy(path, tmp_path), strategy=Scripted()), plan.copy()
