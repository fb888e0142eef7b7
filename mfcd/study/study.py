"""The loop of asking for experiments and telling their results."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from mfcd import design
from mfcd.core.errors import InputError, MfcdWarning
from mfcd.core.fidelity import Fidelity
from mfcd.core.imports import is_reference, reference
from mfcd.journal import Client, Journal, Request, Store, journal_of, plan_limits
from mfcd.journal.records import data_record, labels_record
from mfcd.journal.store import refuse_existing
from mfcd.journal.views import plan_table
from mfcd.options import OwnMethod, StudyOptions, own_method
from mfcd.posterior import Posterior
from mfcd.profiling import step
from mfcd.study import planning
from mfcd.study.amending import amendment, consequences
from mfcd.study.fits import Fits, history
from mfcd.study.forecast import forecast
from mfcd.study.terms import StudyTerms, stored_settings
from mfcd.study.uncertainty import uncertainty
from mfcd.tables import Table, read_table

KIND = "study"


class Study(Client[StudyTerms]):
    """Plans experiments, takes their results, and keeps both. Creating one fits it once.

    Args:
        table: the measurements so far, as `fit` takes them.
        fidelities: the instruments, lowest first; the last one is the real system.
        bounds: the variables that can be set, with their ranges. By default every variable can,
            over its observed range.
        path: a new file to keep the study in; see `load`. By default it lives in memory.

    Further keywords, besides all those of `fit`:
        doses: {variable: the only values, or labels, that it can be set to}.
        knockouts: True, or a list of the variables that can only be set to 0.
        knockdowns: True, or a list of the variables that can only be lowered, and keep their
            causes; or the share that is removed, for all or as {variable: share}.
        untreated: True to plan untreated controls, or their number in each plan.
        fixed: variables that cannot be set.
        costs: {variable: a factor on each fidelity's cost, or {fidelity: its own cost}}.
        samples: how many samples one experiment yields.
        budget: the most that the whole study may spend.
        strategy: how to choose experiments: a name, a function, or an object with `choose`.
        max_targets: the most variables that one experiment may set.
        extra_target_cost: the share of its own cost that each target but the dearest adds.
        about: seek information about the "graph", the "model" (graph and mechanisms), or one of
            {"causes_of": V}, {"effects_of": V}, {"edges": [(A, B), ...]} and {"effect": (A, B)}.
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
        given = dict(fidelities=fidelities, bounds=bounds, seed=seed, strategy=_name(strategy))
        with step("read"):
            layout, samples = read_table(table, StudyOptions.check(options | given), intervened)
        records = [data_record(samples), *([labels_record(layout.labels)] if layout.labels else [])]
        store = Store.create(KIND, stored_settings(layout), records)
        self._set_up(store, strategy, own_method(options.get("method")))

        # Fit first, so that data or options that cannot be fitted leave no file behind.
        for remark in self._journal.terms.laboratory.remarks(self._fits.fit().data):
            warnings.warn(remark, MfcdWarning, stacklevel=2)
        self._fits.keep(planned=True)
        if path is not None:
            self._journal.store.move_to(path)

    def _set_up(
        self, store: Store, strategy: str | design.Strategy | None, function: OwnMethod | None
    ) -> None:
        self._journal = Journal(store, StudyTerms)
        self._fits = Fits(self._journal, function)
        # In place of the stored one, which an amendment by another process may change.
        self._strategy = None if strategy == self._journal.terms.options.strategy else strategy

    def __repr__(self) -> str:
        ledger = self._journal.sync()
        return (
            f"<Study of {len(self._journal.terms.layout.variables)} variables: "
            f"{ledger.spent:g} spent, {len(ledger.pending)} pending>"
        )

    def ask(
        self,
        budget: float | None = None,
        n: int | None = None,
        *,
        backend: str = "auto",
        output: str | PathLike[str] | None = None,
    ) -> pd.DataFrame:
        """Plan at most `n` experiments that together cost at most `budget`; with neither, one.

        They are pending until told or cancelled: their cost is reserved, and later plans take
        them into account. The plan has blank columns for the results, and can be told as it is.
        `output` names a file for it as a form, with a row per sample.
        """
        limits, form_path = plan_limits(budget, n), self._form_path(output)
        _ = self.posterior  # may be slow, so before taking the lock
        with self._journal.writing():
            posterior = self.posterior
            requests, plan = self._plan(*limits, backend)
            if requests:
                self._fits.keep(planned=True)
            self._journal.reserve(requests, form_path)
        for remark in planning.remarks(plan, posterior, self._journal.terms):
            warnings.warn(remark, MfcdWarning, stacklevel=2)
        return self._plan_table(requests, plan)

    def preview(self, budget: float | None = None, n: int | None = None) -> pd.DataFrame:
        """What `ask` would plan, without reserving it. Nothing, if the question is settled."""
        return self._plan_table(*proposal(self, budget, n))

    def forecast(
        self, budget: float | None = None, *, rounds: int = 4, draws: int = 4
    ) -> pd.DataFrame:
        """What spending `budget` more is expected to settle. Nothing is reserved or recorded.

        The study is rehearsed on `draws` systems from its posterior, in `rounds` batches with a
        fit after each. The first row is for cost 0, once any pending experiments are in. Columns:
        the further `cost` and `experiments`; the `uncertainty` left in nats, with the `least` and
        the `most` of the rehearsals; the `open_pairs`; and for an effect its interval's `width`.
        All are of the question in `about`. The budget is by default what the study has left.
        """
        amount = max(self._journal.left, 0) if budget is None else plan_limits(budget, None)[0]
        if math.isinf(amount):
            raise InputError("a forecast needs a finite budget, and the study has none of its own")
        for name, given in (("rounds", rounds), ("draws", draws)):
            if not isinstance(given, Integral) or not 1 <= given <= 1000:
                raise InputError(f"{name} must be a whole number from 1 to 1000, not {given!r}")
        methods = self._fits.function, self._planner()
        return forecast(self._journal, self.posterior, *methods, amount, rounds, draws)

    def amend(self, **options: Any) -> pd.DataFrame:
        """Change options, and keep the data, the spending and the pending experiments.

        Each keyword is one of `Study`'s, and replaces that option whole; None restores its default.
        A change to the model is fitted before it is recorded. Returns a row per option changed.
        """
        strategy = options.get("strategy")
        if strategy is not None:
            options["strategy"] = _name(strategy)
        function, held = own_method(options.get("method")), self._fits.function
        fits = self._fits if function in (None, held) else Fits(self._journal, function)
        other_function = held is not None and fits is not self._fits
        with self._journal.writing() as ledger:
            old, revision, known = self._journal.terms, ledger.revision, len(self.amendments)
            remarks: list[str] = []
            if records := amendment(old, ledger, options, other_function):
                before = ledger.samples()
                self._journal.write(*records)
                laboratory = self._journal.terms.laboratory  # which checks the new options
                if self._journal.sync().revision != revision:
                    fits.fit()
                    fits.keep(planned=True)
                remarks += consequences(old, self._journal.terms, before, ledger.samples())
                if options.keys() & {"bounds", "doses", "kinds", "treatments"}:
                    data = self._journal.terms.layout.dataset(ledger.samples())
                    remarks += [*laboratory.remarks(data), *laboratory.narrowing(old.laboratory)]
        self._fits = fits
        if "strategy" in options:
            self._strategy = None if isinstance(strategy, str) else strategy
        return self._amended(known, remarks)

    @property
    def posterior(self) -> Posterior:
        """The posterior given everything told so far. It is refitted only if that has changed."""
        return self._fits.current()

    @property
    def options(self) -> dict[str, Any]:
        """The options in force, as keywords of `Study` and `amend`."""
        options = self._journal.terms.options.model_dump(mode="json")
        if is_reference(options["method"]) and self._fits.function:
            options["method"] = self._fits.function
        return options | {"strategy": self._chooser()}

    @property
    def data(self) -> pd.DataFrame:
        """Every row that the posterior rests on, with its experiment's id, as `fit` reads it."""
        with self._journal.store.reading():
            ledger, layout = self._journal.sync(), self._journal.terms.layout
            blocks, table = ledger.blocks(), layout.table(ledger.samples())
        ids = pd.Series(np.repeat(list(blocks), list(map(len, blocks.values()))), dtype="Int64")
        table[layout.columns["id"]] = ids.mask(ids == 0)
        return table

    @property
    def history(self) -> pd.DataFrame:
        """A row per fit: the `cost` spent until then, and the graph's `uncertainty` in nats."""
        now, ledger = uncertainty(self.posterior), self._journal.sync()
        points = history(ledger) | {ledger.revision: (ledger.spent, now)}
        return pd.DataFrame(
            [points[key] for key in sorted(points)], columns=["cost", "uncertainty"]
        )

    def _chooser(self) -> str | design.Strategy | None:
        """None if the study has a strategy of the user's own, and was opened without it."""
        if self._strategy is not None:
            return self._strategy
        return self._journal.terms.options.strategy or None

    def _planner(self) -> str | design.Strategy:
        if (strategy := self._chooser()) is None:
            raise InputError("this study has a strategy of your own: pass it to load(strategy=)")
        return strategy

    def _plan(
        self, budget: float, n: int | None, backend: str
    ) -> tuple[list[Request], design.Plan]:
        return planning.plan(self._journal, self.posterior, self._planner(), budget, n, backend)

    def _plan_table(self, requests: list[Request], plan: design.Plan) -> pd.DataFrame:
        table = plan_table(requests, self._journal.terms)
        table.attrs = {"saturated": bool(plan.saturated), "exhausted": bool(plan.exhausted)}
        return table


def load(
    path: str | PathLike[str],
    *,
    strategy: str | design.Strategy | None = None,
    method: str | OwnMethod | None = None,
) -> Study:
    """Open a study file. A `strategy` or a `method` of your own is not stored, so pass it again.

    Without the method, everything works that needs no new fit. No code that the file names is run.
    """
    return from_store(Store.open(path, KIND), strategy, method)


def from_store(
    store: Store,
    strategy: str | design.Strategy | None = None,
    method: str | OwnMethod | None = None,
) -> Study:
    study = Study.__new__(Study)
    study._set_up(store, strategy, function := own_method(method))
    stored = journal_of(study).terms.options.method
    if method not in (None, stored) and not (function and is_reference(stored)):
        raise InputError(f"this study's method is {stored}; to change that, amend the study")
    if function and stored not in (reference(method), reference(function)):
        warnings.warn(
            f"this study's method is {stored}, but new fits will use {reference(method)}; "
            "to record the change and fit again, amend the study",
            MfcdWarning,
            stacklevel=3,
        )
    return study


def copy_of(study: Study, strategy: str | design.Strategy) -> Study:
    """A study in memory with the same records and fit, and another strategy."""
    return from_store(journal_of(study).store.in_memory(), strategy, study.options["method"])


def proposal(
    study: Study, budget: float | None, n: int | None
) -> tuple[list[Request], design.Plan]:
    """The experiments that `preview` shows."""
    try:
        return study._plan(*plan_limits(budget, n), "auto")
    except design.SettledError:
        return [], design.Plan((), exhausted=True)


def space_of(study: Study) -> design.Space:
    """The experiments that the study has on offer."""
    return planning.space(journal_of(study), study.posterior)


def _name(strategy: str | design.Strategy) -> str:
    """As it is stored: empty for the user's own object."""
    design.check(strategy)
    return strategy if isinstance(strategy, str) else ""
