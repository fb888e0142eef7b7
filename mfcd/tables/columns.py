"""Which of a table's columns are variables, and which are labels."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mfcd.core.errors import InputError, MfcdWarning, position, unknown
from mfcd.options import LABELS, FitOptions
from mfcd.tables.cells import fold, text

# Only plans have these, so in other tables they are free to be variables.
_PLAN_ONLY = ("settles", "status")
_INDEX_NAMES = ("index", "level_0", "row", "sample", "#", "no", "no.", "nr")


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
    frame: pd.DataFrame, columns: dict[str, str], wanted: list[str] | None, ignore: list[str]
) -> list[str]:
    """The `wanted` columns, or else all that are not labels, in the table's order."""
    header = frame.attrs["header"]
    labels = {role: find_label(frame, name, wanted or ()) for role, name in columns.items()}
    if "batch" in labels and labels["batch"] is None:
        raise unknown("batch column", columns["batch"], header)
    for option, names in (("variables", wanted or ()), ("ignore", ignore)):
        for name in names:
            position(f"column in {option}:", name, header)
    if wanted is not None:
        return [name for name in frame.columns if name in wanted and name not in ignore]

    if None in (labels["id"], labels["intervention"], labels["value"]):  # not a plan
        labels = {role: name for role, name in labels.items() if role not in _PLAN_ONLY}
        for role in ("value", "cost", "information"):
            if labels[role] is not None and (role != "value" or labels["intervention"] is None):
                _warn(
                    f"column {labels[role]!r} is read as a plan's label, not as a variable; "
                    f"to use it as one, {_how_to_rename(role)}"
                )
    return [name for name in frame.columns if name not in labels.values() and name not in ignore]


def without_counter(variables: list[str], values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Leave out a first column that is an index, saved under a name of its own."""
    if not variables or len(values) < 5 or (values[:, 0] % 1).any():
        return variables, values
    steps = np.diff(values[:, 0])
    if not ((steps == 1).all() or (steps.all() and fold(variables[0]) in _INDEX_NAMES)):
        return variables, values
    _warn(f"left out column {variables[0]!r}, which numbers the rows; to keep it, list `variables`")
    return variables[1:], values[:, 1:]


def _how_to_rename(role: str) -> str:
    return f"give the label {role!r} another name with the option `columns`"


def _warn(message: str) -> None:
    warnings.warn(message, MfcdWarning, stacklevel=5)
