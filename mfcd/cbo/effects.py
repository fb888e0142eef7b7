"""Estimate E[target | do(x)] from observations, by running the recipe that identifies it."""

from collections.abc import Mapping, Sequence
from zlib import crc32

import numpy as np
import pandas as pd

from mfcd.cbo.diagram import Diagram
from mfcd.cbo.identification import Conditional, Factor, identify
from mfcd.cbo.regression import Regression

DRAWS = 24  # of every regression; their spread is the estimate's uncertainty
_ROWS = 64  # simulated under each draw
_CHUNK = 32  # settings simulated at once, which bounds the memory

Values = dict[str, np.ndarray]


class Effects:
    """The effects on `target` in `diagram`, whose variables are the columns of `observations`."""

    def __init__(self, diagram: Diagram, target: str, observations: pd.DataFrame, seed: int):
        self._diagram, self._target, self._seed = diagram, target, seed
        self._columns = {name: observations[name].to_numpy(float) for name in diagram.parents}
        self._count = len(observations)
        self._regressions: dict[Conditional, Regression] = {}

    def draws(self, names: Sequence[str], settings: np.ndarray) -> np.ndarray | None:
        """(C, DRAWS) plausible values of the effect at each of `settings` (C, len(names)), or None
        if it is not identifiable."""
        factors = identify(self._diagram, self._target, frozenset(names))
        if factors is None:
            return None
        means = []
        for chunk in np.split(settings, range(_CHUNK, len(settings), _CHUNK)):
            fixed = {name: chunk[:, index, None, None] for index, name in enumerate(names)}
            outcome = self._sample(factors, fixed, _ROWS, noiseless=self._target)[self._target]
            means.append(np.broadcast_to(outcome.mean(-1), (len(chunk), DRAWS)))
        return np.concatenate(means)

    def _sample(
        self, factors: list[Factor], fixed: Values, rows: int, noiseless: str | None = None
    ) -> Values:
        """Every variable, as arrays that broadcast to (settings, DRAWS, rows). All settings share
        their noise, so that the effect is a smooth function of the setting."""
        random = np.random.default_rng([self._seed, rows])

        def some_rows() -> np.ndarray:
            every_row_in_turn = np.resize(random.permutation(self._count), DRAWS * rows)
            return random.permutation(every_row_in_turn).reshape(DRAWS, rows)

        # An input that is neither set nor drawn does not matter, so any likely value will do.
        spare, own = some_rows(), some_rows()
        shared = {name: column[spare] for name, column in self._columns.items()} | fixed
        private: dict[Factor, Values] = {factor: {} for factor in factors}
        rank = {name: index for index, name in enumerate(self._diagram.parents)}
        steps = [(each, factor) for factor in factors for each in factor.conditionals]
        steps.sort(
            key=lambda step: (rank[step[0].variable], step[0].variable not in step[1].members)
        )

        # While a variable's inputs all come from one observed row, it can come from there too, with
        # no model. This makes back-door adjustment an average over the observed rows.
        as_observed: Values = {}
        for conditional, factor in steps:
            name, visible = conditional.variable, shared | private[factor]
            if (
                conditional.source is None
                and name not in as_observed
                and all(visible[each] is as_observed.get(each) for each in conditional.inputs)
            ):
                value = as_observed[name] = self._columns[name][own]
            else:
                regression = self._regression(conditional)
                value = regression([visible[each] for each in conditional.inputs])
                if name != noiseless:
                    value = value + regression.residuals[some_rows()]
            (shared if name in factor.members else private[factor])[name] = value
        return shared

    def _regression(self, conditional: Conditional) -> Regression:
        if conditional not in self._regressions:
            data = self._columns if conditional.source is None else self._table(conditional.source)
            inputs = np.array([data[name] for name in conditional.inputs]).reshape(-1, self._count)
            random = np.random.default_rng([self._seed, crc32(conditional.variable.encode())])
            self._regressions[conditional] = Regression(
                inputs.T, data[conditional.variable], DRAWS, random
            )
        return self._regressions[conditional]

    def _table(self, factor: Factor) -> Mapping[str, np.ndarray]:
        """What an experiment that randomised all but the factor's members would have measured."""
        values = self._sample([factor], {}, rows=-(-self._count // DRAWS))
        return {name: each.ravel()[: self._count] for name, each in values.items()}
