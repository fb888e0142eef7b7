"""The family score of docs/model.md in plain NumPy. The native code is tested against it.

It covers the real system's undisturbed mechanisms, in one batch. Below, `x` is (n, k) features of
the parents, `y` is (n,) outcomes, and every result is a logarithm.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, stats
from scipy.special import betaln, gammaln, log_softmax, logsumexp, ndtr

from mfcd.model.samples import Samples
from mfcd.model.variables import Variable

LogDensity = Callable[[np.ndarray], float]

WIDTHS = (1, 3, 12)  # multiples of a discrete likelihood's prior standard deviations
RIDGES = 64 / 8.0 ** np.arange(8)


def graph_prior(edges: int, pairs: int, d: int) -> float:
    return float(betaln(edges + 2, pairs - edges + d) - betaln(2, d) - edges * np.log(2))


def family_evidence(samples: Samples, child: int, parents: list[int], shapes: bool) -> float:
    """With a straight predictor."""
    return log_mean(list(evidences(samples, child, parents, shapes).values()))


def evidences(samples: Samples, child: int, parents: list[int], shapes: bool) -> dict[str, float]:
    """The evidence under each likelihood that applies."""
    variables, rows = samples.cells.columns.variables, ~samples.data.hard[:, child]
    variable, inputs = variables[child], samples.x[rows]
    y = samples.y.get(child, samples.x[:, child])[rows]
    columns = [np.empty((len(y), 0))]
    for parent in parents:
        if variables[parent].kind == "categorical" and len(variables[parent].levels) > 2:
            indicators = np.eye(len(variables[parent].levels))[samples.y[parent][rows].astype(int)]
            # A flat prior on the intercept leaves no room for an indicator of the first level.
            columns.append(indicators if variable.discrete else indicators[:, 1:])
        else:
            columns.append(inputs[:, [parent]])
    x = np.hstack(columns)
    found, levels = {}, len(variable.levels)
    floor = samples.cells.native_variables[child].floor
    from_zero = variable.kind in ("count", "ordinal") and levels != 2 and variable.cuts[0] == 0
    if shapes and (np.isfinite(floor) or from_zero):
        found["two-part"] = two_part(x, y, variable, 0 if from_zero else floor)
    if not variable.discrete:
        return found | {"continuous": gaussian(x, y) + (shape_gain(x, y) if shapes else 0)}

    if variable.kind == "categorical" or levels == 2:
        found["logit"] = over_widths(lambda width: logit(x, y, levels, width))
    else:
        found["ordered"] = over_widths(lambda width: ordered(x, y, variable.cuts, width))
    if variable.kind == "count":
        found["negative binomial"] = over_widths(lambda width: negative_binomial(x, y, width))
    if levels and all(len(variables[parent].levels) for parent in parents):
        sizes = [len(variables[v].levels) for v in (*parents, child)]
        found["tabular"] = table([samples.y[v][rows] for v in (*parents, child)], sizes)
    return found


def gaussian(x: np.ndarray, y: np.ndarray, ramps: np.ndarray | None = None) -> float:
    """The fractional evidence of a regression, with a ridge prior on any (n, h) `ramps`."""
    n, k = len(y) - 1, x.shape[1]
    z = np.column_stack([x, y] if ramps is None else [x, ramps, y])
    z = z - z.mean(axis=0)
    stabiliser, h = 4 * 2 ** (-len(y) / 2), z.shape[1] - k - 1

    def given(ridge: float) -> float:
        added = np.concatenate([np.full(k, stabiliser), np.full(h, ridge), [stabiliser]])
        pivots = np.linalg.cholesky(z.T @ z + np.diag(added)).diagonal() ** 2
        occam = np.log(ridge / pivots[k:-1]).sum() / 2
        counts = gammaln((n + k) / 2) - gammaln((k + 1) / 2) - (k + 0.5) * np.log(n)
        return float(counts - (n - 1) / 2 * np.log(np.pi * pivots[-1]) + occam)

    return log_mean([given(ridge) for ridge in RIDGES[: None if h else 1]])


def shape_gain(x: np.ndarray, y: np.ndarray) -> float:
    """What the evidence gains if the noise may be skewed, heavy-tailed or uneven. The mean and the
    overall size have flat priors on both sides, since `gaussian` has paid for them."""
    design = np.column_stack([np.ones(len(y)), x])
    mean = design @ np.linalg.lstsq(design, y, rcond=None)[0]
    residuals = (y - mean) / (y - mean).std()
    information = linalg.block_diag(design.T @ design, 2 * len(y)) / (2 * np.pi)
    plain = stats.norm.logpdf(residuals).sum() - np.linalg.slogdet(information)[1] / 2
    shared = len(information)

    def bounded(values: np.ndarray) -> np.ndarray:
        return np.asarray(values / np.sqrt(1 + values**2 / 4))

    def distance(values: np.ndarray) -> np.ndarray:
        return np.asarray(2 * (np.sqrt(bounded(values) ** 2 + 0.1) - 0.8))

    def gain(size_features: np.ndarray) -> float:
        std = np.array([0.7, 0.5] + [0.3] * size_features.shape[1])

        def log_joint(point: np.ndarray) -> float:
            shift, (log_size, log_tail, skew), slopes = np.split(point, [shared - 1, shared + 2])
            size, tail = np.exp(log_size + size_features @ slopes), np.exp(log_tail)
            e = (residuals - design @ shift) / size
            arc = tail * (np.arcsinh(e) - skew)
            slope = np.cosh(arc) / np.sqrt(1 + e**2) / size
            likelihood = stats.norm.logpdf(np.sinh(arc) / tail) + np.log(slope)
            return float(likelihood.sum() + stats.norm.logpdf(point[shared:], 0, std).sum())

        return float(Integrand(log_joint, np.zeros(shared + len(std))).laplace() - plain)

    uneven = np.column_stack([bounded(x), distance(x)] + [distance(mean)] * (x.shape[1] > 1))
    return log_mean([0, log_mean([gain(x[:, :0]), gain(uneven)])])


@dataclass(frozen=True)
class Integrand:
    """A likelihood times its prior, over unconstrained parameters."""

    log_joint: LogDensity
    start: np.ndarray

    def peak(self) -> tuple[np.ndarray, np.ndarray]:
        """The mode, and the covariance of the Gaussian that has the same curvature there."""
        f = self.log_joint
        with np.errstate(all="ignore"):
            mode = optimize.minimize(lambda point: -f(point), self.start, method="SLSQP").x
        steps = 1e-3 * np.eye(len(mode))
        hessian = [
            [f(mode + a + b) - f(mode + a - b) - f(mode - a + b) + f(mode - a - b) for a in steps]
            for b in steps
        ]
        return mode, np.linalg.inv(-np.array(hessian) / 4e-6)

    def laplace(self) -> float:
        mode, covariance = self.peak()
        return float(self.log_joint(mode) + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2)


def over_widths(integrand: Callable[[float], Integrand]) -> float:
    return log_mean([integrand(width).laplace() for width in WIDTHS])


def logit(x: np.ndarray, y: np.ndarray, levels: int, width: float) -> Integrand:
    """Each of several categories has a predictor, so that their order does not matter."""
    design = np.column_stack([np.ones(len(y)), x])
    predictors, share = (1, 1) if levels == 2 else (levels, np.sqrt(0.5))
    std = np.tile([2] + [1.5] * x.shape[1], predictors) * share * width

    def log_joint(point: np.ndarray) -> float:
        odds = np.zeros((len(y), levels))
        odds[:, -predictors:] = design @ point.reshape(predictors, -1).T
        likelihood = log_softmax(odds, axis=1)[np.arange(len(y)), y.astype(int)]
        return float(likelihood.sum() + stats.norm.logpdf(point, 0, std).sum())

    return Integrand(log_joint, np.zeros(len(std)))


def ordered(x: np.ndarray, y: np.ndarray, cuts: np.ndarray, width: float) -> Integrand:
    """The parameters are the slopes, the first threshold, and the logarithms of the gaps."""
    k, bins = x.shape[1], np.searchsorted(cuts, y, side="right") - 1

    def log_joint(point: np.ndarray) -> float:
        slopes, log_gaps = point[:k], point[k + 1 :]
        thresholds = point[k] + np.append(0, np.cumsum(np.exp(log_gaps)))
        ends, mean = np.concatenate([[-np.inf], thresholds, [np.inf]]), x @ slopes
        chances = (ndtr(ends[bins + 1] - mean) - ndtr(ends[bins] - mean)) / np.diff(cuts)[bins]
        sorted_draws = stats.norm.logpdf(thresholds, 0, 1.5 * width).sum() + gammaln(len(cuts) - 1)
        prior = stats.norm.logpdf(slopes, 0, width).sum() + sorted_draws + log_gaps.sum()
        return float(np.log(chances + 1e-300).sum() + prior)

    gaps = np.full(len(cuts) - 3, np.log(2 / len(cuts)))
    return Integrand(log_joint, np.concatenate([np.zeros(k), [-1], gaps]))


def negative_binomial(
    x: np.ndarray, y: np.ndarray, width: float, positive: bool = False
) -> Integrand:
    """The parameters are the intercept, the slopes, and the logarithm of the size. If `positive`,
    the counts are known to be above zero."""
    center = np.array([0] * (1 + x.shape[1]) + [2.0])
    std = np.array([3 * width] + [0.5 * width] * x.shape[1] + [2])

    def log_joint(point: np.ndarray) -> float:
        mean, size = np.exp(point[0] + x @ point[1:-1]), np.exp(point[-1])
        likelihood = stats.nbinom.logpmf(y, size, size / (size + mean)).clip(min=-1e3)
        if positive:
            likelihood -= np.log(-np.expm1(-size * np.log1p(mean / size)) + 1e-300)
        return float(likelihood.sum() + stats.norm.logpdf(point, center, std).sum())

    return Integrand(log_joint, np.append(np.log(y.mean() + 0.1), center[1:]))


def two_part(x: np.ndarray, y: np.ndarray, variable: Variable, floor: float) -> float:
    """Whether the outcome is above its floor, and if so, how far."""
    above = y > floor
    whether = over_widths(lambda width: logit(x, above, 2, width))
    depths, x, y = floor - y[~above], x[above], y[above]
    if variable.discrete:
        cuts = np.unique(variable.cuts.clip(min=1))
        binned = over_widths(lambda width: ordered(x, y, cuts, width))
        if variable.kind == "ordinal":
            return whether + binned
        counted = over_widths(lambda width: negative_binomial(x, y, width, positive=True))
        return whether + log_mean([binned, counted])
    # Latent depths are exponential, with a rate that is exponential too.
    below = gammaln(len(depths) + 1) - (len(depths) + 1) * np.log(depths.sum() + 1)
    return float(whether + below + gaussian(x, y) + shape_gain(x, y))


def table(outcomes: list[np.ndarray], levels: list[int]) -> float:
    """BDeu. The child comes last in both lists."""
    counts = np.zeros(levels)
    np.add.at(counts, tuple(each.astype(int) for each in outcomes), 1)
    cell, line = 4 / counts.size, 4 / counts.size * levels[-1]
    lines = gammaln(line) - gammaln(line + counts.sum(axis=-1))
    return float((gammaln(cell + counts) - gammaln(cell)).sum() + lines.sum())


def log_mean(logs: list[float]) -> float:
    return float(logsumexp(logs) - np.log(len(logs)))
