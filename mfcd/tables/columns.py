"""Which of a table's columns are variables, and which are labels."""

import warnings
from collections.abc import Collection, Sequence

import pandas as pd

from mfcd.core.errors import InputError, MfcdWarning, position, unknown
from mfcd.options import LABELS, FitOptions
from mfcd.tables.cells import fold, text
from mfcd.tables.long_form import refuse_long_form
from mfcd.tables.row_names import without_row_names

# Only plans have these, so in other tables they are free to be variables.
_PLAN_ONLY = ("settles", "status")


def label_columns(options: FitOptions, variables: Sequence[str]) -> dict[str, str]:
    """The name of the column for each role."""
    columns = {role: text(options.columns.get(role, role)) for role in LABELS}
    taken = set(map(fold, [*variables, *options.ignore, options.batch or ""]))
    columns |= {role: f"experiment_{role}" for role in _PLAN_ONLY if columns[role] in taken}
    if len(set(columns.values())) < len(columns):
        raise InputError(f"columns: two labels have the same name in {columns}")
    if options.batch is not None:
        columns["batch"] = text(options.batch)
    for role, name in columns.items():
        if name in variables:
            fix = "" if role == "batch" else f"; {_how_to_rename(role)}"
            raise InputError(f"{name!r} is the {role} column, so it cannot be a variable{fix}")
    return columns


def find_label(frame: pd.DataFrame, name: str | None, variables: Sequence[str]) -> str | None:
    """The frame's spelling of a label column's name, if it has that column."""
    if name is None or name in frame.columns:
        return name
    found = [each for each in frame.columns if fold(each) == fold(name) and each not in variables]
    return found[0] if found else None


def find_variables(
    frame: pd.DataFrame,
    columns: dict[str, str],
    wanted: list[str] | None,
    ignore: list[str],
    declared: Collection[str],
) -> list[str]:
    """The `wanted` columns, or else all but labels and row names, in the table's order.

    The `declared` ones may hold text.
    """
    header = frame.attrs["header"]
    labels = {role: find_label(frame, name, wanted or ()) for role, name in columns.items()}
    if "batch" in labels and labels["batch"] is None:
        raise unknown("batch column", columns["batch"], header)
    for option, names in (("variables", wanted or ()), ("ignore", ignore)):
        for name in names:
            position(f"column in {option}:", name, header)
    if wanted is not None:
        return [name for name in frame.columns if name in wanted and name not in ignore]

    is_plan = None not in (labels["id"], labels["intervention"], labels["value"])
    labels = {role: name for role, name in labels.items() if is_plan or role not in _PLAN_ONLY}
    variables = [name for name in frame if name not in labels.values() and name not in ignore]
    if not is_plan:
        refuse_long_form(frame, variables, declared)
        for role in ("value", "cost", "information"):
            if labels[role] is not None and (role != "value" or labels["intervention"] is None):
                _warn(
                    f"column {labels[role]!r} is read as a plan's label, not as a variable; "
                    f"to use it as one, {_how_to_rename(role)}"
                )
    return without_row_names(frame, variables, declared)


def _how_to_rename(role: str) -> str:
    return f"give the label {role!r} another name with the option `columns`"


def _warn(message: str) -> None:
    warnings.warn(message, MfcdWarning, stacklevel=5)
