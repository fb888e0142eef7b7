"""How far edge probabilities and predictions are from the truth.

Graphs are square arrays or labelled DataFrames, with [i, j] meaning i → j. Two DataFrames are
matched by name.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mfcd.core.errors import InputError
from mfcd.core.graphs import find_cycle
from mfcd.simulate.checks import whole


def expected_shd(probabilities: ArrayLike, truth: ArrayLike, *, reversal: int = 1) -> float:
    """The structural Hamming distance to `truth`, averaged over a posterior of acyclic graphs.

    A missing edge, an extra edge and a reversed edge each count 1. With `reversal=2` a reversed
    edge counts as one missing and one extra. A single graph, as 0 and 1, gives its plain SHD.
    """
    if reversal not in (1, 2):
        raise InputError(f"reversal must be 1 or 2, not {reversal!r}")
    p, true = _graphs(probabilities, truth)
    one_way = true & ~true.T
    # Reversed is both missing and extra; where both ways are predicted, it is only extra.
    reversed_edges = np.minimum(p.T, 1 - p)[one_way].sum()
    return float(np.abs(p - true).sum() - (2 - reversal) * reversed_edges)


def sid(graph: ArrayLike, truth: ArrayLike) -> float:
    """The structural intervention distance (Peters and Bühlmann, 2015), computed by `gadjid`.

    It counts the ordered pairs (i, j) for which adjusting for i's parents in `graph` gives the
    wrong effect of i on j. Both graphs hold 0 and 1. It is NaN when `truth` has a cycle.
    """
    try:
        import gadjid
    except ImportError as error:
        raise InputError("the metric sid needs gadjid: pip install 'mfcd[sid]'") from error
    guess, true = _graphs(graph, truth)
    if not np.isin(guess, (0, 1)).all():
        raise InputError("sid takes one graph, of 0 and 1, and not probabilities")
    if cycle := find_cycle(np.argwhere(guess).tolist()):
        raise InputError(f"sid takes an acyclic graph, and this has the cycle {cycle}")
    if find_cycle(np.argwhere(true).tolist()):
        return float("nan")
    return float(gadjid.sid(true.astype(np.int8), guess.astype(np.int8), "from row to column")[1])


def auprc(probabilities: ArrayLike, truth: ArrayLike) -> float:
    """The area under the precision-recall curve of directed edges, as average precision.

    Equal probabilities form one step. It is NaN when `truth` has no edge.
    """
    p, true = _ordered_pairs(probabilities, truth)
    if not true.any():
        return float("nan")
    step = np.unique(-p, return_inverse=True)[1]
    found = np.bincount(step, weights=true)
    return float(found @ (found.cumsum() / np.bincount(step).cumsum()) / true.sum())


def calibration(probabilities: ArrayLike, truth: ArrayLike, *, bins: int = 10) -> pd.DataFrame:
    """A reliability table. Each occupied bin of equal width gives its count of ordered `pairs`,
    their mean `probability`, and the `frequency` with which they are true edges."""
    p, true = _ordered_pairs(probabilities, truth)
    bin_of = np.minimum((p * whole("bins", bins, 1)).astype(int), bins - 1)
    return (
        pd.DataFrame({"bin": bin_of, "p": p, "true": true})
        .groupby("bin")
        .agg(pairs=("p", "size"), probability=("p", "mean"), frequency=("true", "mean"))
    )


def calibration_error(probabilities: ArrayLike, truth: ArrayLike, *, bins: int = 10) -> float:
    """The gap between probability and frequency in `calibration`, averaged over ordered pairs."""
    table = calibration(probabilities, truth, bins=bins)
    return float(np.average(abs(table.probability - table.frequency), weights=table.pairs))


def rmse(predicted: ArrayLike, observed: ArrayLike) -> float:
    """The root mean squared error, over the cells where `observed` is not NaN."""
    return float(np.sqrt(np.mean(_errors(predicted, observed) ** 2)))


def mae(predicted: ArrayLike, observed: ArrayLike) -> float:
    """The mean absolute error, over the cells where `observed` is not NaN."""
    return float(np.mean(np.abs(_errors(predicted, observed))))


def _errors(predicted: ArrayLike, observed: ArrayLike) -> np.ndarray:
    estimate, actual = _matched(predicted, observed)
    return (estimate - actual)[~np.isnan(actual)]


def _matched(estimate: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(estimate, pd.DataFrame) and isinstance(truth, pd.DataFrame):
        for ours, theirs in zip(estimate.axes, truth.axes, strict=True):
            for name in ours.symmetric_difference(theirs):
                raise InputError(f"{name!r} is in only one of the estimate and the truth")
        truth = truth.reindex_like(estimate)
    first, second = np.array(estimate, float), np.array(truth, float)
    if first.shape != second.shape:
        raise InputError(f"the estimate has shape {first.shape}, but the truth {second.shape}")
    return first, second


def _graphs(probabilities: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Both as checked arrays. Self-loops are not scored."""
    if isinstance(probabilities, pd.DataFrame) and set(probabilities.index) == set(probabilities):
        probabilities = probabilities.loc[probabilities.columns]
    p, true = _matched(probabilities, truth)
    if p.ndim != 2 or p.shape[0] != p.shape[1]:
        raise InputError(f"edge probabilities must be a square matrix, not of shape {p.shape}")
    if not ((p >= 0) & (p <= 1)).all():
        raise InputError("edge probabilities must lie between 0 and 1")
    if not np.isin(true, (0, 1)).all():
        raise InputError("the true graph must hold only 0 and 1")
    apart = ~np.eye(len(p), dtype=bool)
    return p * apart, (true == 1) & apart


def _ordered_pairs(probabilities: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    p, true = _graphs(probabilities, truth)
    apart = ~np.eye(len(p), dtype=bool)
    return p[apart], true[apart]
