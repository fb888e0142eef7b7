"""Reading a table of results, such as a filled-in plan."""

import difflib
import re
import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, MfcdWarning, unknown
from mfcd.core.fidelity import LARGEST_COST
from mfcd.core.kinds import MOST_LEVELS
from mfcd.journal.ledger import Ledger
from mfcd.journal.records import Request, State
from mfcd.journal.terms import Results, Rows, Terms
from mfcd.tables import Layout, Samples, Table, read_frame, to_text
from mfcd.tables.categories import is_blank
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
_ROUNDED = 2e-7  # of a planned value, as float32 or a spreadsheet may round it


def load_results(table: Table, terms: Terms) -> pd.DataFrame:
    """The table's label columns and variables, the latter spelled as in the journal."""
    layout = terms.layout
    frame = read_frame(table, layout.variables, layout.columns.values(), layout.labels.__contains__)
    labels = {layout.label(frame, role).name for role in layout.columns}
    names = Names(layout.variables)
    spelling = {
        column: layout.variables[at]
        for column in frame.columns
        if column not in labels and (at := names.find(column)) is not None
        if layout.variables[at] not in frame.columns
    }
    known = {*layout.variables, *spelling, *labels, *terms.columns.values(), *layout.unused, ""}
    others = [name for name in frame.attrs["header"] if name not in known]
    frame = frame.rename(columns=spelling)
    frame.attrs["others"] = [name for name in others if not name.startswith("Unnamed: ")]
    if terms.former_names and (column := layout.label(frame, "fidelity")).name in frame:
        frame[column.name] = [terms.former_names.get(fold(each), each) for each in to_text(column)]
    terms.check_table(frame)
    return frame


def read_results(
    frame: pd.DataFrame, terms: Terms, ledger: Ledger, intervened: object, correct: bool = False
) -> Results:
    """Where a row has an id, its blank labels mean that it was run as planned."""
    layout = terms.layout
    ids = _ids(frame, layout, ledger)
    states = _states(frame, layout, ids)
    ran = states == "done"  # the cells of a failed experiment may hold anything
    hard, soft = layout.targets(frame, intervened)
    levels = layout.levels(frame)
    unlabelled = (to_text(layout.label(frame, "intervention")) == "") & (intervened is None)
    requests = [each for id in np.unique(ids[ids > 0]) if (each := ledger.entries[id].request)]
    for request in requests:
        rows = ids == request.id
        for at in request.variables:
            (soft if layout.always_soft[at] else hard)[rows & unlabelled, at] = True
        levels[rows & (levels < 0)] = request.level

    present = np.isin(layout.variables, frame.columns)
    frame = with_one_control(layout.place_values(frame, hard, soft), layout.labels, layout.options)
    if terms.takes_new_labels:
        layout = layout.with_labels_of(frame[ran])
    stated = layout.numbers(frame, "value")
    values = with_settings(layout.values(frame, ran), hard, stated)
    _fill_in_planned(values, hard, ids, requests)
    unused = ran & (hard.sum(axis=1) > 1) & ~np.isnan(stated)
    for row in np.flatnonzero(unused & (hard & (values != stated[:, None])).any(axis=1))[:1]:
        message = "its `value` is not used, since each of several targets has its own column"
        warnings.warn(f"{place(frame, row)}: {message}", MfcdWarning, stacklevel=4)
    values = terms.accept(Rows(frame, present, ids, ran, values, hard, soft, levels, requests))
    check_other_columns(frame, layout, labelled=intervened is not None or bool(ids.all()))

    hard[~ran] = False
    measured = (~np.isnan(values) & ~hard & ~layout.treatments).any(axis=1)
    keep = ~ran | measured | hard.all(axis=1)
    samples = layout.samples(frame[keep], values[keep], (hard[keep], soft[keep]), levels[keep])
    done = samples.take(ran[keep])
    _warn_of_controls(frame[keep & ran], layout, done, ids[keep & ran], requests)
    replaced = set(ids[keep & (ids > 0)]) if correct else set()
    layout.check_kinds(frame[keep & ran], done, _earlier_rows(done, layout, ledger, replaced))
    costs = layout.numbers(frame, "cost")
    for row in np.flatnonzero((costs < 0) | (costs > LARGEST_COST))[:1]:
        raise InputError(
            f"{place(frame, row)}: the cost cannot be negative, or above {LARGEST_COST:g}"
        )
    return Results(
        frame, samples, ids[keep], states[keep], costs[keep], levels[keep] < 0, layout.labels
    )


def with_settings(values: np.ndarray, hard: np.ndarray, stated: np.ndarray) -> np.ndarray:
    """The values, with the one `stated` under `value` for an only target whose column is blank."""
    single = hard & (hard.sum(axis=1) == 1)[:, None]
    return np.where(single & np.isnan(values), stated[:, None], values)


def _fill_in_planned(
    values: np.ndarray, hard: np.ndarray, ids: np.ndarray, requests: list[Request]
) -> None:
    """A setting that is blank, or as planned but for rounding, becomes the planned one."""
    for request in requests:
        rows = np.flatnonzero(ids == request.id)
        for at, planned in zip(request.variables, request.values, strict=True):
            differs = np.abs(values[rows, at] - planned) > _ROUNDED * abs(planned)
            values[rows[hard[rows, at] & ~differs], at] = planned


def _earlier_rows(
    samples: Samples, layout: Layout, ledger: Ledger, replaced: Collection[int]
) -> list[Samples]:
    """Stored rows to check the samples against. Old ones matter only where the samples bring a
    level that recent ones lack."""
    staying = [rows for id, rows in ledger.recent().items() if id not in replaced]
    if not staying:
        return []
    recent = Samples.join(staying)
    for at, kind in enumerate(layout.kinds):
        if kind in MOST_LEVELS:
            column = samples.values[:, at]
            if not np.isin(column[~np.isnan(column)], recent.values[:, at]).all():
                return [rows for id, rows in ledger.blocks().items() if id not in replaced]
    return [recent]


def _ids(frame: pd.DataFrame, layout: Layout, ledger: Ledger) -> np.ndarray:
    codes, labels = pd.factorize(to_text(layout.label(frame, "id")))
    ids = np.zeros(len(labels), np.intp)
    for code, label in enumerate(labels):
        whole = re.sub(r"[.,]0+$", "", label)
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
        raise InputError(
            f"{place(frame, row)} is marked as {states[row]}, but has no id; remove that row"
        )
    return states


def _warn_of_controls(
    frame: pd.DataFrame, layout: Layout, samples: Samples, ids: np.ndarray, requests: list[Request]
) -> None:
    """Rows of a plan over treatments that may have become controls by a slip."""
    planned = [
        (each.id, at)
        for each in requests
        for at, value in zip(each.variables, each.values, strict=True)
        if layout.treatments[at] and value
    ]
    if not planned:
        return
    undone = np.zeros(len(ids), bool)
    for id, at in planned:
        undone |= (ids == id) & (samples.values[:, at] == 0)
    unsaid = (ids == 0) & ~samples.hard.any(axis=1)
    for name in set(layout.options.treatments) & set(frame):
        unsaid &= is_blank(frame[name], ())
    reasons = "say that their planned treatment was not applied", "have no id and no treatment"
    for rows, reason in zip((undone, unsaid), reasons, strict=True):
        if rows.any():
            first = place(frame, int(rows.argmax()))
            message = f"{rows.sum():,} rows {reason}, and count as controls; the first is {first}"
            warnings.warn(message, MfcdWarning, stacklevel=5)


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
            f"unknown column {some(others)}; if it says what was set, call it "
            f"{layout.columns['intervention']!r}, and otherwise remove it"
        )
    warnings.warn(f"left out unknown columns: {some(others)}", MfcdWarning, stacklevel=5)


def some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if names[5:] else "")
