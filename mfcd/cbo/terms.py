"""How an optimisation reads and prices results."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from mfcd.cbo.expressions import ROUNDING
from mfcd.cbo.problem import Problem, Setting
from mfcd.cbo.region import Region
from mfcd.core.errors import InputError
from mfcd.journal import Entry, Ledger, Request, Results, Rows, Terms
from mfcd.journal.records import real_samples
from mfcd.journal.results import check_other_columns, load_results, with_settings
from mfcd.options import LABELS, FitOptions
from mfcd.tables import Layout, Samples, Table, to_text
from mfcd.tables.cells import fold, place


class _Reading(FitOptions):
    refuses_codes = False  # an outstanding result is what an optimisation is for


class OptimizerTerms(Terms):
    """`variables` are those whose observations are kept: the target, the levers, and any more."""

    planned = {"intervention": object, "cost": float}
    noted = {"predicted": float, "predicted_std": float}
    takes_new_labels = False

    def __init__(
        self,
        variables: Sequence[str],
        problem: Problem,
        budget: float | None,
        missing: Sequence[float | str],
    ) -> None:
        self.variables, self.problem, self.budget = list(variables), problem, budget
        self.target = self.variables.index(problem.target)
        taken = set(map(fold, variables))  # a target may well be called "cost"
        self.columns = {
            role: f"experiment_{role}" if role in taken else role for role in (*LABELS, *self.noted)
        }
        columns = {role: self.columns[role] for role in LABELS}
        reading = _Reading.check({"columns": columns, "missing": missing})
        self.layout = Layout(variables, reading, (), problem.labels)

    def setting(self, variables: Sequence[int] | np.ndarray, values: Sequence[float]) -> Setting:
        names = (self.variables[at] for at in variables)
        return dict(sorted(zip(names, map(float, values), strict=True)))

    def setting_of(self, samples: Samples) -> Setting:
        """What the first of these rows set."""
        hard = samples.hard[0]
        return self.setting(np.flatnonzero(hard), samples.values[0, hard].tolist())

    def request(self, id: int, setting: Setting, notes: Mapping[str, float]) -> Request:
        at = [self.variables.index(name) for name in setting]
        return Request(id, at, list(setting.values()), 0, self.problem.cost(setting), notes)

    def price(self, samples: Samples) -> float:
        return self.problem.cost(self.setting_of(samples))

    def check_table(self, frame: pd.DataFrame) -> None:
        if self.problem.target not in frame.columns:
            raise InputError(f"the table has no column for the target, {self.problem.target!r}")
        fidelities = set(map(fold, to_text(self.layout.label(frame, "fidelity"))))
        if fidelities - {""}:
            raise InputError(
                "an optimisation takes readings of the real system alone, so `fidelity` must be "
                "blank; to use cheaper fidelities, optimise from a Study"
            )

    def accept(self, rows: Rows) -> np.ndarray:
        """A row counts once it has the target. Of an experiment's readings, no other is kept."""
        measured = ~np.isnan(rows.values[:, self.target])
        self._check_cells(rows.frame, rows.values, rows.hard, rows.soft, measured)
        settings = np.where(rows.hard, rows.values, np.inf)
        answers = np.flatnonzero(measured & (rows.ids > 0))
        _, first, group = np.unique(rows.ids[answers], return_index=True, return_inverse=True)
        differ = (settings[answers] != settings[answers[first[group]]]).any(axis=1)
        observing = np.isin(rows.ids, [each.id for each in rows.requests if each.observations])
        for row in answers[differ | (observing & rows.hard.any(axis=1))[answers]][:1]:
            raise InputError(f"the rows of experiment {rows.ids[row]} differ in what was set")
        asked = np.isin(rows.ids, [each.id for each in rows.requests]) & ~observing
        kept = rows.hard | (measured & ~asked & ~rows.hard.any(axis=1))[:, None]
        kept[:, self.target] = True
        return np.where(kept, rows.values, np.nan)

    def unasked(self, samples: Samples, costs: np.ndarray, first_id: int) -> list[Entry]:
        """Each result is an experiment, charged as if it had been planned. Observations are one."""
        is_result = np.asarray(samples.hard.any(axis=1))
        parts = []
        for row in np.flatnonzero(is_result):
            one = samples.take(np.array([row]))
            parts.append((self.price(one) if np.isnan(costs[row]) else float(costs[row]), one))
        if not is_result.all():
            parts.append((float(np.nansum(costs[~is_result])), samples.take(~is_result)))
        return [Entry(id, "extra", *part) for id, part in enumerate(parts, first_id)]

    def review(self, told: Sequence[Entry], results: Results, ledger: Ledger) -> Iterator[str]:
        for entry in told if self.problem.constraints else ():
            if entry.samples and (setting := self.setting_of(entry.samples)):
                region, values = Region(self.problem, tuple(setting)), [[*setting.values()]]
                if not region.contains(np.array(values), ROUNDING).all():
                    yield f"experiment {entry.id} breaks a constraint, so it cannot be the best"

    def first_table(self, table: Table) -> Samples:
        """The observations in a table, and the results of any interventions made earlier."""
        layout, frame = self.layout, load_results(table, self)
        check_other_columns(frame, layout, labelled=True)
        hard, soft = layout.targets(frame, None)
        frame, everywhere = layout.place_values(frame, hard, soft), np.ones(len(frame), bool)
        values = with_settings(
            layout.values(frame, everywhere), hard, layout.numbers(frame, "value")
        )
        self._check_cells(frame, values, hard, soft, everywhere)
        is_result, is_target = np.asarray(hard.any(axis=1)), np.arange(hard.shape[1]) == self.target
        values = np.where(hard | is_target | ~is_result[:, None], values, np.nan)
        return real_samples(values, hard).take(~is_result | ~np.isnan(values[:, self.target]))

    def _check_cells(
        self,
        frame: pd.DataFrame,
        values: np.ndarray,
        hard: np.ndarray,
        soft: np.ndarray,
        counted: np.ndarray,
    ) -> None:
        names = self.variables
        for row, at in np.argwhere(soft | hard & ~np.isin(names, list(self.problem.levers)))[:1]:
            raise InputError(
                f"{place(frame, row)}: the intervention on {names[at]!r} is of no use "
                "here; only variables with a domain can be set, and each to a value"
            )
        for row, at in np.argwhere((values <= 0) & np.isin(names, self.problem.logged))[:1]:
            raise InputError(
                f"{place(frame, row)}: {names[at]!r} is modelled by its logarithm, "
                "so it must be above 0"
            )
        for row, at in np.argwhere(hard & np.isnan(values) & counted[:, None])[:1]:
            raise InputError(
                f"{place(frame, row)}: the value that {names[at]!r} was set to is missing"
            )
