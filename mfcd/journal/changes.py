"""What a table of results changes in a ledger. Nothing is counted twice or replaced by accident."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError
from mfcd.journal.duplicates import StoredRows, among, fingerprints, is_discrete, told_before
from mfcd.journal.ledger import Ledger
from mfcd.journal.records import Entry, Request
from mfcd.journal.terms import Results, Terms
from mfcd.tables import Samples
from mfcd.tables.limits import check_shape


@dataclass
class Changes:
    entries: list[Entry] = field(default_factory=list)
    repeated: int = 0  # rows that the ledger already had


def find_changes(
    results: Results, ledger: Ledger, stored: StoredRows, terms: Terms, correct: bool
) -> Changes:
    """The entries that these results add or replace."""
    if correct and len(results.ids) and not results.ids.any():
        raise InputError(
            "a correction needs the id of the experiment that it replaces; the stored "
            "experiments and data (`mfcd export --format data`) list each row's"
        )
    stored.update(ledger.blocks())
    samples, discrete = results.samples, False
    if recent := list(ledger.recent().values()):
        usual = Samples.join(recent)
        # A correction may be of the last digits alone.
        own = np.bincount(stored.ids, minlength=ledger.next_id)[results.ids].clip(min=1)
        rivals = np.where(results.ids > 0, np.inf if correct else own, len(stored.ids))
        samples, discrete = stored.unrounded(samples, usual, rivals), is_discrete(usual)
    prints, changes, answers = fingerprints(samples), Changes(), {}
    by_id = pd.Series(results.ids).groupby(results.ids).indices
    for id in pd.unique(results.ids[results.ids > 0]):
        rows, before = by_id[id], ledger.entries[id]
        after = _outcome(before, results, rows, terms)
        old, new = stored.prints[stored.ids == id], prints[rows[results.states[rows] == "done"]]
        if before.state == "done" and not len(old):  # format 1 put observations in the first table
            old = new[among(new, stored.prints)]
        if _is_news(before, after, old, new, correct):
            changes.entries.append(after)
            answers[id] = new
        else:
            changes.repeated += len(rows)
    changes.entries += _claim_extra_rows(answers, ledger, stored, discrete)

    staying = ~np.isin(stored.ids, list(answers))
    known = np.concatenate([stored.prints[staying], *answers.values()])
    ids = np.concatenate([stored.ids[staying], *(np.full(len(a), id) for id, a in answers.items())])
    unasked = np.flatnonzero(results.ids == 0)
    fresh = unasked[~told_before(prints[unasked], known, ids, discrete)]
    for level in range(len(terms.layout.fidelities) - 1):  # which may once have been the last
        rows = fresh[results.no_fidelity[fresh]]
        if len(rows):
            then = fingerprints(replace(samples.take(rows), level=np.full(len(rows), level)))
            fresh = np.setdiff1d(fresh, rows[told_before(then, known, ids, discrete)])
    changes.repeated += len(unasked) - len(fresh)
    if len(fresh):
        rows, costs = results.samples.take(fresh), results.costs[fresh]
        changes.entries += terms.unasked(rows, costs, ledger.next_id)
    check_shape(len(known) + len(fresh), samples.values.shape[1])
    return changes


def _outcome(before: Entry, results: Results, rows: np.ndarray, terms: Terms) -> Entry:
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
        # Prices may have been amended since: what was reserved or charged for the same work stands.
        as_planned = _same_work(_as_planned(request, samples), samples, terms)
        as_before = before.samples and _same_work(before.samples, samples, terms)
        if as_before and not (as_planned and len(stated)):
            cost = before.cost
        else:
            cost = request.cost if as_planned else terms.price(samples)
    return replace(before, state="done", cost=cost, samples=samples)


def _edited_cost(stated: np.ndarray, request: Request) -> float | None:
    """A cost still as `ask` wrote it says nothing about what was run."""
    edited = stated[~np.isclose(stated, request.cost, atol=0)]
    return float(edited[0]) if len(edited) else None


def _as_planned(request: Request, like: Samples) -> Samples:
    values, hard = np.full_like(like.values[:1], np.nan), np.zeros_like(like.hard[:1])
    values[0, list(request.variables)], hard[0, list(request.variables)] = request.values, True
    return Samples(values, hard, np.zeros_like(hard), np.array([request.level]), like.batch[:1])


def _same_work(first: Samples, second: Samples, terms: Terms) -> bool:
    runs = [
        {
            (targets.tobytes(), level)
            for targets, level in zip(each.hard | each.soft, each.level, strict=True)
        }
        for each in (first, second)
    ]
    return runs[0] == runs[1] and math.isclose(
        terms.price(first), terms.price(second), rel_tol=1e-6
    )


def _is_news(before: Entry, after: Entry, old: np.ndarray, new: np.ndarray, correct: bool) -> bool:
    """Whether `after` is to replace `before`. Nothing told earlier is replaced by accident."""
    adds, drops = not among(new, old).all(), not among(old, new).all()
    same_cost = math.isclose(before.cost, after.cost, rel_tol=1e-6)  # as float32 keeps it
    if before.state == after.state and same_cost and not adds and not (drops and correct):
        return False
    if correct or before.state in ("pending", "cancelled") or (len(old) and adds and not drops):
        return True
    was = "has failed" if before.state == "failed" else "already has other results"
    raise InputError(
        f"experiment {before.id} {was}. To replace what was told, use --correct (`correct=True` in "
        "Python); if these are new samples and not the same ones again, clear their id"
    )


def _claim_extra_rows(
    answers: Mapping[int, np.ndarray], ledger: Ledger, stored: StoredRows, discrete: bool
) -> list[Entry]:
    """Rows first told without their id, and now with it, move to their experiment."""
    claimed, reduced = np.concatenate([stored.prints[:0], *answers.values()]), []
    for id in np.unique(stored.ids[pd.Series(stored.prints).isin(claimed)]).tolist():
        entry = ledger.entries.get(id)
        if entry and entry.state == "extra" and entry.samples and id not in answers:
            own, first = stored.prints[stored.ids == id], stored.prints[stored.ids == 0]
            blocks = np.repeat([0, 1], [len(first), len(claimed)])
            moved = told_before(own, np.concatenate([first, claimed]), blocks, discrete)
            moved &= np.isin(own, claimed)
            if moved.any():
                cost = entry.cost * float(1 - moved.mean())
                reduced.append(
                    replace(entry, cost=cost, samples=entry.samples.take(~moved) or None)
                )
    return reduced
