"""The prior over graphs: each edge multiplies a graph's probability by its own odds."""

import numpy as np

from mfcd.posterior.knowledge import Knowledge


def default_odds(d: int) -> float:
    """Odds that keep the number of edges which chance alone suggests about the same for any d."""
    return min(1.0, 1.0 / d)


def log_odds(knowledge: Knowledge, barred: np.ndarray) -> np.ndarray:
    """(cause, effect) log odds against no edge. Only a requirement overrules `barred`."""
    forbidden = knowledge.forbidden | barred
    stated = np.nan_to_num(knowledge.probability)
    has_prior = stated > 0
    default = np.where(has_prior | forbidden, 0, default_odds(len(stated)))
    # A pair is in one of three states. What was stated is kept, and the rest is shared as usual.
    none = np.maximum(1 - stated - stated.T, 1e-6) / (1 + default + default.T)
    odds = np.log(np.where(has_prior, stated / none, default_odds(len(stated))))
    odds[forbidden | knowledge.required.T] = -np.inf
    odds[knowledge.required] = np.inf
    return odds
