"""A test for feedback that needs no fitted model.

Without feedback, every set of variables has a last one: setting it leaves the joint distribution
of the others as it is in the controls, whatever the mechanisms and the hidden causes. So variables
that move none of the others are taken away in turn, and any that remain hold a loop.
"""

from collections.abc import Collection

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp, ndtri

from mfcd.core.blocks import blocks
from mfcd.core.dataset import Dataset

# At most this chance that a last variable seems to move another. A false alarm needs every last
# variable of a set to do so, and the bounds are loose, so it is far rarer.
FALSE_ALARM = 0.01
NAMING = 1e-3  # the same for one pair, in saying where a loop is once there is one
MOST_ADJUSTED = 30  # variables that are adjusted for each other; the cost is its square
TILTS = np.geomspace(0.25, 2, 13)  # tried for a tail's bound, as multiples of a Gaussian's best


def feedback_loops(data: Dataset, without: Collection[int] = ()) -> list[list[int]]:
    """Sets of variables whose experiments show that they move each other."""
    disturbed = (data.hard | data.soft) & ~data.treatments
    count = disturbed.sum(axis=1)
    targets = np.flatnonzero(disturbed[count == 1].any(axis=0))
    left = [int(v) for v in targets if v not in without]
    if len(left) < 2:
        return []
    labels = np.column_stack([data.level, data.batch, data.values[:, data.treatments]])
    stratum = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    scores = np.empty(data.values.shape)
    for rows in np.split(np.argsort(stratum, kind="stable"), np.bincount(stratum).cumsum()[:-1]):
        for some in blocks(len(data.variables), len(rows)):
            scores[rows, some] = normal_scores(data.values[rows, some])
    trials = {
        t: Trial(data, scores, stratum, t, disturbed[:, t] & (count == 1), count == 0) for t in left
    }
    while len(left) > 1:
        moving = [t for t in left if trials[t].moves_any([v for v in left if v != t])]
        if moving == left:
            return _loops(left, np.array([trials[t].shifts[left] for t in left]))
        left = moving
    return []


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Each value's rank in its column, as a Gaussian. Ties share theirs, and blanks stay NaN."""
    order, places = np.argsort(values.T), np.arange(len(values))
    ranked = np.take_along_axis(values.T, order, 1)
    starts = np.diff(ranked, prepend=np.nan, append=np.nan) != 0  # of each run of equal values
    first = np.maximum.accumulate(places * starts[:, :-1], axis=1)
    last = np.minimum.accumulate(np.where(starts[:, 1:], places, len(places))[:, ::-1], axis=1)
    read = ~np.isnan(ranked)
    shares = (first + last[:, ::-1] + 1) / (2 * read.sum(axis=1, keepdims=True).clip(1))
    scores = np.empty(ranked.shape)
    np.put_along_axis(scores, order, ndtri(np.where(read, shares, np.nan)), 1)
    return scores.T


class Trial:
    """The rows in which one variable alone was disturbed, and the controls in their strata: those
    with the same fidelity, batch and treatments. Where the variable has no effect, its doses could
    as well be dealt to the rows of a stratum in any other way."""

    def __init__(
        self,
        data: Dataset,
        scores: np.ndarray,
        stratum: np.ndarray,
        target: int,
        treated: np.ndarray,
        controls: np.ndarray,
    ) -> None:
        self._rows = (treated | controls) & np.isin(stratum, stratum[treated])
        self._scores, self._target = scores, target
        self._stratum = np.unique(stratum[self._rows], return_inverse=True)[1]
        places = np.arange(len(self._stratum))
        self._members = csr_array((np.ones(len(places)), (self._stratum, places)))
        # After a soft intervention the target's value is an outcome, and so cannot be the dose.
        dose = np.where(data.hard[:, target], scores[:, target], treated)[self._rows]
        self._dose = self._centred(dose[:, None])[:, 0]
        sizes = np.bincount(self._stratum)[self._stratum]
        # Centring takes one degree of freedom from each stratum, which the spread must get back.
        self._widened = self._dose * np.sqrt(sizes / np.maximum(sizes - 1, 1))
        # (d,): the z-score of the effect on each variable
        self.shifts = self._tests(scores[self._rows])
        self.shifts[target] = 0

    def moves_any(self, others: list[int]) -> bool:
        """Whether one of `others` follows the dose: by itself, or given the rest of them."""
        beyond = -ndtri(FALSE_ALARM / len(others) / 4)
        ranked = np.take(others, np.argsort(-self.shifts[others]))
        alone = self._centred(self._scores[np.ix_(self._rows, ranked[:1])])
        if self.shifts[ranked[0]] > beyond and self._cautious_test(alone[:, 0]) > beyond:
            return True
        own = np.nan_to_num(self._centred(self._scores[np.ix_(self._rows, [self._target])]))
        products = own[:, 0] @ _split(self._scores[self._rows])[0]
        related = np.take(others, np.argsort(-np.abs(products[others]))[:MOST_ADJUSTED])
        scores = self._centred(self._scores[np.ix_(self._rows, related)])
        filled = np.nan_to_num(scores)
        residuals = filled @ np.linalg.inv(filled.T @ filled + np.eye(len(related)))
        residuals = self._centred(np.where(np.isnan(scores), np.nan, residuals))
        tests = self._tests(residuals)
        return bool(
            tests.max() > beyond and self._cautious_test(residuals[:, tests.argmax()]) > beyond
        )

    def _centred(self, x: np.ndarray) -> np.ndarray:
        filled, read = _split(x)
        means = self._members @ filled / (self._members @ read).clip(1)
        return np.asarray(x - means[self._stratum])

    def _tests(self, x: np.ndarray) -> np.ndarray:
        """For each column, the size of the z-score of its centred product with the dose."""
        (x, read), members = _split(x), self._members
        count = members @ read
        doses, squared_doses = (members @ (read.T * w).T for w in (self._dose, self._widened**2))
        mean, square = members @ x / count.clip(1), members @ x**2 / count.clip(1)
        variance = np.maximum(square - mean**2, 1e-12 * square)
        product = self._dose @ x - (mean * doses).sum(axis=0)
        spread = (variance * squared_doses).sum(axis=0)
        return np.asarray(np.abs(product) / np.sqrt(spread + 1e-300))

    def _cautious_test(self, x: np.ndarray) -> float:
        """The same z-score, from Chernoff's bound exp(−z² / 2) on its tail under resampling.
        A rare value in a few rows would fool the Gaussian one."""
        read = ~np.isnan(x)
        x, dose, stratum = x[read], self._widened[read], self._stratum[read]
        total = self._dose[read] @ x
        tilts = TILTS * total / (dose**2 @ np.full(len(x), np.mean(x**2)))
        rates = tilts * total
        for each in np.unique(stratum):
            pool = x[stratum == each]
            for value, count in zip(
                *np.unique(dose[stratum == each], return_counts=True), strict=True
            ):
                rates -= count * logsumexp(np.outer(tilts * value, pool), axis=1, b=1 / len(pool))
        return float(np.sqrt(2 * rates.max(initial=0)))


def _split(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values with 0 for a blank, and 1 where they were read: in one column, if all were."""
    blank = np.isnan(x)
    return (np.where(blank, 0, x), 1.0 - blank) if blank.any() else (x, np.ones((len(x), 1)))


def _loops(variables: list[int], shifts: np.ndarray) -> list[list[int]]:
    """Those of `variables` that lie on a loop, without the ones that only lead into one. Each is
    known to move some other, so its largest shift counts, and they then close at least one loop."""
    np.fill_diagonal(shifts, -1)
    moves = (shifts > -ndtri(NAMING / 2)) | (shifts == shifts.max(axis=1, keepdims=True))
    count, component = connected_components(moves, connection="strong")
    sets = [np.compress(component == each, variables).tolist() for each in range(count)]
    return sorted(each for each in sets if len(each) > 1)
