"""What is pending, spent, failed and measured, replayed from the log."""

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from mfcd.core.blocks import at_most
from mfcd.core.errors import InputError
from mfcd.journal.encoding import Record
from mfcd.journal.migration import upgraded
from mfcd.journal.records import NOTES, Entry, Request
from mfcd.tables import Samples
from mfcd.tables.categories import Labels

# Rows of the latest results that, with the first table, show what is usual. More would sharpen a
# standard deviation by under 3%, and make each `tell` slower than the one before.
RECENT_ROWS = 500
FIRST_ROWS = 10_000  # the most of the first table that count for that, chosen at random


class Ledger:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings  # as last amended
        self.entries: dict[int, Entry] = {}
        self.finished: dict[int, int] = {}  # id: the record that told it, in the order told
        self.labels: Labels = {}
        self.amendments: list[dict[str, Any]] = []
        self.notes: dict[str, list[Record]] = {kind: [] for kind in NOTES}
        self.revision = 0  # how often the data or the model have changed
        self.replayed = 0  # records
        self._first: list[Samples] = []

    def replay(self, records: Iterable[Record]) -> None:
        for stored in records:
            for record in upgraded(stored, self.settings, self._was_asked):
                self._apply(record)
            self.replayed += 1

    def _was_asked(self, id: int) -> bool:
        return id in self.entries and self.entries[id].request is not None

    def _apply(self, record: Record) -> None:
        body = record.body
        if record.kind == "data":
            self._first = [*(self._first if body.get("adds") else ()), Samples(**record.arrays)]
        elif record.kind == "ask":
            for request in (Request(**fields) for fields in body["experiments"]):
                self.entries[request.id] = Entry(request.id, "pending", request.cost, None, request)
        elif record.kind == "tell":
            self._apply_outcomes(record)
        elif record.kind == "labels":
            self.labels = body["labels"]
        elif record.kind == "amend":
            self.settings = body["settings"]
            self.amendments.append(body | {"spent": self.spent})
            self.revision += body["refit"]
        elif record.kind in NOTES:
            self.notes[record.kind].append(record)
        else:
            raise InputError(f"the file has a {record.kind!r} record; use a newer release")

    def _apply_outcomes(self, record: Record) -> None:
        start, changed = 0, False
        for outcome in record.body["outcomes"]:
            id, end = outcome["id"], start + outcome["rows"]
            rows = {name: array[start:end] for name, array in record.arrays.items()}
            samples, start = Samples(**rows) if end > start else None, end
            before = self.entries.get(id) or Entry(id, "extra", 0.0)
            self.entries[id] = replace(
                before, state=outcome["state"], cost=outcome["cost"], samples=samples
            )
            self.finished.pop(id, None)
            self.finished[id] = self.replayed
            changed |= bool(samples or before.samples)
        self.revision += changed

    @property
    def first(self) -> Samples | None:
        """The rows that came before any experiment. An optimisation may have none."""
        self._first = self._first and [Samples.join(self._first)]
        return self._first[0] if self._first else None

    @property
    def next_id(self) -> int:
        return len(self.entries) + 1

    @property
    def pending(self) -> list[Request]:
        return self.requests("pending")

    def requests(self, state: str) -> list[Request]:
        return [
            each.request for each in self.entries.values() if each.state == state and each.request
        ]

    @property
    def spent(self) -> float:
        return math.fsum(each.cost for each in self.entries.values() if each.state != "pending")

    @property
    def reserved(self) -> float:
        return math.fsum(request.cost for request in self.pending)

    def blocks(self) -> dict[int, Samples]:
        """The rows that count, by id. The first table has the id 0."""
        told = {id: each.samples for id, each in self.entries.items() if each.samples is not None}
        return {0: first} | told if (first := self.first) else told

    def recent(self, rows: int = RECENT_ROWS) -> dict[int, Samples]:
        """Rows of the first table, and the latest blocks that hold at least so many `rows`."""
        blocks = {}
        if first := self.first:
            blocks[0] = first.take(at_most(np.arange(len(first)), FIRST_ROWS))
        for id in reversed(self.finished):
            if rows <= 0:
                break
            if samples := self.entries[id].samples:
                blocks[id] = samples
                rows -= len(samples)
        return dict(sorted(blocks.items()))

    def samples(self) -> Samples:
        return Samples.join(list(self.blocks().values()))

    def unrequested(self) -> Samples:
        """The rows that the planner had no part in."""
        return Samples.join([rows for id, rows in self.blocks().items() if not self._was_asked(id)])

    def find(self, id: Any) -> Entry:
        if isinstance(id, bool) or not isinstance(id, Real) or id not in self.entries:
            known = (
                f"ids run from 1 to {len(self.entries)}" if self.entries else "none was asked for"
            )
            raise InputError(f"there is no experiment with id {id!r} ({known})")
        return self.entries[id]  # type: ignore[index]
