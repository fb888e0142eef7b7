"""A ledger's experiments and rows, as the search takes them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from mfcd.cbo.problem import Names, Setting
from mfcd.cbo.terms import OptimizerTerms
from mfcd.journal import Entry, Ledger


@dataclass(frozen=True, eq=False)
class Trial:
    """An experiment that has finished."""

    id: int
    state: str  # done or failed; or observed, for a request of observations that was answered
    intervention: Setting  # as it was run
    readings: np.ndarray  # of the target
    cost: float
    is_observing: bool


def trials(ledger: Ledger, terms: OptimizerTerms) -> list[Trial]:
    """In the order that they finished."""
    found = []
    for entry in (ledger.entries[id] for id in ledger.finished):
        request, samples = entry.request, entry.samples
        if entry.state == "cancelled" or (entry.state == "extra" and not _is_result(entry)):
            continue
        is_observing, readings = bool(request.observations) if request else True, np.empty(0)
        setting = terms.setting(request.variables, request.values) if request else {}
        if samples and _is_result(entry):
            is_observing, setting = False, terms.setting_of(samples)
            readings = samples.values[:, terms.target]
        state = "failed" if entry.state == "failed" else "observed" if is_observing else "done"
        found.append(Trial(entry.id, state, setting, readings, entry.cost, is_observing))
    return found


def observations(ledger: Ledger, terms: OptimizerTerms) -> np.ndarray:
    """(n, variables): the rows in which nothing was set, NaN where not measured."""
    parts = [
        block.values[~block.hard.any(axis=1)]
        for id, block in ledger.blocks().items()
        if not (id and _is_result(ledger.entries[id]))
    ]
    return np.vstack([np.empty((0, len(terms.variables))), *parts])


def earlier(ledger: Ledger, terms: OptimizerTerms) -> dict[Names, np.ndarray]:
    """The results that came with the first table, at no cost, as `readings` gives them."""
    rows: dict[Names, list[list[float]]] = {}
    if first := ledger.first:
        for row in np.flatnonzero(first.hard.any(axis=1)):
            setting = terms.setting_of(first.take(np.array([row])))
            reading = first.values[row, terms.target]
            rows.setdefault(tuple(setting), []).append([*setting.values(), reading])
    return {names: np.array(each) for names, each in rows.items()}


def readings(
    finished: Iterable[Trial], start: Mapping[Names, np.ndarray]
) -> dict[Names, np.ndarray]:
    """Per set, rows of its variables' values and then the target."""
    parts: dict[Names, list] = {names: [rows] for names, rows in start.items()}
    for trial in finished:
        if len(trial.readings):
            rows = [[*trial.intervention.values(), reading] for reading in trial.readings]
            parts.setdefault(tuple(trial.intervention), []).append(rows)
    return {names: np.vstack(each) for names, each in parts.items()}


def _is_result(entry: Entry) -> bool:
    """Whether its rows are an experiment's, a control's included, rather than observations."""
    if entry.request:
        return not entry.request.observations
    return bool(entry.samples and entry.samples.hard.any())
