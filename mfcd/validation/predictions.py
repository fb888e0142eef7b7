"""The model's and the baselines' predictions of some held-out rows, from all the others."""

import numpy as np
from scipy.special import ndtri

from mfcd.core.dataset import Dataset
from mfcd.core.fidelity import declared_noise
from mfcd.model.columns import logged
from mfcd.posterior import Posterior
from mfcd.validation.baselines import column_means, features, ridge
from mfcd.validation.conditions import Conditions, real_rows, scored_cells

MODELS, SAMPLES = 256, 16  # a mean is then off by about 0.02 of a reading's standard deviation


class Fold:
    """Each method gives (3, held-out rows, d): the mean, and the ends of a central interval that
    has probability `level` for one reading. All are in the units of `y`."""

    def __init__(
        self, data: Dataset, conditions: Conditions, held: np.ndarray, level: float
    ) -> None:
        self._data, self._condition, self._level = data, conditions.of_row, level
        self.training = ~np.isin(self._condition, held)
        self.rows = np.flatnonzero(~self.training & real_rows(data))
        values, cells = logged(data), scored_cells(data)
        y = np.where(cells, values, np.nan)
        # The yardstick is the same for all folds and methods.
        self.center = np.nan_to_num(column_means(y))
        spread = np.sqrt(column_means((y - self.center) ** 2))
        self.unit = np.where(spread > 1e-12 * np.abs(self.center), spread, np.nan)
        self._values = (values - self.center) / self.unit
        self.y = np.where(cells, self._values, np.nan)

        self._known = self.training & real_rows(data)
        controls = self._known & ~data.disturbed
        overall = column_means(self.y[controls])
        overall = np.where(np.isnan(overall), column_means(self.y[self._known]), overall)
        batches = range(data.batch.max() + 1)
        own = np.array([column_means(self.y[controls & (data.batch == each)]) for each in batches])
        self._has_controls = ~np.isnan(own)[data.batch]
        self._rest = np.where(self._has_controls, own[data.batch], overall)
        self._offset = np.nan_to_num(self._rest - overall)

    def no_change(self) -> np.ndarray:
        """The mean of the controls, those of the row's batch if it has any."""
        errors = (self.y - self._rest)[self._known]
        return self._gaussian(self._rest[self.rows], np.sqrt(column_means(errors**2)))

    def ridge(self) -> np.ndarray:
        """Regression on the treatments, and on the variables that the row's condition sets."""
        data, doses = self._data, features(self._data)
        condition = np.where(data.disturbed, self._condition, -1)
        mean, std = np.zeros((2, len(self.rows), len(data.variables)))
        targets = (data.hard & ~data.treatments)[self.rows]
        for each in np.unique(targets, axis=0):
            x = np.hstack([doses, *map(self._regressors, np.flatnonzero(each).tolist())])
            own, known = (targets == each).all(axis=1), self._known & ~np.isnan(x).any(axis=1)
            if known.any():
                y = (self.y - self._offset)[known]
                mean[own], std[own] = ridge(x[known], y, condition[known], x[self.rows[own]])
        return self._gaussian(mean + self._offset[self.rows], std)

    def model(self, posterior: Posterior, seed: int) -> np.ndarray:
        data, simulate = self._data, posterior.simulator(MODELS, seed)
        noise = np.nan_to_num(declared_noise(data.fidelities[-1], data.variables), posinf=0)
        errors = noise * np.random.default_rng(seed).standard_normal((MODELS * SAMPLES, len(noise)))

        def predicted(setting: np.ndarray) -> np.ndarray:
            drawn = simulate(setting[None], SAMPLES, seed).reshape(errors.shape).astype(float)
            drawn[:, data.log] = np.log(drawn[:, data.log].clip(np.finfo(float).tiny))
            shares = [(1 - self._level) / 2, (1 + self._level) / 2]
            ends = np.quantile(drawn + errors, shares, axis=0, method="nearest")
            return np.asarray((np.vstack([drawn.mean(axis=0), ends]) - self.center) / self.unit)

        settings = np.where(data.hard, data.values, np.inf)[self.rows]
        distinct, back = np.unique(settings, axis=0, return_inverse=True)
        each = [predicted(np.where(np.isinf(row), np.nan, row)) for row in distinct]
        result = np.stack(each, axis=1)[:, back.ravel()]
        if data.batch.any():  # the model predicts for no batch in particular
            shift = self._rest - predicted(np.full(len(noise), np.nan))[0]
            result += np.where(self._has_controls, shift, 0)[self.rows]
        return result

    def _regressors(self, v: int) -> np.ndarray:
        domain, column = self._data.domains[v], self._data.values[:, [v]]
        if domain.is_numeric and not np.isnan(self.unit[v]):
            return np.asarray(self._values[:, [v]] - self._offset[:, [v]])
        return np.where(np.isnan(column), np.nan, column == domain.levels)

    def _gaussian(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        half = ndtri((1 + self._level) / 2) * std
        return np.array([mean, mean - half, mean + half])
