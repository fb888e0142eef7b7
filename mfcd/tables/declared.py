"""The kinds that a user declares, and whether the cells can be of them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, position
from mfcd.core.kinds import MOST_LEVELS, Kind
from mfcd.options import FitOptions, Options
from mfcd.tables.categories import first_labels, implied_kind
from mfcd.tables.cells import place, text
from mfcd.tables.treatments import treatment_labels

_ADVICE = {
    "categorical": "merge the rare ones, or leave the column out",
    "ordinal": "declare it continuous or a count",
}


def declared_kind(options: FitOptions, name: str) -> Kind | None:
    if isinstance(options.kinds, str):  # one word for all that is measured
        return None if name in options.treatments else options.kinds
    kind = options.kinds.get(name)
    return "ordinal" if isinstance(kind, list) else kind


def declared_kinds(options: FitOptions, variables: Sequence[str]) -> list[Kind | None]:
    for name in () if isinstance(options.kinds, str) else options.kinds:
        position("variable in kinds:", name, variables)
    return [declared_kind(options, name) for name in variables]


def find_labels(
    frame: pd.DataFrame, variables: Sequence[str], options: Options
) -> tuple[Options, dict[str, list[str]]]:
    """The options, now also declaring the kinds of pandas Categoricals, and the first labels."""
    declared_kinds(options, variables)  # a misspelt name, rather than the text in its column
    listed = {} if isinstance(options.kinds, str) else options.kinds
    implied, labels = {}, {}
    for name in variables:
        kind: str | None = declared_kind(options, name)
        if name in options.treatments:
            if (found := treatment_labels(frame[name], kind, options)) is not None:
                labels[name] = found
            continue
        if kind is None and (kind := implied_kind(frame[name])):
            implied[name] = kind
        if isinstance(order := listed.get(name), list):
            labels[name] = list(map(text, order))
        elif (found := first_labels(frame[name], kind)) is not None:
            labels[name] = found
    return options.model_copy(update={"kinds": listed | implied}) if implied else options, labels


def check_cells(
    column: pd.Series, kind: Kind, earlier: np.ndarray, show: Callable[[float], object]
) -> None:
    """Refuse a value that a variable of this kind cannot hold, beside its `earlier` values."""

    def refusal(row: int, reason: str) -> InputError:
        cell = text(show(column.iloc[row]))
        return InputError(f"{place(column, row)}, column {column.name!r}: {cell!r:.60} {reason}")

    values = column.to_numpy()
    if kind == "count":
        for row in np.flatnonzero((values < 0) | (values % 1 > 0))[:1]:
            raise refusal(row, "is not a count, which is a whole number, 0 or more")
    if kind not in MOST_LEVELS:
        return
    known = np.unique(earlier[~np.isnan(earlier)])
    fresh, counts = np.unique(
        values[~np.isin(values, known) & ~np.isnan(values)], return_counts=True
    )
    levels = np.append(known, fresh[np.argsort(-counts, kind="stable")])  # the rare ones are slips
    most = MOST_LEVELS[kind]
    if len(levels) <= most:
        return
    row = int(np.argmax(np.isin(values, levels[most:])))
    if kind == "binary":
        first, second = (text(show(level)) for level in np.sort(levels[:most]))
        raise refusal(
            row, f"is a third value of a binary variable, beside {first!r} and {second!r}"
        )
    raise refusal(
        row,
        f"is one of {len(levels):,} different values, and the limit for a variable that is "
        f"{kind} is {most} categories; {_ADVICE[kind]}",
    )
