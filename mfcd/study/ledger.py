"""What has happened in a study, replayed from its log.

The records of format 1. Variables and fidelities are positions in the settings' lists.

    data   the first table: arrays values, hard, soft, level, batch
    ask    experiments: [{id, variable, value, level, cost, information, settles}]
    tell   outcomes: [{id, state, cost, rows}], and their rows in that order, as in `data`.
           An outcome replaces any earlier one of its id, which stays in the log.
    fit    revision, cost, uncertainty: a point of the study's history

Format 2 adds the options `kinds` and `treatments`, labels among the `doses`, and one record:

    labels  labels: {variable's name: all its labels so far}. Its values are positions in that list.
            A treatment's first label is its control.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np

from mfcd.core.errors import InputError
from mfcd.study.store import Record
from mfcd.tables import Samples
from mfcd.tables.categories import Labels

State = Literal["pending", "done", "failed", "cancelled", "extra"]


@dataclass(frozen=True)
class Request:
    """An experiment as it was planned."""

    id: int
    variable: int
    value: float
    level: int
    cost: float
    information: float
    settles: Sequence[Sequence[int]]


@dataclass(frozen=True, eq=False)
class Entry:
    """An experiment as it stands. Data that nobody asked for have no request."""

    id: int
    state: State
    cost: float  # reserved while pending, then charged
    samples: Samples | None = None
    request: Request | None = None


class Ledger:
    first: Samples

    def __init__(self) -> None:
        self.entries: dict[int, Entry] = {}
        self.history: dict[int, tuple[float, float]] = {}  # revision: cost, uncertainty
        self.labels: Labels = {}
        self.revision = 0  # how often the data have changed
        self.replayed = 0  # records

    def replay(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.kind == "data":
                self.first = Samples(**record.arrays)
            elif record.kind == "ask":
                for request in (Request(**fields) for fields in record.body["experiments"]):
                    self.entries[request.id] = Entry(
                        request.id, "pending", request.cost, request=request
                    )
            elif record.kind == "tell":
                self._replay_outcomes(record)
            elif record.kind == "labels":
                self.labels = record.body["labels"]
            elif record.kind == "fit":
                point = record.body
                self.history[point["revision"]] = point["cost"], point["uncertainty"]
            else:
                raise InputError(f"the study has a {record.kind!r} record; use a newer release")
            self.replayed += 1

    def _replay_outcomes(self, record: Record) -> None:
        start, changed = 0, False
        for outcome in record.body["outcomes"]:
            rows = np.arange(start, start + outcome["rows"])
            start += len(rows)
            samples = Samples(**record.arrays).take(rows) if len(rows) else None
            before = self.entries.get(outcome["id"], Entry(outcome["id"], "extra", 0.0))
            self.entries[before.id] = replace(
                before, state=outcome["state"], cost=outcome["cost"], samples=samples
            )
            changed |= bool(samples or before.samples)
        self.revision += changed

    @property
    def next_id(self) -> int:
        return len(self.entries) + 1

    @property
    def pending(self) -> list[Request]:
        entries = self.entries.values()
        return [entry.request for entry in entries if entry.request and entry.state == "pending"]

    @property
    def spent(self) -> float:
        return math.fsum(each.cost for each in self.entries.values() if each.state != "pending")

    @property
    def reserved(self) -> float:
        return math.fsum(request.cost for request in self.pending)

    def blocks(self) -> dict[int, Samples]:
        """The rows that count, by id. The first table has the id 0."""
        return {0: self.first} | {id: e.samples for id, e in self.entries.items() if e.samples}

    def samples(self) -> Samples:
        return Samples.join(list(self.blocks().values()))

    def unrequested(self) -> Samples:
        """The rows that the study's own choices had no part in."""
        extra = [e.samples for e in self.entries.values() if e.samples and not e.request]
        return Samples.join([self.first, *extra])

    def find(self, id: Any) -> Entry:
        if isinstance(id, bool) or id not in self.entries:
            known = (
                f"ids run from 1 to {len(self.entries)}" if self.entries else "none was asked for"
            )
            raise InputError(f"this study has no experiment with id {id!r} ({known})")
        return self.entries[id]


def data_record(samples: Samples) -> Record:
    return Record("data", _now(), vars(samples))


def labels_record(labels: Labels) -> Record:
    return Record("labels", {"labels": labels})


def ask_record(requests: Iterable[Request]) -> Record:
    return Record("ask", _now() | {"experiments": list(map(asdict, requests))})


def tell_record(entries: Sequence[Entry]) -> Record:
    outcomes = [
        {"id": each.id, "state": each.state, "cost": each.cost, "rows": len(each.samples or ())}
        for each in entries
    ]
    parts = [each.samples for each in entries if each.samples]
    return Record(
        "tell", _now() | {"outcomes": outcomes}, vars(Samples.join(parts)) if parts else {}
    )


def fit_record(revision: int, cost: float, uncertainty: float) -> Record:
    return Record("fit", {"revision": revision, "cost": cost, "uncertainty": uncertainty})


def _now() -> dict[str, Any]:
    return {"time": datetime.now(UTC).isoformat(timespec="seconds")}
