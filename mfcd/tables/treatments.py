"""The columns of treatments. Each is held as 0 at rest: a dose of none, or the first label."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from mfcd.core.errors import InputError
from mfcd.core.kinds import TRUTH
from mfcd.options import FitOptions, StudyOptions
from mfcd.tables.categories import Labels, warn_of_spellings
from mfcd.tables.cells import MISSING, fold, is_number, place, text, to_text
from mfcd.tables.labels import CONTROLS, Names
from mfcd.tables.limits import MAX_VARIABLES

CONTROL = "control"  # the label of rest, where the table has no word for it
# These mean rest in a column that has no other control.
_LIKE_REST = ("untreated", "unstimulated", "vehicle", "dmso", "mock", "-", "\N{MINUS SIGN}")


def treatment_labels(column: pd.Series, kind: str | None, options: FitOptions) -> list[str] | None:
    """A treatment's labels, with its control first; or None if the column holds doses."""
    name = str(column.name)
    cells = pd.Series(to_text(column))
    distinct = cells.value_counts().index.tolist()  # the commonest first
    listed = None if isinstance(options.kinds, str) else options.kinds.get(name)
    order = listed if isinstance(listed, list) else []
    offered = offered_labels(options, name)
    words = _resting_words(options.controls)
    if {"yes", "no"} <= set(map(fold, distinct)):
        words.add("no")
    if not words & set(map(fold, distinct)):
        words.update([word for word in _LIKE_REST if word in map(fold, distinct)][:1])
    applied = [cell for cell in distinct if fold(cell) not in words]
    if kind != "categorical" and not order and not _is_text(column, applied or offered):
        return None
    controls = [cell for cell in distinct if fold(cell) in words - set(MISSING)]
    controls += [cell for cell in distinct if fold(cell) == "none"] + options.controls
    if not order and isinstance(column.dtype, pd.CategoricalDtype):
        order = [each for each in map(text, column.cat.categories) if each in applied]
    labels = dict.fromkeys([*order, *sorted(applied)])
    warn_of_spellings(name, list(labels))
    known = Names(list(labels))
    labels |= dict.fromkeys(each for each in offered if known.find(each) is None)
    return [[*controls, CONTROL][0], *(each for each in labels if fold(each) not in words)]


def offered_labels(options: FitOptions, name: str) -> list[str]:
    """The labels among a study's `doses`, which need not have been tried."""
    doses = options.doses.get(name, ()) if isinstance(options, StudyOptions) else ()
    return [each for each in doses if isinstance(each, str)]


def with_one_control(frame: pd.DataFrame, labels: Labels, options: FitOptions) -> pd.DataFrame:
    """The frame with every word for rest spelled alike: as the treatment's first label, or as 0.

    Blanks stay, since a plan may yet say what they hold.
    """
    words = _resting_words(options.controls) - set(MISSING) | {"none"}
    frame = frame.copy(deep=False)
    for name in options.treatments:
        if name in frame and (name in labels or not is_numeric_dtype(frame[name])):
            codes, cells = pd.factorize(to_text(frame[name]))
            own = words if name in labels else words.union(_LIKE_REST)
            resting = np.array([fold(cell) in own for cell in cells], bool)[codes]
            frame[name] = frame[name].astype(object).mask(resting, labels.get(name, "0")[0])
    return frame


def check_level_count(name: str, levels: int) -> None:
    if levels > MAX_VARIABLES:
        raise InputError(
            f"treatment {name!r} has {levels:,} labels, and the limit is {MAX_VARIABLES:,}; "
            "merge those that stand for the same, such as the guides of one gene"
        )


def _resting_words(controls: Iterable[str]) -> set[str]:
    return {*CONTROLS, *map(fold, controls), "0", "false"}


def _is_text(column: pd.Series, applied: Sequence[str]) -> bool:
    """Whether the cells are names. A word among more numbers is a mistyped dose."""
    if is_numeric_dtype(column) and column.fillna(0).any():
        return False
    numerals = (cell.replace("\N{MINUS SIGN}", "-") for cell in applied)
    words = [cell for cell in numerals if not is_number(cell) and fold(cell) not in TRUTH]
    cells = to_text(column)
    rows = np.isin(cells, words)
    if rows.any() and 2 * rows.sum() < np.isin(cells, applied).sum():
        row = int(rows.argmax())
        raise InputError(
            f"{place(column, row)}, column {column.name!r}: {cells[row]!r:.60} is not a number, "
            "as the treatment's other doses are; if they are labels, declare it categorical in "
            "`kinds`, and if it means no treatment, list it under `controls`"
        )
    return bool(words)
