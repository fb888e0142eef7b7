"""The conditions of a data set: the variables that were set, and the treatments that were given."""

from dataclasses import dataclass

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Conditions:
    of_row: np.ndarray  # (n,) an index into `names`
    names: list[str]
    testable: np.ndarray  # the conditions that can be held out and predicted

    @staticmethod
    def of(data: Dataset) -> "Conditions":
        """All values of a set variable are one condition. Each dose of a treatment is its own."""
        keys = np.where(data.treatments, data.values, data.hard + 2 * data.soft)
        _, first, of_row = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        of_row = of_row.ravel()
        # A soft intervention has no value to predict from, and predictions are of the real system.
        predictable = data.disturbed & ~data.soft.any(axis=1) & real_rows(data)
        testable = np.unique(of_row[predictable & scored_cells(data).any(axis=1)])
        if not len(testable):
            raise InputError(f"there are no conditions to hold out: {_lack(data)}")
        names = [_name(data, row) for row in first]
        if (of_row[real_rows(data)] == testable[0]).all():
            raise InputError(
                f"all rows of the real system have one condition ({names[testable[0]]}), "
                "so none are left to learn from once it is held out; add controls"
            )
        return Conditions(of_row, names, testable)

    def folds(self, count: int, seed: int) -> list[np.ndarray]:
        """The testable conditions, dealt at random into at most `count` sets."""
        dealt = np.random.default_rng(seed).permutation(self.testable)
        return [dealt[fold::count] for fold in range(min(count, len(dealt)))]


def real_rows(data: Dataset) -> np.ndarray:
    return np.asarray(data.level == len(data.fidelities) - 1)


def scored_cells(data: Dataset) -> np.ndarray:
    """(n, d) bool: the real system's readings of variables that have a mean."""
    numeric = np.array([each.is_numeric for each in data.domains]) & ~data.treatments
    return np.asarray(real_rows(data)[:, None] & numeric & ~data.hard & ~np.isnan(data.values))


def _name(data: Dataset, row: int) -> str:
    parts = []
    for v in np.flatnonzero(data.hard[row] | data.soft[row]):
        name, value = data.variables[v], data.domains[v].decode(data.values[row, v])
        if not data.treatments[v]:
            parts.append(f"set {name}")
        elif isinstance(value, str):
            parts.append(f"{name} = {value}")
        else:
            parts.append(name if value == 1 else f"{name} = {value:g}")
    return " + ".join(parts)


def _lack(data: Dataset) -> str:
    if not data.disturbed.any():
        return (
            "every row is an observation. Name what was set in an `intervention` column, or the "
            "columns that you control with --treatments (`treatments=`)"
        )
    if not (data.disturbed & real_rows(data)).any():
        return f"no experiment was run on the real system, {data.fidelities[-1].name!r}"
    if (data.soft.any(axis=1) | ~data.disturbed)[real_rows(data)].all():
        return "every intervention is soft, and so has no value to predict from"
    return "the experiments have no readings of a variable with a mean, only categories or blanks"
