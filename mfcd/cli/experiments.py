"""What the commands on a study share: showing experiments and money, and writing forms."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from mfcd.cli.output import count, number, out, show
from mfcd.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from mfcd.study import Study

_STYLES = {"done": "green", "extra": "green", "failed": "red", "cancelled": "dim"}


def show_plan(plan: pd.DataFrame, study: Study, title: str) -> None:
    roles = ["id", "intervention", "value", "fidelity", "cost", "information", "settles"]
    table = plan[[study._layout.columns[role] for role in roles]].set_axis(roles, axis=1)
    show(table.rename(columns={"intervention": "set"}), title, {"information": ".3f"})


def show_outcomes(experiments: pd.DataFrame, title: str) -> None:
    table = experiments[["id", "state", "intervention", "value", "fidelity", "cost", "rows"]]
    table = table.assign(state=[Text(state, _STYLES[state]) for state in table["state"]])
    notes = [_departure(row) for _, row in experiments.iterrows()]
    if any(notes):
        table = table.assign(planned=notes)
    show(table.rename(columns={"intervention": "set"}), title)


def show_budget(study: Study) -> None:
    pending = len(study._synced().pending)
    parts = [f"Spent {number(study.spent)}"]
    if pending:
        parts.append(
            f"reserved {number(study.reserved)} for {count(pending, 'pending experiment')}"
        )
    if study.budget is not None:
        left = study.budget - study.spent - study.reserved
        state = f"{number(left)} left of" if left >= 0 else f"{number(-left)} over the budget of"
        parts.append(f"{state} {number(study.budget)}")
    out.print(f"\n{'; '.join(parts)}.")


def to_form(plan: pd.DataFrame, study: Study) -> pd.DataFrame:
    from mfcd.study.views import form

    return form(plan, study._layout, study._options.samples)


def check_form_path(path: Path, study: Study) -> None:
    """A form may replace an earlier one, but only if the study has everything entered in that."""
    from mfcd.study.changes import find_changes
    from mfcd.study.results import load_results, read_results
    from mfcd.tables.writing import check_suffix

    check_suffix(path)
    if not path.is_file() or not path.stat().st_size:
        return
    ledger = study._synced()
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = load_results(path, study._layout)
            results = read_results(frame, study._layout, ledger, None)
            untold = find_changes(results, ledger, study._laboratory, correct=False).entries
        replaceable = study._layout.columns["settles"] in frame and not untold
    except InputError:
        replaceable = False
    if not replaceable:
        raise InputError(
            f"{path} exists, and holds results that were not told or is not a plan of this study; "
            "tell it first, or choose another name"
        )


def _departure(row: pd.Series) -> str:
    """The plan, where the experiment was run differently."""
    if row["state"] != "done":
        return ""
    ran, planned = (
        f"{row[f'{which}intervention']} = {number(row[f'{which}value'])}, {row[f'{which}fidelity']}"
        for which in ("", "planned_")
    )
    return "" if ran == planned else planned
