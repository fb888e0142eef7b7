"""The values of a lever that a learned graph knows nothing of, since no row has them."""

from zlib import crc32

import numpy as np

from mfcd.cbo.problem import Names, Problem
from mfcd.core.dataset import Dataset
from mfcd.core.errors import position


class Unseen:
    """Those are levels and labels with no rows, any other value of a variable that never varied,
    and the doses of a treatment beyond those given."""

    def __init__(self, data: Dataset, problem: Problem) -> None:
        self._levels: dict[str, np.ndarray] = {}  # each lever's unseen doses or labels
        self._spans: dict[str, tuple[float, float]] = {}  # or else the span that it was seen in
        self._unknown: dict[int, np.ndarray] = {}  # by column, the codes that no model takes
        self._problem = problem
        for name, lever in problem.levers.items():
            at = position("variable", name, data.variables)
            domain, column = data.domains[at], data.values[:, at]
            seen = np.unique(column[~np.isnan(column)])
            if lever.doses is not None and (domain.levels or len(seen) == 1):
                if len(unseen := np.setdiff1d(lever.doses, seen)):
                    self._levels[name] = unseen
                if not domain.is_numeric:
                    self._unknown[at] = np.setdiff1d(lever.doses, domain.levels)
            elif len(seen) == 1 or (len(seen) and data.treatments[at]):
                if lever.low < seen[0] or seen[-1] < lever.high:
                    self._spans[name] = seen[0], seen[-1]

    @property
    def levers(self) -> list[str]:
        """Those that have such values."""
        return sorted({*self._levels, *self._spans})

    def left_alone(self, designs: np.ndarray) -> np.ndarray:
        """`designs` (C, variables), with a variable unset where no model knows its category."""
        designs = designs.copy()
        for at, codes in self._unknown.items():
            designs[np.isin(designs[:, at], codes), at] = np.nan
        return designs

    def effects(self, names: Names, settings: np.ndarray, draws: int, seed: int) -> np.ndarray:
        """(C, draws) further effects, in the target's standard deviations: one of its own for each
        unseen level, and a slope beyond a span."""
        total = np.zeros((len(settings), draws))
        for name, values in zip(names, settings.T, strict=True):
            lever = self._problem.levers[name]
            if name in self._levels:
                features = np.equal.outer(lever.nearest(values), self._levels[name])
            elif name in self._spans:
                beyond = values - np.clip(values, *self._spans[name])
                features = beyond[:, None] / (lever.high - lever.low or 1.0)
            else:
                continue
            random = np.random.default_rng([seed, crc32(name.encode())])
            weights = random.normal(size=(features.shape[1], draws))
            total += features @ (weights - weights.mean(1, keepdims=True))
        return total
