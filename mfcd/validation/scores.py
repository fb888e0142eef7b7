"""Holding out conditions in turn, and scoring what was predicted for them."""

import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from mfcd.activity import counted
from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError, MfcdWarning
from mfcd.fitting import posterior_of
from mfcd.journal import journal_of
from mfcd.options import FitOptions, OwnMethod, own_method
from mfcd.posterior import Posterior
from mfcd.study import Study
from mfcd.study.suspects import without_wild_rows
from mfcd.tables import Layout, Samples, Table, read_table
from mfcd.validation.conditions import Conditions
from mfcd.validation.predictions import Fold

METHODS = ("model", "no change", "ridge")


@dataclass(frozen=True, eq=False)
class Validation:
    """Values are in standard deviations of each variable, or of its logarithm if that is modelled.

    `predictions` has a row for each method, variable and set of replicates: its `condition` and
    `fold`, the number of `readings`, the `measured` and the `predicted` change of their mean
    from the controls, how many were `covered` by the interval, and its `width`.
    """

    predictions: pd.DataFrame
    level: float

    @property
    def summary(self) -> pd.DataFrame:
        """By method: the root mean square `error`, and the intervals' `coverage` and `width`."""
        return _scores(self.predictions, ["method"]).loc[list(METHODS)]

    @property
    def by_condition(self) -> pd.DataFrame:
        """Each method's error in each condition, the model's worst first."""
        errors = _scores(self.predictions, ["condition", "method"])["error"].unstack()
        return errors[list(METHODS)].sort_values("model", ascending=False, kind="stable")


def validate(
    source: Study | Table, folds: int = 5, level: float = 0.9, **options: Any
) -> Validation:
    """Hold out whole conditions in `folds` sets, refit without each, and predict it.

    `source` is a study, which is left unchanged, or a table with the options of `fit`.
    """
    if not isinstance(folds, Integral) or folds < 2:
        raise InputError(f"folds must be a whole number, 2 or more, not {folds!r}")
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}")
    layout, samples = _read(source, options)
    function = own_method((source.options if isinstance(source, Study) else options).get("method"))
    data, seed = layout.dataset(samples), layout.options.seed
    conditions, parts = Conditions.of(data), []
    for number, held in enumerate(counted("fold", conditions.folds(int(folds), seed)), 1):
        fold = Fold(data, conditions, held, level)
        _remark_on_untried(data, fold)
        try:
            posterior = _refit(layout, samples.take(fold.training), function)
        except InputError as error:
            names = ", ".join(conditions.names[each] for each in held)
            raise InputError(f"without the rows of {names}: {error}") from None
        predicted = [fold.model(posterior, seed), fold.no_change(), fold.ridge()]
        parts.append(_compared(data, conditions, fold, np.array(predicted)).assign(fold=number))
    predictions = pd.concat(parts, ignore_index=True)
    if not len(predictions):
        raise InputError("no variable varies and was measured in more than one condition")
    return Validation(predictions, float(level))


def _read(source: Study | Table, options: dict[str, Any]) -> tuple[Layout, Samples]:
    if not isinstance(source, Study):
        intervened = options.pop("intervened", None)
        layout, samples = read_table(source, FitOptions.check(options), intervened)
    elif options:
        raise InputError(f"a study has its own options, so leave out: {', '.join(options)}")
    else:
        layout, samples = journal_of(source).terms.layout, journal_of(source).sync().samples()
    tame = without_wild_rows(samples, layout)
    if wild := len(samples) - len(tame):
        _warn(f"left out the rows that are wildly out of line: {wild} of {len(samples)}")
    return layout, tame


def _refit(layout: Layout, samples: Samples, function: OwnMethod | None) -> Posterior:
    """Never from a warm start, which would have seen the held-out rows."""
    with warnings.catch_warnings(action="ignore", category=MfcdWarning):
        return posterior_of(layout, samples, function)


def _remark_on_untried(data: Dataset, fold: Fold) -> None:
    for v in np.flatnonzero(data.treatments):
        given = data.values[:, v] if data.domains[v].labels else data.values[:, v] != 0
        if np.setdiff1d(given[fold.rows], np.append(given[fold.training], 0)).size:
            what = "a label of treatment" if data.domains[v].labels else "treatment"
            _warn(
                f"{what} {data.variables[v]!r} occurs only in conditions that were held out "
                "together, so no method could know its effects"
            )


def _warn(message: str) -> None:
    warnings.warn(message, MfcdWarning, stacklevel=4)


def _compared(
    data: Dataset, conditions: Conditions, fold: Fold, predicted: np.ndarray
) -> pd.DataFrame:
    """`predicted` is (methods, 3, rows, d). Replicates share their settings and their batch."""
    y, control = fold.y[fold.rows], predicted[METHODS.index("no change"), 0]
    settings = np.column_stack([np.where(data.hard, data.values, np.inf), data.batch])[fold.rows]
    replicates = np.unique(settings, axis=0, return_inverse=True)[1].ravel()
    row, v = np.nonzero(~np.isnan(y + control))
    parts = []
    for method, (mean, lower, upper) in zip(METHODS, predicted, strict=True):
        inside = (lower - 1e-9 <= y) & (y <= upper + 1e-9)  # a discrete reading may be on an end
        cells = dict(measured=y - control, predicted=mean - control, width=upper - lower)
        table = pd.DataFrame({name: each[row, v] for name, each in cells.items()}).assign(
            method=method,
            condition=np.take(conditions.names, conditions.of_row[fold.rows[row]]),
            variable=np.take(data.variables, v),
            covered=inside[row, v],
        )
        groups = table.groupby(["method", "condition", replicates[row], "variable"], sort=False)
        parts.append(
            groups.agg(
                readings=("covered", "size"),
                measured=("measured", "mean"),
                predicted=("predicted", "mean"),
                covered=("covered", "sum"),
                width=("width", "mean"),
            ).droplevel(2)
        )
    return pd.concat(parts).reset_index()


def _scores(predictions: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    squares = (predictions["measured"] - predictions["predicted"]) ** 2
    groups = predictions.assign(squares=squares).groupby(by)
    return pd.DataFrame(
        {
            "error": groups["squares"].mean() ** 0.5,
            "coverage": groups["covered"].sum() / groups["readings"].sum(),
            "width": groups["width"].mean(),
        }
    )
