"""An optimisation's tables: plans out, observations and results in."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mfcd.cbo.ledger import Ledger, Trial
from mfcd.cbo.problem import Problem, Setting
from mfcd.core.errors import InputError, MfcdWarning, position
from mfcd.options import LABELS, FitOptions
from mfcd.study.duplicates import among
from mfcd.study.results import check_other_columns, load_results
from mfcd.tables import Layout, Table, to_text
from mfcd.tables.cells import fold, place

_STATUS = ("", "done", "failed", "cancelled")


class Forms:
    """`variables` are those whose observations are kept: the target, the levers, and any more."""

    def __init__(self, variables: Sequence[str], problem: Problem) -> None:
        self._variables, self._problem = list(variables), problem
        self._target = self._variables.index(problem.target)
        taken = set(map(fold, variables))  # a target may well be called "cost"
        self._labels = {
            role: f"experiment_{role}" if role in taken else role
            for role in (*LABELS, "predicted", "predicted_std")
        }
        columns = {role: self._labels[role] for role in LABELS}
        self._layout = Layout(variables, FitOptions.check({"columns": columns}), (), problem.labels)

    def plan(self, trials: Sequence[Trial]) -> pd.DataFrame:
        """A row per experiment or requested observation, with blank cells for the results."""
        rows = [trial for trial in trials for _ in range(trial.observations or 1)]
        labels = pd.DataFrame(
            {
                "id": np.array([trial.id for trial in rows], int),
                "intervention": pd.array([";".join(trial.intervention) for trial in rows], object),
                "cost": [trial.cost for trial in rows],
                "predicted": np.array([trial.predicted for trial in rows], float),
                "predicted_std": np.array([trial.predicted_std for trial in rows], float),
                "status": pd.array([""] * len(rows), object),
            }
        )
        values = [self._problem.shown(trial.intervention) for trial in rows]
        types = {
            name: object if name in self._problem.labels else float for name in self._variables
        }
        blank = pd.DataFrame(values, labels.index, self._variables, object).astype(types)
        return pd.concat([labels.rename(columns=self._labels), blank], axis=1)

    def first_table(self, table: Table) -> tuple[np.ndarray, list[Trial]]:
        """The observations in a table, and any interventions that were made earlier."""
        frame = self._load(table)
        check_other_columns(frame, self._layout, labelled=True)
        values, hard = self._cells(frame, np.ones(len(frame), bool))
        settings = self._settings(frame, values, hard)
        earlier = [
            Trial(0, setting, 0.0, "done", [reading])
            for setting, reading in zip(settings, values[:, self._target].tolist(), strict=True)
            if setting and not np.isnan(reading)
        ]
        return values[~hard.any(axis=1)], earlier

    def results(
        self, table: Table, ledger: Ledger, correct: bool
    ) -> tuple[np.ndarray, list[Trial]]:
        """The new observations in a table, and the trials that it finishes or adds."""
        frame = self._load(table)
        ids, status = self._ids(frame, ledger), self._status(frame)
        check_other_columns(frame, self._layout, labelled=bool(ids.all()))
        ran = np.isin(status, ("", "done"))
        values, hard = self._cells(frame, ran)
        for row in np.flatnonzero(ids):  # blank cells mean that it was run as planned
            planned = ledger.trials[ids[row]].intervention
            if not hard[row].any():
                hard[row] = np.isin(self._variables, list(planned))
            blank = hard[row] & np.isnan(values[row])
            values[row, blank] = np.array([planned.get(n, np.nan) for n in self._variables])[blank]
        for row in np.flatnonzero(~ran & (ids == 0))[:1]:
            raise InputError(f"{place(frame, row)} is marked as {status[row]}, but has no id")
        readings = values[:, self._target]
        measured = ~np.isnan(readings)
        if len(frame) and not (measured | ~ran).any():
            raise InputError(f"nothing to tell: no row has a status or a value of {self._name}")
        settings = self._settings(frame, values, hard & measured[:, None])

        trials, repeated = [], 0
        for id in pd.unique(ids[(measured | ~ran) & (ids > 0)]):
            before, rows = ledger.trials[id], np.flatnonzero(measured & (ids == id))
            if len(rows):
                after = self._done(before, [settings[row] for row in rows], readings[rows])
            else:
                after = before.withdrawn(failed="failed" in status[ids == id])
            if _same(before, after):
                repeated += 0 if before.observations else max(len(rows), 1)
            elif correct or before.state in ("pending", "cancelled"):
                trials.append(after)
            else:
                raise InputError(
                    f"experiment {id} is {before.state} with another result; to replace it, pass "
                    "correct=True, and to add these rows as extra results, clear their id"
                )

        extra = np.flatnonzero(measured & (ids == 0) & hard.any(axis=1))
        known = [
            [*(setting.get(name, np.nan) for name in self._variables), reading]
            for setting, reading in _each_reading(ledger, trials)
        ]
        new = _unseen(np.column_stack([np.where(hard, values, np.nan), readings])[extra], known)
        for id, row in enumerate(extra[new].tolist(), ledger.next_id):
            trials.append(self._done(Trial(id, {}, 0.0), [settings[row]], readings[[row]]))

        requested = [0, *(trial.id for trial in ledger.trials.values() if trial.observations)]
        observed = values[measured & np.isin(ids, requested) & ~hard.any(axis=1)]
        fresh = _unseen(observed, ledger.observations)
        if repeated := repeated + np.sum(~new) + np.sum(~fresh):
            warnings.warn(f"skipped rows that were told before: {repeated}", MfcdWarning, 3)
        return observed[fresh], trials

    @property
    def _name(self) -> str:
        return repr(self._problem.target)

    def _load(self, table: Table) -> pd.DataFrame:
        frame = load_results(table, self._layout)
        frame.attrs["others"] = [n for n in frame.attrs["others"] if n not in self._labels.values()]
        if self._problem.target not in frame.columns:
            raise InputError(f"the table has no column for the target, {self._name}")
        if len(set(map(fold, to_text(self._layout.label(frame, "fidelity")))) - {""}):
            raise InputError(
                "an optimisation takes readings of the real system alone, so `fidelity` must be "
                "blank; to use cheaper fidelities, optimise from a Study"
            )
        return frame

    def _cells(self, frame: pd.DataFrame, ran: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and which were set. The cells of a failed experiment may hold anything."""
        hard, soft = self._layout.targets(frame, None)
        frame = self._layout.place_values(frame, hard, soft)
        values = self._layout.values(frame, ran)
        barred = soft | hard & ~np.isin(self._variables, list(self._problem.levers))
        for row, at in np.argwhere(barred)[:1]:
            raise InputError(
                f"{place(frame, row)}: the intervention on {self._variables[at]!r} is of no use "
                "here; only variables with a domain can be set, and each to a value"
            )
        single = hard & np.isnan(values) & (ran & (hard.sum(axis=1) == 1))[:, None]
        if single.any():
            values = np.where(single, self._layout.numbers(frame, "value")[:, None], values)
        for row, at in np.argwhere((values <= 0) & np.isin(self._variables, self._problem.logged))[
            :1
        ]:
            raise InputError(
                f"{place(frame, row)}: {self._variables[at]!r} is modelled by its logarithm, "
                "so it must be above 0"
            )
        return values, hard

    def _settings(self, frame: pd.DataFrame, values: np.ndarray, hard: np.ndarray) -> list[Setting]:
        for row, at in np.argwhere(hard & np.isnan(values))[:1]:
            raise InputError(
                f"{place(frame, row)}: the value that {self._variables[at]!r} was set to is missing"
            )
        return [
            dict(sorted((self._variables[at], float(row[at])) for at in np.flatnonzero(mask)))
            for row, mask in zip(values, hard, strict=True)
        ]

    def _ids(self, frame: pd.DataFrame, ledger: Ledger) -> np.ndarray:
        ids = np.nan_to_num(self._layout.numbers(frame, "id"), nan=0)
        for row in np.flatnonzero(~np.isin(ids, [0, *ledger.trials]))[:1]:
            raise InputError(f"{place(frame, row)}: there is no experiment {ids[row]:g}")
        return ids.astype(int)

    def _status(self, frame: pd.DataFrame) -> np.ndarray:
        labels = map(fold, to_text(self._layout.label(frame, "status")))
        return np.array([_STATUS[position("status", label, _STATUS)] for label in labels], object)

    def _done(self, trial: Trial, settings: list[Setting], readings: np.ndarray) -> Trial:
        """The trial as it was really run, and at the cost of that."""
        if any(setting != settings[0] for setting in settings) or (
            trial.observations and settings[0]
        ):
            raise InputError(f"the rows of experiment {trial.id} differ in what was set")
        if trial.observations:
            return replace(trial, state="done")
        cost = self._problem.cost(settings[0])
        return replace(
            trial, intervention=settings[0], cost=cost, state="done", readings=readings.tolist()
        )


def _each_reading(ledger: Ledger, more: list[Trial]) -> list[tuple[Setting, float]]:
    return [
        (dict(zip(names, row[:-1], strict=True)), row[-1])
        for names, rows in ledger.readings(more).items()
        for row in rows
    ]


def _same(before: Trial, after: Trial) -> bool:
    old, new = ([*each.intervention.values(), *sorted(each.readings)] for each in (before, after))
    return (
        (before.state, list(before.intervention)) == (after.state, list(after.intervention))
        and len(old) == len(new)
        and np.allclose(old, new, rtol=1e-9, atol=0)
    )


def _unseen(rows: np.ndarray, known: np.ndarray | list) -> np.ndarray:
    """Which rows are not among the known ones, to the ten digits that survive a spreadsheet."""

    def prints(table: np.ndarray | list) -> np.ndarray:
        digits = np.char.mod("%.10g", np.reshape(table, (-1, rows.shape[1])))
        return pd.util.hash_pandas_object(pd.DataFrame(digits), index=False).to_numpy()

    return ~among(prints(rows), prints(known)) if len(rows) else np.zeros(0, bool)
