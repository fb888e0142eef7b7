"""Whether a fidelity follows the real system's graph at all, or one of its own."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logsumexp

from mfcd._native import sampler
from mfcd.core.graphs import reachable
from mfcd.model.model import Graph, Model, adjacency_of
from mfcd.posterior.collapsed import fidelities
from mfcd.posterior.collapsed.explore import Explorer

UNRELATED_PRIOR = 0.05
FEWEST_ROWS = 6  # fewer cannot show a graph of their own
REACH = 0.5  # of the width of a variable's range: how far beyond it a mechanism is taken to hold
# A regression's prior is made of two samples. This, less log σ, is about their log density under a
# proper prior on standardised variables: an intercept within ±3, and a log σ within ±2.
TWO_SAMPLES = -4.9


def evidence(model: Model, graph: Graph) -> float:
    """The graph's score, made comparable between sets of rows."""
    score = model.score(graph) + model.prior.log_empty + model.log_switch_prior
    score += fidelities.log_prior(model)
    data = model.samples.data
    labels = np.full(2, data.level.max()), np.zeros(2), np.zeros(2)
    fitted = ~model.cells.columns.discrete & ((~data.hard).sum(axis=0) >= 3)
    for v, mechanism in enumerate(model.mechanisms(graph)):
        if fitted[v]:
            cases = sampler.Cases(np.zeros((2, len(graph[v]))), np.zeros(2), *labels)
            low, high = mechanism.quantile(cases, np.array([-1.0, 1.0]))
            score += TWO_SAMPLES - np.log((high - low) / 2)
    return float(score)


def weigh(model: Model, graph: Graph, level: int, explorer: Explorer) -> tuple[float, float]:
    """The probability that a level follows the real system, and the log prior and evidence of its
    rows if it does not."""
    samples, cascade = model.samples, model.cascade
    own = samples.rows & (samples.whole.level == level)
    if not _strained(model, level) or own.sum() < FEWEST_ROWS:
        return 1.0, -np.inf

    together = replace(model, networks=())
    noise = np.nan_to_num(fidelities.declared(samples)[level], posinf=0)
    noise *= cascade.reading_std[level].any()
    unlinked = cascade.at(
        level, departure=0, offset=0, noise_ratio=1, loose=False, reading_std=noise
    )
    alone = replace(together.on_rows(own), cascade=unlinked)
    rest = together.on_rows(samples.rows & ~own)
    own_graph = _best(alone, graph, explorer)
    by_itself, of_rest = evidence(alone, own_graph), evidence(rest, _best(rest, graph, explorer))
    gain = evidence(together, graph) - of_rest - by_itself
    if (far := _far_rows(model, level)).any():
        # Out there the level need only keep the order of causes, if its other rows follow.
        near = model.on_rows(samples.rows & ~far)
        near_graph = _best(near, graph, explorer)
        follows, _ = weigh(fidelities.learn(near, near_graph), near_graph, level, explorer)
        in_order = _evidence_in_order(rest, own_graph, explorer) - of_rest
        gain = logsumexp([gain, in_order], b=[0.5, 0.5 * follows])
    log_odds = np.log(UNRELATED_PRIOR / (1 - UNRELATED_PRIOR))
    return float(expit(gain - log_odds)), by_itself + log_odds


def _best(model: Model, start: Graph, explorer: Explorer) -> Graph:
    return explorer.best(model, explorer.search(model, [[], start], 0.2))


def _evidence_in_order(model: Model, other: Graph, explorer: Explorer) -> float:
    """The evidence, given that no edge runs against a path of another graph."""
    before, odds = reachable(adjacency_of(other)), model.prior.log_odds
    prior = replace(model.prior, log_odds=np.where(before.T & np.isnan(odds), -np.inf, odds))
    graph = _best(replace(model, prior=prior), [], explorer)
    # An edge that may go only one way has the prior of both.
    return evidence(model, graph) + float(np.log(2) * (adjacency_of(graph) & before).sum())


def _strained(model: Model, level: int) -> bool:
    """A level that is likeliest to be close to the real system would only lose by leaving it."""
    cascade, unknown = model.cascade, np.isnan(fidelities.declared(model.samples)[level])
    return bool(
        cascade.departure[level] >= 0.1
        or cascade.loose[level].any()
        or cascade.noise_ratio[level] >= 5
        or (cascade.reading_std[level] * unknown).mean() >= 0.4
    )


def _far_rows(model: Model, level: int) -> np.ndarray:
    """A mask of the level's experiments that took a target far beyond all higher levels' rows."""
    data = model.samples.whole
    inputs = model.cells.inputs(np.ones(len(data.values), bool))
    higher = inputs[model.samples.rows & (data.level > level)]
    low, high = higher.min(axis=0), higher.max(axis=0)
    beyond = np.maximum(low - inputs, inputs - high) > REACH * (high - low)
    far = (beyond & (data.hard | data.soft)).any(axis=1)
    return np.asarray(far & model.samples.rows & (data.level == level))
