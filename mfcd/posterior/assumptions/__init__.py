"""Warnings that the data break what every graph assumes: independent rows, and no feedback."""

from collections.abc import Iterator

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.posterior.assumptions.dependence import dependent_variables
from mfcd.posterior.assumptions.feedback import feedback_loops


def broken_assumptions(data: Dataset, residuals: np.ndarray) -> Iterator[str]:
    """`residuals` (n, d) are those of the rows of `data`, and zero where they are unknown."""
    dependent = dependent_variables(data, residuals)
    if dependent:
        yield (
            f"the rows are not independent: in {_listed(data, dependent)}, each resembles those "
            "before it, as in a time series or in groups without a label. Chance then looks like "
            "an effect, so sure edges may be false. Keep rows that are further apart, or name the "
            "groups of rows with `batch`"
        )
    # Drift between the controls and the experiments would pass for an effect.
    if loops := feedback_loops(data, without=dependent):
        among = ", and among ".join(_listed(data, loop) for loop in loops)
        yield (
            f"the model does not fit: there is feedback among {among}. Experiments show that they "
            "move each other, which no acyclic graph allows, so their edges may be wrong however "
            "sure they look. Interventions would look the same if they had side effects, did not "
            "fix their target (see `soft`), or were run apart from the controls without a `batch`"
        )


def _listed(data: Dataset, variables: list[int]) -> str:
    names = [repr(data.variables[v]) for v in variables]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
