"""The loop of asking for experiments and telling their results."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mfcd import design
from mfcd.core.errors import InputError, MfcdWarning
from mfcd.core.fidelity import Fidelity
from mfcd.core.kinds import Domain
from mfcd.options import StudyOptions
from mfcd.posterior import Posterior
from mfcd.study import views
from mfcd.study.changes import find_changes
from mfcd.study.fits import Fits
from mfcd.study.laboratory import Laboratory
from mfcd.study.ledger import (
    Entry,
    Ledger,
    Request,
    ask_record,
    data_record,
    labels_record,
    tell_record,
)
from mfcd.study.results import load_results, read_results
from mfcd.study.settings import stored_settings
from mfcd.study.store import Record, Store, refuse_existing
from mfcd.study.suspects import suspect_rows, without_wild_rows
from mfcd.study.uncertainty import SETTLED, contradicting_warnings, is_settled, uncertainty
from mfcd.tables import Layout, Table, read_table
from mfcd.tables.categories import Labels

_KIND = "study"


class Study:
    """Plans experiments, takes their results, and keeps both. Creating one fits it once.

    Args:
        table: the measurements so far, as `fit` takes them.
        fidelities: the instruments, lowest first; the last one is the real system.
        bounds: the variables that can be set, with their ranges. By default every variable can,
            over its observed range.
        path: a new file to keep the study in; see `load`. By default it lives in memory.

    Further keywords, besides all those of `fit`:
        doses: {variable: the only values, or labels, that it can be set to}.
        fixed: variables that cannot be set.
        costs: {variable: a factor on each fidelity's cost, or {fidelity: its own cost}}.
        samples: how many samples one experiment yields.
        budget: the most that the whole study may spend.
        strategy: how to choose experiments: a name, or an object with a method `choose`.
        about: seek information about the "graph", or the "model" (graph and mechanisms).
    """

    def __init__(
        self,
        table: Table,
        fidelities: Sequence[Fidelity] | None = None,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        path: str | PathLike[str] | None = None,
        seed: int = 0,
        *,
        intervened: object = None,
        strategy: str | design.Strategy = "information-per-cost",
        **options: Any,
    ) -> None:
        if path is not None:
            refuse_existing(path)
        checked = StudyOptions.check(
            options | dict(fidelities=fidelities, bounds=bounds, seed=seed)
        )
        design.check(strategy)
        name = strategy if isinstance(strategy, str) else ""
        checked = checked.model_copy(update={"strategy": name})
        layout, samples = read_table(table, checked, intervened)
        records = [data_record(samples), *([labels_record(layout.labels)] if layout.labels else [])]
        self._set_up(layout, strategy, records)

        # Fit first, so that data or options that cannot be fitted leave no file behind.
        for remark in self._laboratory.remarks(self._fits.fit(self._ledger).data):
            warnings.warn(remark, MfcdWarning, stacklevel=2)
        settings, version = stored_settings(layout)
        self._store = Store.create(path, _KIND, settings, records, version)
        with suppress(OSError):  # the study exists now, with or without its cache
            self._fits.keep(self._ledger, self._store, planned=True)

    def _set_up(self, layout: Layout, strategy: str | design.Strategy, log: list[Record]) -> None:
        assert isinstance(layout.options, StudyOptions)
        self._layout = layout
        self._options = layout.options
        self._strategy = strategy
        self._ledger = Ledger()
        self._replay(log)
        self._laboratory = Laboratory(layout, self._options, self._ledger.first)
        self._fits = Fits(layout)

    def _replay(self, records: list[Record]) -> None:
        self._ledger.replay(records)
        self._layout.labels = self._ledger.labels

    def __repr__(self) -> str:
        ledger = self._synced()
        return (
            f"<Study of {len(self._layout.variables)} variables: "
            f"{ledger.spent:g} spent, {len(ledger.pending)} pending>"
        )

    def ask(
        self, budget: float | None = None, n: int | None = None, *, backend: str = "auto"
    ) -> pd.DataFrame:
        """Plan at most `n` experiments that together cost at most `budget`; with neither, one.

        They are pending until told or cancelled: their cost is reserved, and later plans take
        them into account. The plan has blank columns for the results, and can be told as it is.
        """
        _check_limits(budget, n)
        posterior = self.posterior  # may be slow, so before taking the lock
        with self._store.writing():
            requests, plan = self._plan(budget, n, backend)
            if requests:
                self._fits.keep(self._ledger, self._store, planned=True)
                self._store.append(ask_record(requests))
        settled = self._options.about == "graph" and is_settled(posterior)
        for remark in _remarks(plan, settled, contradicting_warnings(posterior)):
            warnings.warn(remark, MfcdWarning, stacklevel=2)
        return self._plan_table(requests, plan)

    def tell(
        self, results: Table, *, correct: bool = False, intervened: object = None
    ) -> pd.DataFrame:
        """Record a table of results, all of it or nothing. Returns the experiments that changed.

        A row with an `id` answers that experiment, as it was really run; `failed` or `cancelled`
        in its `status` says that it gave no data. A row without an id is extra data. Rows told
        before are skipped. `correct=True` lets an experiment's rows replace its earlier ones.
        A warning names the rows that are wildly out of line.
        """
        frame = load_results(results, self._layout)
        with self._store.writing():
            ledger = self._synced()
            read = read_results(frame, self._layout, ledger, intervened, correct)
            if len(frame) and not len(read.ids):
                raise InputError("nothing to tell: no row has a measurement or a status")
            changes = find_changes(read, ledger, self._laboratory, correct)
            news = list(_new_categories(ledger.labels, read.labels)) if changes.entries else []
            if news:
                self._store.append(labels_record(read.labels))
            if changes.entries:
                self._store.append(tell_record(changes.entries))
        ledger = self._synced()  # with the rows and the labels, now that they are committed
        news += suspect_rows(changes.entries, frame, read, ledger, self._layout)
        for remark in news:
            warnings.warn(remark, MfcdWarning, stacklevel=2)
        if changes.repeated:
            rows = (
                "1 row that was" if changes.repeated == 1 else f"{changes.repeated} rows that were"
            )
            warnings.warn(f"skipped {rows} told before", MfcdWarning, stacklevel=2)
        return views.experiments_table(changes.entries, self._layout)

    def cancel(self, ids: int | Iterable[int], *, failed: bool = False) -> pd.DataFrame:
        """Withdraw pending experiments and free their cost; or, if they `failed`, charge it."""
        with self._store.writing():
            ledger = self._synced()
            listed = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
            entries = [ledger.find(id) for id in dict.fromkeys(listed)]
            closed = [_withdrawn(entry, failed) for entry in entries]
            if closed:
                self._store.append(tell_record(closed))
        return views.experiments_table(closed, self._layout)

    @property
    def posterior(self) -> Posterior:
        """The posterior given everything told so far. It is refitted only if that has changed."""
        return self._fits.current(self._synced(), self._store)

    @property
    def path(self) -> Path | None:
        return self._store.path

    @property
    def budget(self) -> float | None:
        """The most that the whole study may spend, if there is a limit."""
        return self._options.budget

    @property
    def spent(self) -> float:
        """The cost of the experiments that are done or have failed."""
        return self._synced().spent

    @property
    def reserved(self) -> float:
        """The cost of the pending experiments."""
        return self._synced().reserved

    @property
    def experiments(self) -> pd.DataFrame:
        """A row per experiment, with its `state`, what was run and what had been planned."""
        return views.experiments_table(self._synced().entries.values(), self._layout)

    @property
    def data(self) -> pd.DataFrame:
        """Every row that the posterior rests on, with its experiment's id, as `fit` reads it."""
        ledger = self._synced()
        blocks = ledger.blocks()
        ids = pd.Series(np.repeat(list(blocks), list(map(len, blocks.values()))), dtype="Int64")
        table = self._layout.table(ledger.samples())
        table[self._layout.columns["id"]] = ids.mask(ids == 0)
        return table

    @property
    def history(self) -> pd.DataFrame:
        """A row per fit: the `cost` spent until then, and the graph's `uncertainty` in nats."""
        now = uncertainty(self.posterior)
        points = self._ledger.history | {self._ledger.revision: (self._ledger.spent, now)}
        return pd.DataFrame(
            [points[key] for key in sorted(points)], columns=["cost", "uncertainty"]
        )

    @property
    def _space(self) -> design.Space:
        return self._space_for(self.posterior)

    def _space_for(self, posterior: Posterior) -> design.Space:
        observed = without_wild_rows(self._ledger.unrequested(), self._layout)
        return self._laboratory.space(observed, posterior.data)

    def _preview(self, n: int) -> pd.DataFrame:
        """What `ask(n=n)` would give, without reserving it."""
        return self._plan_table(*self._plan(None, n, "auto"))

    def _pending_plan(self) -> pd.DataFrame:
        return views.plan_table(self._synced().pending, self._layout)

    def _synced(self) -> Ledger:
        """The ledger, with whatever this or another process has added to the log since."""
        with self._store.reading():
            self._replay(self._store.read(self._ledger.replayed))
        return self._ledger

    def _plan(
        self, budget: float | None, n: int | None, backend: str
    ) -> tuple[list[Request], design.Plan]:
        if not self._strategy:
            raise InputError("this study has a strategy of your own: pass it to load(strategy=)")
        posterior, ledger = self.posterior, self._ledger
        left = (self.budget or math.inf) - ledger.spent - ledger.reserved
        # The seed follows from the log alone, so reopening the study changes nothing.
        seed = np.random.SeedSequence([self._options.seed, ledger.next_id, ledger.revision])
        plan = design.plan(
            posterior,
            self._space_for(posterior),
            budget=left if budget is None else min(float(budget), left),
            n=1 if budget is None and n is None else n,
            pending=_still_possible(ledger.pending, posterior.data.domains),
            strategy=self._strategy,
            about=self._options.about,
            seed=int(seed.generate_state(1)[0] >> 1),
            backend=backend,
        )
        picks = enumerate(plan.picks, ledger.next_id)
        return [Request(id, **vars(pick)) for id, pick in picks], plan

    def _plan_table(self, requests: list[Request], plan: design.Plan) -> pd.DataFrame:
        table = views.plan_table(requests, self._layout)
        table.attrs = {"saturated": bool(plan.saturated), "exhausted": bool(plan.exhausted)}
        return table


def load(path: str | PathLike[str], *, strategy: str | design.Strategy | None = None) -> Study:
    """Open a study file. A `strategy` of your own is not stored, so pass it again."""
    store = Store.open(path, _KIND)
    options = StudyOptions.check(store.settings["options"])
    study = Study.__new__(Study)
    layout = Layout(store.settings["variables"], options, store.settings["unused"])
    study._set_up(layout, options.strategy if strategy is None else strategy, store.read())
    study._store = store
    return study


def _check_limits(budget: object, n: object) -> None:
    if budget is not None and (
        not isinstance(budget, Real) or isinstance(budget, bool) or not float(budget) >= 0
    ):
        raise InputError(f"budget must be a number, zero or more, not {budget!r}")
    if n is not None and (not isinstance(n, Integral) or isinstance(n, bool) or n < 1):
        raise InputError(f"n must be a positive whole number, not {n!r}")


def _still_possible(pending: list[Request], domains: Sequence[Domain]) -> list[design.Experiment]:
    """A correction can remove the only rows of a category, and the model then knows it no more."""
    return [
        design.Experiment(each.variable, each.value, each.level)
        for each in pending
        if domains[each.variable].allows(each.value)
    ]


def _new_categories(before: Labels, after: Labels) -> Iterable[str]:
    """A new label may be a slip of the hand."""
    for name, labels in after.items():
        if new := labels[len(before[name]) :]:
            yield f"column {name!r} has new categories: {', '.join(map(repr, new))}"


def _withdrawn(entry: Entry, failed: bool) -> Entry:
    if entry.state != "pending":
        raise InputError(f"experiment {entry.id} is {entry.state}, not pending")
    return replace(entry, state="failed") if failed else replace(entry, state="cancelled", cost=0.0)


def _remarks(plan: design.Plan, settled: bool, doubts: list[str]) -> Iterable[str]:
    if plan.exhausted and doubts:
        yield (
            "the model expects little from further experiments, but these would check it, and "
            f"there is reason to: {doubts[0]}"
        )
    elif plan.exhausted:
        yield (
            "further experiments are no longer worth their cost: "
            "these would only check what the model already believes"
        )
    elif settled and plan.picks:
        yield (
            f"every pair is settled with a probability of {SETTLED} or more: "
            "further experiments are unlikely to be worth their cost"
        )
    elif plan.checks:
        last = "experiment is" if plan.checks == 1 else f"{plan.checks} experiments are"
        yield f"the last {last} not worth the cost, except to check the model"
    if plan.saturated:
        yield (
            "the estimate of information is saturated: one experiment can tell all the sampled "
            "models apart, so the figures are lower bounds and their ranking is rough"
        )
