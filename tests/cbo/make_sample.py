"""Write an optimiser's file with every kind of record, and beside it what it must be read as.

Usage: python tests/cbo/make_sample.py NAME, with the release that is to write it on the path.
Run it once for each new format. The files of earlier formats are never made again.
"""

import json
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from mfcd import cbo

PATH = Path(__file__).with_name(f"{sys.argv[1]}.cbo")
random = np.random.default_rng(0)


def observed(rows):
    x, z = random.uniform(-3, 3, (2, rows))
    return pd.DataFrame({"X": x, "Z": z, "Y": (z - 1) ** 2 + x}).round(3)


earlier = pd.DataFrame({"intervention": ["Z", "X;Z"], "X": [0.1, 1], "Z": [2, 0], "Y": [1.1, 2]})
optimizer = cbo.Optimizer(
    nx.DiGraph([("X", "Y"), ("Z", "Y")]),
    "Y",
    {"X": (-2, 2), "Z": (-2, 2)},
    pd.concat([observed(12), earlier]),
    path=PATH,
    cost_per_unit={"Z": 0.5},
    max_observations=32,
)
plan = optimizer.ask(n=6)
asked, planned = plan[plan["intervention"] == ""], plan[plan["intervention"] != ""]
planned = planned.assign(
    Y=[-1.0, 0.5, None, None, None], status=["", "", "failed", "cancelled", ""]
)
planned.iloc[1, planned.columns.get_loc("Z")] = 0.25  # run otherwise than planned
extra = pd.DataFrame({"intervention": ["X", None], "X": [-1, 0.3], "Z": [0.7, 0.2], "Y": [-0.9, 1]})
told = pd.concat([asked.assign(**observed(len(asked))), planned, planned[:1].assign(Y=-1.2), extra])
optimizer.tell(told)
if hasattr(optimizer, "amend"):
    optimizer.amend(budget=50, domains={"Z": (-3, 3)}, constraints="X + Z <= 4")

result = optimizer.result
expected = {
    "told": told.to_csv(index=False).splitlines(),
    "history": result.history.to_csv(index=False).splitlines(),
    "pending": optimizer.pending.to_csv(index=False).splitlines(),
    "spent": result.spent,
}
PATH.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")
