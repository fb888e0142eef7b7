"""Checking the data."""

from dataclasses import replace

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.errors import InputError
from mfcd.model.columns import inert_variables, refuse_redundant
from mfcd.posterior.knowledge import Knowledge

MOST_VARIABLES = 200  # the start takes time d⁴ and memory d³
FEWEST_ROWS = 5


def check(data: Dataset, knowledge: Knowledge) -> tuple[Knowledge, list[str]]:
    """Refuse what cannot be fitted. Return the knowledge, now also forbidding the edges that the
    data cannot show, and the warnings that say so."""
    n, d = data.values.shape
    if d > MOST_VARIABLES:
        raise InputError(f"method 'licence' takes at most {MOST_VARIABLES} variables, not {d}")
    if n < FEWEST_ROWS:
        raise InputError(f"method 'licence' needs at least {FEWEST_ROWS} rows, not {n}")
    for name, domain in zip(data.variables, data.domains, strict=True):
        if domain.kind == "categorical":
            raise InputError(
                f"method 'licence' treats every variable as a number, and {name!r} is categorical; "
                "use the default method, declare it binary or ordinal, or leave it out"
            )
    notes: list[str] = []
    inert = inert_variables(data, notes)
    refuse_redundant(data, np.logical_not(inert.all(axis=0)))
    return replace(knowledge, forbidden=knowledge.forbidden | inert & ~knowledge.required), notes
