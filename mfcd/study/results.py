"""Reading a table of results, such as a filled-in plan."""

import difflib
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, MfcdWarning, unknown
from mfcd.study.ledger import Ledger, Request, State
from mfcd.tables import Layout, Samples, Table, read_frame, to_text
from mfcd.tables.categories import Labels, is_blank
from mfcd.tables.cells import MISSING, fold, place
from mfcd.tables.columns import find_label
from mfcd.tables.labels import Names
from mfcd.tables.treatments import with_one_control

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
    labels: Labels  # the study's, and after them any that these rows bring


def load_results(table: Table, layout: Layout) -> pd.DataFrame:
    """The table's label columns and variables, the latter spelled as in the study."""
    frame = read_frame(table, layout.variables, layout.columns.values(), layout.labels.__contains__)
    labels = {layout.label(frame, role).name for role in layout.columns}
    names = Names(layout.variables)
    spelling = {
        column: layout.variables[at]
        for column in frame.columns
        if column not in labels and (at := names.find(column)) is not None
        if layout.variables[at] not in frame.columns
    }
    known = {*layout.variables, *spelling, *labels, *layout.unused, ""}
    others = [name for name in frame.attrs["header"] if name not in known]
    frame = frame.rename(columns=spelling)
    frame.attrs["others"] = [name for name in others if not name.startswith("Unnamed: ")]
    return frame


def read_results(
    frame: pd.DataFrame, layout: Layout, ledger: Ledger, intervened: object, correct: bool = False
) -> Results:
    """Where a row has an id, its blank labels mean that it was run as planned."""
    ids = _ids(frame, layout, ledger)
    states = _states(frame, layout, ids)
    ran = states == "done"  # the cells of a failed experiment may hold anything
    hard, soft = layout.targets(frame, intervened)
    levels = layout.levels(frame)
    unlabelled = (to_text(layout.label(frame, "intervention")) == "") & (intervened is None)
    requests = [each for id in np.unique(ids[ids > 0]) if (each := ledger.entries[id].request)]
    for request in requests:
        rows, at = ids == request.id, request.variable
        (soft if layout.always_soft[at] else hard)[rows & unlabelled, at] = True
        levels[rows & (levels < 0)] = request.level

    present = np.isin(layout.variables, frame.columns)
    frame = with_one_control(layout.place_values(frame, hard, soft), layout.labels, layout.options)
    layout = layout.with_labels_of(frame[ran])
    values = layout.values(frame, ran)
    no_value = np.isnan(layout.numbers(frame, "value"))
    for request in requests:
        rows, at = ids == request.id, request.variable
        values[rows & hard[:, at] & no_value & np.isnan(values[:, at]), at] = request.value
    _check_treatments(frame, layout, present, ran & (ids == 0))
    readings = layout.measured[levels] & ~hard & ~layout.treatments
    _check_variables(frame, layout, present, readings[ran])
    check_other_columns(frame, layout, labelled=intervened is not None or bool(ids.all()))

    hard[~ran] = False
    keep = ~ran | (~np.isnan(values) & ~hard & ~layout.treatments).any(axis=1) | hard.all(axis=1)
    samples = layout.samples(frame[keep], values[keep], (hard[keep], soft[keep]), levels[keep])
    _warn_of_controls(frame[keep & ran], layout, samples.take(ran[keep]), ids[keep & ran], requests)
    replaced = set(ids[keep & (ids > 0)]) if correct else set()
    staying = [block for id, block in ledger.blocks().items() if id not in replaced]
    layout.check_kinds(frame[keep & ran], samples.take(ran[keep]), staying)
    costs = layout.numbers(frame, "cost")
    for row in np.flatnonzero(costs < 0)[:1]:
        raise InputError(f"{place(frame, row)}: the cost cannot be negative")
    return Results(samples, ids[keep], states[keep], costs[keep], layout.labels)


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


def _check_variables(
    frame: pd.DataFrame, layout: Layout, present: np.ndarray, expected: np.ndarray
) -> None:
    for at in np.flatnonzero(expected.any(axis=0) & ~present)[:1]:
        others = frame.attrs["others"]
        hint = f" (it has {_some(others)})" if others else ""
        raise InputError(
            f"the table has no column {layout.variables[at]!r}{hint}; "
            "if that variable was not measured, add its column and leave it blank"
        )


def _check_treatments(
    frame: pd.DataFrame, layout: Layout, present: np.ndarray, unplanned: np.ndarray
) -> None:
    """A plan says what was applied. Other rows would pass for controls without the column."""
    for at in np.flatnonzero(layout.treatments & ~present & unplanned.any())[:1]:
        others = frame.attrs["others"]
        hint = f" (it has {_some(others)})" if others else ""
        raise InputError(
            f"the table has no column {layout.variables[at]!r}{hint}; "
            "if that treatment was not applied, add its column and leave it blank"
        )


def _warn_of_controls(
    frame: pd.DataFrame, layout: Layout, samples: Samples, ids: np.ndarray, requests: list[Request]
) -> None:
    """Rows of a plan over treatments that may have become controls by a slip."""
    planned = [each for each in requests if layout.treatments[each.variable] and each.value]
    if not planned:
        return
    undone = np.zeros(len(ids), bool)
    for request in planned:
        undone |= (ids == request.id) & (samples.values[:, request.variable] == 0)
    unsaid = (ids == 0) & ~samples.hard.any(axis=1)
    for name in set(layout.options.treatments) & set(frame):
        unsaid &= is_blank(frame[name], ())
    reasons = "say that their planned treatment was not applied", "have no id and no treatment"
    for rows, reason in zip((undone, unsaid), reasons, strict=True):
        if rows.any():
            first = place(frame, int(rows.argmax()))
            message = f"{rows.sum():,} rows {reason}, and count as controls; the first is {first}"
            warnings.warn(message, MfcdWarning, stacklevel=4)


def check_other_columns(frame: pd.DataFrame, layout: Layout, labelled: bool) -> None:
    """Notes may be left out. A label under another name may not: its rows would be misread."""
    others = frame.attrs["others"]
    if not others:
        return
    absent = [name for name in layout.columns.values() if not find_label(frame, name, ())]
    for other in others:
        for near in difflib.get_close_matches(fold(other), absent, n=1, cutoff=0.75):
            raise InputError(f"unknown column {other!r}; the nearest is {near!r}")
    if not labelled and layout.columns["intervention"] in absent:
        raise InputError(
            f"unknown column {_some(others)}; if it says what was set, call it "
            f"{layout.columns['intervention']!r}, and otherwise remove it"
        )
    warnings.warn(f"left out unknown columns: {_some(others)}", MfcdWarning, stacklevel=4)


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if names[5:] else "")
