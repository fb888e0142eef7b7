"""The total effects that the report lists."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mfcd.report.labels import estimate

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior

LEVEL = 0.9
# Each comparison takes a simulation. No further cause is begun after this many.
MOST_COMPARISONS = 20
MOST_ROWS = 60  # two pages of paper; 100 variables can have thousands


@dataclass(frozen=True)
class Effects:
    rows: list[dict[str, Any]]  # of `posterior.effects`, with a `bar`: (lower, mean, upper) in ±1
    causes: int  # how many were simulated
    more_causes: int  # that have an edge, but were not
    more_rows: int
    level: float = LEVEL


def effect_rows(posterior: Posterior) -> Effects:
    """The effects that are more likely than not: those of treatments first, then the largest."""
    treatments = set(np.compress(posterior.data.treatments, posterior.variables))
    reach: dict[str, float] = {}
    for cause, _, own in posterior.graph().edges(data=True):
        reach[cause] = reach.get(cause, 0) + own["probability"] * abs(own["strength"])
    tables, comparisons = [], 0
    for cause in sorted(reach, key=lambda name: (name not in treatments, -reach[name])):
        if comparisons >= MOST_COMPARISONS:
            break
        if _varies(posterior, cause):
            tables.append(posterior.effects(cause, level=LEVEL))
            comparisons += tables[-1]["value"].nunique()
        else:  # only a stated prior gives it an edge
            del reach[cause]
    spreads = _spreads(posterior)
    likely = (table[table["probability"] > 0.5].to_dict("records") for table in tables)
    rows = [_written(row, spreads[row["effect"]]) for some in likely for row in some]
    widest = max((np.abs(row["bar"]).max() for row in rows), default=0) or 1
    rows.sort(key=lambda row: (row["cause"] not in treatments, -abs(row["bar"][1])))
    rows = [row | {"bar": row["bar"] / widest} for row in rows]
    return Effects(rows[:MOST_ROWS], len(tables), len(reach) - len(tables), len(rows[MOST_ROWS:]))


def _written(row: dict[str, Any], spread: float) -> dict[str, Any]:
    """The row with its `change` and `interval` as text, and its `bar` in units of `spread`."""
    category = None if pd.isna(row.get("category")) else row["category"]
    bar = np.array([row["lower"], row["mean"], row["upper"]])
    if category is not None:  # in percentage points, of which 50 are the most that it can spread
        bar, spread = 100 * bar, 50
    change, interval = estimate(*bar[[1, 0, 2]])
    return row | {"category": category, "change": change, "interval": interval, "bar": bar / spread}


def _spreads(posterior: Posterior) -> pd.Series:
    """Standard deviations, from quantiles where possible, so that wild readings do not count."""
    values = pd.DataFrame(posterior.data.values, columns=posterior.variables)
    central = (values.quantile(0.84) - values.quantile(0.16)) / 2
    spreads = central.where(central > 0, values.std())
    return spreads.where(spreads > 0, np.inf)


def _varies(posterior: Posterior, name: str) -> bool:
    return bool(pd.Series(posterior.data.values[:, posterior.variables.index(name)]).nunique() > 1)
