"""The readable twin of csrc/cpu/residuals.cpp, in float64 NumPy. It defines what that computes.

Shapes: C designs, d variables, S outcomes, k parents, H units.
"""

from typing import NamedTuple

import numpy as np

from mfcd.kernels.layout import RELU, UNMEASURED_STD, Designs, Layout

LARGEST_DISTANCE = 100.0


class TestList(NamedTuple):
    """N tests of T true particles."""

    truths: np.ndarray  # (T,) int32
    first: np.ndarray  # (T + 1,) int64, where each one's tests begin
    variable: np.ndarray  # (N,) int32
    rival: np.ndarray  # (N,) int32
    noise: np.ndarray  # (T, d, S) float32, of mean 0 and variance 1
    certainty: np.ndarray  # (d, d) float32: how far a child's reading counts as its parent's


class Mechanism:
    """One family, evaluated on outcomes x (C, d, S)."""

    def __init__(self, layout: Layout, family: int, x: np.ndarray) -> None:
        own = layout.families[family]
        k, hidden = own["parent_count"], own["unit_count"]
        n = 1 + k + hidden

        def read(field: str, *shape: int) -> np.ndarray:
            return layout.numbers[own[field] :][: np.prod(shape)].reshape(shape).astype(float)

        self.parents = layout.parents[own["parents"] :][:k]
        self.noise_var = float(own["noise_std"]) ** 2
        units, coefficients = read("units", hidden, 1 + k), read("coefficients", n)
        inputs = np.concatenate([np.ones_like(x[:, :1]), x[:, self.parents]], axis=1)
        z = units @ inputs  # (C, H, S)
        if own["activation"] == RELU:
            ramps, rise = z.clip(0), z > 0
        else:
            ramps, rise = (z + np.hypot(z, 1)) / 2, (1 + z / np.hypot(z, 1)) / 2
        features = np.concatenate([inputs, ramps], axis=1)
        spread = np.tril(read("spread", n, n)) if own["spread"] >= 0 else np.zeros((n, n))

        self.mean = coefficients @ features  # (C, S)
        # (C,) the variance that unknown coefficients give the average outcome
        self.mean_variance = np.square(features.mean(axis=2) @ spread.T).sum(axis=1)
        gains = rise.mean(axis=2) * coefficients[1 + k :]
        self.slopes = coefficients[1 : 1 + k] + gains @ units[:, 1:]  # (C, k)


def distances(
    layout: Layout, tests: TestList, designs: Designs, shared: int, repeats: int
) -> np.ndarray:
    """(C, N) Bhattacharyya distances, less those of the first `shared` targets alone."""
    if shared:
        base = Designs(designs.targets[:, :shared], designs.values[:, :shared], designs.level)
        both, alone = (distances(layout, tests, each, 0, repeats) for each in (designs, base))
        return np.asarray(both - alone)
    settings = np.full((len(designs), layout.index.shape[2] + 1), np.nan)
    np.put_along_axis(settings, designs.targets, designs.values, axis=1)  # padding goes last
    result = np.zeros((len(designs), len(tests.variable)))
    for level in np.unique(designs.level).tolist():
        own = designs.level == level
        for truth in range(len(tests.truths)):
            columns = slice(*tests.first[truth : truth + 2])
            result[own, columns] = _one_world(
                layout, tests, level, truth, settings[own, :-1], repeats
            )
    return result.clip(max=LARGEST_DISTANCE)


def _one_world(
    layout: Layout, tests: TestList, level: int, truth: int, settings: np.ndarray, repeats: int
) -> np.ndarray:
    """The distances of one true particle's tests. Row 0 of all arrays is plain observation."""
    settings = np.vstack([np.full(settings.shape[1], np.nan), settings])
    free, particle = np.isnan(settings), tests.truths[truth]
    x, moved, true = np.zeros((*settings.shape, tests.noise.shape[2])), ~free, {}
    for v in layout.order[level, particle].tolist():
        true[v] = Mechanism(layout, layout.index[level, particle, v], x)
        drawn = true[v].mean + np.sqrt(true[v].noise_var) * tests.noise[truth, v]
        x[:, v] = np.where(free[:, v, None], drawn, settings[:, v, None])
        moved[:, v] |= moved[:, true[v].parents].any(axis=1)
    own_error, parent_error = _reading_errors(
        layout.reading_std[level], true, x[0], tests.certainty
    )

    result = np.zeros((len(settings), tests.first[truth + 1] - tests.first[truth]))
    for column, test in enumerate(range(*tests.first[truth : truth + 2])):
        v = tests.variable[test]
        rival = Mechanism(layout, layout.index[level, tests.rival[test], v], x)
        residuals = x[:, v] - rival.mean
        mean, variance = residuals.mean(axis=1), residuals.var(axis=1) + 1e-6 * rival.noise_var
        reading = own_error[v] + (rival.slopes**2 * (parent_error * free)[:, rival.parents]).sum(1)
        # One residual's variance as the rival expects it and as it is, and then their average's.
        expected = rival.noise_var + reading
        actual = rival.noise_var * variance / variance[0] + reading
        a, b = actual / repeats + true[v].mean_variance, expected / repeats + rival.mean_variance
        distance = (mean - mean[0]) ** 2 / (4 * (a + b)) + _scale_distance(a, b)
        distance += (repeats - 1) * _scale_distance(actual, expected)
        result[:, column] = distance * (free[:, v] & moved[:, [v, *rival.parents]].any(axis=1))
    return result[1:]


def _reading_errors(
    reading_std: np.ndarray, true: dict[int, Mechanism], x: np.ndarray, certainty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(d,) twice: the variance left about a variable by its own and its children's readings, and
    by its own reading and its usual spread."""
    with np.errstate(divide="ignore"):
        precision = 1 / reading_std.astype(float).clip(max=UNMEASURED_STD) ** 2
        parent_error = 1 / (precision + 1 / x.var(axis=1))
    for v, mechanism in reversed(true.items()):
        parents, squares = mechanism.parents, mechanism.slopes[0] ** 2
        each = squares * parent_error[parents]
        rest = mechanism.noise_var + 1 / precision[v] + (each.sum() - each)
        precision[parents] += certainty[parents, v] * squares / rest
    return 1 / precision, parent_error


def _scale_distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between centred normal distributions of these variances."""
    return np.asarray(np.log((a + b) / (2 * np.sqrt(a * b))) / 2)
