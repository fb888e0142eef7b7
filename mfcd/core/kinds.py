"""The kinds of variable, and the values that each can take."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["continuous", "binary", "ordinal", "categorical", "count"]

MOST_INFERRED_LEVELS = 10
ROWS_PER_LEVEL = 3  # with fewer, a few distinct values are just a few rows


@dataclass(frozen=True)
class Domain:
    """A variable's kind. Categories written as text are held as the numbers 0, 1, 2 and so on."""

    kind: Kind = "continuous"
    levels: tuple[float, ...] = ()  # ascending: all values of a binary, ordinal or categorical one
    labels: tuple[str, ...] = ()  # the text for each level, if it was written as text
    declared: bool = False


def infer_domain(values: np.ndarray) -> Domain:
    """The kind that a variable's own values suggest: those that were neither set nor missing."""
    levels = np.unique(values)
    if 2 <= len(levels) <= min(MOST_INFERRED_LEVELS, len(values) / ROWS_PER_LEVEL):
        return Domain("binary" if len(levels) == 2 else "ordinal", tuple(levels.tolist()))
    whole = len(levels) > 1 and levels[0] >= 0 and not (levels % 1).any()
    return Domain("count" if whole else "continuous")
