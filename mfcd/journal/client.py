"""What a study and an optimiser offer alike."""

import copy
import math
import warnings
from collections.abc import Iterable
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Generic, Self

import pandas as pd

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.journal import views
from mfcd.journal.journal import ClientTerms, Journal
from mfcd.journal.store import as_path
from mfcd.tables import Table


class Client(Generic[ClientTerms]):
    _journal: Journal[ClientTerms]

    def __copy__(self) -> Self:
        """Two that shared their books in memory would be one."""
        return copy.deepcopy(self)

    def tell(
        self, results: Table, *, correct: bool = False, intervened: object = None
    ) -> pd.DataFrame:
        """Record a table of results, all of it or nothing. Returns the experiments that changed.

        A row with an `id` answers that experiment, as it was really run; `failed` or `cancelled`
        in its `status` says that it gave no data. A row without an id is extra data. Rows told
        before are skipped. `correct=True` lets an experiment's rows replace its earlier ones.
        """
        changed = self._journal.tell(results, correct, intervened)
        return views.experiments_table(changed, self._journal.terms)

    def cancel(self, ids: int | Iterable[int], *, failed: bool = False) -> pd.DataFrame:
        """Withdraw pending experiments and free their cost; or, if they `failed`, charge it."""
        return views.experiments_table(self._journal.cancel(ids, failed), self._journal.terms)

    @property
    def path(self) -> Path | None:
        return self._journal.store.path

    @property
    def budget(self) -> float | None:
        """The most that may be spent in all, if there is a limit."""
        return self._journal.terms.budget

    @property
    def spent(self) -> float:
        """The cost of the experiments that are done or have failed."""
        return self._journal.sync().spent

    @property
    def reserved(self) -> float:
        """The cost of the pending experiments."""
        return self._journal.sync().reserved

    @property
    def pending(self) -> pd.DataFrame:
        """The experiments that await results, as `ask` gave them."""
        return views.plan_table(self._journal.sync().pending, self._journal.terms)

    @property
    def experiments(self) -> pd.DataFrame:
        """A row per experiment, with its `state`, what was run and what had been planned."""
        return views.experiments_table(self._journal.sync().entries.values(), self._journal.terms)

    @property
    def amendments(self) -> pd.DataFrame:
        """A row per option that `amend` changed: when, the cost `spent`, `before` and `after`."""
        return views.amendments_table(self._journal.sync())

    def _form_path(self, output: str | PathLike[str] | None) -> Path | None:
        if output is None:
            return None
        self._journal.check_form_path(as_path(output))
        return as_path(output)

    def _amended(self, rows_before: int, remarks: Iterable[str] = ()) -> pd.DataFrame:
        """Warn of what an amendment brings about, and return its rows."""
        remarks, changes = list(remarks), self.amendments[rows_before:].reset_index(drop=True)
        if "budget" in changes["option"].tolist() and self._journal.left < 0:
            used = self.spent + self.reserved
            remarks.append(f"{used:g} is already spent or reserved, which is over the new budget")
        for remark in remarks:
            warnings.warn(remark, MfcdWarning, stacklevel=3)
        return changes


def journal_of(client: Client[ClientTerms]) -> Journal[ClientTerms]:
    """For mfcd's own packages. Users have no need of it, and it may change."""
    return client._journal


def plan_limits(budget: object, n: object) -> tuple[float, int | None]:
    """The most that a plan may cost, and the most experiments that it may have."""
    if budget is not None and (
        not isinstance(budget, Real) or isinstance(budget, bool) or not float(budget) >= 0
    ):
        raise InputError(f"budget must be a number, zero or more, not {budget!r}")
    if n is not None and (not isinstance(n, Integral) or isinstance(n, bool) or n < 1):
        raise InputError(f"n must be a positive whole number, not {n!r}")
    if budget is None:
        return math.inf, 1 if n is None else int(n)
    return float(budget), None if n is None else int(n)
