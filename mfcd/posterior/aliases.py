"""Treatments whose effects a design cannot show, or cannot tell apart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from mfcd.core.dataset import Dataset

# With less than this share of its variance left, a column follows from others but for rounding.
DETERMINED = 1e-8
MOST_NAMED = 6


@dataclass(frozen=True, eq=False)
class Aliases:
    """Which of a data set's columns enter the model. Its treatments are all numeric."""

    unused: list[int]
    constant: list[int]  # at another dose than 0
    together: dict[int, dict[int, float]]  # a column that enters: {a multiple of it: the factor}
    determined: dict[int, list[int]]  # a column: those of which it is another linear function

    @staticmethod
    def of(data: Dataset) -> "Aliases":
        treatments = np.flatnonzero(data.treatments)
        varies = np.ptp(data.values[:, treatments], axis=0) > 0
        used = data.values[:, treatments].any(axis=0)
        found = Aliases(treatments[~used].tolist(), treatments[used & ~varies].tolist(), {}, {})
        treatments = treatments[varies]
        doses = data.values[:, treatments]
        centred = (doses - doses.mean(axis=0)) / doses.std(axis=0)
        for at, others in _dependent(centred.T @ centred / len(doses)):
            column, first = int(treatments[at]), int(treatments[others[0]])
            factor = float(doses[:, at].std() / doses[:, others[0]].std())
            tolerance = 1e-3 * doses[:, at].std()
            if np.allclose(doses[:, at], factor * doses[:, others[0]], atol=tolerance):
                found.together.setdefault(first, {})[column] = factor
            else:
                found.determined[column] = treatments[others].tolist()
        return found

    @property
    def left_out(self) -> list[int]:
        multiples = (column for group in self.together.values() for column in group)
        return [*self.unused, *self.constant, *multiples, *self.determined]

    def remarks(self, data: Dataset) -> Iterator[str]:
        def listed(columns: Iterable[int]) -> str:
            return _listed([data.variables[v] for v in columns])

        if unused := self.unused:
            yield (
                f"{_subject(listed(unused), len(unused))} never applied. Nothing can be learned "
                "of a treatment that never varies, so it gets no edges"
            )
        if given := self.constant:
            yield (
                f"{_subject(listed(given), len(given))} the same in every row. Nothing can be "
                "learned of a treatment that never varies, so it gets no edges, and all results "
                "hold in its presence"
            )
        for first, group in self.together.items():
            yield (
                f"treatments {listed([first, *group])} are always given together, so their effects "
                "cannot be told apart, and each is as likely to cause them; give them one by one"
            )
        for column, others in self.determined.items():
            yield (
                f"treatment {listed([column])} follows from {listed(others)} in every row, so its "
                "effects cannot be told apart from theirs. It gets no edges, and theirs may be "
                "its doing; add controls, or rows with each treatment alone"
            )
        modelled = np.setdiff1d(np.flatnonzero(data.treatments), self.left_out)
        for v in modelled[data.values[:, modelled].all(axis=0)]:
            yield (
                f"treatment {listed([v])} has no control: it is never 0. Its doses can be compared "
                "with each other, but what happens without it is an extrapolation"
            )
        _, firsts, batch = np.unique(data.batch, return_index=True, return_inverse=True)
        doses = data.values[:, modelled]
        if len(by_batch := modelled[(doses == doses[firsts[batch]]).all(axis=0)]):
            yield (
                f"{_subject(listed(by_batch), len(by_batch))} constant within each batch, so an "
                "effect cannot be told apart from a batch's offset; put controls in every batch"
            )


def missing_controls(data: Dataset) -> Iterator[str]:
    """Remarks on the treatments with labels that have nothing to be compared with."""
    for v in np.flatnonzero(data.treatments):
        name, domain = data.variables[v], data.domains[v]
        if len(domain.labels) == 1:
            yield (
                f"treatment {name!r} is {domain.labels[0]!r} in every row. Nothing can be learned "
                "of a treatment that never varies, so it gets no edges"
            )
        elif domain.labels and domain.levels[0]:
            yield (
                f"treatment {name!r} has no control, so what its labels do to an untreated sample "
                f"cannot be learned. They are compared with {domain.labels[0]!r} instead; if one "
                "of them means no treatment, list it under `controls`"
            )


def _dependent(correlation: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each column that is a linear function of earlier ones, with those."""
    inverse = np.zeros(correlation.shape)  # of the Cholesky factor of the independent columns
    for at, column in enumerate(correlation):
        projection = inverse[:at, :at] @ column[:at]
        slopes, left = projection @ inverse[:at, :at], 1 - projection @ projection
        if left < DETERMINED:
            yield at, np.flatnonzero(np.abs(slopes) > np.sqrt(DETERMINED))
        else:
            inverse[at, : at + 1] = np.append(-slopes, 1) / np.sqrt(left)


def _subject(names: str, count: int) -> str:
    return f"treatment {names} is" if count == 1 else f"treatments {names} are"


def _listed(names: list[str]) -> str:
    shown = list(map(repr, names[:MOST_NAMED]))
    *others, last = shown + [f"{len(names) - MOST_NAMED} more"] * (len(names) > MOST_NAMED)
    return f"{', '.join(others)} and {last}" if others else last
