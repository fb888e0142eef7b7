"""Rows that are wild as a whole, such as those read at the wrong gain or in other units.

An experiment reaches a few mechanisms. However large its effect, the other variables stay as usual
or follow their causes as usual, and a repeat gives the same result. A faulty reading does none of
that. The verdict needs no graph, since a graph fitted to such rows would be made to explain them.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mfcd.core.blocks import blocks
from mfcd.core.dataset import Dataset
from mfcd.core.fidelity import declared_noise
from mfcd.model.columns import ENOUGH_ROWS
from mfcd.model.gains import FAR_OUT, NEARLY_ALL, low_gains, middle_and_spread

RELATED = 2  # standard errors of a correlation
MOST_PEERS = 20_000  # controls; they give each usual spread to about one part in 200


def wild_rows(data: Dataset) -> np.ndarray:
    """(n,) bool. Of very many controls, some say what is usual, and only strays are judged."""
    peers = _controls(data)
    if peers.sum() <= MOST_PEERS:
        return Usual(data).wild_rows()
    judged, spared = ~peers, np.flatnonzero(peers)
    peers[np.random.default_rng(0).permutation(spared)[MOST_PEERS:]] = False
    judged |= peers | _strays(data, data.values[peers])
    wild = np.zeros(len(peers), bool)
    wild[judged] = Usual(data.take(judged), peers[judged]).wild_rows()
    return wild


def _strays(data: Dataset, usual: np.ndarray) -> np.ndarray:
    """(n,) bool: the rows that could be wild, or could repeat most of a wild row's far readings. A
    quarter of their amounts are half as far out as that needs, perhaps once they are reflected."""
    middle, spread = middle_and_spread(usual)
    reach = FAR_OUT / 2 * np.where(spread > 0, spread, np.nan_to_num(usual).std(axis=0))
    low, high = middle - reach, middle + reach
    positive = (middle > 0) & ~(usual < 0).any(axis=0)
    low[positive] = middle[positive] ** 2 / high[positive]
    amounts = [each.kind in ("continuous", "count") for each in data.domains]
    strays = np.empty(len(data.values), bool)
    for rows in blocks(*data.values.shape):
        values = data.values[rows][:, amounts]
        read = (values != 0) & ~np.isnan(values)
        outside = read & ((values < low[amounts]) | (values > high[amounts]))
        strays[rows] = 4 * outside.sum(axis=1) > read.sum(axis=1)
    return strays


class Usual:
    """The amounts in a data set, measured against the real system's usual rows."""

    def __init__(self, data: Dataset, controls: np.ndarray | None = None) -> None:
        self._data, controls = data, _controls(data) if controls is None else controls
        # (n, d) bool: the cells that are too low by a factor that their row shares
        self.low, values = low_gains(data, controls)
        values = np.log(values, out=values.copy(), where=data.log) if data.log.any() else values
        amounts = [each.kind in ("continuous", "count") for each in data.domains]
        free = ~np.isnan(values) & ~data.hard & ~data.treatments
        usual = controls.copy()
        usual[controls] = _usual_rows(np.where(free[controls] & amounts, values[controls], np.nan))
        peers, count = np.where(free[usual], values[usual], 0), free[usual].sum(axis=0)
        mean = peers.sum(axis=0) / np.maximum(count, 1)
        std = np.sqrt((((peers - mean) * free[usual]) ** 2).sum(axis=0) / np.maximum(count, 1))
        known = (count >= ENOUGH_ROWS) & (std > 0)
        std = np.where(known, std, 1)
        self._z = (values - mean) * (known / std)
        self._z[np.isnan(values)] = 0
        self._readings = free & known & amounts
        self._values, self._usual, self._known = values, usual, known
        self._noise_var = _noise_var(data, np.ma.masked_array(self._z, ~self._readings), std)
        self._tolerance = FAR_OUT * np.sqrt(1 + self._noise_var)

        # (n, d) bool: the readings that lie far from the usual ones
        self.far = self._readings & (np.abs(self._z) > self._tolerance[data.level])
        self.far_below = self.far & (self._z < 0)
        self.far_settings = data.hard & (np.abs(self._z) > FAR_OUT)

    @cached_property
    def untried(self) -> np.ndarray:
        """(n, d) bool: the settings well beyond those of all rows with ordinary readings."""
        ordinary = ~self.far.any(axis=1)
        return np.asarray(_outside(self._values, ordinary, margin=0.5) & self._data.hard)

    @cached_property
    def _moved(self) -> np.ndarray:
        return np.asarray(_outside(self._values, self._usual) & self._readings)

    @cached_property
    def _covariance(self) -> np.ndarray:
        data = self._data
        z = self._z[self._usual] * ~(data.hard[self._usual] | data.treatments)
        # The ridge leaves room for the error of slopes that were fitted to these rows.
        return np.asarray((z.T @ z + np.eye(z.shape[1]) * z.shape[1]) / max(len(z), 1))

    @cached_property
    def _unrelated(self) -> np.ndarray:
        weak = np.abs(self._covariance) * np.sqrt(self._usual.sum()) < RELATED
        return np.asarray(weak & self._known[:, None])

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
    if not rows.any():
        return data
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


def _usual_rows(values: np.ndarray) -> np.ndarray:
    """(n,) bool: all rows but those that are mostly far out."""
    middle, spread = middle_and_spread(values)
    far = (np.abs(values - middle) > FAR_OUT * spread) & (spread > 0)
    return np.asarray(2 * far.sum(axis=1) <= (~np.isnan(values)).sum(axis=1))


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
