"""Plans, experiments and amendments as tables."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from mfcd.journal.ledger import Ledger
from mfcd.journal.records import Entry, Request
from mfcd.journal.results import some
from mfcd.journal.terms import Terms
from mfcd.tables import Layout, Samples
from mfcd.tables.labels import write_targets


def plan_table(requests: Sequence[Request], terms: Terms) -> pd.DataFrame:
    """A row per experiment or requested observation, with blank cells for the results."""
    layout = terms.layout
    rows = [request for request in requests for _ in range(request.observations or 1)]
    labels = {"id": int, **terms.planned, **terms.noted}
    typed = _typed([planned_row(request, terms) for request in rows], labels, layout)
    plan = {terms.columns[role]: column for role, column in typed.items()}
    for role in ("status", "batch"):
        if role in layout.columns:
            plan.setdefault(layout.columns[role], np.full(len(rows), "", object))
    for name in layout.variables:
        plan[name] = np.full(len(rows), np.nan, object if name in layout.labels else float)
    for row, request in enumerate(rows):
        if len(request.variables) > 1 or "value" not in terms.planned:
            for at, value in zip(request.variables, request.values, strict=True):
                if not layout.always_soft[at]:  # that one's column is for its reading
                    plan[layout.variables[at]][row] = layout.shown(at, value)
    return pd.DataFrame(plan)


def form(plan: pd.DataFrame, terms: Terms) -> pd.DataFrame:
    """The plan with a row per sample. What belongs to a whole experiment stands in its first."""
    rows = plan.loc[plan.index.repeat(terms.repeats)].reset_index(drop=True)
    once = [terms.columns[role] for role in ("cost", *terms.noted)]
    if "information" in terms.noted:
        rows = rows.round({terms.columns["information"]: 4})
    rows.loc[rows.index % terms.repeats > 0, once] = np.nan
    return rows


def experiments_table(entries: Iterable[Entry], terms: Terms) -> pd.DataFrame:
    """A row per experiment: what was run, or else what is planned, and then what was planned."""
    described = {**terms.planned, "value": float}
    columns = {"id": int, **described, **terms.noted, "state": object, "rows": int}
    columns |= {f"planned_{name}": kind for name, kind in described.items()}
    columns |= {"setting": object, "planned_setting": object}
    blank = {name: "" for name, kind in {**described, **terms.noted}.items() if kind is object}
    rows = []
    for entry in entries:
        plan = planned_row(entry.request, terms) if entry.request else {}
        rows.append(
            blank
            | {"setting": ""}
            | plan
            | {f"planned_{name}": plan.get(name) for name in (*described, "setting")}
            | _as_run(entry, terms.layout)
            | {"id": entry.id, "cost": entry.cost, "state": entry.state}
        )
    return pd.DataFrame(_typed(rows, columns, terms.layout))


def soft_note(requests: Iterable[Request], layout: Layout) -> str:
    """What a plan's values mean for the targets that cannot be held at one. Empty without such."""
    targets = sorted({at for request in requests for at in request.variables})
    names = [layout.variables[at] for at in targets if layout.always_soft[at]]
    if not names:
        return ""
    return (
        f"Knock-down or other soft intervention: {some(names)}. The value is the level to expect; "
        "measure the variable and enter its reading like any other."
    )


def amendments_table(ledger: Ledger) -> pd.DataFrame:
    """A row per option that an amendment changed."""
    rows = [
        (each["time"], each["spent"], option, before, after)
        for each in ledger.amendments
        for option, (before, after) in each["changes"].items()
    ]
    table = pd.DataFrame(rows, columns=["time", "spent", "option", "before", "after"], dtype=object)
    return table.astype({"spent": float})


def planned_row(request: Request, terms: Terms) -> dict[str, object]:
    """What to run, by label, with the planner's notes."""
    layout = terms.layout
    values = dict(zip(request.variables, request.values, strict=True))
    return {
        "id": request.id,
        "intervention": write_targets(((at, False) for at in values), layout.variables),
        "fidelity": layout.fidelities[request.level].name,
        "cost": request.cost,
        **_setting({at: layout.shown(at, value) for at, value in values.items()}, layout),
        **terms.shown_notes(request),
    }


def _as_run(entry: Entry, layout: Layout) -> dict[str, object]:
    samples = entry.samples
    if not samples:
        return {"rows": 0}
    labels, levels = set(layout.describe_targets(samples)), set(samples.level)
    targets = np.flatnonzero(samples.hard[0]).tolist() if len(labels) == 1 else []
    setting = _setting({at: _value_set(samples, at, layout) for at in targets}, layout)
    if not entry.request and np.ptp(samples.values[:, targets], axis=0).any():
        setting = {
            "value": math.nan,
            "setting": in_words(
                {layout.variables[at]: _values_set(samples, at, layout) for at in targets}
            ),
        }
    return {
        "intervention": labels.pop() if len(labels) == 1 else "(several)",
        "fidelity": layout.fidelities[levels.pop()].name if len(levels) == 1 else "(several)",
        "rows": len(samples),
        **setting,
    }


def _setting(values: Mapping[int, float | str], layout: Layout) -> dict[str, object]:
    """`value` serves an experiment with one target, and `setting`, in words, one with any."""
    only = next(iter(values.values())) if len(values) == 1 else math.nan
    named = {layout.variables[at]: values[at] for at in sorted(values)}
    return {"value": only, "setting": in_words(named)}


def in_words(setting: Mapping[str, float | str]) -> str:
    return "; ".join(
        f"{name} = {value if isinstance(value, str) else format(value, '.6g')}"
        for name, value in setting.items()
    )


def _value_set(samples: Samples, at: int, layout: Layout) -> float | str:
    """The typical value that a variable was set to. Categories have none in between."""
    values = samples.values[:, at]
    if layout.variables[at] not in layout.labels and layout.kinds[at] != "categorical":
        return float(np.median(values))
    return layout.shown(at, float(values[0])) if (values == values[0]).all() else math.nan


def _values_set(samples: Samples, at: int, layout: Layout) -> float | str:
    """Rows that nobody asked for are one entry, whatever each of them set the variable to."""
    values = np.unique(samples.values[:, at]).tolist()
    if len(values) == 1:
        return layout.shown(at, values[0])
    if layout.variables[at] in layout.labels:
        return " or ".join(str(layout.shown(at, each)) for each in values)
    return f"{values[0]:.6g} to {values[-1]:.6g}"


def _typed(
    rows: list[dict[str, object]], columns: Mapping[str, type], layout: Layout
) -> dict[str, np.ndarray]:
    """Where there are labels, a column of values holds both them and numbers."""
    typed: dict[str, np.ndarray] = {}
    for name, kind in columns.items():
        cells = [row.get(name) for row in rows]
        if layout.labels and name in ("value", "planned_value"):
            cells, kind = [math.nan if cell is None else cell for cell in cells], object
        typed[name] = np.array(cells, kind)
    return typed
