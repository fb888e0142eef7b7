"""Recognising rows that were told before, in a time that hardly grows with their number."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from mfcd.core.kinds import ROWS_PER_LEVEL
from mfcd.tables import Samples

# Saving a table again may round its numbers, as Excel, float32 and "%f" do. The change is taken to
# be at most this share of the column's standard deviation, or this share of the number itself.
_OF_SPREAD, _OF_NUMBER = 1e-6, 2e-7
_AT_MOST = 1e-4  # of the standard deviation, for numbers far from zero
_WILD = 1000  # times a column's typical size; numbers beyond count as no more in its spread
_BY_CHANCE = 1e-3  # the most that may be risked of taking a new row for a rounded old one
_RESIDUAL_SHARE = 0.1  # of a column's spread: what a variable that follows its causes may have left
_ROUNDS_BY = 0.51  # of the last place that is kept
_ROWS_FOR_DIGITS = 50
_BLANK = 1e30  # far from any number, in units of the slack
_COARSE = 0.1  # where this share of rows repeat, equal rows arise by chance


class StoredRows:
    """An index of a ledger's rows. Each is hashed once, when it first comes."""

    def __init__(self) -> None:
        self._blocks: Mapping[int, Samples] = {}
        self.ids: np.ndarray = np.empty(0, np.intp)  # of each row's block
        self.prints: np.ndarray = np.empty(0, np.uint64)
        self._offsets: np.ndarray = np.empty(0, np.intp)  # within the block
        self._sums: np.ndarray = np.empty(
            0
        )  # rows whose sums differ cannot be the same but for rounding

    def update(self, blocks: Mapping[int, Samples]) -> None:
        kept = ~np.isin(
            self.ids, [id for id, old in self._blocks.items() if blocks.get(id) is not old]
        )
        parts = [[each[kept]] for each in (self.ids, self.prints, self._offsets, self._sums)]
        if new := {id: block for id, block in blocks.items() if self._blocks.get(id) is not block}:
            rows, sizes = Samples.join(list(new.values())), list(map(len, new.values()))
            offsets = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
            more = np.repeat(list(new), sizes), fingerprints(rows), offsets, _sums(rows.values)
            for part, added in zip(parts, more, strict=True):
                part.append(added)
        self.ids, self.prints, self._offsets, self._sums = map(np.concatenate, parts)
        self._blocks = blocks

    def unrounded(self, samples: Samples, usual: Samples, rivals: np.ndarray) -> Samples:
        """The samples, with each row that is a stored one but for rounding put back as it was.

        `usual` are some stored rows, which show each column's spread and digits. A row that was
        saved with the few digits that a spreadsheet displayed is put back too, if it would hardly
        ever come so near by chance to one of its `rivals` (n,), the stored rows that it may repeat.
        """
        floor, share = _slack(usual.values)
        slack = np.hypot(floor, share * samples.values)
        step, digits = _lost_places(samples.values, usual.values)
        shown = _ROUNDS_BY * np.maximum(step, digits * _first_place(samples.values))
        # A variable that follows its causes varies little, and one that is set not at all.
        chances = 2 * np.maximum(shown, slack) / (_RESIDUAL_SHARE * floor / _OF_SPREAD)
        chance = np.prod(chances.clip(max=1), axis=1, where=~np.isnan(chances) & ~samples.hard)
        if (telling := rivals * chance < _BY_CHANCE).any():
            slack[telling] = np.maximum(slack, shown)[telling]
            floor = np.maximum(floor, _ROUNDS_BY * step)
            share = np.maximum(share, _ROUNDS_BY * digits)
        reach = np.nansum(np.hypot(floor, share * samples.values), axis=1).max(initial=0)
        sums = np.concatenate([[-np.inf], np.sort(_sums(samples.values)), [np.inf]])
        above = sums[np.searchsorted(sums, self._sums - 2 * reach)]
        near = np.flatnonzero(above <= self._sums + 2 * reach)
        if not len(near):
            return samples
        stored = np.concatenate(
            [
                self._blocks[id].values[self._offsets[near[rows]]]
                for id, rows in pd.Series(near).groupby(self.ids[near]).indices.items()
            ]
        )
        # On this scale, a step of 1 at the number x is hypot(floor, share × x).
        old, new = (
            np.nan_to_num(np.arcsinh(each * share / floor) / share, nan=_BLANK)
            for each in (stored, samples.values)
        )
        distance, nearest = KDTree(old, balanced_tree=False).query(
            new, p=np.inf, distance_upper_bound=1
        )
        values, close = samples.values.copy(), np.isfinite(distance)
        close[close] = ~(np.abs(stored[nearest[close]] - values[close]) > slack[close]).any(axis=1)
        values[close] = stored[nearest[close]]
        return replace(samples, values=values)


def _sums(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=1)


def _slack(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(d,) each: how far rounding may move a small number, and by what share a large one."""
    sizes = np.where(values == 0, np.nan, np.abs(values))
    sizes[0, np.isnan(sizes).all(axis=0)] = 1
    typical = np.sort(sizes, axis=0)[
        ((~np.isnan(sizes)).sum(axis=0) - 1) // 2, range(sizes.shape[1])
    ]
    tame = np.ma.masked_invalid(values.clip(-_WILD * typical, _WILD * typical))
    spread = tame.std(axis=0).filled(0)
    spread = np.where(spread > 1e-12 * typical, spread, typical / 10)  # constant so far
    return _OF_SPREAD * spread, np.minimum(_OF_NUMBER, _AT_MOST * spread / typical)


def _lost_places(values: np.ndarray, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(d,) each: the last decimal place that a column uses, and that of its longest number as a
    share of the first place. Both are 0 unless the `stored` rows have more decimals."""
    places = 10.0 ** -np.arange(10)

    def last_place(numbers: np.ndarray) -> np.ndarray:
        steps = np.nan_to_num(numbers[:_ROWS_FOR_DIGITS]) / places[:, None, None]
        fits = (np.abs(steps - steps.round()) < 1e-4).all(axis=1)
        return np.where(fits.any(axis=0), places[fits.argmax(axis=0)], 0)

    step, digits = last_place(values), last_place(values / _first_place(values))
    is_coarser = (step > last_place(stored)) & ~np.isnan(values[:_ROWS_FOR_DIGITS]).all(axis=0)
    return step * is_coarser, digits * is_coarser


def _first_place(values: np.ndarray) -> np.ndarray:
    return np.asarray(10 ** np.floor(np.log10(np.abs(np.where(values == 0, 1e-300, values)))))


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
    others, order = np.sort(others), np.argsort(rows, kind="stable")
    partners = np.searchsorted(others, rows, "right") - np.searchsorted(others, rows, "left")
    equal_before = np.empty(len(rows), np.intp)
    equal_before[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return equal_before < partners


def told_before(
    rows: np.ndarray, stored: np.ndarray, ids: np.ndarray, discrete: bool
) -> np.ndarray:
    """Which of these fingerprints repeat the `stored` ones, which form blocks by their `ids`.

    Measurements with many digits are recognised one by one. Coarse ones, such as small counts,
    recur in honest new data, so there only a whole block that comes again is a repeat.
    Where the data are `discrete`, a single pair of equal rows shows that they are coarse.
    """
    repeated, again = np.zeros(len(rows), bool), pd.Series(stored).isin(rows).to_numpy()
    if not again.any():
        return repeated
    recurring = pd.Series(stored).duplicated().mean()
    if recurring == 0 or (recurring < _COARSE and not discrete):
        return among(rows, stored[again])
    for id in np.setdiff1d(ids[again], ids[~again]):
        block = stored[ids == id]
        found = among(rows[~repeated], block)
        if found.sum() == len(block):
            repeated[~repeated] = found
    return repeated
