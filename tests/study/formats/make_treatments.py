"""Write a study of format 2 with treatments, and beside it the data that it must be read as.

It was run once. The files show that every later release still opens such a study.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import mfcd

PATH = Path(__file__).with_name("treatments.mfcd")
random = np.random.default_rng(0)


def sample(rows, **columns):
    return pd.DataFrame(random.normal(size=(rows, 2)).round(3), columns=["A", "B"]).assign(
        **columns
    )


class Scripted:
    def choose(self, request):
        return [("guide", "g2", "real"), ("drug", 5, "real")]


study = mfcd.Study(
    sample(12, guide=["g1", "DMSO", ""] * 4, drug=[np.nan, 5] * 6),
    path=PATH,
    treatments=["guide", "drug"],
    controls=["DMSO"],
    doses={"guide": ["g1", "g2", "g3"]},
)
mfcd.load(PATH, strategy=Scripted()).ask(n=2)
study.tell(sample(2, id=1))
study.tell(sample(2, guide=["g0", "ctrl"], drug=[2, 0]))
study.data.to_csv(PATH.with_suffix(".csv"), index=False)

with closing(sqlite3.connect(PATH, isolation_level=None)) as connection:
    # As any later release will find the cache: not its own.
    connection.execute("UPDATE cache SET release = '0', arrays = x''")
    connection.execute("VACUUM")
