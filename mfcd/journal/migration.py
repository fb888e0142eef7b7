"""The records of format 1, as those of today. They are translated when read, and never rewritten.

So a file of format 1 opens even where it cannot be written. The first change to it raises its
format in the same transaction. These are the records that differ from those in `records`:

A study
    ask           experiments: [{id, variable, value, level, cost, information, settles}]

An optimisation
    observations  arrays rows (n, variables), NaN where not measured
    earlier       names; arrays rows, of those variables' values and then the target
    trials        trials: [{id, intervention, cost, state, readings, observations, predicted,
                  predicted_std}], each replacing any earlier one of its id
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mfcd.journal.encoding import Record
from mfcd.journal.records import (
    Entry,
    Request,
    ask_record,
    data_record,
    readings_of,
    real_samples,
    tell_record,
)
from mfcd.tables import Samples


def upgraded(
    record: Record, settings: Mapping[str, Any], was_asked: Callable[[int], bool]
) -> Iterator[Record]:
    body = record.body
    if record.kind == "ask" and any("variable" in each for each in body["experiments"]):
        yield ask_record(map(_single_target, body["experiments"]))
    elif record.kind == "observations":
        yield data_record(real_samples(record.arrays["rows"]), adds=True)
    elif record.kind == "earlier":
        yield data_record(_readings(settings, body["names"], record.arrays["rows"]), adds=True)
    elif record.kind == "trials":
        yield from _trials(body["trials"], settings, was_asked)
    else:
        yield record


def _single_target(old: Mapping[str, Any]) -> Request:
    notes = {key: old[key] for key in ("information", "settles")}
    return Request(old["id"], [old["variable"]], [old["value"]], old["level"], old["cost"], notes)


def _readings(settings: Mapping[str, Any], names: Sequence[str], rows: np.ndarray) -> Samples:
    return readings_of(settings["variables"], [*names, settings["problem"]["target"]], rows)


def _trials(
    trials: list[dict[str, Any]], settings: Mapping[str, Any], was_asked: Callable[[int], bool]
) -> Iterator[Record]:
    requests, entries = [], []
    for trial in trials:
        id, state, cost = trial["id"], trial["state"], trial["cost"]
        names, values = list(trial["intervention"]), list(trial["intervention"].values())
        if state == "pending":
            at = [settings["variables"].index(name) for name in names]
            notes = {key: trial[key] for key in ("predicted", "predicted_std")}
            requests.append(Request(id, at, values, 0, cost, notes, trial["observations"]))
            continue
        rows = np.array([[*values, reading] for reading in trial["readings"]])
        samples = _readings(settings, names, rows) if len(rows) else None
        if state == "done" and not was_asked(id):
            state = "extra"
        entries.append(Entry(id, state, 0.0 if state == "cancelled" else cost, samples))
    if requests:
        yield ask_record(requests)
    if entries:
        yield tell_record(entries)
