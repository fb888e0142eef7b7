"""The level to which a knock-down is expected to bring each variable."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mfcd.core.dataset import Dataset
from mfcd.core.kinds import nearest_level

# Of a knock-down whose strength nothing shows yet: the share of an amount that it removes, and
# the standard deviations by which it lowers a variable that can be negative.
ASSUMED_SHARE, ASSUMED_DEVIATIONS = 0.5, 2.0
_LEAST_LEFT = 1e-3  # of an amount, so that it has a logarithm


def expected_levels(data: Dataset, stated: Mapping[int, float | None]) -> dict[int, float]:
    """Each variable's mean under its own knock-downs so far. Without any, its `stated` share is
    removed from its usual mean, or else what is typical of the other variables' knock-downs."""
    free = np.ma.masked_array(data.values, np.isnan(data.values) | data.hard | data.soft)
    controls = free[~data.disturbed] if (~data.disturbed).any() else free
    usual, spread = controls.mean(axis=0).filled(np.nan), controls.std(axis=0).filled(np.nan)
    seen = np.ma.masked_array(_without_drift(data), np.isnan(data.values) | ~data.soft)
    seen = seen.mean(axis=0).filled(np.nan)
    amounts = is_amount(data.values[data.level == data.level.max()]) & (usual > 0)
    seen = np.where(amounts, seen.clip(0), seen)
    known = np.isin(np.arange(len(usual)), list(stated)) & ~np.isnan(seen - usual) & (spread > 0)

    def typical(among: np.ndarray, unit: np.ndarray, assumed: float) -> float:
        return float(np.median((usual - seen)[among] / unit[among])) if among.any() else assumed

    share = typical(known & amounts, usual, ASSUMED_SHARE)
    deviations = typical(known & ~amounts, spread, ASSUMED_DEVIATIONS)
    levels = {}
    for at, own in stated.items():
        if not np.isnan(seen[at]):
            level = seen[at]
        elif amounts[at] or own is not None:
            level = usual[at] * max(1 - (share if own is None else own), _LEAST_LEFT)
        else:
            level = usual[at] - deviations * spread[at]
        level, domain = float(f"{level:.7g}"), data.domains[at]
        if domain.levels:
            level = nearest_level(np.array([level]), domain.levels)[0]
        if not np.isnan(level):
            levels[at] = float(np.round(level) if domain.kind == "count" else level)
    return levels


def _without_drift(data: Dataset) -> np.ndarray:
    """The values, less the distance of their batch's controls from all controls."""
    values = pd.DataFrame(np.log(data.values, out=data.values.copy(), where=data.log))
    controls = values.mask(data.disturbed[:, None] | values.isna())
    drift = (controls.groupby(data.batch).transform("mean") - controls.mean()).fillna(0)
    steady = (values - drift).to_numpy()
    return np.asarray(np.exp(steady, out=steady.copy(), where=data.log))


def is_amount(values: np.ndarray) -> np.ndarray:
    """(d,) bool: the columns that are never negative, so that a share of them means something."""
    return np.asarray(~(values < 0).any(axis=0))
