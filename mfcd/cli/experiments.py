"""What commands share: opening a study or an optimisation, and showing its experiments."""

from __future__ import annotations

import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from mfcd.cli.output import count, number, out, show

if TYPE_CHECKING:
    import pandas as pd

    from mfcd.cbo import Optimizer
    from mfcd.journal import Client
    from mfcd.study import Study

_STYLES = {"done": "green", "extra": "green", "failed": "red", "cancelled": "dim"}
_FORMATS = {"information": ".3f", "±": ".2g"}
_HEADINGS = {"intervention": "set", "predicted_std": "±"}


def open_file(path: Path, method: str | None = None) -> Study | Optimizer:
    from mfcd.journal import Store
    from mfcd.study import study

    store = Store.open(path)
    if store.kind == study.KIND:
        return study.from_store(store, method=method)
    from mfcd.cbo import optimizer

    return optimizer.from_store(store)


def show_plan(plan: pd.DataFrame, client: Client, title: str) -> None:
    """`plan` is of experiments that are pending."""
    from mfcd.journal import journal_of
    from mfcd.journal.views import soft_note

    journal = journal_of(client)
    terms = journal.terms
    table = client.experiments.set_index("id", drop=False).loc[plan[terms.columns["id"]].unique()]
    _show(table, ["id", *terms.planned, *terms.noted], title)
    shown = (each for each in journal.sync().pending if each.id in table.index)
    if note := soft_note(shown, terms.layout):
        out.print(note)


def show_outcomes(experiments: pd.DataFrame, title: str) -> None:
    states = [Text(state, _STYLES[state]) for state in experiments["state"]]
    notes = [_departure(row) for _, row in experiments.iterrows()]
    roles = ["id", "state", "intervention", "value", "fidelity", "cost", "rows"]
    roles = [role for role in roles if role in experiments] + ["planned"] * any(notes)
    _show(experiments.assign(state=states, planned=notes), roles, title)


def show_amendments(changes: pd.DataFrame, title: str) -> None:
    table = changes[["spent", "option"]].assign(
        before=changes["before"].map(_brief), after=changes["after"].map(_brief)
    )
    show(table, title)


def show_budget(client: Client) -> None:
    from mfcd.journal import journal_of

    journal = journal_of(client)
    pending = len(journal.sync().pending)
    parts = [f"Spent {number(client.spent)}"]
    if pending:
        parts.append(
            f"reserved {number(client.reserved)} for {count(pending, 'pending experiment')}"
        )
    if client.budget is not None:
        left = journal.left
        state = f"{number(left)} left of" if left >= 0 else f"{number(-left)} over the budget of"
        parts.append(f"{state} {number(client.budget)}")
    out.print(f"\n{'; '.join(parts)}.")


def print_form(plan: pd.DataFrame, client: Client) -> None:
    from mfcd.journal import journal_of
    from mfcd.journal.views import form
    from mfcd.tables import as_csv

    print(as_csv(form(plan, journal_of(client).terms)), end="")


def _show(experiments: pd.DataFrame, roles: list[str], title: str) -> None:
    """Settings that `value` does not show stand beside their variables."""
    in_words = (experiments["setting"] != "") & (
        experiments["value"].isna() | ("value" not in roles)
    )
    described = experiments["intervention"].mask(in_words, experiments["setting"])
    is_control = (described == "") & (experiments["planned_intervention"] == "")
    table = experiments.assign(intervention=described.mask(is_control, "(untreated)"))[roles]
    show(table.rename(columns=_HEADINGS), title, _FORMATS)


def _departure(row: pd.Series) -> str:
    """The plan, where the experiment was run differently."""
    if row["state"] != "done":
        return ""
    ran, planned = (
        ", ".join(filter(None, [row[f"{which}setting"], row.get(f"{which}fidelity")]))
        for which in ("", "planned_")
    )
    return "" if ran == planned else planned


def _brief(option: object) -> str:
    if isinstance(option, float):
        return number(option)
    if isinstance(option, list) and all(isinstance(each, dict) for each in option):
        option = [{key: x for key, x in each.items() if x is not None} for each in option]
    return (
        "none" if option is None else textwrap.shorten(json.dumps(option, ensure_ascii=False), 200)
    )
