"""Signs that the data break the model's assumptions, measured on the best graph's residuals."""

import numpy as np
from scipy.special import betaincinv, chdtri, ndtri

from mfcd.core.dataset import Dataset
from mfcd.posterior.collapsed.model import Graph, Model

FALSE_ALARM = 1e-4  # the chance of each kind of sign, in data that fit the model
DECISIVE = 20.0  # nats
FEWEST_PAIRS = 10
FEWEST_REPLICATES = 20
# One contradicted edge can be a mechanism that happens to turn back. Several are hidden causes.
FEWEST_CONTRADICTED = 2


def repetition(data: Dataset) -> float:
    """How many times a typical row was entered, where values are too fine to repeat by chance."""
    values = np.nan_to_num(data.values, nan=np.pi)
    if len(np.unique(values[:, 0])) == len(values):
        return 1.0
    distinct = np.unique(values, axis=0)
    fine_columns = sum(len(np.unique(column)) > len(distinct) / 2 for column in distinct.T)
    fine = len(distinct) >= FEWEST_REPLICATES and fine_columns > 1
    return len(values) / len(distinct) if fine else 1.0


def inflation(model: Model, graph: Graph) -> float:
    """By how much chance correlations exceed what independent rows would give, or 1.

    Most pairs of variables are not joined, so the median χ² between their residuals shows the size
    of chance (genomic control; Devlin and Roeder, 1999). It grows when rows are not independent.
    """
    residuals = model.residuals(graph)[0]
    residuals = residuals[~model.cascade.noisy[model.samples.data.level]]
    chi_square = _correlation_tests(residuals, residuals != 0) ** 2
    apart = np.triu(~_joined(graph) & (chi_square > 0), 1)
    if (count := apart.sum()) < FEWEST_PAIRS:
        return 1.0
    median = float(np.median(chi_square[apart]))
    by_chance = chdtri(1, betaincinv(count / 2, count / 2, FALSE_ALARM))
    ratio = median / chdtri(1, 0.5)
    return ratio if median > by_chance and ratio > 1.5 else 1.0


def batches_differ(model: Model, graph: Graph) -> bool:
    """Whether slopes of each batch's own explain most of what curves would, and more on top.

    Curves then mostly serve to tell the batches apart, and bring false edges that help with that.
    """
    if not model.samples.data.batch.any():
        return False
    (residuals, straight), (_, bent) = model.residuals(graph), model.curved.residuals(graph)
    curves = np.count_nonzero(residuals, axis=0) @ np.log(straight / bent) / 2 / model.temperature
    instead, on_top = (batch_slopes_gain(each, graph) for each in (model, model.curved))
    return bool(instead > curves / 2 and on_top > curves / 10 + DECISIVE)


def contradicted(model: Model, graph: Graph) -> list[tuple[int, int]]:
    """Edges whose slope in undisturbed rows foretells an effect that experiments clearly lack."""
    samples, data = model.samples, model.samples.data
    usable = (data.level == data.level.max()) & ~samples.incomplete
    touched = (data.hard | data.soft).sum(axis=1)
    verdicts: dict[tuple[int, int], list[bool]] = {}
    for rows in samples.conditions:
        rows = rows[usable[rows]]
        if len(rows) < FEWEST_REPLICATES or touched[rows[0]] != 1 or not data.hard[rows[0]].any():
            continue
        controls = samples.x[usable & (touched == 0) & (data.batch == data.batch[rows[0]])]
        cause = int(data.hard[rows[0]].argmax())
        for effect, parents in enumerate(graph):
            if cause in parents and len(controls) >= FEWEST_REPLICATES + len(parents):
                absent = _lacks_effect(controls, samples.x[rows], cause, effect, parents)
                verdicts.setdefault((cause, effect), []).append(absent)
    return [
        edge for edge, all_of in verdicts.items() if all(all_of) and model.log_odds[edge] < np.inf
    ]


def unexplained_effects(model: Model, graph: Graph) -> list[tuple[int, int]]:
    """Pairs (set variable, other), worst first, where the other's residuals follow the setting."""
    samples = model.samples
    residuals = model.residuals(graph)[0]
    targets = np.flatnonzero(samples.data.hard.any(axis=0))
    z = np.zeros((len(graph), len(graph)))
    for target in targets:
        rows = samples.data.hard[:, target]
        dose, shown = samples.x[rows, target], residuals[rows] != 0
        for probe in (np.ones(len(dose)), dose - dose.mean()):
            test = np.abs(probe @ residuals[rows]) / np.sqrt(probe**2 @ shown + 1e-9)
            z[target] = np.maximum(z[target], test)
    return _significant(z / np.sqrt(model.temperature), 2 * len(targets) * len(graph))


def dependent_residuals(model: Model, graph: Graph) -> list[tuple[int, int]]:
    """Pairs, worst first, whose residuals are large in the same rows of one condition."""
    rows = max(model.samples.conditions, key=len)
    if model.cascade.reading_std[model.samples.data.level[rows[0]]].any():
        return []
    residuals = model.residuals(graph)[0][rows]
    z = _correlation_tests(np.abs(residuals), residuals != 0) / np.sqrt(model.temperature)
    return _significant(np.triu(z, 1), len(graph) ** 2)


def _significant(z: np.ndarray, tests: int) -> list[tuple[int, int]]:
    """The entries beyond chance, with one more standard error for tails that are not Gaussian."""
    beyond = z > 1 - ndtri(FALSE_ALARM / max(tests, 1) / 2)
    return [(i, j) for i, j in np.argwhere(beyond)[np.argsort(-z[beyond])].tolist()]


def _correlation_tests(x: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """(d, d) z-scores for correlation between columns, over the rows where both are `shown`."""
    count = np.maximum(shown.sum(axis=0), 1)
    x = (x - x.sum(axis=0) / count) * shown
    x /= np.sqrt((x**2).sum(axis=0) / count) + 1e-12
    both = shown.T.astype(float) @ shown
    return np.where(both >= FEWEST_REPLICATES, x.T @ x / np.sqrt(np.maximum(both, 1)), 0)


def _lacks_effect(
    controls: np.ndarray, treated: np.ndarray, cause: int, effect: int, parents: list[int]
) -> bool:
    centred = controls - controls.mean(axis=0)
    inverse = np.linalg.pinv(centred[:, parents].T @ centred[:, parents])
    place = parents.index(cause)
    slope = inverse[place] @ centred[:, parents].T @ centred[:, effect]
    std = controls[:, effect].std()
    if abs(slope) < 2 * std * np.sqrt(inverse[place, place]):
        return False
    dose, response = (treated - controls.mean(axis=0))[:, [cause, effect]].T
    size = np.linalg.norm(dose)
    error = std * np.hypot(1, dose.sum() / size / np.sqrt(len(controls)))
    seen, foretold = dose @ response / size / error, slope * size / error
    shifted = abs(response.mean()) > 3 * std * np.sqrt(1 / len(dose) + 1 / len(controls))
    return not shifted and abs(seen) < 3 and abs(foretold) > 3 + abs(seen)


def batch_slopes_gain(model: Model, graph: Graph) -> float:
    """The nats, by BIC, that the residuals give up to slopes of each batch's own."""
    samples, data = model.samples, model.samples.data
    residuals = model.residuals(graph)[0]
    real = (data.level == data.level.max()) & ~samples.incomplete
    large = np.flatnonzero(np.bincount(data.batch[real], minlength=1) >= FEWEST_REPLICATES)
    gain = 0.0
    for child, parents in enumerate(graph):
        usable = real & ~(data.hard | data.soft)[:, child]
        family = np.column_stack([samples.x[:, parents], residuals[:, child]])
        parts = [family[usable & (data.batch == batch)] for batch in large]
        parts = [part - part.mean(axis=0) for part in parts if len(part) > 2 * len(parents) + 2]
        if parents and len(parts) > 1:
            n = sum(map(len, parts)) / model.temperature
            ratio = _squares(np.vstack(parts)) / sum(map(_squares, parts))
            gain += max(n * np.log(ratio) - (len(parts) - 1) * len(parents) * np.log(n), 0) / 2
    return gain


def _joined(graph: Graph) -> np.ndarray:
    joined = np.eye(len(graph), dtype=bool)
    for child, parents in enumerate(graph):
        joined[child, parents] = joined[parents, child] = True
    return joined


def _squares(part: np.ndarray) -> float:
    """The residual sum of squares of the last column on the others."""
    return float(np.asarray(np.linalg.qr(part, mode="r"))[-1, -1] ** 2) + 1e-300
