"""Recognising rows that a study has been told before."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from mfcd.core.kinds import ROWS_PER_LEVEL
from mfcd.tables import Samples

# Saving a table again may round its numbers, as Excel, float32 and "%f" do. The change is taken to
# be at most this share of the column's standard deviation, plus this share of its largest number.
_OF_SPREAD, _OF_NUMBER = 1e-6, 1e-7
_AT_MOST = 1e-4  # of the standard deviation, for numbers far from zero
_BLANK = 1e30  # far from any number, in units of the slack
_COARSE = 0.1  # where this share of rows repeat, equal rows arise by chance


def unrounded(samples: Samples, stored: Samples) -> Samples:
    """The samples, with each row that is a stored one but for rounding put back as it was."""
    known = pd.DataFrame(stored.values)
    spread, size = known.std(ddof=0).to_numpy(), known.abs().max().to_numpy()
    slack = np.minimum(_OF_SPREAD * spread + _OF_NUMBER * size, _AT_MOST * spread)
    slack = np.where(slack > 0, slack, _OF_NUMBER * np.where(size > 0, size, 1))
    old, new = (np.nan_to_num(each.values / slack, nan=_BLANK) for each in (stored, samples))
    distance, nearest = KDTree(old, balanced_tree=False).query(
        new, p=np.inf, distance_upper_bound=1
    )
    values, close = samples.values.copy(), np.isfinite(distance)
    values[close] = stored.values[nearest[close]]
    return replace(samples, values=values)


def fingerprints(samples: Samples) -> np.ndarray:
    """A 64-bit hash of each row's values, targets, fidelity and batch."""
    values = np.nan_to_num(samples.values + 0.0, nan=np.inf)  # -0 becomes 0
    cells = pd.util.hash_array(values.ravel()).reshape(values.shape)
    cells += samples.hard + 2 * samples.soft.astype(np.uint64)
    weights = pd.util.hash_array(np.arange(cells.shape[1])) | np.uint64(1)
    labels = pd.DataFrame(
        {"cells": cells @ weights, "level": samples.level, "batch": samples.batch}
    )
    return pd.util.hash_pandas_object(labels, index=False).to_numpy()


def is_discrete(samples: Samples) -> bool:
    """Whether every column repeats its values, so that none can tell the rows apart."""
    return all(ROWS_PER_LEVEL * len(pd.unique(each)) <= len(each) for each in samples.values.T)


def among(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which fingerprints of `rows` have a partner in `others`, each partner serving once."""
    others = np.sort(others)
    partners = np.searchsorted(others, rows, "right") - np.searchsorted(others, rows, "left")
    return pd.Series(rows).groupby(rows).cumcount().to_numpy() < partners


def told_before(rows: np.ndarray, stored: Mapping[int, np.ndarray], discrete: bool) -> np.ndarray:
    """Which of these rows repeat the stored blocks of rows.

    Measurements with many digits are recognised one by one. Coarse ones, such as small counts,
    recur in honest new data, so there only a whole block that comes again is a repeat.
    Where the data are `discrete`, a single pair of equal rows shows that they are coarse.
    """
    everything = np.concatenate(list(stored.values()))
    recurring = pd.Series(everything).duplicated().mean()
    if recurring == 0 or (recurring < _COARSE and not discrete):
        return among(rows, everything)
    repeated = np.zeros(len(rows), bool)
    for block in stored.values():
        found = among(rows[~repeated], block)
        if found.sum() == len(block):
            repeated[~repeated] = found
    return repeated
