"""What a candidate experiment is worth, as logarithms, since gains can be vanishingly small."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import erfcx, logsumexp, ndtr

_AVOIDED = 0.1  # the share of a range kept clear around a pending or failed experiment


def log_improvement(bar: float, mean: np.ndarray, std: np.ndarray, noise: float) -> np.ndarray:
    """The logarithm of E[max(bar − f, 0)], averaged over the hyperparameters on the first axis.

    It is discounted where the noise would swamp what one more reading can add (the augmented
    expected improvement of Huang et al., 2006).
    """
    u = np.maximum((bar - mean) / std, -1e4)
    below, above = np.minimum(u, 0), np.maximum(u, 0)
    # u Φ(u) + φ(u), with the Gaussian factor taken out where it would underflow.
    tail = np.log1p(below * np.sqrt(np.pi / 2) * erfcx(-below / 2**0.5)) - 0.5 * below**2
    body = np.log(above * ndtr(above) * np.sqrt(2 * np.pi) + np.exp(-0.5 * above**2))
    ratio = np.square(std / noise)
    discount = ratio / (1 + ratio + np.sqrt(1 + ratio))  # 1 − noise / √(std² + noise²)
    log_gain = np.where(u < 0, tail, body) + np.log(std * discount / np.sqrt(2 * np.pi))
    return logsumexp(log_gain, axis=0) - np.log(len(mean))


def log_clearance(here: np.ndarray, there: np.ndarray, tried: np.ndarray) -> np.ndarray:
    """A penalty on the points `here` for lying near experiments `there` that have no result. It
    reaches less far where others were `tried` with success close by."""
    radius = np.maximum(cdist(there, tried).min(1, initial=2 * _AVOIDED) / 2, 1e-3)
    with np.errstate(divide="ignore"):
        return 2 * np.log(-np.expm1(-0.5 * np.square(cdist(here, there) / radius))).sum(1)
