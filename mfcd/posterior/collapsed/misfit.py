"""Signs that the data break the model's assumptions, measured on the best graph's residuals."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from mfcd.core.blocks import MOST_LOOKED_AT, tall_blocks
from mfcd.model.cells import SEED
from mfcd.model.model import Graph, Model
from mfcd.model.samples import MISSING, Samples

FALSE_ALARM = 1e-4  # the chance of each kind of sign, in data that fit the model
FEWEST_REPLICATES = 20
FARTHEST = 8  # standard deviations; about the last that a distribution function tells apart
RUN = 256  # rows; four times the longest window of the test for dependent rows


def residual_blocks(
    model: Model, graph: Graph, imputed: bool = False
) -> Iterator[tuple[slice, np.ndarray]]:
    """Some rows at a time, each cell's place in its mechanism, as a standard Gaussian. It is zero
    where the cell was set, where readings have noise, and where a cell of its family is integrated
    out; or, if `imputed`, in the rows that a family's own score leaves out for that."""
    samples, random = model.samples, np.random.default_rng(SEED)
    mechanisms, exact = model.mechanisms(graph), ~model.cascade.noisy[samples.data.level]
    exact &= samples.guides | (not imputed)
    gaussian = not (model.shapes or samples.y or model.cells.columns.censored.any())
    for rows in tall_blocks(*samples.x.shape):
        known = np.asfortranarray(exact[rows, None] & ~samples.data.hard[rows])
        missing = samples.flags[rows] & MISSING if samples.incomplete[rows].any() else None
        z, zeros = np.empty(known.shape, order="F"), np.zeros(len(known))
        for v, mechanism in enumerate(mechanisms):
            cases = samples.cases(v, graph[v], rows)
            if gaussian:  # the same, several times quicker
                mean, above = mechanism.quantile(cases, zeros), mechanism.quantile(cases, zeros + 1)
                z[:, v] = (samples.x[rows, v] - mean) / np.maximum(above - mean, 1e-100)
            else:
                z[:, v] = ndtri(mechanism.cdf(cases, random.random(len(known))))
            if missing is not None and not imputed:
                known[:, v] &= ~missing[:, [v, *graph[v]]].any(axis=1)
        yield rows, np.where(known, z.clip(-FARTHEST, FARTHEST, out=z), 0)


def residuals_and_outliers(
    model: Model, graph: Graph, kept: np.ndarray, measured: int
) -> tuple[np.ndarray, np.ndarray]:
    """The residuals in the `kept` rows, and all the rows with a residual that its mechanism would
    not give. Those of the variables after the `measured` ones are zero."""
    parts, largest, cells = [], np.empty(len(kept)), 0
    for rows, residuals in residual_blocks(model, graph):
        residuals[:, measured:] = 0
        parts.append(residuals[kept[rows]])
        largest[rows] = np.abs(residuals).max(axis=1)
        cells += int(np.count_nonzero(residuals))
    return np.vstack(parts), np.flatnonzero(largest > -ndtri(FALSE_ALARM / max(cells, 1) / 2))


def checked_rows(samples: Samples) -> np.ndarray:
    """A mask over the samples: all, but of a large condition only evenly spaced runs of rows. Runs
    show whether neighbours are alike, and even spacing is fair to a sorted table."""
    kept = np.zeros(len(samples.x), bool)
    for rows in samples.conditions:
        kept[rows[np.arange(len(rows)) // RUN % -(-len(rows) // MOST_LOOKED_AT) == 0]] = True
    return kept


def unexplained_effects(samples: Samples, residuals: np.ndarray) -> list[tuple[int, int]]:
    """Pairs (set variable, other), worst first, where the other's residuals follow the setting."""
    d = residuals.shape[1]
    targets = np.flatnonzero(samples.data.hard.any(axis=0))
    z = np.zeros((d, d))
    for target in targets:
        rows = samples.data.hard[:, target]
        dose, shown = samples.x[rows, target], residuals[rows] != 0
        for probe in (np.ones(len(dose)), dose - dose.mean()):
            test = np.abs(probe @ residuals[rows]) / np.sqrt(probe**2 @ shown + 1e-9)
            z[target] = np.maximum(z[target], test)
    return _significant(z, 2 * len(targets) * d)


def dependent_residuals(samples: Samples, residuals: np.ndarray) -> list[tuple[int, int]]:
    """Pairs, worst first, whose residuals are large in the same rows of one condition."""
    residuals = residuals[max(samples.conditions, key=len)]
    z = _correlation_tests(np.abs(residuals), residuals != 0)
    # Sizes are skewed, so their tests have longer tails than a Gaussian: allow one more error.
    return _significant(np.triu(z - 1, 1), z.size)


def _significant(z: np.ndarray, tests: int) -> list[tuple[int, int]]:
    """The entries beyond chance, the largest first."""
    beyond = z > -ndtri(FALSE_ALARM / max(tests, 1) / 2)
    return [(i, j) for i, j in np.argwhere(beyond)[np.argsort(-z[beyond])].tolist()]


def _correlation_tests(x: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """(d, d) z-scores for correlation between columns, over the rows where both are `shown`."""
    count = np.maximum(shown.sum(axis=0), 1)
    x = (x - x.sum(axis=0) / count) * shown
    x /= np.sqrt((x**2).sum(axis=0) / count) + 1e-12
    both = shown.T.astype(float) @ shown
    return np.where(both >= FEWEST_REPLICATES, x.T @ x / np.sqrt(np.maximum(both, 1)), 0)


def unlike_between_batches(model: Model, graph: Graph) -> list[int]:
    """The variables whose mechanism is all but surely another one in each large batch."""
    if not (model.shapes and model.samples.data.batch.any()):
        return []
    evidences = (model.scorer.evidences(v, parents) for v, parents in enumerate(graph))
    gains = [
        each.get("continuous by batch", -np.inf) - each.get("continuous", 0) for each in evidences
    ]
    return np.flatnonzero(np.array(gains) > -np.log(FALSE_ALARM)).tolist()


def batch_slopes_gain(samples: Samples, graph: Graph, residuals: np.ndarray) -> float:
    """The nats, by BIC, that the residuals give up to slopes of each batch's own."""
    data = samples.data
    real = (data.level == data.level.max()) & ~samples.incomplete
    large = np.flatnonzero(np.bincount(data.batch[real], minlength=1) >= FEWEST_REPLICATES)
    gain = 0.0
    for child, parents in enumerate(graph):
        usable = real & ~(data.hard | data.soft)[:, child]
        family = np.column_stack([samples.x[:, parents], residuals[:, child]])
        parts = [family[usable & (data.batch == batch)] for batch in large]
        parts = [part - part.mean(axis=0) for part in parts if len(part) > 2 * len(parents) + 2]
        if parents and len(parts) > 1:
            n = sum(map(len, parts))
            ratio = _squares(np.vstack(parts)) / sum(map(_squares, parts))
            gain += max(n * np.log(ratio) - (len(parts) - 1) * len(parents) * np.log(n), 0) / 2
    return gain


def _squares(part: np.ndarray) -> float:
    """The residual sum of squares of the last column on the others."""
    return float(np.asarray(np.linalg.qr(part, mode="r"))[-1, -1] ** 2) + 1e-300
