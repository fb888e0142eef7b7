"""The one way in which experiments are reserved, answered, withdrawn and amended."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Generic, TypeVar

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.journal.changes import Changes, find_changes
from mfcd.journal.duplicates import StoredRows
from mfcd.journal.encoding import Record
from mfcd.journal.ledger import Ledger
from mfcd.journal.records import Entry, Request, ask_record, labels_record, tell_record
from mfcd.journal.results import load_results, read_results
from mfcd.journal.store import Store
from mfcd.journal.terms import Results, Terms
from mfcd.journal.views import form, plan_table
from mfcd.profiling import step
from mfcd.tables import Samples, Table, write_table
from mfcd.tables.categories import Labels
from mfcd.tables.writing import check_suffix

ClientTerms = TypeVar("ClientTerms", bound=Terms, covariant=True)


class Journal(Generic[ClientTerms]):
    """A store, the ledger replayed from it, and the terms that its latest settings stand for."""

    def __init__(self, store: Store, make_terms: Callable[[Ledger], ClientTerms]) -> None:
        self.store, self._make_terms = store, make_terms
        self._forget()
        self.sync()

    def _forget(self) -> None:
        self._ledger, self._rows = Ledger(self.store.settings), StoredRows()
        self._terms: tuple[int, ClientTerms] | None = None  # after so many amendments

    def sync(self) -> Ledger:
        """The ledger, with whatever this or another process has added to the log since."""
        with self.store.reading():
            ledger = self._ledger
            try:
                ledger.replay(self.store.read(ledger.replayed))
            except BaseException:  # Ctrl-C may have left a record half applied
                self._forget()
                raise
            if not self._terms or self._terms[0] != len(ledger.amendments):
                self._terms = len(ledger.amendments), self._make_terms(ledger)
            if ledger.labels:
                self._terms[1].layout.labels = ledger.labels
        return ledger

    @property
    def terms(self) -> ClientTerms:
        with self.store.reading():
            self.sync()
            assert self._terms
            return self._terms[1]

    @property
    def left(self) -> float:
        """The budget that is neither spent nor reserved."""
        ledger = self.sync()
        return (self.terms.budget or math.inf) - ledger.spent - ledger.reserved

    @contextmanager
    def writing(self) -> Iterator[Ledger]:
        """Keep other writers out, and make all that is written within land whole or not at all."""
        committed = self._ledger.replayed
        try:
            with self.store.writing():
                committed = self.sync().replayed
                yield self._ledger
        except BaseException:
            if self._ledger.replayed > committed:  # it has seen what was then rolled back
                self._forget()
            raise

    def write(self, *records: Record) -> None:
        with self.store.writing():
            self.store.raise_format()
            for record in records:
                self.store.append(record)

    def reserve(self, requests: Sequence[Request], output: Path | None = None) -> None:
        """Make these experiments pending, but only if their form can be written to `output`."""
        with self.writing():
            if requests:
                self.write(ask_record(requests))
            if output:
                self.write_form(requests, output)

    def tell(self, table: Table, correct: bool, intervened: object) -> list[Entry]:
        """Record a table of results, all of it or nothing. Returns the entries that changed."""
        with step("read"):
            frame = load_results(table, self.terms)
        with step("tell"), self.writing() as ledger:
            terms = self.terms
            results = read_results(frame, terms, ledger, intervened, correct)
            if len(frame) and not len(results.ids):
                raise InputError("nothing to tell: no row has a measurement or a status")
            changes = self._changes(results, correct)
            labels = terms.layout.labels
            remarks = list(_new_categories(labels, results.labels)) if changes.entries else []
            if remarks:
                self.write(labels_record(results.labels))
            if changes.entries:
                self.write(tell_record(changes.entries))
        with step("review"):
            remarks += terms.review(changes.entries, results, self.sync())
        if count := changes.repeated:
            rows = "1 row that was" if count == 1 else f"{count} rows that were"
            remarks.append(f"skipped {rows} told before")
        for remark in remarks:
            warnings.warn(remark, MfcdWarning, stacklevel=3)
        return changes.entries

    def answer(self, id: int, samples: Samples) -> None:
        """Record rows that are already checked, of a pending experiment that ran as planned."""
        with self.writing() as ledger:
            self.write(tell_record([replace(_pending(ledger, id), state="done", samples=samples)]))

    def cancel(self, ids: int | Iterable[int], failed: bool) -> list[Entry]:
        with self.writing() as ledger:
            listed = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
            closed = [
                replace(each, state="failed")
                if failed
                else replace(each, state="cancelled", cost=0.0)
                for each in dict.fromkeys(_pending(ledger, id) for id in listed)
            ]
            if closed:
                self.write(tell_record(closed))
        return closed

    def write_form(self, requests: Sequence[Request], path: Path) -> None:
        terms = self.terms
        write_table(form(plan_table(requests, terms), terms), path)

    def check_form_path(self, path: Path) -> None:
        """A form may replace an earlier one, but only if all that is entered there was told."""
        check_suffix(path)
        if not path.is_file() or not path.stat().st_size:
            return
        terms = self.terms
        try:
            with warnings.catch_warnings(action="ignore"), self.store.reading():
                frame = load_results(path, terms)
                untold = self._changes(read_results(frame, terms, self.sync(), None), False).entries
            is_form = all(terms.columns[role] in frame.attrs["header"] for role in terms.noted)
        except InputError:
            is_form = False
        if not is_form or untold:
            raise InputError(
                f"{path} exists, and holds results that were not told or is not a plan of this "
                "study; tell it first, or choose another name"
            )

    def _changes(self, results: Results, correct: bool) -> Changes:
        return find_changes(results, self._ledger, self._rows, self.terms, correct)


def _pending(ledger: Ledger, id: object) -> Entry:
    if (entry := ledger.find(id)).state != "pending":
        raise InputError(
            f"there is no pending experiment {entry.id}: it is {entry.state}, not pending"
        )
    return entry


def _new_categories(before: Labels, after: Labels) -> Iterable[str]:
    """A new label may be a slip of the hand."""
    for name, labels in after.items():
        if new := labels[len(before[name]) :]:
            yield f"column {name!r} has new categories: {', '.join(map(repr, new))}"
