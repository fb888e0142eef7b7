"""What a table of results changes in a study. Nothing is counted twice or replaced by accident."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError
from mfcd.study.duplicates import among, fingerprints, is_discrete, told_before, unrounded
from mfcd.study.laboratory import Laboratory
from mfcd.study.ledger import Entry, Ledger, Request
from mfcd.study.results import Results
from mfcd.tables.limits import check_shape


@dataclass
class Changes:
    entries: list[Entry] = field(default_factory=list)
    repeated: int = 0  # rows that the study already had


def find_changes(results: Results, ledger: Ledger, lab: Laboratory, correct: bool) -> Changes:
    """The entries that these results add or replace."""
    stored = {id: fingerprints(block) for id, block in ledger.blocks().items()}
    known = ledger.samples()
    prints, discrete = fingerprints(unrounded(results.samples, known)), is_discrete(known)
    if correct and len(results.ids) and not results.ids.any():
        raise InputError(
            "a correction needs the id of the experiment that it replaces; the study's data "
            "(`mfcd export --format data`) list each row's"
        )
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
    changes.entries += _claim_extra_rows(changes.entries, ledger, stored, discrete)

    loose = np.flatnonzero(results.ids == 0)
    fresh = loose[~told_before(prints[loose], stored, discrete)]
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
    answers: list[Entry], ledger: Ledger, stored: dict[int, np.ndarray], discrete: bool
) -> list[Entry]:
    """Rows first told without their id, and now with it, move to their experiment."""
    answered = {entry.id for entry in answers}
    claimed = np.concatenate([stored[0][:0], *(stored[id] for id in answered)])
    reduced = []
    for entry in ledger.entries.values():
        if entry.state == "extra" and entry.samples and entry.id not in answered:
            moved = told_before(stored[entry.id], {0: stored[0], 1: claimed}, discrete)
            moved &= np.isin(stored[entry.id], claimed)
            if moved.any():
                cost = entry.cost * float(1 - moved.mean())
                reduced.append(
                    replace(entry, cost=cost, samples=entry.samples.take(~moved) or None)
                )
    return reduced
