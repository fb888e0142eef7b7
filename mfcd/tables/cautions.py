"""Input that can be fitted, but is more likely a slip than meant."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mfcd.core.blocks import row_digests
from mfcd.core.errors import MfcdWarning
from mfcd.core.fidelity import Fidelity
from mfcd.tables.categories import is_blank
from mfcd.tables.cells import place
from mfcd.tables.samples import Samples

_FEWEST_ROWS = 20  # distinct ones, to tell fine measurements from coarse ones
_FINE = 0.9  # a column with this share of distinct values all but identifies a row


def warn_of_repeated_rows(frame: pd.DataFrame, values: np.ndarray) -> None:
    """Rows pasted twice pass for twice the evidence. Small counts, though, recur by chance."""
    repeated = pd.Index(row_digests(values)).duplicated()
    if not repeated.any():
        return
    repeated = repeated & ((~np.isnan(values)).sum(axis=1) > 1)
    distinct = len(values) - repeated.sum()
    if not repeated.any() or distinct < _FEWEST_ROWS:
        return
    if sum(len(pd.unique(column)) >= _FINE * distinct for column in values.T) > 1:
        first = place(frame, int(np.argmax(repeated)))
        _warn(
            f"the table repeats {repeated.sum():,} of its rows exactly, first in {first}; "
            "remove any that were copied"
        )


def warn_of_blank_treatments(
    frame: pd.DataFrame, variables: Sequence[str], treatments: Sequence[str], samples: Samples
) -> None:
    """Where other rows spell out their control, a blank may be a lost entry or a merged cell."""
    for name in treatments:
        resting = samples.values[:, variables.index(name)] == 0
        blank = resting & is_blank(frame[name], ())
        if blank.any() and (resting & ~blank).any():
            _warn(
                f"treatment {name!r} is blank in {blank.sum():,} rows, first in "
                f"{place(frame, int(blank.argmax()))}, and they count as controls; "
                "fill in any that were treated"
            )


def warn_of_reversed_fidelities(fidelities: Sequence[Fidelity]) -> None:
    real, dearest = fidelities[-1], max(fidelities, key=lambda each: each.cost)
    if dearest.cost > real.cost:
        _warn(
            f"the last fidelity, {real.name!r}, is taken for the real system, yet {dearest.name!r} "
            "costs more; list the fidelities lowest first"
        )


def _warn(message: str) -> None:
    warnings.warn(message, MfcdWarning, stacklevel=5)
