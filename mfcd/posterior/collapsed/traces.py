"""Where a graph without hidden causes bears traces of them.

A hidden cause pays for its prior in one of two ways. It explains dependence that is left in the
residuals, or it replaces edges, which then close triangles among its children and their parents.
"""

from dataclasses import dataclass

import numpy as np

from mfcd._native import sampler
from mfcd.model.model import Graph, children_of

# χ² for a correlation between the noises at an edge's ends: half of the 12 or more that a hidden
# cause of theirs needs to rival the edge, among the many pairs of a large problem.
DOUBTED = 6.0
TRACY_WIDOM = 2.0  # about the 99th percentile of that distribution


@dataclass(frozen=True)
class Traces:
    broad: bool  # whether a factor may act on any of the variables
    clusters: list[int]  # the ends of edges that close several triangles
    pairs: list[int]  # those of edges that close one, or whose ends' noises are correlated


def traces_in(conditions: sampler.Conditions, graph: Graph) -> Traces:
    residuals, rows, correlated = conditions.residuals(graph)
    neighbours = [{*above, *below} for above, below in zip(graph, children_of(graph), strict=True)]
    clusters: set[int] = set()
    pairs: set[int] = set()
    for v, parents in enumerate(graph):
        for u, chi_square in zip(parents, correlated[v], strict=True):
            common = neighbours[u] & neighbours[v]
            if common or chi_square > DOUBTED:
                pairs |= {u, v}
            if len(common) > 1:
                clusters |= {u, v, *common}
    return Traces(_has_factor(residuals, rows), sorted(clusters), sorted(pairs))


def _has_factor(residuals: np.ndarray, rows: float) -> bool:
    """Whether the largest eigenvalue of the residuals' correlations is beyond what as many
    independent variables give (Johnstone, 2001). `residuals` has a row for each variable."""
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-300
    shorter = min(residuals, residuals.T, key=len)
    largest = rows * np.linalg.eigvalsh(shorter @ shorter.T)[-1]
    roots = np.sqrt([rows, len(residuals)])
    return bool(largest > roots.sum() * (roots.sum() + TRACY_WIDOM * np.cbrt((1 / roots).sum())))
