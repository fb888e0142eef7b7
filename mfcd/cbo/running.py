"""Drive an optimizer with the user's experiment, and lose nothing when that goes wrong."""

import math
import warnings
from collections.abc import Callable

import numpy as np

from mfcd.cbo.advisor import Advisor
from mfcd.cbo.patience import NotFinite, is_exhausted
from mfcd.cbo.problem import Problem, Shown
from mfcd.cbo.terms import OptimizerTerms
from mfcd.core.errors import InputError, MfcdWarning, position
from mfcd.journal import Request
from mfcd.journal.records import readings_of
from mfcd.tables import Samples, Table

Experiment = Callable[[Shown], float | str]


def run(
    advisor: Advisor,
    experiment: Experiment,
    budget: float,
    observe: Callable[[int], Table] | None,
) -> None:
    for name, function in (("experiment", experiment), ("observe", observe or experiment)):
        if not callable(function):
            raise InputError(f"{name} must be a function, not {type(function).__name__}")

    def has_results() -> bool:
        return any(trial.state != "failed" for trial in advisor.trials())

    errors: list[Exception] = []  # of the latest failures in a row
    while not (gave_up := is_exhausted(errors, has_results())):
        ledger = advisor.journal.sync()
        left = budget - ledger.spent
        requests = [
            each
            for each in ledger.pending
            if each.cost <= left + 1e-9 and (observe or not each.observations)
        ] or advisor.ask(left, 1, may_observe=observe is not None)
        if not requests:
            break
        error = _attempt(advisor, requests[0], experiment, observe)
        errors = [] if error is None else [*errors, error]
    if errors and not has_results():
        raise errors[-1]  # there is nothing to lose, and it is most likely a bug
    if gave_up:
        warnings.warn(f"stopped after {len(errors)} failures in a row", MfcdWarning, 3)


def _attempt(
    advisor: Advisor,
    request: Request,
    experiment: Experiment,
    observe: Callable[[int], Table] | None,
) -> Exception | None:
    """Run one experiment and record how it went. Returns the error, if it failed."""
    terms = advisor.journal.terms
    setting = terms.setting(request.variables, request.values)
    shown = terms.problem.shown(setting)
    try:
        if request.observations and observe:
            samples = _observations(observe(request.observations), terms)
        else:
            rows = [
                [*setting.values(), y] for y in _readings(experiment(dict(shown)), terms.problem)
            ]
            samples = readings_of(terms.variables, [*setting, terms.problem.target], np.array(rows))
    except Exception as error:
        advisor.journal.cancel(request.id, failed=True)
        what = "observing" if request.observations else f"the experiment at {shown}"
        warnings.warn(f"{what} failed: {error!r}", MfcdWarning, stacklevel=4)
        return error
    advisor.journal.answer(request.id, samples)
    return None


def _observations(table: Table, terms: OptimizerTerms) -> Samples:
    rows = terms.first_table(table)
    if rows.hard.any(axis=1).all():
        raise InputError("observe returned no observations")
    return rows.take(np.flatnonzero(~rows.hard.any(axis=1)))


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
    if problem.target in problem.logged and min(readings) <= 0:
        raise InputError("the target is modelled by its logarithm, so it must be above 0")
    return readings
