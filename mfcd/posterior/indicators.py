"""A treatment with labels as one column of 0 and 1 for each label but its control.

A guide acts on few variables. One parent with a contrast for every guide would have to pay for all
the contrasts that are zero, and so would lose to no parent at all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mfcd.core.dataset import Dataset
from mfcd.core.fidelity import Fidelity, declared_noise
from mfcd.core.kinds import Domain
from mfcd.posterior.knowledge import Knowledge

SWITCH = Domain("binary", (0.0, 1.0), declared=True)


@dataclass(frozen=True, eq=False)
class Indicators:
    """D columns that stand for a data set's d variables: those without levels, then the levels."""

    variable: np.ndarray  # (D,) the variable that each column belongs to
    level: np.ndarray  # (D,) the value at which an indicator is 1; NaN for any other column

    @staticmethod
    def of(data: Dataset) -> "Indicators":
        labelled = data.treatments & [bool(each.labels) for each in data.domains]
        columns = [(v, np.nan) for v in np.flatnonzero(~labelled)]
        columns += [(v, at) for v in np.flatnonzero(labelled) for at in data.domains[v].levels[1:]]
        variable, level = zip(*columns, strict=True)
        return Indicators(np.array(variable), np.array(level))

    @property
    def plain(self) -> np.ndarray:
        """(D,) bool: the columns that are a variable as it is."""
        return np.asarray(np.isnan(self.level))

    def values(self, table: np.ndarray) -> np.ndarray:
        """(n, d) → (n, D). A treatment that is NaN is at rest."""
        columns = table[:, self.variable]
        return np.where(self.plain, columns, columns == self.level)

    def data(self, data: Dataset) -> Dataset:
        names, domains = [], []
        for v, level in zip(self.variable, self.level, strict=True):
            name, domain = data.variables[v], data.domains[v]
            if not np.isnan(level):
                name, domain = f"{name} = {domain.decode(level)}", SWITCH
                while name in data.variables:
                    name += "'"
            names.append(name)
            domains.append(domain)
        values = self.values(data.values)
        return replace(
            data,
            variables=tuple(names),
            fidelities=reading_only(data, np.flatnonzero(~data.treatments)),
            values=values,
            hard=np.where(self.plain, data.hard[:, self.variable], values == 1),
            soft=data.soft[:, self.variable],
            log=data.log[self.variable],
            domains=tuple(domains),
            treatments=data.treatments[self.variable],
        )

    def knowledge(self, knowledge: Knowledge) -> Knowledge:
        """A stated probability is that some level acts. A required edge is required of each."""
        known = knowledge.take(self.variable)
        levels = np.bincount(self.variable)[self.variable, None]
        shared = -np.expm1(np.log1p(-known.probability) / levels)
        return replace(known, probability=np.where(levels > 1, shared, known.probability))


def reading_only(data: Dataset, read: Sequence[int] | np.ndarray) -> tuple[Fidelity, ...]:
    """The fidelities, with what they say of these variables alone. Nothing reads a treatment."""
    fidelities = []
    for each in data.fidelities:
        noise = declared_noise(each, data.variables)
        measures = [data.variables[v] for v in read if not np.isinf(noise[v])]
        std = each.noise_std
        if isinstance(std, Mapping):
            std = {name: value for name, value in std.items() if name in measures}
        fidelities.append(replace(each, noise_std=std, measures=measures))
    return tuple(fidelities)
