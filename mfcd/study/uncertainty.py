"""What is still unknown. Each pair of variables has three states: →, ← and no edge."""

import numpy as np
import pandas as pd
from scipy.special import entr

from mfcd.design.question import SETTLED
from mfcd.posterior import Posterior

# The data say little if more than this share of the expected edges lies in pairs that look empty.
MOST_UNPLACED = 0.25
# The warnings about things that the graph's probabilities already allow for. Any other is a reason
# to doubt them.
_ALLOWED_FOR = (
    "the rows are repeated",
    "follows another graph than the real system",
    "The graph allows for that",
)


def uncertainty(posterior: Posterior) -> float:
    """The summed entropy of all pairs, in nats. It includes what the short chains of a continued
    fit miss, which would otherwise pass for something learned."""
    lost = posterior.diagnostics.figures.get("entropy_lost", 0.0)
    return float(entr(_states(posterior)[2]).sum() + lost)


def is_settled(posterior: Posterior) -> bool:
    """Whether every pair is settled, and no warning or lack of data puts that in doubt."""
    sure = (_states(posterior)[2].max(axis=1) >= SETTLED).all()
    return bool(sure) and not contradicting_warnings(posterior) and not says_little(posterior)


def unplaced_edges(posterior: Posterior) -> float:
    """The expected number of edges among the pairs that are each settled to have none."""
    absent = _states(posterior)[2][:, 2]
    return float((1 - absent[absent >= SETTLED]).sum())


def says_little(posterior: Posterior) -> bool:
    """Whether pairs look empty for lack of data. Among many variables the prior alone gives each
    pair less than 1 − SETTLED, although it expects many edges."""
    expected = posterior.edge_probabilities().to_numpy().sum()
    return bool(unplaced_edges(posterior) > max(1, MOST_UNPLACED * expected))


def contradicting_warnings(posterior: Posterior) -> list[str]:
    """The fit's warnings under which a sure pair may still be wrong."""
    notes = posterior.diagnostics.warnings
    return [note for note in notes if not any(words in note for words in _ALLOWED_FOR)]


def open_pairs(posterior: Posterior) -> pd.DataFrame:
    """The pairs that are not settled, the most uncertain first, each in its likelier direction.

    Columns: source, target; the probabilities forward, reverse and absent; entropy.
    """
    first, second, states = _states(posterior)
    unsettled = states.max(axis=1) < SETTLED
    first, second, states = first[unsettled], second[unsettled], states[unsettled]
    turned = states[:, 1] > states[:, 0]
    names = np.array(posterior.variables, object)
    pairs = {
        "source": names[np.where(turned, second, first)],
        "target": names[np.where(turned, first, second)],
        "forward": states[:, :2].max(axis=1),
        "reverse": states[:, :2].min(axis=1),
        "absent": states[:, 2],
        "entropy": entr(states).sum(axis=1),
    }
    ranked = pd.DataFrame(pairs).sort_values("entropy", ascending=False, kind="stable")
    return ranked.reset_index(drop=True)


def _states(posterior: Posterior) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    p = posterior.edge_probabilities().to_numpy()
    i, j = np.triu_indices(len(p), 1)
    absent = (1 - p[i, j] - p[j, i]).clip(0).round(12)  # or 1 − 0.03 − 0.02 falls short of 0.95
    return i, j, np.column_stack([p[i, j], p[j, i], absent])
