"""Write a study file of the current format, with every option and every kind of record, and beside
it what the file must be read as: `python tests/study/formats/make_sample.py`.

Run it once for each new format. The files of earlier formats are never made again: they show that
every later release still opens them.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import mfcd
from mfcd.journal.store import FORMAT

PATH = Path(__file__).with_name(f"format-{FORMAT}.mfcd")
random = np.random.default_rng(0)


def sample(rows, **setting):
    a = setting.get("A", random.normal(size=rows))
    b, knocked = a + 0.3 * random.normal(size=rows), random.normal(size=rows)
    table = pd.DataFrame({"A": a, "B": b, "flow rate": random.lognormal(size=rows), "µ": knocked})
    table["tissue"] = setting.get("tissue", random.choice(["gut", "skin"], rows))
    table["stage"] = random.choice(["low", "high"], rows)
    return table.round(3).assign(cells=random.poisson(5, rows), day="first")


class Scripted:
    def choose(self, request):
        return [("A", 2.0, "exact")] * 3 + [("tissue", "skin", "exact"), ("A", 2.0, "exact")]


study = mfcd.Study(
    sample(20).assign(note="left out", target="DMSO"),
    [
        mfcd.Fidelity("screen", 2, 0.05, measures=["A", "B"]),
        mfcd.Fidelity("exact", 8, {"B": 0.01}),
    ],
    bounds={"A": (-2, 2)},
    path=PATH,
    seed=7,
    variables=["A", "B", "flow rate", "µ", "tissue", "stage", "cells"],
    ignore=["note"],
    batch="day",
    kinds={"tissue": "categorical", "stage": ["low", "mid", "high"], "cells": "count"},
    log=["flow rate"],
    soft=["µ"],
    controls=["DMSO"],
    columns={"intervention": "target"},
    required=[("µ", "flow rate")],
    forbidden=[("flow rate", "A")],
    tiers=[["B"], ["µ"]],
    edge_priors={("A", "B"): 0.6},
    method_options={"mechanism": "linear"},
    doses={"B": [0], "tissue": ["skin"]},
    fixed=["flow rate"],
    costs={"B": 2, "µ": {"screen": 1}},
    samples=2,
    budget=100,
    about="model",
)
mfcd.load(PATH, strategy=Scripted()).ask(n=5)
study.tell(sample(2, A=2.0).assign(id=1))
study.tell(sample(3, A=2.0).assign(id=1), correct=True)
study.tell(sample(2, A=1.7)[["A", "B", "day"]].assign(id=2, fidelity="screen"))
study.cancel(3, failed=True)
study.cancel(4)
extra = sample(3, tissue="bone")
study.tell(extra.assign(target=["B (soft)", "A+B", "µ"], day="second", cost=0.5))
study.amend(
    budget=120, fidelities=[{"name": "strip", "noise_std": 1}, *study.options["fidelities"]]
)
study.tell(sample(2, A=1.0).assign(B=0.0, target="A;B", fidelity="strip"))

tables = {name: getattr(study, name) for name in ("data", "experiments", "history")}
expected = {name: table.to_csv(index=False).splitlines() for name, table in tables.items()}
expected["options"] = study._journal.terms.options.model_dump(mode="json")
PATH.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")

with closing(sqlite3.connect(PATH, isolation_level=None)) as connection:
    # As any later release will find the cache: not its own.
    connection.execute("UPDATE cache SET release = '0', arrays = x''")
    connection.execute("VACUUM")
