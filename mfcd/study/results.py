"""Reading a table of results, and working out what it changes in a study."""

import math
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mfcd.errors import InputError, MfcdWarning, unknown
from mfcd.study.duplicates import among, fingerprints, told_before
from mfcd.study.laboratory import Laboratory
from mfcd.study.ledger import Entry, Ledger, Request, State
from mfcd.tables import Layout, Samples, Table, read_frame, to_numbers, to_text
from mfcd.tables.cells import MISSING, fold, place
from mfcd.tables.labels import Names
from mfcd.tables.limits import check_shape

_STATUS: dict[str, State] = {
    **dict.fromkeys([*MISSING, "pending", "done", "ok"], "done"),
    "failed": "failed",
    "cancelled": "cancelled",
    "canceled": "cancelled",
}


@dataclass(frozen=True, eq=False)
class Results:
    """The rows of a table that say something. Rows of a plan that were left blank are not here."""

    samples: Samples
    ids: np.ndarray  # 0 for a row without one
    states: np.ndarray
    costs: np.ndarray  # NaN where blank


@dataclass
class Changes:
    entries: list[Entry] = field(default_factory=list)
    repeated: int = 0  # rows that the study already had


def load_results(table: Table, layout: Layout) -> pd.DataFrame:
    """The table's label columns and variables, the latter spelled as in the study."""
    frame = read_frame(table, layout.variables, layout.columns.values())
    labels = {layout.label(frame, role).name for role in layout.columns}
    names = Names(layout.variables)
    spelling = {
        column: layout.variables[at]
        for column in frame.columns
        if column not in labels and (at := names.find(column)) is not None
        if layout.variables[at] not in frame.columns
    }
    known = {*layout.variables, *spelling, *labels, ""}
    others = [name for name in frame.attrs["header"] if name not in known]
    frame = frame.rename(columns=spelling)
    frame.attrs["others"] = [name for name in others if not name.startswith("Unnamed: ")]
    return frame


def read_results(
    frame: pd.DataFrame, layout: Layout, ledger: Ledger, intervened: object
) -> Results:
    """Where a row has an id, its blank labels mean that it was run as planned."""
    ids = _ids(frame, layout, ledger)
    states = _states(frame, layout, ids)
    present = np.isin(layout.variables, frame.columns)
    values = np.full((len(frame), len(layout.variables)), np.nan)
    ran = states == "done"  # the cells of a failed experiment may hold anything
    values[np.ix_(ran, present)] = to_numbers(
        frame.loc[ran, np.compress(present, layout.variables)]
    )

    hard, soft = layout.targets(frame, intervened)
    levels = layout.levels(frame)
    unlabelled = (to_text(layout.label(frame, "intervention")) == "") & (intervened is None)
    no_value = np.isnan(layout.numbers(frame, "value"))
    for id in np.unique(ids[ids > 0]):
        if request := ledger.entries[id].request:
            rows, at = ids == id, request.variable
            (soft if layout.always_soft[at] else hard)[rows & unlabelled, at] = True
            levels[rows & (levels < 0)] = request.level
            values[rows & hard[:, at] & no_value & np.isnan(values[:, at]), at] = request.value
    _check_columns(frame, layout, present, (layout.measured[levels] & ~hard)[ran])

    hard[~ran] = False
    keep = ~ran | (~np.isnan(values) & ~hard).any(axis=1) | hard.all(axis=1)
    samples = layout.samples(frame[keep], values[keep], (hard[keep], soft[keep]), levels[keep])
    costs = layout.numbers(frame, "cost")
    for row in np.flatnonzero(costs < 0)[:1]:
        raise InputError(f"{place(frame, row)}: the cost cannot be negative")
    return Results(samples, ids[keep], states[keep], costs[keep])


def find_changes(results: Results, ledger: Ledger, lab: Laboratory, correct: bool) -> Changes:
    """The entries that these results add or replace."""
    stored = {id: fingerprints(block) for id, block in ledger.blocks().items()}
    prints = fingerprints(results.samples)
    changes = Changes()
    for id in pd.unique(results.ids[results.ids > 0]):
        rows = np.flatnonzero(results.ids == id)
        before, after = ledger.entries[id], _outcome(ledger.entries[id], results, rows, lab)
        ran = rows[results.states[rows] == "done"]
        if _is_news(before, after, stored.get(id, prints[:0]), prints[ran], correct):
            changes.entries.append(after)
            stored[id] = prints[ran]
        else:
            changes.repeated += len(rows)
    changes.entries += _claim_extra_rows(changes.entries, ledger, stored)

    loose = np.flatnonzero(results.ids == 0)
    fresh = loose[~told_before(prints[loose], stored)]
    changes.repeated += len(loose) - len(fresh)
    if len(fresh):
        cost = float(np.nansum(results.costs[fresh]))
        changes.entries.append(Entry(ledger.next_id, "extra", cost, results.samples.take(fresh)))
    check_shape(sum(map(len, stored.values())) + len(fresh), results.samples.values.shape[1])
    return changes


def _outcome(before: Entry, results: Results, rows: np.ndarray, lab: Laboratory) -> Entry:
    """The entry as these rows describe it. One sample that worked makes an experiment done."""
    ran = rows[results.states[rows] == "done"]
    stated = results.costs[rows][~np.isnan(results.costs[rows])]
    request = before.request
    if not len(ran):
        if "failed" not in results.states[rows]:
            return replace(before, state="cancelled", cost=0.0, samples=None)
        planned = request.cost if request else before.cost
        cost = _edited_cost(stated, request) if request else None
        return replace(before, state="failed", cost=planned if cost is None else cost, samples=None)
    samples = results.samples.take(ran)
    if request is None:
        cost = float(stated.sum()) if len(stated) else before.cost
        return replace(before, state="extra", cost=cost, samples=samples)
    cost = _edited_cost(stated, request)
    if cost is None:
        kept = (
            before.samples and not len(stated) and lab.price(before.samples) == lab.price(samples)
        )
        cost = before.cost if kept else lab.price(samples)
    return replace(before, state="done", cost=cost, samples=samples)


def _edited_cost(stated: np.ndarray, request: Request) -> float | None:
    """A cost still as `ask` wrote it says nothing about what was run."""
    edited = stated[~np.isclose(stated, request.cost, atol=0)]
    return float(edited[0]) if len(edited) else None


def _is_news(before: Entry, after: Entry, old: np.ndarray, new: np.ndarray, correct: bool) -> bool:
    """Whether `after` is to replace `before`. Nothing told earlier is replaced by accident."""
    adds, drops = not among(new, old).all(), not among(old, new).all()
    same_terms = before.state == after.state and math.isclose(before.cost, after.cost)
    if same_terms and not adds and not (drops and correct):
        return False
    if correct or before.state in ("pending", "cancelled") or (len(old) and adds and not drops):
        return True
    was = "has failed" if before.state == "failed" else "already has other results"
    raise InputError(
        f"experiment {before.id} {was}. To replace what was told, use --correct (`correct=True` in "
        "Python); to add these rows as extra data, clear their id"
    )


def _claim_extra_rows(
    answers: list[Entry], ledger: Ledger, stored: dict[int, np.ndarray]
) -> list[Entry]:
    """Rows first told without their id, and now with it, move to their experiment."""
    answered = {entry.id for entry in answers}
    claimed = np.concatenate([stored[0][:0], *(stored[id] for id in answered)])
    reduced = []
    for entry in ledger.entries.values():
        if entry.state == "extra" and entry.samples and entry.id not in answered:
            moved = told_before(stored[entry.id], {0: stored[0], 1: claimed})
            moved &= np.isin(stored[entry.id], claimed)
            if moved.any():
                cost = entry.cost * float(1 - moved.mean())
                reduced.append(
                    replace(entry, cost=cost, samples=entry.samples.take(~moved) or None)
                )
    return reduced


def _ids(frame: pd.DataFrame, layout: Layout, ledger: Ledger) -> np.ndarray:
    codes, labels = pd.factorize(to_text(layout.label(frame, "id")))
    ids = np.zeros(len(labels), np.intp)
    for code, label in enumerate(labels):
        whole = label.removesuffix(".0").removesuffix(",0")
        try:
            if fold(label) not in MISSING:
                ids[code] = ledger.find(int(whole) if whole.isdecimal() else label).id
        except InputError as error:
            row = place(frame, int(np.argmax(codes == code)))
            raise InputError(f"{row}: {error}; leave the id blank for extra data") from None
    return ids[codes]


def _states(frame: pd.DataFrame, layout: Layout, ids: np.ndarray) -> np.ndarray:
    codes, labels = pd.factorize(to_text(layout.label(frame, "status")))
    for code, label in enumerate(labels):
        if fold(label) not in _STATUS:
            error = unknown("status", label, ["done", "failed", "cancelled"])
            raise InputError(f"{place(frame, int(np.argmax(codes == code)))}: {error}")
    states = np.array([_STATUS[fold(label)] for label in labels], object)[codes]
    for row in np.flatnonzero((states != "done") & (ids == 0))[:1]:
        raise InputError(f"{place(frame, row)} is marked as {states[row]}, but has no id")
    return states


def _check_columns(
    frame: pd.DataFrame, layout: Layout, present: np.ndarray, expected: np.ndarray
) -> None:
    others = frame.attrs["others"]
    for at in np.flatnonzero(expected.any(axis=0) & ~present)[:1]:
        hint = f" (it has {', '.join(map(repr, others[:5]))})" if others else ""
        raise InputError(
            f"the table has no column {layout.variables[at]!r}{hint}; "
            "if that variable was not measured, add its column and leave it blank"
        )
    if others and layout.options.variables is None:
        warnings.warn(
            f"left out columns that the study does not have: {', '.join(map(repr, others[:5]))}"
            + (f" and {len(others) - 5} more" if len(others) > 5 else ""),
            MfcdWarning,
            stacklevel=4,
        )
