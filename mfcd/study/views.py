"""A study's plans and experiments as tables."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from mfcd.study.ledger import Entry, Request
from mfcd.tables import Layout

_PLANNED = {"intervention": object, "value": float, "fidelity": object, "cost": float}
_PLAN = {"id": int, **_PLANNED, "information": float, "settles": object}
_EXPERIMENTS = {
    **_PLAN,
    "state": object,
    "rows": int,
    **{f"planned_{name}": kind for name, kind in _PLANNED.items()},
}


def plan_table(requests: Sequence[Request], layout: Layout) -> pd.DataFrame:
    """A row per experiment, with blank columns for the results."""
    typed = _typed([_planned(request, layout) for request in requests], _PLAN)
    plan = {layout.columns[role]: column for role, column in typed.items()}
    for role in ("status", "batch"):
        if role in layout.columns:
            plan.setdefault(layout.columns[role], np.full(len(requests), "", object))
    return pd.DataFrame(plan | dict.fromkeys(layout.variables, np.full(len(requests), np.nan)))


def form(plan: pd.DataFrame, layout: Layout, samples: int) -> pd.DataFrame:
    """The plan with a row per sample. What belongs to a whole experiment stands in its first."""
    rows = plan.loc[plan.index.repeat(samples)]
    once = [layout.columns[role] for role in ("cost", "information", "settles")]
    rows = rows.reset_index(drop=True).round({layout.columns["information"]: 4})
    rows.loc[rows.index % samples > 0, once] = np.nan
    return rows


def experiments_table(entries: Iterable[Entry], layout: Layout) -> pd.DataFrame:
    """A row per experiment: what was run, or else what is planned, and then what was planned."""
    rows = []
    for entry in entries:
        plan = _planned(entry.request, layout) if entry.request else {}
        rows.append(
            {"intervention": "", "fidelity": "", "settles": ""}
            | plan
            | {f"planned_{name}": plan.get(name) for name in _PLANNED}
            | _as_run(entry, layout)
            | {"id": entry.id, "cost": entry.cost, "state": entry.state}
        )
    return pd.DataFrame(_typed(rows, _EXPERIMENTS))


def _planned(request: Request, layout: Layout) -> dict[str, object]:
    names = layout.variables
    return {
        "id": request.id,
        "intervention": names[request.variable],
        "value": request.value,
        "fidelity": layout.fidelities[request.level].name,
        "cost": request.cost,
        "information": request.information,
        "settles": "; ".join(
            f"{names[cause]} -> {names[effect]}" for cause, effect in request.settles
        ),
    }


def _as_run(entry: Entry, layout: Layout) -> dict[str, object]:
    samples = entry.samples
    if not samples:
        return {"rows": 0}
    labels, levels = set(layout.describe_targets(samples)), set(samples.level)
    one_target = len(labels) == 1 and samples.hard[0].sum() == 1
    return {
        "intervention": labels.pop() if len(labels) == 1 else "(several)",
        "value": np.median(samples.values[samples.hard]) if one_target else math.nan,
        "fidelity": layout.fidelities[levels.pop()].name if len(levels) == 1 else "(several)",
        "rows": len(samples),
    }


def _typed(rows: list[dict[str, object]], columns: dict[str, type]) -> dict[str, np.ndarray]:
    return {name: np.array([row.get(name) for row in rows], kind) for name, kind in columns.items()}
