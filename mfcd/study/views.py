"""A study's plans and experiments as tables."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from mfcd.study.ledger import Entry, Request
from mfcd.tables import Layout, Samples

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
    typed = _typed([_planned(request, layout) for request in requests], _PLAN, layout)
    plan = {layout.columns[role]: column for role, column in typed.items()}
    for role in ("status", "batch"):
        if role in layout.columns:
            plan.setdefault(layout.columns[role], np.full(len(requests), "", object))
    for name in layout.variables:
        plan[name] = np.full(len(requests), np.nan, object if name in layout.labels else float)
    return pd.DataFrame(plan)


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
    return pd.DataFrame(_typed(rows, _EXPERIMENTS, layout))


def _planned(request: Request, layout: Layout) -> dict[str, object]:
    names = layout.variables
    return {
        "id": request.id,
        "intervention": names[request.variable],
        "value": layout.shown(request.variable, request.value),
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
        "value": _value_set(samples, layout) if one_target else math.nan,
        "fidelity": layout.fidelities[levels.pop()].name if len(levels) == 1 else "(several)",
        "rows": len(samples),
    }


def _value_set(samples: Samples, layout: Layout) -> float | str:
    """The typical value of the one variable that was set. Categories have none in between."""
    at, values = int(samples.hard[0].argmax()), samples.values[samples.hard]
    if layout.variables[at] not in layout.labels and layout.kinds[at] != "categorical":
        return float(np.median(values))
    return layout.shown(at, float(values[0])) if (values == values[0]).all() else math.nan


def _typed(
    rows: list[dict[str, object]], columns: dict[str, type], layout: Layout
) -> dict[str, np.ndarray]:
    """In a study with labels, a column of values holds both them and numbers."""
    typed: dict[str, np.ndarray] = {}
    for name, kind in columns.items():
        cells = [row.get(name) for row in rows]
        if layout.labels and name in ("value", "planned_value"):
            cells, kind = [math.nan if cell is None else cell for cell in cells], object
        typed[name] = np.array(cells, kind)
    return typed
