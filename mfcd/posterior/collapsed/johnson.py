"""Fitting Johnson's curves, log(x − low) − log(high − x), which make skewed or bounded variables
Gaussian. Far bounds make such a curve affine, and one near bound makes it a logarithm."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri

GAPS = np.append(np.logspace(-6, 0, 13), 1e3)  # from the data to a bound, in the data's ranges
LEVELS = np.linspace(0.025, 0.975, 39)  # the quantiles matched to a Gaussian's; outliers lie beyond
# A warp must raise their squared correlation by this much, and by this much over the sample size.
# Gaussian samples stay below the second.
LEAST_GAIN, CHANCE_GAIN = 0.004, 6.0
KNOTS = 97
MOST_JOINT_ROWS = 3000


def marginal_bounds(typical: np.ndarray) -> tuple[float, float]:
    """The bounds of the warp that makes a sample most nearly Gaussian; NaN if it needs none."""
    quantiles = np.quantile(typical, LEVELS)
    if len(np.unique(quantiles)) < len(LEVELS) / 3:
        return np.nan, np.nan
    lows = typical.min() - GAPS * np.ptp(typical)
    highs = typical.max() + GAPS * np.ptp(typical)
    curves = np.log(quantiles - lows[:, None, None]) - np.log(highs[:, None] - quantiles)
    curves -= curves.mean(axis=2, keepdims=True)
    normal = ndtri(LEVELS)
    fit = (curves @ normal) ** 2 / ((curves**2).sum(axis=2) * (normal @ normal))
    i, j = np.unravel_index(fit.argmax(), fit.shape)
    needed = fit[i, j] - fit[-1, -1] > max(LEAST_GAIN, CHANCE_GAIN / len(typical))
    return (lows[i], highs[j]) if needed else (np.nan, np.nan)


def joint_bounds(x: np.ndarray, typical: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The bounds that make the variables jointly most nearly Gaussian, by maximum likelihood.

    A variable's relation to the others fixes its warp far more closely than its own quantiles.
    """
    warped = ~np.isnan(bounds[:, 0])
    least = x.min(axis=0, where=typical, initial=np.inf)[warped]
    most = x.max(axis=0, where=typical, initial=-np.inf)[warped]
    x = x[typical.all(axis=1)]
    if not warped.any() or len(x) < 5 * x.shape[1]:
        return bounds
    x = x[:: len(x) // MOST_JOINT_ROWS + 1]
    fixed = x[:, ~warped & (np.ptp(x, axis=0) > 0)]
    above, below = (x[:, warped] - least) / (most - least), (most - x[:, warped]) / (most - least)

    def loss(log_gaps: np.ndarray) -> tuple[float, np.ndarray]:
        gaps = np.exp(log_gaps).reshape(2, -1)
        up, down, width = above + gaps[0], below + gaps[1], 1 + gaps.sum(axis=0)
        z = np.hstack([np.log(up / down), fixed])
        z -= z.mean(axis=0)
        squares = z.T @ z
        squares += np.diag(1e-10 * squares.diagonal() + 1e-300)
        pull = z @ np.linalg.inv(squares)[:, : len(width)]
        value = np.linalg.slogdet(squares)[1] / 2 + np.log(up * down / width).mean(axis=0).sum()
        slopes = [
            ((1 / len(z) + sign * pull) / side).sum(axis=0) for sign, side in ((1, up), (-1, down))
        ]
        return value, (gaps * (np.array(slopes) - 1 / width)).ravel()

    # From a far bound, where the loss is flat, the descent would never come back.
    start = np.array([least - bounds[warped, 0], bounds[warped, 1] - most]) / (most - least)
    limits = [np.log(GAPS[[0, -1]])] * start.size
    best = minimize(
        loss, np.log(start.clip(max=3)).ravel(), jac=True, bounds=limits, options={"maxiter": 150}
    )
    gaps = np.exp(best.x).reshape(2, -1) * (most - least)
    bounds = bounds.copy()
    bounds[warped] = np.column_stack([least - gaps[0], most + gaps[1]])
    return bounds


def curve(
    typical: np.ndarray, everything: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """The warp's knots and images, standardised on the `typical` values."""
    # Experiments may go beyond a bound. From near it, the map goes on in a straight line.
    first = max(np.nanmin(everything), (low + typical.min()) / 2)
    last = min(np.nanmax(everything), (high + typical.max()) / 2)
    start, end = (np.log((each - low) / (high - each)) for each in (first, last))
    images = np.linspace(start, end, KNOTS)
    knots = low + (high - low) / (1 + np.exp(-images))
    warped = np.interp(typical, knots, images)
    return knots, (images - warped.mean()) / warped.std()
