"""Measurements as the models see them, once a table has been read and checked."""

from dataclasses import dataclass, field, replace

import numpy as np

from mfcd.core.fidelity import Fidelity
from mfcd.core.kinds import Domain


@dataclass(frozen=True, eq=False)
class Dataset:
    """n samples of d variables, in the user's units."""

    variables: tuple[str, ...]
    fidelities: tuple[Fidelity, ...]  # lowest first
    values: np.ndarray  # (n, d) float64; NaN = not measured; a set variable is never NaN
    hard: np.ndarray  # (n, d) bool; the variable was set to its value
    soft: np.ndarray  # (n, d) bool; its mechanism was disturbed, but it kept its parents
    level: np.ndarray  # (n,) int, an index into `fidelities`
    batch: np.ndarray  # (n,) int, from 0; all 0 without batch labels
    log: np.ndarray  # (d,) bool; model the logarithm of this (positive) variable
    domains: tuple[Domain, ...]
    # (d,) bool; none by default. A treatment is never NaN, is 0 at rest, and is `hard` elsewhere.
    treatments: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    def __post_init__(self) -> None:
        if not len(self.treatments):
            object.__setattr__(self, "treatments", np.zeros(len(self.variables), bool))

    @property
    def rest(self) -> np.ndarray:
        """(d,) each treatment's value unless it is set: 0, or its first label. NaN for others."""
        first = [each.levels[0] if each.labels else 0.0 for each in self.domains]
        return np.where(self.treatments, first, np.nan)

    @property
    def disturbed(self) -> np.ndarray:
        """(n,) bool: the rows with an intervention or a treatment."""
        return np.asarray(self.intervened | (self.values[:, self.treatments] != 0).any(axis=1))

    @property
    def intervened(self) -> np.ndarray:
        """(n,) bool: the rows in which a variable that is no treatment was set or disturbed."""
        if not (self.hard.any() or self.soft.any()):
            return np.zeros(len(self.values), bool)
        return np.asarray(((self.hard | self.soft) & ~self.treatments).any(axis=1))

    def of_variables(self, some: slice) -> "Dataset":
        """A copy of some variables' values, each of which is contiguous."""
        return replace(
            self,
            variables=self.variables[some],
            values=np.asfortranarray(self.values[:, some]),
            hard=self.hard[:, some],
            soft=self.soft[:, some],
            log=self.log[some],
            domains=self.domains[some],
            treatments=self.treatments[some],
        )

    def take(self, rows: np.ndarray) -> "Dataset":
        """The samples that `rows` (indices or a mask) selects."""
        return replace(
            self,
            values=self.values[rows],
            hard=self.hard[rows],
            soft=self.soft[rows],
            level=self.level[rows],
            batch=self.batch[rows],
        )
