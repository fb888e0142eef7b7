"""Rows that are wild as a whole, such as those read at the wrong gain or in other units.

An experiment reaches a few mechanisms. However large its effect, the other variables stay as usual
or follow their causes as usual, and a repeat gives the same result. A faulty reading does none of
that. The verdict needs no graph, since a graph fitted to such rows would be made to explain them.
"""

from dataclasses import replace

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.fidelity import declared_noise
from mfcd.model.columns import ENOUGH_ROWS
from mfcd.model.gains import FAR_OUT, NEARLY_ALL, low_gains, middle_and_spread

RELATED = 2  # standard errors of a correlation


class Usual:
    """The amounts in a data set, measured against the real system's usual rows."""

    def __init__(self, data: Dataset) -> None:
        self._data, controls = data, _controls(data)
        # (n, d) bool: the cells that are too low by a factor that their row shares
        self.low, values = low_gains(data, controls)
        values = np.log(values, out=values.copy(), where=data.log)
        amounts = [each.kind in ("continuous", "count") for each in data.domains]
        free = ~np.isnan(values) & ~data.hard & ~data.treatments
        usual = _usual_rows(controls, np.where(free & amounts, values, np.nan))
        peers = np.ma.masked_array(values[usual], ~free[usual])
        known = (peers.count(axis=0) >= ENOUGH_ROWS) & (peers.std(axis=0).filled(0) > 0)
        mean, std = peers.mean(axis=0).filled(0), np.where(known, peers.std(axis=0).filled(1), 1)
        self._z = np.nan_to_num((values - mean) / std) * known
        self._readings = free & known & amounts
        z = self._z[usual] * free[usual]
        # The ridge leaves room for the error of slopes that were fitted to these rows.
        self._covariance = (z.T @ z + np.eye(len(std)) * len(std)) / max(len(z), 1)
        self._noise_var = _noise_var(data, np.ma.masked_array(self._z, ~self._readings), std)
        self._tolerance = FAR_OUT * np.sqrt(1 + self._noise_var)

        # (n, d) bool: the readings that lie far from the usual ones
        self.far = self._readings & (np.abs(self._z) > self._tolerance[data.level])
        self.far_below = self.far & (self._z < 0)
        self.far_settings = data.hard & (np.abs(self._z) > FAR_OUT)
        self._moved = _outside(values, usual) & self._readings
        # (n, d) bool: the settings well beyond those of all rows with ordinary readings
        self.untried = _outside(values, ~self.far.any(axis=1), margin=0.5) & data.hard
        self._unrelated = (np.abs(self._covariance) * np.sqrt(len(z)) < RELATED) & known[:, None]

    def wild_rows(self) -> np.ndarray:
        """(n,) bool: the rows in which most readings, and at least two, have no explanation."""
        count = (self._readings & (self._data.values != 0)).sum(axis=1)  # no gain moves a zero
        most = np.maximum(count // 2 + 1, 2)
        wild = self.far.sum(axis=1) >= most
        for row in np.flatnonzero(wild).tolist():
            spared = self._extrapolates(row, count[row]) or self._repeated(row)
            wild[row] = not spared and self._unexplained(row, most[row])
        return np.asarray(wild)

    def _extrapolates(self, row: int, count: int) -> bool:
        """An untried setting can take all its descendants anywhere. That explains a row unless
        nearly all its readings left their range, two in variables unrelated to the set one."""
        if not self.untried[row].any():
            return False
        unrelated = self._moved[row] & self._unrelated[self.untried[row]].all(axis=0)
        return bool(self._moved[row].sum() < NEARLY_ALL * count or unrelated.sum() < 2)

    def _repeated(self, row: int) -> bool:
        """Whether another row, not a mere copy, agrees with most of this one's far readings."""
        far, level = self.far[row], self._data.level
        gaps = np.abs(self._z[np.ix_(level == level[row], far)] - self._z[row, far])
        agrees = (gaps < self._tolerance[level[row], far] / 2).mean(axis=1) > 0.5
        return bool((agrees & gaps.any(axis=1)).any())

    def _unexplained(self, row: int, count: int) -> bool:
        """Whether `count` far readings remain after those that follow from the rest are taken away
        in turn. Of a true effect, that leaves only the variables on which it acted directly."""
        data = self._data
        given = np.flatnonzero(self._readings[row] | data.hard[row] & (self._z[row] != 0))
        noise = np.diag((self._noise_var[data.level[row]] * ~data.hard[row])[given])
        precision = np.linalg.inv(self._covariance[np.ix_(given, given)] + noise)
        z, left = self._z[row, given], self.far[row, given]
        while left.sum() >= count:
            surprise = np.abs(precision[left] @ z) / np.sqrt(precision.diagonal()[left])
            if surprise.min() > FAR_OUT:
                return True
            v = np.flatnonzero(left)[surprise.argmin()]
            precision = precision - np.outer(precision[v], precision[v]) / precision[v, v]
            left[v] = False
        return False


def unread(data: Dataset, rows: np.ndarray) -> Dataset:
    """The data with the readings in some `rows` blank. Their settings, which may be as wild, then
    bear on nothing, and become middling ones so that the blanks are not drawn far out."""
    values = np.where(rows[:, None] & ~data.hard, np.nan, data.values)
    for v in np.flatnonzero(data.hard[rows].any(axis=0)):
        values[rows & data.hard[:, v], v] = np.nanquantile(values[:, v], 0.5, method="nearest")
    return replace(data, values=values)


def _outside(values: np.ndarray, rows: np.ndarray, margin: float = 0) -> np.ndarray:
    """(n, d) bool: the values that are over `margin` widths from their range in some `rows`."""
    low, high = (each.reduce(values[rows], initial=np.nan) for each in (np.fmin, np.fmax))
    return np.asarray(np.maximum(low - values, values - high) > margin * (high - low))


def _controls(data: Dataset) -> np.ndarray:
    """(n,) bool: the real system's controls, or all its rows if those are few."""
    real = data.level == data.level.max()
    controls = real & ~data.disturbed
    return np.asarray(controls if controls.sum() >= ENOUGH_ROWS else real)


def _usual_rows(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n,) bool: the `rows`, but for those that are mostly far out."""
    values = values[:, ~np.isnan(values[rows]).all(axis=0)]
    middle, spread = middle_and_spread(values[rows])
    far = (np.abs(values - middle) > FAR_OUT * spread) & (spread > 0)
    return np.asarray(rows & (2 * far.sum(axis=1) <= (~np.isnan(values)).sum(axis=1)))


def _noise_var(data: Dataset, z: np.ma.MaskedArray, std: np.ndarray) -> np.ndarray:
    """(M, d): what each lower fidelity adds to a variance. If that is not declared, all that its
    typical reading shows may be noise."""
    noise = (
        np.array([declared_noise(each, data.variables) for each in data.fidelities]) / std
    ) ** 2
    noise[data.level.max()] = 0
    for level in np.unique(data.level[data.level < data.level.max()]):
        typical = np.ma.median(z[data.level == level] ** 2, axis=0).filled(0)
        noise[level] = np.where(np.isnan(noise[level]), typical, noise[level])
    return np.nan_to_num(noise, posinf=0)
