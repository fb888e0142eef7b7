"""Drive an optimizer with the user's experiment, and lose nothing when that goes wrong."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mfcd.cbo.ledger import Trial
from mfcd.cbo.patience import NotFinite, is_exhausted
from mfcd.cbo.problem import Problem, Shown
from mfcd.core.errors import InputError, MfcdWarning, position

if TYPE_CHECKING:
    from mfcd.cbo.optimizer import Optimizer
    from mfcd.cbo.result import Result
    from mfcd.tables import Table

Experiment = Callable[[Shown], float | str]


def run(
    optimizer: Optimizer,
    experiment: Experiment,
    budget: float,
    observe: Callable[[int], Table] | None,
) -> Result:
    for name, function in (("experiment", experiment), ("observe", observe or experiment)):
        if not callable(function):
            raise InputError(f"{name} must be a function, not {type(function).__name__}")
    ledger = optimizer._ledger
    errors: list[Exception] = []  # of the latest failures in a row
    ledger.sync()
    try:
        while not (gave_up := is_exhausted(errors, has_results=bool(ledger.having("done")))):
            left = budget - ledger.spent
            trials = [
                trial
                for trial in ledger.having("pending")
                if trial.cost <= left + 1e-9 and (observe or not trial.observations)
            ] or optimizer._ask(left, 1, may_observe=observe is not None)
            if not trials:
                break
            error = _attempt(optimizer, trials[0], experiment, observe)
            errors = [] if error is None else [*errors, error]
        if errors and not ledger.having("done"):
            raise errors[-1]  # there is nothing to lose, and it is most likely a bug
        if gave_up:
            warnings.warn(f"stopped after {len(errors)} failures in a row", MfcdWarning, 3)
        return optimizer.result
    except BaseException as stop:  # Ctrl-C above all
        stop.optimizer = optimizer  # type: ignore[attr-defined]
        stop.add_note("The results so far are in this exception's `optimizer` attribute.")
        raise


def _attempt(
    optimizer: Optimizer,
    trial: Trial,
    experiment: Experiment,
    observe: Callable[[int], Table] | None,
) -> Exception | None:
    """Run one trial and record how it went. Returns the error, if it failed."""
    rows, error, problem = np.empty(0), None, optimizer._problem
    setting = problem.shown(trial.intervention)
    try:
        if trial.observations and observe:
            rows = optimizer._forms.first_table(observe(trial.observations))[0]
            if not len(rows):
                raise InputError("observe returned no observations")
            trial = replace(trial, state="done")
        else:
            readings = _readings(experiment(dict(setting)), problem)
            if problem.target in problem.logged and min(readings) <= 0:
                raise InputError("the target is modelled by its logarithm, so it must be above 0")
            trial = replace(trial, state="done", readings=readings)
    except Exception as caught:
        trial, error = trial.withdrawn(failed=True), caught
    optimizer._change(lambda: (rows, [trial]))
    if error is not None:
        what = "observing" if trial.observations else f"the experiment at {setting}"
        warnings.warn(f"{what} failed: {error!r}", MfcdWarning, stacklevel=4)
    return error


def _readings(outcome: object, problem: Problem) -> list[float]:
    """One number or label, or several repeats of the reading."""
    if labels := problem.labels.get(problem.target):
        cells = np.array(outcome, object).ravel()
        outcome = [position(f"label of {problem.target!r}:", cell, labels) for cell in cells]
    try:
        readings = np.asarray(outcome, float).ravel().tolist()
    except (TypeError, ValueError):
        readings = []
    if not readings or not all(map(math.isfinite, readings)):
        error = NotFinite if readings and outcome is not None else InputError
        raise error(f"the experiment must return a finite number, not {outcome!r:.80}")
    return readings
