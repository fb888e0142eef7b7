"""Recognising rows that a study has been told before."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mfcd.tables import Samples

_BITS = 28  # of a mantissa, about 8 digits: a spreadsheet may round away the last of 17
_COARSE = 0.1  # where this share of rows repeat, equal rows arise by chance


def fingerprints(samples: Samples) -> np.ndarray:
    """A 64-bit hash of each row's values, targets, fidelity and batch."""
    mantissa, exponent = np.frexp(samples.values)
    rounded = np.ldexp(np.round(mantissa * 2**_BITS), exponent) + 0.0  # -0 becomes 0
    cells = pd.util.hash_array(np.nan_to_num(rounded, nan=np.inf).ravel()).reshape(rounded.shape)
    cells += samples.hard + 2 * samples.soft.astype(np.uint64)
    weights = pd.util.hash_array(np.arange(cells.shape[1])) | np.uint64(1)
    labels = pd.DataFrame(
        {"cells": cells @ weights, "level": samples.level, "batch": samples.batch}
    )
    return pd.util.hash_pandas_object(labels, index=False).to_numpy()


def among(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which fingerprints of `rows` have a partner in `others`, each partner serving once."""
    others = np.sort(others)
    partners = np.searchsorted(others, rows, "right") - np.searchsorted(others, rows, "left")
    return pd.Series(rows).groupby(rows).cumcount().to_numpy() < partners


def told_before(rows: np.ndarray, stored: Mapping[int, np.ndarray]) -> np.ndarray:
    """Which of these rows repeat the stored blocks of rows.

    Measurements with many digits are recognised one by one. Coarse ones, such as small counts,
    recur in honest new data, so there only a whole block that comes again is a repeat.
    """
    everything = np.concatenate(list(stored.values()))
    if pd.Series(everything).duplicated().mean() < _COARSE:
        return among(rows, everything)
    repeated = np.zeros(len(rows), bool)
    for block in stored.values():
        found = among(rows[~repeated], block)
        if found.sum() == len(block):
            repeated[~repeated] = found
    return repeated
