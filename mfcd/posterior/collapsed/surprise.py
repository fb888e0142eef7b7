"""Whether recent rows are what the model foretold from the rows that it was chosen on.

Another model can overtake it only by foretelling them better. If they look like its own draws, it
stands, and otherwise the choice has to be made again.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtr, chdtrc, ndtri

from mfcd.model.cells import SEED
from mfcd.model.model import Graph, Model
from mfcd.model.samples import HARD, MISSING, SOFT, kinds

# The chance of each kind of alarm where the model is right. A false one costs only a full fit.
FALSE_ALARM = 0.02
EDGE = 1e-15  # keeps a probability from 0 and 1


@dataclass(frozen=True)
class Surprise:
    misfit: bool  # some residuals are beyond chance
    # (n,) bool: the rows of conditions in which a set variable's child did not quite follow it. So
    # shows a hidden cause that passed for an edge. It needs odds of about 5 d to get any draws.
    doubting: np.ndarray


def surprise(model: Model, graph: Graph, earlier: Model) -> Surprise:
    """Tests of the residuals of the rows that the `earlier` model lacks: of each cell, and of each
    variable's mean and size in each condition and in all together."""
    samples, known = model.samples, earlier.samples.rows
    recent = np.flatnonzero(~known[samples.rows])
    doubting = np.zeros(len(known), bool)
    if not len(recent):
        return Surprise(False, doubting)
    residuals = _residuals(model, graph, earlier, recent)
    level, batch = samples.data.level[recent], samples.data.batch[recent]
    condition = pd.factorize(kinds(level, batch, samples.flags[recent], HARD | SOFT))[0]
    each, together = (_chances(residuals, sets) for sets in (condition, 0 * condition))
    cells = int(np.count_nonzero(residuals))
    tests = [
        (chdtrc(1, np.abs(residuals).max() ** 2), cells),
        (each.min(), 2 * min(each.size, cells)),
        (together.min(), 2 * together.size),
    ]
    targets = np.zeros(each.shape, bool)
    targets[condition] = samples.data.hard[recent] | samples.data.soft[recent]
    children = np.transpose([targets[:, parents].any(axis=1) for parents in graph])
    doubts = np.count_nonzero(children & (each < 1 / len(graph)), axis=1)
    doubting[samples.rows & ~known] = doubts[condition] > 0
    misfit = any(least * max(count, 1) < FALSE_ALARM / len(tests) for least, count in tests)
    return Surprise(misfit, doubting)


def was_remote(graph: Graph, best: Graph, earlier: Model) -> bool:
    """Whether a graph has a part that was all but ruled out under the `earlier` model, whose best
    graph was `best`. Such a graph may have been bent to take up a surprise."""
    d = len(graph)
    changed = [v for v in range(d) if graph[v] != best[v]]
    if not changed:
        return False
    ends = np.transpose([(u, v) for v in changed for u in {*graph[v]} ^ {*best[v]}])
    part = connected_components(csr_array((np.ones(ends.shape[1]), tuple(ends)), (d, d)))[1]
    losses = earlier.family_scores(best, changed) - earlier.family_scores(graph, changed)
    return bool(np.bincount(part[changed], losses).max() > np.log(d / FALSE_ALARM))


def _residuals(model: Model, graph: Graph, earlier: Model, recent: np.ndarray) -> np.ndarray:
    """(recent, d): each cell's place, as a standard Gaussian, in the mechanism that the earlier
    rows give. It is zero where the cell was set, or a cell of its family is integrated out.

    The mechanism's own error is not allowed for. So rows count as surprising also if they go far
    beyond what the earlier ones determine, which is when they could change the model.
    """
    samples, random = model.samples, np.random.default_rng(SEED)
    data, old = samples.data, earlier.samples.rows[samples.rows]
    missing, hard = samples.flags[recent] & MISSING > 0, data.hard[recent]
    residuals = np.zeros(hard.shape)
    for v, mechanism in enumerate(earlier.mechanisms(graph)):
        shown = ~hard[:, v] & ~missing[:, [v, *graph[v]]].any(axis=1)
        cases = samples.cases(v, graph[v], recent[shown])
        residuals[shown, v] = ndtri(
            mechanism.cdf(cases, random.random(shown.sum())).clip(EDGE, 1 - EDGE)
        )
    # A new batch, or a new soft target, has an offset of its own that nothing foretells.
    block = data.level * (data.batch.max() + 1) + data.batch
    if data.soft[recent].any() or not np.isin(block[recent], block[old]).all():
        for v, column in enumerate(residuals.T):
            group = 2 * block + data.soft[:, v]
            free = (column != 0) & (np.abs(column) < -ndtri(10 * EDGE))
            for new in np.setdiff1d(group[recent[free]], group[old & ~data.hard[:, v]]):
                own = free & (group[recent] == new)
                column[own] -= column[own].mean()
                column[own] /= np.sqrt(1 - 1 / max(own.sum(), 2))
    return residuals


def _chances(residuals: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """(sets, d): the smaller p-value of two tests of a set's residuals: of their mean, and of their
    size, which may be too large or too small."""
    members = csr_array((np.ones(len(sets)), (sets, np.arange(len(sets)))))
    count, total, squares = (members @ each for each in (residuals != 0, residuals, residuals**2))
    some = np.maximum(count, 1)
    # One small residual says nothing: no model would have its noise vanish in just that row.
    small = np.where(count > 1, chdtr(some, squares), 1)
    return np.asarray(np.minimum.reduce([chdtrc(1, total**2 / some), chdtrc(some, squares), small]))
