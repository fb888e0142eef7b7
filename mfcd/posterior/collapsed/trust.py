"""Whether a fidelity follows the real system's graph at all, or one of its own."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from mfcd._native import sampler
from mfcd.model.model import Graph, Model
from mfcd.posterior.collapsed import fidelities
from mfcd.posterior.collapsed.explore import Explorer

UNRELATED_PRIOR = 0.05
FEWEST_ROWS = 6  # fewer cannot show a graph of their own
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
    """The probability that a level follows the real system's graph, and the log prior and evidence
    of its rows if it does not."""
    samples, cascade = model.samples, model.cascade
    own = samples.rows & (samples.whole.level == level)
    declared = fidelities.declared(samples)[level]
    # A level that is likeliest to be close to the real system would only lose by leaving it.
    strained = cascade.departure[level] >= 0.1 or cascade.loose[level].any()
    strained |= cascade.noise_ratio[level] >= 5
    strained |= (cascade.reading_std[level] * np.isnan(declared)).mean() >= 0.4
    if not strained or own.sum() < FEWEST_ROWS:
        return 1.0, -np.inf

    def best_evidence(part: Model) -> float:
        return evidence(part, explorer.best(part, explorer.search(part, [[], graph], 0.2)))

    together = replace(model, networks=())
    noise = np.nan_to_num(declared, posinf=0) * cascade.reading_std[level].any()
    alone = cascade.at(level, departure=0, offset=0, noise_ratio=1, loose=False, reading_std=noise)
    by_itself = best_evidence(replace(together.on_rows(own), cascade=alone))
    by_itself += np.log(UNRELATED_PRIOR / (1 - UNRELATED_PRIOR))
    rest = best_evidence(together.on_rows(samples.rows & ~own))
    return float(expit(evidence(together, graph) - rest - by_itself)), by_itself
