"""What a fit should tell its user about the data and about itself."""

import numpy as np

from mfcd.dataset import Dataset
from mfcd.posterior.collapsed.columns import is_constant, typical_cells
from mfcd.posterior.collapsed.explore import Draws

# Chains that differ by more than this on some edge's probability have not mixed.
MOST_DISAGREEMENT = 0.5


def inert_variables(data: Dataset, notes: list[str]) -> np.ndarray:
    """(cause, effect) bool: edges that cannot show, because a variable never varies by itself."""
    measured = ~np.isnan(data.values)
    dead = is_constant(data.values, measured)
    free = typical_cells(data) & ~data.hard
    unmoved = is_constant(data.values, measured & ~data.hard) & (free.sum(axis=0) > 1)
    for v in np.flatnonzero(dead):
        state = "is constant" if measured[:, v].any() else "has no values"
        notes.append(f"column {data.variables[v]!r} {state}, so it gets no edges")
    return dead[:, None] | (dead | unmoved)[None, :]


def convergence(draws: Draws, notes: list[str]) -> dict[str, float]:
    """How well the chains agree on the edges' probabilities."""
    chains, length = draws.scores.shape
    draw, cause, effect = draws.edges.astype(np.int64).T
    distinct, edge = np.unique(cause << 32 | effect, return_inverse=True)
    counts = np.bincount(edge * chains + draw // length, minlength=len(distinct) * chains)
    probability = counts.reshape(-1, chains) / length
    spread = np.ptp(probability, axis=1)
    union = probability.max(axis=1).sum()
    if (spread > MOST_DISAGREEMENT).any():
        notes.append(
            f"the chains disagree about {(spread > MOST_DISAGREEMENT).sum()} edges, whose "
            "probabilities are therefore rough; raise the method option `effort`"
        )
    return {
        "draws": chains * length,
        "chains": chains,
        "chain_agreement": float(1 - spread.sum() / union) if union else 1.0,
        "largest_disagreement": float(spread.max(initial=0)),
    }
