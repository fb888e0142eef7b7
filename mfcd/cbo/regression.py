"""Bayesian regression whose posterior draws are functions that are cheap to evaluate."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

# Each input has three bands of waves, in radians per standard deviation, whose weights the
# evidence scales separately. Unlike splines, waves stay uncertain beyond the data.
_BANDS = np.geomspace(0.35, 5.0, 12).reshape(3, 4)
# Rows (frequency, phase). The first holds the place of the input itself.
_OWN_WAVES = np.array([(0, 0), *product(_BANDS.ravel(), (0, np.pi / 2))], np.float32)
_JOINT_WAVES = 32  # over all the inputs at once, for interactions
# A weak prior on each group's variance: collinear inputs must stay uncertain, not be dropped.
_PRIOR_COUNT = 0.5
_LINEAR_VARIANCE, _WAVE_VARIANCE = 0.3, 0.003
_ROUNDS = 15


class Regression:
    """y = f(inputs) + noise, with `draws` samples of f and the empirical noise."""

    def __init__(
        self, inputs: np.ndarray, y: np.ndarray, draws: int, random: np.random.Generator
    ) -> None:
        rows, width = inputs.shape
        self._center, self._scale = inputs.mean(0), _spread(inputs)
        self._offset, self._unit = y.mean(), _spread(y)
        joint = _JOINT_WAVES if width > 1 else 0
        directions = random.normal(size=(width, joint)) / width**0.5
        self._joint = np.vstack([directions, random.uniform(0, 2 * np.pi, joint)]).T.astype(
            np.float32
        )

        blocks = [block.T for block in self._features(list(inputs.T))]
        features = np.hstack([np.ones((rows, 1)), *blocks])
        sizes = [1, *[1, *[2 * len(band) for band in _BANDS]] * width, *[joint] * (joint > 0)]
        group = np.repeat(np.arange(len(sizes)), sizes)
        typical = np.where(np.equal(sizes, 1), _LINEAR_VARIANCE, _WAVE_VARIANCE) / sizes
        z = (y - self._offset) / self._unit
        mean, root, used = _maximise_evidence(features, z, group, typical)

        weights = mean[:, None] + root.T @ random.normal(size=(len(mean), draws))
        edges = np.cumsum([1, *(block.shape[1] for block in blocks)])[:-1]
        self._intercept, *self._weights = np.split(weights.T.astype(np.float32), edges, axis=1)
        inflation = np.sqrt(rows / max(rows - used, 1))
        self.residuals = (z - features @ mean) * inflation * self._unit

    def __call__(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Each draw of f at its own inputs, which broadcast to (..., draws, rows)."""
        total = self._intercept.astype(np.float64)
        for block, weights in zip(self._features(inputs), self._weights, strict=True):
            total = total + (weights[:, None] @ block)[..., 0, :]
        return self._offset + self._unit * total

    def _features(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """A block (..., features, rows) for each input, in its own shape, and the joint block."""
        columns = [
            np.atleast_1d((each - center) / scale).astype(np.float32)[..., None, :]
            for each, center, scale in zip(inputs, self._center, self._scale, strict=True)
        ]
        blocks = []
        for z in columns:
            blocks.append(_waves(_OWN_WAVES, [z]))
            blocks[-1][..., :1, :] = z
        if len(columns) > 1:
            blocks.append(_waves(self._joint, columns))
        return blocks


def _waves(coefficients: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    """A cosine for each row of `coefficients`: a frequency for each column, and then a phase."""
    angles = coefficients @ np.concatenate(np.broadcast_arrays(*columns, np.float32(1)), axis=-2)
    return np.cos(angles, out=angles)


def _spread(x: np.ndarray) -> np.ndarray:
    return np.where(np.ptp(x, axis=0) > 0, x.std(0), 1.0)


def _maximise_evidence(
    features: np.ndarray, y: np.ndarray, group: np.ndarray, typical: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """MacKay's fixed point for the noise and each group's variance. Returns the weights' mean, a
    root R of their covariance RᵀR, and the effective number of weights."""
    gram, moment, identity = features.T @ features, features.T @ y, np.eye(len(group))
    variance, noise = typical * 10, 0.1
    for _ in range(_ROUNDS):
        # SciPy's, as below: taking turns with NumPy's makes their two thread pools compete.
        lower = cholesky(gram / noise + identity / variance[group], lower=True)
        mean = cho_solve((lower, True), moment / noise)
        root = solve_triangular(lower, identity, lower=True)
        used = np.bincount(group, 1 - np.square(root).sum(0) / variance[group])
        variance = (np.bincount(group, mean**2) + _PRIOR_COUNT * typical) / (used + _PRIOR_COUNT)
        noise = max(np.square(y - features @ mean).sum() / max(len(y) - used.sum(), 1), 1e-6)
    return mean, root, used.sum()
